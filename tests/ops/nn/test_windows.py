import itertools

import numpy as np
import pytest

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.info import INTEGER, constant, matrix_info
from foretell.ops.nn import windows
from foretell.ops.values import ListValue, describe, list_info
from tests.support.operators import assert_same, matrix, run, run_in_both_formats
from tests.support.threads import on_threads

IMAGES, CHANNELS, FILTERS = 5, 2, 3
# image, window, stride, padding
GEOMETRIES = [
    ((5, 4), (2, 2), (1, 1), (0, 0)),
    ((6, 7), (3, 2), (2, 3), (1, 0)),
    ((4, 4), (4, 4), (1, 1), (0, 0)),
    ((4, 5), (4, 3), (1, 2), (2, 1)),
    ((1, 6), (1, 1), (1, 4), (0, 0)),
    ((3, 12), (2, 3), (1, 1), (1, 1)),
    ((6, 6), (5, 4), (1, 10**9), (1, 0)),
]


def sizes(**lists):
    return {name: ListValue(tuple(entries)) for name, entries in lists.items()}


def covered_elements(image, window, stride, padding):
    """For each position, the taps that lie inside the image, each with its element."""
    starts = [
        range(-p, n + p - w + 1, s)
        for n, w, s, p in zip(image, window, stride, padding, strict=True)
    ]
    return [
        [
            (r * window[1] + s, (top + r) * image[1] + left + s)
            for r, s in np.ndindex(window)
            if 0 <= top + r < image[0] and 0 <= left + s < image[1]
        ]
        for top, left in itertools.product(*starts)
    ]


def flat(array):
    return array.reshape(len(array), -1)


@pytest.fixture(params=[2**19, 300, 1], ids=["one block", "several blocks", "single images"])
def rng(request, monkeypatch):
    monkeypatch.setattr(windows, "_BLOCK_ELEMENTS", request.param)
    with on_threads(3):
        yield np.random.default_rng(1)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_convolution_matches_loops(geometry, rng):
    image, window, stride, padding = geometry
    covered = covered_elements(*geometry)
    x = rng.normal(size=(IMAGES, CHANNELS, np.prod(image)))
    w = rng.normal(size=(FILTERS, CHANNELS, np.prod(window)))
    dout = rng.normal(size=(IMAGES, FILTERS, len(covered)))
    out, dx, dw = np.zeros_like(dout), np.zeros_like(x), np.zeros_like(w)
    for position, pairs in enumerate(covered):
        for tap, element in pairs:
            out[:, :, position] += x[:, :, element] @ w[:, :, tap].T
            dx[:, :, element] += dout[:, :, position] @ w[:, :, tap]
            dw[:, :, tap] += dout[:, :, position].T @ x[:, :, element]
    named = sizes(
        stride=stride,
        padding=padding,
        input_shape=(IMAGES, CHANNELS, *image),
        filter_shape=(FILTERS, CHANNELS, *window),
    )
    x, w, dout = map(flat, (x, w, dout))
    assert_same(run_in_both_formats("conv2d", x, w, **named), flat(out))
    assert_same(run_in_both_formats("conv2d_backward_data", w, dout, **named), flat(dx))
    assert_same(run_in_both_formats("conv2d_backward_filter", x, dout, **named), flat(dw))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_pooling_matches_loops(geometry, rng):
    image, window, stride, padding = geometry
    covered = covered_elements(*geometry)
    x = rng.integers(-3, 1, size=(IMAGES, CHANNELS, np.prod(image))).astype(float)  # many ties
    dout = rng.normal(size=(IMAGES, CHANNELS, len(covered)))
    largest, mean = np.zeros_like(dout), np.zeros_like(dout)
    for_largest, for_mean = np.zeros_like(x), np.zeros_like(x)
    for n, c, position in np.ndindex(dout.shape):
        elements = [element for _, element in covered[position]]
        largest[n, c, position] = x[n, c, elements].max()
        mean[n, c, position] = x[n, c, elements].sum() / np.prod(window)
        for_largest[n, c, elements[x[n, c, elements].argmax()]] += dout[n, c, position]
        for_mean[n, c, elements] += dout[n, c, position] / np.prod(window)
    named = sizes(
        stride=stride, padding=padding, input_shape=(IMAGES, CHANNELS, *image), pool_size=window
    )
    x, dout = flat(x), flat(dout)
    assert_same(run_in_both_formats("max_pool", x, **named), flat(largest))
    assert_same(run_in_both_formats("avg_pool", x, **named), flat(mean))
    assert_same(run_in_both_formats("max_pool_backward", x, dout, **named), flat(for_largest))
    assert_same(run_in_both_formats("avg_pool_backward", x, dout, **named), flat(for_mean))


def test_nan_wins_a_maximum_and_padding_does_not():
    named = sizes(stride=(1, 2), padding=(0, 1), input_shape=(1, 1, 1, 3), pool_size=(1, 2))
    x = matrix([-np.inf, 1, np.nan])
    assert_same(run("max_pool", x, **named), matrix([-np.inf, np.nan]))
    assert_same(run("max_pool_backward", x, matrix([2, 3]), **named), matrix([2, 0, 3]))
    named = sizes(input_shape=(1, 1, 1, 4), pool_size=(1, 4))
    x = matrix([5, np.nan, np.inf, np.nan])
    assert_same(run("max_pool_backward", x, matrix([2]), **named), matrix([0, 2, 0, 0]))


def test_an_empty_batch():
    named = sizes(input_shape=(0, 1, 3, 3), filter_shape=(2, 1, 2, 2))
    x, dout = np.zeros((0, 9)), np.zeros((0, 8))
    assert run("conv2d", x, np.ones((2, 4)), **named).shape == (0, 8)
    assert_same(run("conv2d_backward_filter", x, dout, **named), np.zeros((2, 4)))
    named = sizes(input_shape=(0, 1, 3, 3), pool_size=(2, 2))
    assert run("max_pool_backward", x, np.zeros((0, 4)), **named).shape == (0, 9)


def test_the_width_is_known_without_the_batch_size():
    shape = list_info((INTEGER, *map(constant, (3, 28.0, 28))))
    stride, padding, window = (describe(ListValue(x)) for x in ((2, 2), (1, 1), (8, 3, 3, 3)))
    operands = [matrix_info(None, None), matrix_info(None, None), stride, padding, shape, window]
    assert catalog.operator("conv2d").infer(operands).cols.exact == 8 * 14 * 14


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"input_shape": (1, 1, 3, 4)}, "needs 12 columns"),
        ({"filter_shape": (3, 1, 2, 2)}, "needs 3 rows"),
        ({"filter_shape": (2, 1, 4, 1)}, "cannot fit a window of height 4"),
        ({"stride": (0, 1)}, "height in stride to be 1 or more"),
        ({"padding": (0, np.nan)}, "width in padding to be 0 or more"),
        ({"padding": (0, "a")}, "to be a number"),
        ({"padding": (2**40, 2**40)}, "more elements than can be addressed"),
        ({"stride": (1,)}, r"stride to be \[height, width\]"),
    ],
)
def test_wrong_sizes(changed, message):
    named = sizes(**{"input_shape": (1, 1, 3, 3), "filter_shape": (2, 1, 2, 2), **changed})
    with pytest.raises(ScriptError, match=message):
        run("conv2d", np.ones((1, 9)), np.ones((2, 4)), **named)
