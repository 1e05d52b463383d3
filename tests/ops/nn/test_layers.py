import numpy as np
import pytest

from foretell import catalog
from foretell.errors import ScriptError
from tests.support.operators import assert_same, csr, matrix, run, run_in_both_formats


def normal(*shapes):
    rng = np.random.default_rng(2)
    return [rng.normal(size=shape) for shape in shapes]


def finite_differences(loss, operands):
    step = 1e-6
    gradients = tuple(np.zeros_like(x) for x in operands)
    for operand, gradient in zip(operands, gradients, strict=True):
        for element, value in np.ndenumerate(operand.copy()):
            for sign in (1, -1):
                operand[element] = value + sign * step
                gradient[element] += sign * loss(*operands) / (2 * step)
            operand[element] = value
    return gradients


def test_a_bias_applies_to_each_channel():
    x, bias = matrix([[1, 0, 0, 4], [0, 0, 3, 0]]), matrix([[10], [0]])
    assert_same(run_in_both_formats("bias_add", x, bias), x + matrix([10, 10, 0, 0]))
    assert_same(run_in_both_formats("bias_multiply", x, bias), x * [10, 10, 0, 0])


def test_an_infinite_factor_reaches_unstored_zeros():
    result = run("bias_multiply", csr([1, 0, 0, 0]), matrix([[np.inf], [1]]))
    assert_same(result, matrix([np.inf, np.nan, 0, 0]))


@pytest.mark.parametrize(("shape", "message"), [((3, 1), "among 3 channels"), ((1, 2), "1 column")])
def test_a_bias_must_fit(shape, message):
    with pytest.raises(ScriptError, match=message):
        run("bias_add", np.ones((2, 4)), np.ones(shape))


@pytest.mark.parametrize("mode", ["train", "test"])
def test_batch_normalization(mode):
    x, scale, shift, old_mean = normal((4, 6), (2, 1), (2, 1), (2, 1))
    old_variance = matrix([[2], [3]])
    elements = x.reshape(4, 2, 3)
    mean, variance = elements.mean(axis=(0, 2))[:, None], elements.var(axis=(0, 2))[:, None]
    running = 0.9 * old_mean + 0.1 * mean, 0.9 * old_variance + 0.1 * variance
    if mode == "test":
        running = mean, variance = old_mean, old_variance
    inverse = (variance + 0.01) ** -0.5
    out = ((elements - mean) * inverse * scale + shift).reshape(4, 6)
    operands = x, scale, shift, old_mean, old_variance, mode, 0.01, 0.9
    assert_same(run_in_both_formats("batch_norm2d", *operands), (out, *running, mean, inverse))


def test_batch_normalization_gradients():
    x, scale, shift, dout = normal((4, 6), (2, 1), (2, 1), (4, 6))
    forward = catalog.operator("batch_norm2d").kernel
    rest = np.zeros((2, 1)), np.ones((2, 1)), "train", 0.01, 0.9
    caches = forward(x, scale, shift, *rest)[3:]
    expected = finite_differences(
        lambda *a: (forward(*a, *rest)[0] * dout).sum(), [x, scale, shift]
    )
    actual = run_in_both_formats("batch_norm2d_backward", x, dout, scale, 0.01, *caches)
    assert_same(actual, expected, 1e-7)


def lstm_operands():
    """Two sequences of four steps of three features, and two hidden units."""
    return normal((2, 12), (5, 8), (1, 8), (2, 2), (2, 2))


@pytest.mark.parametrize("sequences", [True, False])
def test_lstm_matches_a_loop(sequences):
    x, w, b, out, element = operands = lstm_operands()
    history = []
    for step in np.hsplit(x, 4):
        raw = np.hstack([step, out]) @ w + b
        gates = np.hstack([1 / (1 + np.exp(-raw[:, :6])), np.tanh(raw[:, 6:])])
        element = gates[:, 2:4] * element + gates[:, :2] * gates[:, 6:]
        out = gates[:, 4:6] * np.tanh(element)
        history.append((out, element, gates))
    caches = [np.reshape(cache, (4, -1)) for cache in zip(*history, strict=True)]
    out = np.hstack([step[0] for step in history]) if sequences else out
    assert_same(run_in_both_formats("lstm", *operands, sequences), (out, element, *caches))


@pytest.mark.parametrize("sequences", [True, False])
def test_lstm_gradients(sequences):
    operands = lstm_operands()
    forward = catalog.operator("lstm").kernel
    out, element, *caches = forward(*operands, sequences)
    dout, dc = normal(out.shape, element.shape)

    def loss(*values):
        out, element = forward(*values, sequences)[:2]
        return (out * dout).sum() + (element * dc).sum()

    expected = finite_differences(loss, operands)
    for given in (caches, []):
        actual = run_in_both_formats("lstm_backward", *operands, sequences, dout, dc, *given)
        assert_same(actual, expected, 1e-7)


@pytest.mark.parametrize(
    ("position", "shape", "message"),
    [
        (0, (2, 11), "whole steps of 3 features"),
        (1, (2, 8), "a row of weights for each feature"),
        (2, (1, 7), "8 columns"),
        (4, (3, 2), "2 rows"),
    ],
)
def test_lstm_checks_its_sizes(position, shape, message):
    operands = lstm_operands()
    operands[position] = np.ones(shape)
    with pytest.raises(ScriptError, match=message):
        run("lstm", *operands, True)


@pytest.mark.parametrize("shapes", [((6, 9), (6, 9)), ((6, 9), (1, 7)), ((1, 5), (4, 9))])
def test_row_class_meet_matches_a_loop(shapes):
    a, b = (x.round() for x in normal(*shapes))
    labels, sizes = run_in_both_formats("rowClassMeet", a, b)
    assert labels.shape == tuple(np.maximum(*shapes))
    for row in range(len(labels)):
        pairs = list(zip(a[row % len(a)], b[row % len(b)], strict=False))
        classes = list(dict.fromkeys(pair for pair in pairs if all(pair)))
        pairs += [(0, 0)] * (labels.shape[1] - len(pairs))
        assert list(labels[row]) == [classes.index(p) + 1 if all(p) else 0 for p in pairs]
        assert list(sizes[row]) == [pairs.count(p) if all(p) else 0 for p in pairs]
