"""The variables of a captured loop, from its entry through one iteration to what follows it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from foretell.frontends.arrays.nodes import CARRIED, Control, Node, Scope, opened
from foretell.frontends.arrays.terms import BOOL, Term
from foretell.frontends.arrays.typed import result_node
from foretell.frontends.python.capture import joins, sharing
from foretell.frontends.python.capture.joins import UNBOUND, CannotJoinError, Path, Types
from foretell.frontends.python.capture.lists import GrowingList
from foretell.frontends.python.capture.outcomes import outcomes_of
from foretell.frontends.python.capture.regions import Region
from foretell.frontends.python.capture.variables import Variables
from foretell.frontends.python.source.control_flow import FLAGS, SKIPS, STOPS
from foretell.frontends.python.stand_ins import TracedArray, Unknown, record_of
from foretell.frontends.python.trace import Trace

_LONGEST_PERIOD = 4


class LoopState:
    """The types and values of a loop's variables.

    A variable that is read before it is assigned needs its types at the head, so the trace restarts
    until those hold for every iteration. Any other gets its types from the iteration.
    """

    def __init__(
        self, trace: Trace, variables: Variables, key: Hashable, *, may_swap: bool
    ) -> None:
        self._trace, self._variables, self._key = trace, variables, key
        point = variables.point
        self._may_swap = may_swap and STOPS not in point.assigned
        self._entry = dict(zip(variables.names, variables.read(), strict=True))
        lists = {x: y for x, y in variables.growing().items() if type(y) is list}
        lists = lists if trace.hints.grows_lists else {}
        for name, items in lists.items():
            self._entry[name] = GrowingList(trace, (key, name), items).stand_in()
            trace.growing_loops.append(key)
        self.mentioned = [
            x for x in variables.mentioned() if all(x is not y for y in lists.values())
        ]
        steady = trace.hints.steady.get(key, set())
        self._steady = {
            name
            for name, value in self._entry.items()
            if name in point.carried and _is_array(value)
            if name in steady or name not in point.replaced
        }
        self._steady |= point.growing
        wanted = (point.live | point.carried) - self._steady - {SKIPS}
        self._first = {x: joins.path_of(trace, y) for x, y in self._entry.items() if x in wanted}
        self._types = {x: joins.types_of(y) for x, y in self._first.items() if x in point.carried}
        self._hint_key = key, tuple(self._types.items())
        self._types |= trace.hints.types.get(self._hint_key, {})
        self._nodes = {name: _new_heads(types) for name, types in self._types.items()}
        self.stopped: Term | None = None
        """For a loop that may end early: at the head, whether an iteration has ended it."""

    def at_the_head(self) -> list[Any]:
        """The variables at the start of an iteration. Call this in the loop's own scope."""
        trace = self._trace
        self._head = {name: self._entry[name] for name in self._steady}
        for name, types in self._types.items():
            self._head[name] = joins.rebuilt(
                trace, types, iter(self._nodes[name]), self._first[name], types
            )
        self._at_head = {name: joins.path_of(trace, self._head[name]) for name in self._types}
        return [self._head.get(x, False if x in FLAGS else UNBOUND) for x in self._variables.names]

    def move_to(self, scope: Scope) -> None:
        """Moves the head's arrays from the test of a `while` to its body, which may change them."""
        for leaf in (x for path in self._at_head.values() for x in joins.leaves_of(path)):
            if leaf.owner is not None:
                leaf.owner._scope = scope

    def end_iteration(self, body: Region) -> None:
        trace, names = self._trace, self._variables.names
        values = dict(zip(names, self._variables.read(), strict=True))
        self._learn_of_arrays(values)
        for name in self._types:  # `explain` assumes that an unknown value stays as it was
            if type(record_of(values[name])) is Unknown and self._head[name] is not UNBOUND:
                values[name] = self._head[name]
        for flag in FLAGS:
            if values.get(flag) is False:
                self._first.pop(flag, None)
        self._last = {name: joins.path_of(trace, values[name]) for name in self._first}
        self._changed_heads = {
            id(x.owner)
            for path in self._at_head.values()
            for x in joins.leaves_of(path)
            if x.owner is not None and (x.owner._why_invalid or x.owner._term is not x.term)
        }
        body.end()
        self._settle_types()
        self._changed = [body.adopted[at] for at in body.changed]
        self.heads = [x.inside.node for x in self._changed]
        self.heads += [x for name in self._first for x in self._nodes[name]]
        self.firsts = [result_node(x.before) for x in self._changed] + self._nodes_of(self._first)
        with opened(body.scopes[-1]):
            self.results = (*map(result_node, body.changed.values()), *self._nodes_of(self._last))
        if STOPS in self._first:
            self.stopped = Term(self._nodes[STOPS][0], (), BOOL)

    def _nodes_of(self, paths: dict[str, Path]) -> list[Node]:
        return [x for name in self._first for x in joins.nodes_of(paths[name], self._types[name])]

    def _learn_of_arrays(self, values: dict[str, Any]) -> None:
        """Finds arrays that return to their variables. They are updated in place, not carried."""
        trace, hints = self._trace, self._trace.hints
        if moved := [x for x in self._steady if values[x] is not self._entry[x]]:
            trace.stop(f"a loop assigns another array to {moved[0]} in some iterations")
        arrays = {
            id(x): name
            for name, x in self._head.items()
            if name not in self._steady and _is_array(x)
        }
        follows = {name: arrays.get(id(values[name])) for name in arrays.values()}
        lengths = {name: _cycle_length(follows, name) for name in follows}
        longest = _LONGEST_PERIOD if self._may_swap else 1
        period = max((x for x in lengths.values() if 0 < x <= longest), default=0)
        if returning := {name for name, x in lengths.items() if x and not period % x and period}:
            hints.steady.setdefault(self._key, set()).update(returning)
            hints.periods[self._key] = max(period, hints.periods.get(self._key, 1))
            self._trace.is_outdated = True

    def _settle_types(self) -> None:
        wider = {}
        for name, first in self._first.items():
            before = self._types.get(name, joins.types_of(first))
            try:
                types = joins.joined(before, joins.types_of(self._last[name]))
                joins.require_same_objects(first, self._last[name])
            except CannotJoinError as error:
                self._trace.refuse(f"in a loop, {name} {error}")
                types = joins.UNKNOWN
            if name not in self._nodes:
                self._nodes[name] = _new_heads(types)
            elif types != before:
                wider[name] = types
            self._types[name] = types
        if wider:
            self._trace.hints.types.setdefault(self._hint_key, {}).update(wider)
            self._trace.is_outdated = True

    @property
    def gives_numbers(self) -> bool:
        leaves = [x for path in self._last.values() for x in joins.leaves_of(path)]
        return any(not x.type.shape for x in leaves)

    def outcomes(
        self, body: Region, control: Control, inputs: Sequence[Node], *, runs: bool
    ) -> list[Any]:
        """The variables after the loop. `runs` says that there is at least one iteration."""
        trace = self._trace
        nodes = outcomes_of(trace, control, inputs, self._changed)
        values, arrays = {name: self._entry[name] for name in self._steady}, []
        for name, first in self._first.items():
            types, last = self._types[name], self._last[name]
            actual = joins.types_of(last) if runs else types
            values[name] = joins.rebuilt(trace, types, nodes, first, actual)
            paths = (
                first,
                self._at_head.get(name, joins.Fixed(None)),
                last,
                joins.path_of(trace, values[name]),
            )
            for entry, head, end, outcome in zip(
                *[joins.owners_of(x, types) for x in paths], strict=True
            ):
                if end is not None and outcome is not None:
                    arrays.append(
                        sharing.Carried(entry, head, end, id(head) in self._changed_heads, outcome)
                    )
        sharing.after_loop(trace, body, arrays, runs=runs)
        body.close()
        return [values.get(x, False if x in FLAGS else UNBOUND) for x in self._variables.names]


def _new_heads(types: Types) -> list[Node]:
    return [Node(CARRIED) for _ in range(joins.count_of(types))]


def _is_array(value: Any) -> bool:
    return type(record := record_of(value)) is TracedArray and bool(record.lazy.ndim)


def _cycle_length(follows: dict[str, str | None], start: str) -> int:
    """The iterations until a variable's array returns to it, or 0 if it never does."""
    name: str | None = start
    for length in range(1, len(follows) + 1):
        if (name := follows.get(name or "")) == start:
            return length
    return 0
