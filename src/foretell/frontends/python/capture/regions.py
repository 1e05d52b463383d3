"""Regions: the bodies of captured loops and branches, and their effects on outer values.

Each outer array that a region reads is *adopted*: in a loop it gets a node for its value at the
start of an iteration. If the body does not change the array, that node is only an alias.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from foretell.frontends.arrays.nodes import CARRIED, Node, Scope, current_scope, make_current
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.views import Holder
from foretell.frontends.python.capture.joins import Unbound
from foretell.frontends.python.stand_ins import StandIn, TracedObject, record_of
from foretell.frontends.python.trace import IMMUTABLE, Trace

_MOST_OBJECTS = 2**15


class Adopted(NamedTuple):
    owner: Holder
    scope: Scope | None
    before: Term
    inside: Term


class Region:
    def __init__(self, trace: Trace, objects: Iterable[Any], *, iterations: float | None) -> None:
        """`objects` are those that the code names. `iterations` is None for a branch."""
        self.most_iterations, self.has_exact_iterations = (
            1 if iterations is None else math.inf,
            False,
        )
        self._trace, self._repeats = trace, iterations is not None
        self._contents: list[tuple[Any, list[Any]]] = []
        self.watch([*objects, *trace.watched])
        self._outer, self._weight = current_scope(), trace.weight
        self.is_a_test = False
        """The test of a `while` is being traced, which may change nothing."""
        self.adopted: dict[int, Adopted] = {}
        self.changed: dict[int, Term] = {}
        """After `end`, the final terms of the adopted arrays that the region has changed."""
        self.scopes: list[Scope] = []
        trace.regions.append(self)
        trace.weight *= 1 if iterations is None else iterations
        self.next_scope()

    def watch(self, objects: Iterable[Any]) -> None:
        trace = self._trace
        self._contents += [(x, [*_parts(trace, x)]) for x in _reachable(trace, objects)]

    def next_scope(self) -> None:
        """Opens a new scope, as from the test of a `while` to its body. Views are derived again."""
        self.is_a_test = False
        make_current(self._outer)
        self.scopes.append(scope := Scope())
        scope.adopt = partial(_adopt, self._trace)
        self._trace.python_scopes.add(scope)
        make_current(scope)
        for key, adopted in self.adopted.items():
            if adopted.owner._term is not adopted.inside:
                self._trace.stop("the test of a loop changes an array")
            self._hand_over(key, adopted._replace(inside=adopted.inside._replace()))

    def spare_scope(self) -> Scope:
        """A scope for a generated test, after the region has ended."""
        self.scopes.append(Scope())
        return self.scopes[-1]

    def take(self, owner: Holder) -> None:
        inside = (before := owner._term)._replace()
        if self._repeats:
            inside = Term(Node(CARRIED), *before[1:])._replace(limits=None, affine=None)
            inside.node.typed, inside.node.scope = before.node.typed, None
            if before.node in self._trace.diagonals:
                self._trace.diagonals.add(inside.node)
        self._hand_over(id(owner), Adopted(owner, owner._scope, before, inside))

    def _hand_over(self, key: int, adopted: Adopted) -> None:
        self.adopted[key] = adopted
        adopted.owner._scope = self.scopes[-1]
        adopted.owner._replace_term(adopted.inside)

    def end(self) -> None:
        """Restores the state from before the region. The scopes stay open for its results."""
        trace = self._trace
        for container, parts in self._contents:
            if [*map(id, _parts(trace, container))] != [*map(id, parts)]:
                trace.changed_in_a_region(container, parts)
        for key, (owner, scope, before, inside) in self.adopted.items():
            if owner._why_invalid and self._repeats:
                trace.stop("a loop changes an array that may share memory with another")
            if owner._term is not inside:
                self.changed[key] = owner._term
            elif self._repeats:
                trace.aliases[inside.node] = before.node
            owner._scope = scope
            owner._replace_term(before)
        trace.regions.pop()
        trace.weight = self._weight
        make_current(self._outer)

    def close(self) -> None:
        for scope in self.scopes:
            scope.is_open = False


def _adopt(trace: Trace, owner: Holder) -> None:
    if owner._term.shape or id(owner) in trace.changing_scalars:
        for region in trace.regions:
            if region.scopes[-1].depth > (owner._scope.depth if owner._scope else 0):
                region.take(owner)


def _reachable(trace: Trace, objects: Iterable[Any]) -> list[Any]:
    """The containers reachable from the objects. The body is traced once, so it may change none."""
    found: dict[int, Any] = {}
    pending = [*objects]
    reached = len(pending)
    while pending:
        value = pending.pop()
        if id(value) not in found and not isinstance(value, _WITHOUT_PARTS):
            found[id(value)] = value
            pending += (parts := [*_parts(trace, value)])
            if (reached := reached + len(parts)) > _MOST_OBJECTS:
                trace.stop("a loop or a branch uses a very large list or dict", is_final=True)
    return [*found.values()]


_WITHOUT_PARTS = (*IMMUTABLE, slice, type, ModuleType, Trace, Unbound)


def _parts(trace: Trace, value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind is StandIn:
        if type(record := record_of(value)) is TracedObject:
            yield record.attributes
    elif isinstance(value, dict):
        yield from (*value, *value.values())
    elif isinstance(value, list | tuple | set | frozenset):
        yield from value
    elif kind is FunctionType:
        yield from (*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__)
    elif kind is CellType:
        yield from [value.cell_contents] if value != CellType() else []
    elif kind is partial:
        yield from (value.func, value.args, value.keywords)
    elif kind is BuiltinFunctionType:
        yield value.__self__
    else:
        trace.stop(f"a loop or a branch uses an object of class {kind.__name__}")
