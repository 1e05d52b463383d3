"""Lists in captured loops: those that grow by `append`, and those that a counter indexes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, broadcast_to
from foretell.frontends.arrays.functions.axes import only_if
from foretell.frontends.arrays.nodes import current_scope, opened
from foretell.frontends.arrays.terms import INT, PACKED, Term
from foretell.frontends.arrays.typed import integer
from foretell.frontends.python.capture import joins
from foretell.frontends.python.capture.joins import CannotJoinError, PathValue, Type
from foretell.frontends.python.numbers import as_python
from foretell.frontends.python.stand_ins import (
    Simulated,
    StandIn,
    TracedArray,
    TracedObject,
    record_of,
)
from foretell.frontends.python.trace import NEEDS_A_VALUE, Trace

_MOST_SPARE_BYTES = 2**27


class GrowingList(Simulated):
    """A list whose items are the rows of an array, allocated for its largest possible length."""

    kind = list

    def __init__(self, trace: Trace, key: Hashable, items: Sequence[Any]) -> None:
        self._trace, self._key = trace, key
        self._scope, self._outer_regions = current_scope(), len(trace.regions)
        self._type: Type | None
        self._type, self._room = trace.hints.lists.get(key, (None, 0))
        self._most = 0
        self._is_exact = True
        """The length is exactly `_most`."""
        self._count = trace.counter()
        self._columns: list[Array] = []
        """The items, and their tags if they have several classes."""
        for item in items:
            self.append(item)

    def stand_in(self) -> StandIn:
        return StandIn(self._trace, TracedObject(self, None))

    def append(self, item: Any) -> None:
        trace, path = self._trace, joins.path_of(self._trace, item)
        if (
            not isinstance(path, PathValue)
            or None in path.type.shape
            or joins.Unbound in path.type.kinds
        ):
            trace.stop("a loop appends something other than a number or an array of known shape")
        regions = trace.regions[self._outer_regions :]
        self._most += math.prod(x.most_iterations for x in regions)
        self._is_exact &= all(x.has_exact_iterations for x in regions)
        self._make_room(path.type)
        trace.forbid_changes(path.owner)
        count = self._count._foretell_term._replace(limits=(0, self._room - 1))
        for column, term in zip(self._columns, joins.terms_of(path, self._type), strict=False):
            column[Array(count)] = term
        self._count._overwrite(apply(np.add, count, 1)._replace(limits=None, affine=None))
        trace.array_steps += 1

    def _make_room(self, item: Type) -> None:
        trace = self._trace
        try:
            wanted = joins.joined(self._type or item, item)
        except CannotJoinError as error:
            trace.stop(f"an item of a list {error}")
        assert isinstance(wanted, Type)
        size = self._most * math.prod(x or math.inf for x in wanted.shape) * wanted.dtype.itemsize
        if None in wanted.shape or not (self._is_exact or size <= _MOST_SPARE_BYTES):
            trace.stop("a loop appends to a list whose size is unknown")
        if (wanted, max(self._room, self._most)) != (self._type, self._room):
            trace.is_outdated |= bool(self._columns)
            self._type, self._room, self._columns = wanted, max(self._room, self._most), []
            trace.hints.lists[self._key] = self._type, self._room
        if not self._columns:
            kinds = [((self._room, *wanted.shape), wanted.dtype), ((self._room,), INT)]
            with opened(self._scope):  # type: ignore[arg-type]
                self._columns = [_zeros(*x) for x in kinds[: joins.count_of(wanted)]]

    def length(self) -> Any:
        if self._is_exact and len(self._trace.regions) == self._outer_regions:
            return self._most
        count = self._count._foretell_term._replace(limits=(0, max(self._room, self._most)))
        return self._trace.traced(Array(count), int)

    def item(self, index: Any) -> Any:
        path = joins.path_of(self._trace, index)
        if not (self._type and isinstance(path, PathValue) and path.term and _is_integer(path)):
            self._trace.stop(NEEDS_A_VALUE)
        count, given = self._count._foretell_term, as_python(path.term)
        position = Array(given) + Array(count) * (Array(given) < 0)
        is_within = (position >= 0) & (position < Array(count))
        self._trace.require(term_of(is_within))
        checked = only_if(as_python(term_of(position)), term_of(is_within).node, "out of bounds")
        value, *tag = (term_of(x[Array(checked)]) for x in self._columns)
        made = joins.stand_in_for(self._trace, self._type, value, next(map(as_python, tag), None))
        self._trace.forbid_changes(record_of(made).lazy if value.shape else None)
        return made

    def rows(self) -> tuple[Type, list[Term]]:
        """The type of the items, and their columns without the spare room."""
        if self._type is None or not self._columns:
            self._trace.stop(NEEDS_A_VALUE)
        length = self.length()
        end = record_of(length).lazy if type(length) is StandIn else length
        return self._type, [term_of(x[:end])._replace(strides=PACKED) for x in self._columns]

    def as_array(self) -> StandIn:
        """The list as `np.array` would give it, whose dtype depends on the classes that occur."""
        items, (values, *tags) = self.rows()
        if None in values.shape:
            self._trace.require(apply(np.greater, self._count._foretell_term, 0))
        widest = [joins.tag_of(x) for x in items.kinds if np.dtype(x) == items.dtype]
        for tag in tags:
            self._trace.require(term_of(np.isin(Array(tag), widest or [-1]).any()))
        return self._trace.traced(Array(values))


def _zeros(shape: Sequence[Any], dtype: Any) -> Array:
    return Array(broadcast_to(term_of(dtype.type(0)), [*map(integer, shape)]))


def _is_integer(path: PathValue) -> bool:
    return not path.type.shape and all(issubclass(x, int | np.integer) for x in path.type.kinds)


def growing_list_in(value: Any) -> GrowingList | None:
    found = getattr(record_of(value), "value", None)
    return found if isinstance(found, GrowingList) else None


def looked_up(trace: Trace, table: Any, index: Any) -> Any:
    """`table[index]`. If necessary, a list or tuple of numbers of one type is read as an array."""
    if (growing := growing_list_in(table)) is not None:
        return growing.item(index)
    record = record_of(index)
    if type(table) not in (list, tuple) or type(record) is not TracedArray or not table:
        return table[index]
    if all(type(x) is tuple and len(x) == len(table[0]) for x in table):
        return tuple([looked_up(trace, x, index) for x in zip(*table, strict=True)])
    types = {joins.types_of(joins.path_of(trace, x)) for x in table}
    if len(types) > 1 or not isinstance(item := types.pop(), Type) or item.shape:
        return table[index]
    if len(item.kinds) > 1 or record.lazy.ndim or record.lazy.dtype.kind not in "iu":
        return table[index]
    found = trace.constant(np.array)(table, item.dtype)[index]
    return joins.stand_in_for(trace, item, record_of(found).lazy._foretell_term, None)
