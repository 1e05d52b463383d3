"""A layer of long short-term memory, and its gradients.

A row of X holds a sequence, step after step. The rows of W are those for a step's features and
then those for the previous output. Its columns are the input, forget and output gates, and then
the candidate. Each cache has a row for each step.
"""

from __future__ import annotations

from typing import NamedTuple

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info, results_info
from foretell.ir.sizes import Size
from foretell.ops.nn.layout import require_size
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


def _sizes(owner: str, x: Info, weights: Info, bias: Info, output: Info, cell: Info) -> _Sizes:
    batch, hidden = x.rows, output.cols
    for at, state in ((3, output), (4, cell)):
        batch = require_size(owner, at, state.rows, batch, "rows, one for each sequence")
        hidden = require_size(owner, at, state.cols, hidden, "columns, one for each hidden unit")
    gates = hidden.times(Size.of(_GATES))
    for at, matrix in ((1, weights), (2, bias)):
        gates = require_size(owner, at, matrix.cols, gates, "columns, four for each hidden unit")
    require_size(owner, 2, bias.rows, 1, "row of biases")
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
    cell = matrix_info(sizes.batch, sizes.hidden)
    return results_info(sizes.outputs(operands[5]), cell, *sizes.caches())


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
            require_size(owner, at, matrix.rows, forward.rows, "rows, as lstm gives")
            require_size(owner, at, matrix.cols, forward.cols, "columns, as lstm gives")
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
    x: Matrix, weights: Matrix, bias: Matrix, output: Matrix, cell: Matrix, sequences: bool
) -> tuple[Dense, ...]:
    weights, bias, output, cell = map(dense, (weights, bias, output, cell))
    batch, hidden = output.shape
    features = len(weights) - hidden
    inputs = _by_step(x, features)
    steps = len(inputs)
    outputs, cells, gates = (np.empty((steps, batch, n * hidden)) for n in (1, 1, _GATES))
    np.matmul(
        dense(inputs).reshape(steps * batch, features),
        weights[:features],
        out=gates.reshape(steps * batch, _GATES * hidden),
    )
    for step, gate in enumerate(gates):
        gate += output @ weights[features:] + bias
        gate[:, : 3 * hidden] = 1 / (1 + np.exp(-gate[:, : 3 * hidden]))
        input_gate, forget_gate, output_gate, candidate = np.hsplit(gate, _GATES)
        np.tanh(candidate, out=candidate)
        cells[step] = cell = forget_gate * cell + input_gate * candidate
        outputs[step] = output = output_gate * np.tanh(cell)
    if sequences:
        # Always a copy, so that no result is a view of another.
        output = outputs.swapaxes(0, 1).copy().reshape(batch, steps * hidden)
    return output, cell, *[x.reshape(steps, x[0].size) for x in (outputs, cells, gates)]


def backward(
    x: Matrix,
    weights: Matrix,
    bias: Matrix,
    first_output: Matrix,
    first_cell: Matrix,
    sequences: bool,
    upstream: Matrix,
    for_cell: Matrix,
    *caches: Matrix | None,
) -> tuple[Dense, ...]:
    """The gradients of the first five operands."""
    if caches[0] is None:
        caches = forward(x, weights, bias, first_output, first_cell, False)[2:]
    weights, upstream, for_cell = map(dense, (weights, upstream, for_cell))
    batch, hidden = first_output.shape
    features = len(weights) - hidden
    inputs = _by_step(x, features)
    outputs, cells, gates = (
        dense(cache).reshape(len(inputs), batch, n * hidden)
        for cache, n in zip(caches, (1, 1, _GATES), strict=True)
    )
    for_x, for_weights, for_bias = (np.zeros(matrix.shape) for matrix in (x, weights, bias))
    for_output = np.zeros((batch, hidden)) if sequences else upstream
    for step in reversed(range(len(inputs))):
        if sequences:
            for_output = for_output + upstream[:, step * hidden : (step + 1) * hidden]
        input_gate, forget_gate, output_gate, candidate = np.hsplit(gates[step], _GATES)
        squashed = np.tanh(cells[step])
        for_cell = for_cell + for_output * output_gate * (1 - squashed**2)
        earlier_output = outputs[step - 1] if step else dense(first_output)
        earlier_cell = cells[step - 1] if step else dense(first_cell)
        for_gates = np.hstack(
            [
                for_cell * candidate * input_gate * (1 - input_gate),
                for_cell * earlier_cell * forget_gate * (1 - forget_gate),
                for_output * squashed * output_gate * (1 - output_gate),
                for_cell * input_gate * (1 - candidate**2),
            ]
        )
        for_weights += np.hstack([inputs[step], earlier_output]).T @ for_gates
        for_bias += for_gates.sum(axis=0)
        for_x[:, step * features : (step + 1) * features] = for_gates @ weights[:features].T
        for_output, for_cell = for_gates @ weights[features:].T, for_cell * forget_gate
    return for_x, for_weights, for_bias, for_output, for_cell
