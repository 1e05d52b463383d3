"""A layer of long short-term memory, and its gradients.

A row of X holds a sequence, step after step. The rows of W are those for a step's features and
then those for the previous output. Its columns are the input, forget and output gates, and then
the candidate. Each cache has a row for each step.
"""

from __future__ import annotations

from typing import NamedTuple

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info, results_info
from foretell.ir.sizes import Size
from foretell.ops.nn.layout import fitted
from foretell.ops.parameters import OperandError
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

_GATES = 4
# The cost of activating and mixing one gate's value, in BLAS flops.
_FLOPS_FOR_GATE = 150


class _Sizes(NamedTuple):
    batch: Size
    hidden: Size
    steps: Size

    def outputs(self, sequences: Info) -> Info:
        every = self.steps.times(self.hidden)
        if sequences.value is None:
            return matrix_info(self.batch, every.join(self.hidden))
        return matrix_info(self.batch, every if sequences.value else self.hidden)

    def caches(self) -> list[Info]:
        states = self.batch.times(self.hidden)
        return [matrix_info(self.steps, states.times(Size.of(n))) for n in (1, 1, _GATES)]


def _sizes(owner: str, x: Info, weights: Info, bias: Info, output: Info, element: Info) -> _Sizes:
    batch, hidden = x.rows, output.cols
    for at, state in ((3, output), (4, element)):
        batch = fitted(owner, at, state.rows, batch, "rows, one for each sequence")
        hidden = fitted(owner, at, state.cols, hidden, "columns, one for each hidden unit")
    gates = hidden.times(Size.of(_GATES))
    for at, matrix in ((1, weights), (2, bias)):
        gates = fitted(owner, at, matrix.cols, gates, "columns, four for each hidden unit")
    fitted(owner, 2, bias.rows, 1, "row of biases")
    if hidden.exact is None or weights.rows.exact is None or x.cols.exact is None:
        return _Sizes(batch, hidden, Size(1, None))
    features = weights.rows.exact - hidden.exact
    if features < 1:
        raise OperandError(
            f"{owner} needs a row of weights for each feature and each of {hidden} hidden units, "
            "but got {1}"
        )
    if x.cols.exact == 0 or x.cols.exact % features:
        raise OperandError(
            f"{owner} needs one or more whole steps of {features} features, but got {{0}}"
        )
    return _Sizes(batch, hidden, Size.of(x.cols.exact // features))


def forward_rule(*operands: Info) -> Info:
    sizes = _sizes("lstm", *operands[:5])
    element = matrix_info(sizes.batch, sizes.hidden)
    return results_info(sizes.outputs(operands[5]), element, *sizes.caches())


def backward_rule(*operands: Info) -> Info:
    owner = "lstm_backward"
    x, weights, bias, _, _, sequences, *given = operands
    sizes = _sizes(owner, *operands[:5])
    state = matrix_info(sizes.batch, sizes.hidden)
    if len({cache.is_absent for cache in given[2:]}) > 1:
        raise OperandError(f"{owner} needs all three caches or none")
    wanted = [sizes.outputs(sequences), state, *sizes.caches()]
    for at, (matrix, forward) in enumerate(zip(given, wanted, strict=True), 6):
        if not matrix.is_absent:
            fitted(owner, at, matrix.rows, forward.rows, "rows, as lstm gives")
            fitted(owner, at, matrix.cols, forward.cols, "columns, as lstm gives")
    return results_info(*[matrix_info(m.rows, m.cols) for m in (x, weights, bias)], state, state)


def _work(passes: int, caches_made: bool, result: Info, *operands: Info) -> Work:
    x, weights, _, state = operands[:4]
    steps = x.max_cols / max(weights.max_rows - state.max_cols, 1)
    gates = steps * x.max_rows * weights.max_cols
    flops = gates * passes * (2 * weights.max_rows + _FLOPS_FOR_GATE)
    scratch = (
        x.elements + 2 * weights.elements + 4 * _GATES * state.elements + 2 * gates * caches_made
    )
    scratch += sum(operand.elements for operand in operands if operand.sparse)
    traffic = result.bytes + sum(operand.bytes for operand in operands)
    return Work(flops, traffic, scratch * ELEMENT_BYTES, Pace.BLAS)


def forward_cost(result: Info, *operands: Info) -> Work:
    return _work(1, False, result, *operands)


def backward_cost(result: Info, *operands: Info) -> Work:
    repeats_forward = operands[-1].is_absent
    return _work(2 + repeats_forward, repeats_forward, result, *operands)


def _by_step(matrix: Matrix, width: int) -> Dense:
    """A view whose axes are step, sequence and value."""
    return dense(matrix).reshape(matrix.shape[0], matrix.shape[1] // width, width).swapaxes(0, 1)


def forward(
    x: Matrix, weights: Matrix, bias: Matrix, output: Matrix, element: Matrix, sequences: bool
) -> tuple[Dense, ...]:
    weights, bias, output, element = map(dense, (weights, bias, output, element))
    batch, hidden = output.shape
    features = len(weights) - hidden
    inputs = _by_step(x, features)
    steps = len(inputs)
    outputs, elements, gates = (np.empty((steps, batch, n * hidden)) for n in (1, 1, _GATES))
    np.matmul(
        dense(inputs).reshape(steps * batch, features),
        weights[:features],
        out=gates.reshape(steps * batch, _GATES * hidden),
    )
    for step, gate in enumerate(gates):
        gate += output @ weights[features:] + bias
        gate[:, : 3 * hidden] = 1 / (1 + np.exp(-gate[:, : 3 * hidden]))
        admit, keep, emit, candidate = np.hsplit(gate, _GATES)
        np.tanh(candidate, out=candidate)
        elements[step] = element = keep * element + admit * candidate
        outputs[step] = output = emit * np.tanh(element)
    if sequences:
        # Always a copy, so that no result is a view of another.
        output = outputs.swapaxes(0, 1).copy().reshape(batch, steps * hidden)
    return output, element, *[x.reshape(steps, x[0].size) for x in (outputs, elements, gates)]


def backward(
    x: Matrix,
    weights: Matrix,
    bias: Matrix,
    first_output: Matrix,
    first_element: Matrix,
    sequences: bool,
    upstream: Matrix,
    for_element: Matrix,
    *caches: Matrix | None,
) -> tuple[Dense, ...]:
    """The gradients of the first five operands."""
    if caches[0] is None:
        caches = forward(x, weights, bias, first_output, first_element, False)[2:]
    weights, upstream, for_element = map(dense, (weights, upstream, for_element))
    batch, hidden = first_output.shape
    features = len(weights) - hidden
    inputs = _by_step(x, features)
    outputs, elements, gates = (
        dense(cache).reshape(len(inputs), batch, n * hidden)
        for cache, n in zip(caches, (1, 1, _GATES), strict=True)
    )
    for_x, for_weights, for_bias = (np.zeros(matrix.shape) for matrix in (x, weights, bias))
    for_output = np.zeros((batch, hidden)) if sequences else upstream
    for step in reversed(range(len(inputs))):
        if sequences:
            for_output = for_output + upstream[:, step * hidden : (step + 1) * hidden]
        admit, keep, emit, candidate = np.hsplit(gates[step], _GATES)
        squashed = np.tanh(elements[step])
        for_element = for_element + for_output * emit * (1 - squashed**2)
        earlier_output = outputs[step - 1] if step else dense(first_output)
        earlier_element = elements[step - 1] if step else dense(first_element)
        for_gates = np.hstack(
            [
                for_element * candidate * admit * (1 - admit),
                for_element * earlier_element * keep * (1 - keep),
                for_output * squashed * emit * (1 - emit),
                for_element * admit * (1 - candidate**2),
            ]
        )
        for_weights += np.hstack([inputs[step], earlier_output]).T @ for_gates
        for_bias += for_gates.sum(axis=0)
        for_x[:, step * features : (step + 1) * features] = for_gates @ weights[:features].T
        for_output, for_element = for_gates @ weights[features:].T, for_element * keep
    return for_x, for_weights, for_bias, for_output, for_element
