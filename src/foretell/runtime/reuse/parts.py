"""Partial reuse: a large `cbind` or `rbind` is deferred, and products with it use its parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from foretell import catalog
from foretell.ir.spans import Span
from foretell.kernels.cplan import INPUT, CPlan, Layout
from foretell.ops.operator import Context, Kernel
from foretell.ops.storage import dense
from foretell.ops.values import Dense, ListValue, Value, is_dense
from foretell.runtime.backend import Backend
from foretell.runtime.instructions import Instruction
from foretell.runtime.reuse.joined import COLUMNS, ROWS, Joined, Parts
from foretell.runtime.reuse.keys import Growth, digest
from foretell.runtime.reuse.memo import Memo
from foretell.runtime.reuse.products import FORMS, shapes_fit, with_rows_added
from foretell.settings import forces_blocks

LEAST_JOINED_BYTES = 2**19

_AXES = {"rbind": ROWS, "cbind": COLUMNS}
_MOST_PARTS = {ROWS: 64, COLUMNS: 4}
_MOST_USES = 6
"""A matrix that is multiplied again and again is better in one piece."""
_WIDEST_UNFUSED_ROW = 16
_PASSING_ON = ("<declared>", "<widen>")


class ByParts:
    def __init__(self, context: Context, backend: Backend, memo: Memo) -> None:
        self._context = context
        self._backend = backend
        self._memo = memo
        settings = context.settings
        self._is_off = forces_blocks(settings) or settings.gpu or settings.strict_math

    def name_of(self, instruction: Instruction) -> bytes:
        """A digest of the instruction's operation, for use in a key."""
        fusion = instruction.fusion
        return self._named(repr(fusion.cplan) if fusion else instruction.opcode)

    def _named(self, operation: object) -> bytes:
        return digest(operation, self._context.settings.strict_math)

    def reads_joined(self, instruction: Instruction, operands: Sequence[Value]) -> bool:
        if Joined not in map(type, operands) or instruction.opcode in _PASSING_ON:
            return False
        return (
            instruction.fusion is not None or not catalog.operator(instruction.opcode).gives_length
        )

    def kernel_for(
        self, instruction: Instruction, operands: Sequence[Value], key: bytes
    ) -> Kernel | None:
        if instruction.placement is not None or self._is_off:
            return None
        if instruction.opcode in _AXES:
            parts = self._parts(_AXES[instruction.opcode], operands)
            return None if parts is None else lambda *_: Joined(parts, digest(key, "joined"))
        joined = [x for x in operands if type(x) is Joined]
        if not joined or any(x.uses >= _MOST_USES or not x.is_apart for x in joined):
            return None
        if not all(type(x) is Joined or is_dense(x) or not hasattr(x, "shape") for x in operands):
            return None

        def kernel_of(opcode: str) -> Kernel:
            return partial(self._operator, instruction.origin.span, opcode)

        if instruction.fusion is None:
            return kernel_of(instruction.opcode) if instruction.opcode in FORMS else None
        cplan = instruction.fusion.cplan
        if not (isinstance(cplan, CPlan) and _only_multiplies(cplan, operands)):
            return None
        return lambda *x: self._backend.by_nodes(cplan, x, kernel_of)

    def _parts(self, axis: int, operands: Sequence[Value]) -> Parts | None:
        is_list = len(operands) == 1 and type(operands[0]) is ListValue
        given = operands[0].items if is_list else operands
        if not all(is_dense(x) or type(x) is Joined for x in given):
            return None
        if len({x.shape[1 - axis] for x in given}) != 1 or not 1 < len(given) <= _MOST_PARTS[axis]:
            return None
        # The parts cannot be spilled, and they lie beside the whole while that is made.
        size = sum(8 * x.shape[0] * x.shape[1] for x in given)
        if not LEAST_JOINED_BYTES <= size <= self._memo.most_bytes / 2:
            return None
        spread = [y for x in given for y in _row_parts(x)] if axis == ROWS else given
        chosen = spread if len(spread) <= _MOST_PARTS[axis] else given
        return Parts([self.whole(x, in_any_order=axis == COLUMNS) for x in chosen], axis)

    def _operator(self, span: Span, opcode: str, *operands: Value) -> Value:
        operator = catalog.operator(opcode)
        if opcode in FORMS and Joined in map(type, operands) and shapes_fit(opcode, operands):
            for matrix in {x for x in operands if type(x) is Joined}:
                matrix.uses += 1
            contents = [x.content if type(x) is Joined else x for x in operands]
            if Parts in map(type, contents):
                result = FORMS[opcode](partial(self._reusing, span), *contents)
                if result is not None:
                    return dense(result)
        return operator.bind(self._context)(*map(self.whole, operands))

    def _reusing(self, span: Span, opcode: str, *operands: Dense) -> Value:
        memo = self._memo
        name, keys = self._named(opcode), [*map(memo.keys.of, operands)]
        if entry := memo.found(key := digest(name, *keys), span, "parts"):
            return entry.values[0]
        start = memo.start()
        growth = memo.keys.growth_of(operands[0]) if opcode == "t%*%" else None
        if growth and (top := memo.found(digest(name, growth.earlier, keys[1]), span, "parts")):
            result = with_rows_added(dense(top.values[0]), growth.added, operands[1])
        else:
            result = catalog.operator(opcode).bind(self._context)(*operands)
        memo.offer(key, [result], start)
        return result

    def whole(self, value: Value, *, in_any_order: bool = False) -> Value:
        if type(value) is not Joined:
            return value
        content, growth = value.content, None
        if isinstance(content, Parts) and content.axis == COLUMNS and len(content.matrices) == 2:
            earlier, added = content.matrices
            if added.shape[1] <= earlier.shape[1] and added.base is None:
                growth = Growth(self._memo.keys.of(earlier), added)
        matrix = value.by_columns() if in_any_order else None
        matrix = value.collected() if matrix is None else matrix
        self._memo.keys.note(matrix, value.key, growth)
        return matrix

    def collect(
        self, registers: dict[str, Value], keys: Sequence[str], make_room: Callable[[float], object]
    ) -> None:
        for key in keys:
            if type(value := registers.get(key)) is Joined:
                if value.is_apart:
                    make_room(value.info.bytes)
                registers[key] = self.whole(value)


def _row_parts(value: Value) -> Sequence[Value]:
    content = value.content if type(value) is Joined else None
    return content.matrices if isinstance(content, Parts) and content.axis == ROWS else [value]


def _only_multiplies(cplan: CPlan, operands: Sequence[Value]) -> bool:
    """Whether the kernel reads joined operands only in products, and the rest of it is narrow."""
    places = [at for at, node in enumerate(cplan.nodes) if node.op == INPUT]
    joined = {at for at, x in zip(places, operands, strict=True) if type(x) is Joined}
    return not cplan.sparse and all(
        (node.op in FORMS or joined.isdisjoint(node.inputs))
        and (node.layout is not Layout.ROWS or node.width <= _WIDEST_UNFUSED_ROW)
        for node in cplan.nodes
        if node.inputs
    )
