"""Writes the loop body of one box: an array plan's operators as values of single elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from foretell import catalog
from foretell.ir.info import Info
from foretell.kernels.cplan import INPUT, ArrayNode, ArrayPlan
from foretell.kernels.loops import indexes
from foretell.kernels.loops.functions import (
    COMPARISONS,
    WITH_A_LITERAL,
    gains_from_literal,
    holds,
    kind_of,
)
from foretell.kernels.loops.indexes import Affine, Counter, Element, Index, Read, Window
from foretell.kernels.loops.keeping import on_the_results_line, with_lines_kept
from foretell.kernels.loops.nest import Body, Form, Store, UnfitError, Value
from foretell.kernels.loops.plans import is_constant, number_in, role_of, shape_of
from foretell.ops.core.elementwise import FUNCTIONS, operand_dtypes
from foretell.ops.roles import Role
from foretell.support.recursion import recursive


class Box(NamedTuple):
    body: Body
    counters: tuple[Counter, ...]
    """The results' counters come first."""
    starts: tuple[int, ...]
    """Where each of the results' counters starts on its axis."""
    elements: tuple[Element, ...]
    """By access."""
    scanned: int | None
    """The counter that its scans run along."""


class OperandStride(NamedTuple):
    """A constant that only the launch knows: the stride of an operand's axis."""

    operand: int
    axis: int


