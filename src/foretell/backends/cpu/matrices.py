"""Runs a dense CPlan: as an array plan, in one pass over blocks of its rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from foretell.backends.cpu.nests.calling import address_reader
from foretell.backends.cpu.nests.row_codegen import generate
from foretell.backends.cpu.nests.row_kernel import RowKernel
from foretell.backends.cpu.time_tiles import run_stencil
from foretell.backends.reference import evaluate
from foretell.ir.info import ELEMENT_BYTES
from foretell.kernels.cplan import INPUT, CNode, CPlan, Layout
from foretell.kernels.loops.launches import taken_operands
from foretell.kernels.loops.rows.matrices import computed_outputs, matrix_launch
from foretell.kernels.partition import averages
from foretell.kernels.shapes import OperandCheck
from foretell.ops.operator import Context
from foretell.ops.values import Dense, Value
from foretell.runtime.backend import Update
from foretell.support.lazy import np

_MOST_PLANS_CACHED = 512


def matrix_source(cplan: CPlan, vector_width: int) -> str:
    return generate(matrix_launch(cplan, vector_width).schedule, vector_width).source.text


@lru_cache(_MOST_PLANS_CACHED)
def _kernel(
    cplan: CPlan, _constants: tuple[str, ...], vector_width: int, batched: bool
) -> RowKernel:
    """`_constants` is only a cache key: in a CPlan, 0.0 and -0.0 compare equal."""
    return RowKernel(matrix_launch(cplan, vector_width), vector_width, batched)


class MatrixLauncher:
    """The FusedKernel for one dense CPlan in one program."""

    def __init__(
        self, cplan: CPlan, vector_width: int, context: Context, batched: bool = False
    ) -> None:
        nodes, computed = cplan.nodes, computed_outputs(cplan)
        self._cplan, self._context = cplan, context
        self._kernel = _kernel(
            cplan, tuple([float(x.value).hex() for x in nodes]), vector_width, batched
        )
        self._threads = context.settings.thread_count
        self._check = OperandCheck(cplan)
        self._address = address_reader()
        self._matrices = [
            (at, x.stride) for at, x in enumerate(cplan.operands) if x.layout is not Layout.SCALAR
        ]
        self._results = [nodes[at] for at in computed]
        made = [*[at for at, x in enumerate(nodes) if x.op == INPUT], *computed]
        self._outputs = [made.index(at) for at in cplan.outputs]
        self._overwritable = [
            [x for x in fitting if x not in self._outputs and not node.margins]
            for node, fitting in zip(self._results, self._kernel.launch.overwritable, strict=True)
        ]
        self._totals = []
        """For each total, its position, and how many values of a row it averages (0 if none)."""
        for total in self._kernel.launch.schedule.totals:
            node = self._results[total.result]
            averaged = nodes[node.inputs[0]].width // node.width * averages(node)
            self._totals.append((len(cplan.operands) + total.result, averaged))

    def __call__(self, *operands: Value) -> tuple[Value, ...]:
        return self.overwriting(operands, ())

    def overwriting(self, operands: Sequence[Value], spent: Collection[int]) -> tuple[Value, ...]:
        height, columns = self._check.rows_and_columns(operands)
        rows, values, slots = height * columns, [*operands], self._slots(operands)
        if not (rows and slots):
            return evaluate(self._cplan, operands, self._context)
        taken = taken_operands(self._overwritable, spent) if spent else {}
        for at, node in enumerate(self._results):
            if node.layout is Layout.TOTAL:
                values.append(None)
            elif at in taken:
                values.append(operands[taken[at]])
            else:
                values.append(_new_result(node, height, columns * node.width))
            slots.append(0 if values[-1] is None else self._address(values[-1]))
        totals = self._kernel.run(rows, [slots], values, self._threads)
        if totals is None:
            return evaluate(self._cplan, operands, self._context)
        return self._with_totals(values, totals[0], rows)

    def in_one_pass(self, calls: Sequence[Sequence[Value]]) -> list[tuple[Value, ...]]:
        """Runs several calls in one pass. The kernel must be batched, and give only totals."""
        ((height, columns),) = set(map(self._check.rows_and_columns, calls))
        rows, unset = height * columns, [0] * len(self._results)
        plain = [[*slots, *unset] for slots in takewhile(bool, map(self._slots, calls))]
        totals = self._kernel.run(rows, plain, calls, self._threads) if rows and plain else None
        if totals is None:
            return [self(*calls[0])]
        return [
            self._with_totals([*x, *unset], y, rows) for x, y in zip(calls, totals, strict=False)
        ]

    def in_tiles(self, calls: Sequence[Update], radius: int) -> bool:
        """Runs updates with time tiling, if it can. The kernel must be batched, with no totals."""
        height, columns = self._check.rows_and_columns(calls[0][0])
        slots = [*map(self._slots_to_update, calls)]
        if not (all(slots) and self._kernel.launch.takes_any_rows) or self._kernel.may_raise():
            return False
        if not radius:
            self._kernel.run(height * columns, slots, calls, self._threads)
            return True
        nodes = zip(self._cplan.operands, calls[0][0], strict=True)
        pitches = [x.strides[0] if node.layout is Layout.ROWS else 0 for node, x in nodes]
        pitches += [columns * node.pitch * ELEMENT_BYTES for node in self._results]

        def sweep(starts: Sequence[tuple[int, int]], rows: int) -> None:
            moved = [
                [x + first * y if y else x for x, y in zip(slots[at], pitches, strict=True)]
                for at, first in starts
            ]
            self._kernel.run(rows * columns, moved, calls, 1)

        run_stencil(sweep, len(calls), height, radius, self._threads)
        return True

    def _slots_to_update(self, call: Update) -> list[Any]:
        operands, targets = call
        height, columns = self._check.rows_and_columns(operands)
        slots, by_output = self._slots(operands), dict(zip(self._outputs, targets, strict=True))
        for at, node in enumerate(self._results):
            target = by_output[len(operands) + at]
            shared = {position for position, x in enumerate(operands) if x is target}
            fits = _is_plain_array(target, node.stride) and shared.issubset(self._overwritable[at])
            if not (slots and fits and target.shape == (height, columns * node.width)):
                return []
            slots.append(self._address(target))
        return slots

    def _slots(self, operands: Sequence[Value]) -> list[Any]:
        """Each operand's address or number. Empty if the code cannot read one of them."""
        slots = [*operands]
        for at, stride in self._matrices:
            if not _is_plain_array(operands[at], stride):
                return []
            slots[at] = self._address(operands[at])
        return slots

    def _with_totals(
        self, values: list[Any], totals: Sequence[Any], rows: int
    ) -> tuple[Value, ...]:
        for (at, averaged), total in zip(self._totals, totals, strict=True):
            values[at] = _finished(total, averaged * rows or 1)
        return tuple([values[at] for at in self._outputs])


def _new_result(node: CNode, rows: int, cols: int) -> Dense:
    if node.margins is None:
        return np.empty((rows, cols))
    top, bottom, left, right = node.margins
    if (left or right) and rows > 1 and not node.stride:  # the code writes its rows end to end
        return np.empty((rows, cols))
    whole: Dense = np.empty((top + rows + bottom, left + cols + right))
    return whole[top : top + rows, left : left + cols]


def _finished(total: Any, divisor: int) -> Value:
    if not total.ndim:
        return total.item() / divisor + 0.0
    return total.copy() if divisor == 1 else total / divisor


def _is_plain_array(matrix: Value, stride: int = 0) -> bool:
    if type(matrix) is not np.ndarray or matrix.dtype != np.float64:
        return False
    if stride:
        return matrix.strides == (stride * ELEMENT_BYTES, ELEMENT_BYTES)
    return matrix.flags.c_contiguous
