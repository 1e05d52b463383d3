"""Keeps a row of expensive values that a reduction computes, for a later loop to reuse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foretell.ir.info import CACHE_LINE_BYTES, DTYPE_BYTES
from foretell.kernels.loops.functions import is_expensive
from foretell.kernels.loops.indexes import Affine, Counter, Element, Index, counting
from foretell.kernels.loops.nest import Body, Form, Store, Value

_KEPT_LENGTHS = range(8, 2**15 + 1)
"""A kept row must fit in the cache."""


def on_the_results_line(at: Index, line: Counter) -> tuple[Index, Counter] | None:
    """The index with its one reduction counter replaced by `line`, if their extents are equal."""
    counters = {counter for position in at for counter, _ in position.terms}
    reducing = [x for x in counters if x.reduction]
    if len(reducing) != 1 or line in counters or reducing[0].reduction[1:] != (line.extent,):
        return None
    if line.extent not in _KEPT_LENGTHS:
        return None
    terms = [tuple([(line if x.reduction else x, k) for x, k in position.terms]) for position in at]
    return tuple([Affine(x.offset, y) for x, y in zip(at, terms, strict=True)]), reducing[0]


def _behind(values: Sequence[Value], starts: Sequence[int], ends: Mapping[int, object]) -> set[int]:
    reached, pending = set(), list(starts)
    while pending:
        if (at := pending.pop()) not in reached:
            reached.add(at)
            pending += () if at in ends else values[at].inputs
    return reached


def with_lines_kept(
    body: Body,
    elements: Sequence[Element],
    twins: Mapping[int, tuple[int, Counter]],
    line: Counter,
    scratch: int,
) -> tuple[Body, tuple[Element, ...]]:
    """`twins` maps a value along `line` to its copy in a reduction, and that one's counter."""
    values, stored = body.values, [at for store in body.stores for at in store.values]
    outside = {at: None for at, value in enumerate(values) if value.form is Form.REDUCE}
    recalled: dict[int, int] = {}  # with the reduction that keeps each
    in_reductions = _behind(values, [*outside], {})
    for at, (twin, counter) in twins.items():
        own = (
            ()
            if at in in_reductions
            else _behind(values, [at], outside) - _behind(values, [twin], {})
        )
        if any(values[x].form is Form.APPLY and is_expensive(values[x].function) for x in own):
            alike = (x for x in outside if values[x].stage == counter.reduction[0])
            recalled[at] = next(x for x in alike if twin in _behind(values, [x], {}))
    needed = _behind(values, stored, recalled)
    recalled = {at: reduction for at, reduction in recalled.items() if at in needed}
    if not recalled:
        return body, tuple(elements)
    return _Rewriting(values, elements, twins, recalled, line, scratch).of(body.stores)


class _Rewriting:
    def __init__(
        self,
        values: Sequence[Value],
        elements: Sequence[Element],
        twins: Mapping[int, tuple[int, Counter]],
        recalled: Mapping[int, int],
        line: Counter,
        scratch: int,
    ) -> None:
        self._old, self._old_elements, self._recalled = values, elements, recalled
        self._reads: dict[int, Element] = {}
        self._writes: dict[int, Element] = {}
        start = 0
        for at in recalled:
            (twin, counter), size = twins[at], DTYPE_BYTES[values[at].dtype]
            self._reads[at] = Element(scratch, (counting(line).scaled(size, start),))
            self._writes[twin] = Element(scratch, (counting(counter).scaled(size, start),))
            start += line.extent * size + -line.extent * size % CACHE_LINE_BYTES
        self._values: list[Value] = []
        self._elements: list[Element] = []
        self._moved: dict[int, int] = {}

    def of(self, stores: Sequence[Store]) -> tuple[Body, tuple[Element, ...]]:
        made = [
            Store(self._access(self._old_elements[x.access]), tuple(map(self._value, x.values)))
            for x in stores
        ]
        return Body(tuple(self._values), tuple(made)), tuple(self._elements)

    def _access(self, element: Element) -> int:
        self._elements.append(element)
        return len(self._elements) - 1

    def _value(self, at: int) -> int:
        if at in self._moved:
            return self._moved[at]
        old = self._old[at]
        if at in self._recalled:
            reduction = self._value(self._recalled[at])
            new = Value(Form.RECALL, old.dtype, (reduction,), access=self._access(self._reads[at]))
        else:
            new = old._replace(inputs=tuple(map(self._value, old.inputs)))
            if old.access is not None:
                new = new._replace(access=self._access(self._old_elements[old.access]))
        self._values.append(new)
        if at in self._writes:
            place = self._access(self._writes[at])
            self._values.append(Value(Form.KEEP, old.dtype, (len(self._values) - 1,), access=place))
        self._moved[at] = len(self._values) - 1
        return self._moved[at]