class BoxWriter:
    _most_values: float = 600

    def __init__(
        self,
        plan: ArrayPlan,
        stages: Sequence[int],
        ranges: Sequence[range],
        constants: dict[object, tuple[int, Any]],
    ) -> None:
        self._plan, self._stages, self._constants = plan, stages, constants
        self._starts = tuple([x.start for x in ranges])
        self._counters = {Counter(k, len(x)): k for k, x in enumerate(ranges)}
        places = [at for at, node in enumerate(plan.nodes) if node.op == INPUT]
        self._operands = {at: number for number, at in enumerate(places)}
        self._table = len(places) + len(plan.outputs)
        self._values: list[Value] = []
        self._elements: list[Element] = []
        self._known: dict[tuple[int, Index, object], int] = {}
        self.cuts: dict[int, set[int]] = {}
        """By counter, the positions where a choice changes. The box must be cut at each."""
        self.chooser: int | None = None
        self._scanned: int | None = None

    def box(self) -> Box:
        looped = [*map(indexes.counting, self._counters, self._starts)]
        stores = []
        for array, output in enumerate(self._plan.outputs, len(self._operands)):
            places = indexes.result_indexes(shape_of(self._plan.nodes[output].info), looped)
            values = tuple([self._value(output, at, None) for at in places])
            stores.append(Store(self._access(array, places[0]), values))
        body, line = Body(tuple(self._values), tuple(stores)), looped[-1].terms[0][0]
        body, elements = with_lines_kept(
            body, self._elements, self._twins(line), line, self._table + 1
        )
        return Box(body, tuple(self._counters), self._starts, elements, self._scanned)

    def _twins(self, line: Counter) -> dict[int, tuple[int, Counter]]:
        twins = {}
        for (number, at, choice), value in self._known.items():
            found = choice is None and on_the_results_line(at, line)
            if found and (twin := self._known.get((number, found[0], None))) is not None:
                twins[twin] = value, found[1]
        return twins

    def _add(self, value: Value) -> int:
        if len(self._values) == self._most_values:
            raise UnfitError
        self._values.append(value)
        return len(self._values) - 1

    def _access(self, array: int, at: Index) -> int:
        self._elements.append(Element(array, at))
        return len(self._elements) - 1

    def _value(self, number: int, at: Index, choice: object) -> int:
        """Nothing is shared across a `choice`, so that boxes mostly have the same body."""
        key = number, at, choice
        if key not in self._known:
            self._known[key] = self._new_value(number, at, choice)
        return self._known[key]

    @recursive
    def _new_value(self, number: int, at: Index, choice: object) -> int:
        node = self._plan.nodes[number]
        role, dtype = role_of(node), node.info.dtype
        if role is None:
            access = self._access(self._operands[number], at)
            return self._add(Value(Form.LOAD, dtype, access=access))
        if role is Role.POSITIONS:
            return self._position(at[0])
        if is_constant(self._plan, number):
            return self._constant(number, number_in(self._plan, number), dtype)
        arguments = self._plan.infos_for(node)
        if role in indexes.REDUCING:
            return self._reduced(number, arguments, at, choice)
        if role is Role.SCAN:
            return self._running(number, arguments, at, choice)
        if role is Role.GATHER:
            return self._gathered(number, arguments, at, choice)
        found = indexes.reads(role, arguments, node.info, at)
        if role is Role.ELEMENTWISE:
            return self._applied(node, arguments, found, choice)
        if role in indexes.CHOOSING:
            found, choice = [self._chosen(number, found)], (number, at, choice)
        return self._read(node, found[0], choice, dtype)

    def _read(self, node: ArrayNode, read: Read, choice: object, dtype: str) -> int:
        value = self._value(_source(node, read.argument), read.at, choice)
        if self._values[value].dtype == dtype:
            return value
        return self._add(Value(Form.CAST, dtype, (value,)))

    def _position(self, position: Affine) -> int:
        return self._add(Value(Form.POSITION, "int64", access=self._access(-1, (position,))))

    def _constant(self, key: object, constant: Any, dtype: str) -> int:
        """Loads a constant from the table, so that the code serves other numbers too."""
        slot, _ = self._constants.setdefault(key, (len(self._constants), constant))
        access = self._access(self._table, (Affine(slot),))
        return self._add(Value(Form.LOAD, dtype, access=access))

    def _applied(
        self, node: ArrayNode, arguments: Sequence[Info], found: Sequence[Read], choice: object
    ) -> int:
        function = catalog.operator(node.op).function
        dtypes = operand_dtypes(function, *[x.dtype for x in arguments])
        if function in COMPARISONS and (narrow := self._narrowly_compared(node, found, choice)):
            return self._add(Value(Form.APPLY, "bool", narrow, function))
        literal = self._literal(function, _source(node, len(found) - 1), dtypes[-1])
        wanted = zip(found[: len(found) - len(literal)], dtypes, strict=False)
        inputs = [self._read(node, read, choice, dtype) for read, dtype in wanted]
        return self._add(Value(Form.APPLY, node.info.dtype, (*inputs, *literal), function))

    def _narrowly_compared(
        self, node: ArrayNode, found: Sequence[Read], choice: object
    ) -> tuple[int, ...]:
        """The inputs that compare integers with a constant in their own dtype, if it fits that."""
        number, dtype = node.inputs[1], self._plan.nodes[node.inputs[0]].info.dtype
        if not (
            is_constant(self._plan, number)
            and holds(dtype, constant := number_in(self._plan, number))
        ):
            return ()
        narrow = self._constant((number, dtype), constant.astype(dtype), dtype)
        return self._read(node, found[0], choice, dtype), narrow

    def _literal(self, function: str, last: int, dtype: str) -> list[int]:
        if function not in WITH_A_LITERAL or not is_constant(self._plan, last):
            return []
        number = number_in(self._plan, last).astype(dtype).item()
        helps = gains_from_literal(function, dtype, number)
        return [self._add(Value(Form.LITERAL, dtype, number=number.real))] if helps else []

    def _terms(
        self, number: int, arguments: Sequence[Info], at: Index
    ) -> tuple[tuple[Counter, ...], list[list[Read]]]:
        node = self._plan.nodes[number]
        return indexes.terms_of_reduction(
            role_of(node), arguments, node.info, at, self._stages[number]
        )

    def _reduced(self, number: int, arguments: Sequence[Info], at: Index, choice: object) -> int:
        node, stage = self._plan.nodes[number], self._stages[number]
        role, dtype = role_of(node), node.info.dtype
        function = reduction_function(node.op, arguments)
        counters, terms = self._terms(number, arguments, at)
        loops = tuple([self._counters.setdefault(x, len(self._counters)) for x in counters])
        if role is Role.LOCATE:
            if not counters:
                return self._position(indexes.ZERO)
            compared = "uint8" if arguments[0].dtype == "bool" else arguments[0].dtype
            element = self._read(node, terms[0][0], choice, compared)
            inputs = element, self._position(indexes.counting(counters[0]))
            return self._add(
                Value(Form.REDUCE, dtype, inputs, function, counters=loops, stage=stage)
            )

        def joined(name: str, values: Sequence[int]) -> int:
            return reduce(lambda a, b: self._add(Value(Form.APPLY, dtype, (a, b), name)), values)

        parts = [joined("multiply", [self._read(node, x, choice, dtype) for x in y]) for y in terms]
        if counters:
            term = (joined(function, parts),)
            return self._add(Value(Form.REDUCE, dtype, term, function, counters=loops, stage=stage))
        # NumPy starts from the identity, so a sum of negative zeros is positive.
        identity = FUNCTIONS[function].ufunc.identity
        if identity is not None and (kind_of(dtype) in "fc" or len(parts) == 1):
            parts.insert(0, self._add(Value(Form.LITERAL, dtype, number=identity)))
        return joined(function, parts)

    def _running(self, number: int, arguments: Sequence[Info], at: Index, choice: object) -> int:
        node, axis = self._plan.nodes[number], arguments[2].value
        element = self._read(node, Read(0, at), choice, node.info.dtype)
        if (length := shape_of(node.info)[axis]) == 1:
            return element
        counters = [counter for position in at for counter, _ in position.terms]
        along = next((x for x in counters if at[axis] == indexes.counting(x)), None)
        if along is None or along.extent < length or counters.count(along) > 1:
            raise UnfitError(number)
        is_alone = choice is None and self._scanned in (None, along.number)
        if any(x.reduction for x in counters) or not is_alone:
            raise UnfitError(number)
        self._scanned, function = along.number, reduction_function(node.op, arguments)
        inputs = element, self._position(at[axis])
        return self._add(Value(Form.SCAN, node.info.dtype, inputs, function))

    def _gathered(self, number: int, arguments: Sequence[Info], at: Index, choice: object) -> int:
        node = self._plan.nodes[number]
        if (source := _source(node, 0)) not in self._operands:
            raise UnfitError(source)
        index, picks = indexes.gathered(arguments, node.info, at)
        offsets = []
        for axis, read in picks.items():
            stride, length = (
                OperandStride(self._operands[source], axis),
                shape_of(arguments[0])[axis],
            )
            inputs = (
                self._read(node, read, choice, "int64"),
                self._constant(("length", length), length, "int64"),
                self._constant(stride, stride, "int64"),
            )
            offsets.append(self._add(Value(Form.INDEX, "int64", inputs)))
        access = self._access(self._operands[source], index)
        return self._add(Value(Form.LOAD, node.info.dtype, tuple(offsets), access=access))

    def _chosen(self, number: int, found: Sequence[Read]) -> Read:
        possible = []
        for read in found:
            shares = [window.share for window in read.windows]
            if 0 in shares:
                continue
            possible.append(read)
            unsettled = [x for x, share in zip(read.windows, shares, strict=True) if share < 1]
            for window in unsettled:
                self._cut(number, window)
            if not unsettled:
                break
        # Behind an unsettled choice, a position may lie outside every part.
        return (possible or found)[0]

    def _cut(self, number: int, window: Window) -> None:
        moving = [(counter, k) for counter, k in window.position.terms if counter.extent > 1]
        if len(moving) > 1 or moving[0][0].reduction:
            raise UnfitError(number)
        ((counter, step),) = moving
        self.chooser = number if self.chooser is None else self.chooser
        for edge in (window.start, window.stop):
            gap = edge - window.position.offset
            first_beyond = -(-gap // step) if step > 0 else gap // step + 1
            if 0 < first_beyond < counter.extent:
                self.cuts.setdefault(counter.number, set()).add(first_beyond)


def reduction_function(op: str, arguments: Sequence[Info]) -> str:
    operator = catalog.operator(op)
    return (
        str(arguments[1].value) if operator.role in (Role.REDUCE, Role.SCAN) else operator.function
    )


def _source(node: ArrayNode, argument: int) -> int:
    source = node.arguments[argument]
    assert isinstance(source, int)
    return source
