"""Captures a branch. If it depends on data, both arms are traced into the IR's `if`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from foretell.frontends.arrays.functions.axes import rearranged
from foretell.frontends.arrays.nodes import Control, Scope, Subgraph, current_scope, opened
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.typed import result_node
from foretell.frontends.python.capture import joins, mixed_classes, sharing
from foretell.frontends.python.capture.joins import CannotJoinError, Path, PathValue
from foretell.frontends.python.capture.outcomes import outcomes_of
from foretell.frontends.python.capture.regions import Region
from foretell.frontends.python.capture.variables import Variables
from foretell.frontends.python.numbers import truth_of
from foretell.frontends.python.stand_ins import TracedArray, Unknown, record_of
from foretell.frontends.python.trace import Trace

_MOST_STEPS_OF_BOTH_ARMS = 12


def condition(trace: Trace, value: Any) -> bool | Term:
    """The truth of a value: a bool, or a term if it is known only at run time."""
    record = record_of(value)
    if type(record) is Unknown:
        return trace.undecided()
    if type(record) is not TracedArray or any(x != 1 for x in record.lazy._term.shape):
        return bool(value)
    mixed_classes.require_bound(trace, record)
    term = record.lazy._foretell_term
    return truth_of(rearranged(term, []) if term.shape else term)


class TwoArms:
    """A branch on data. Trace the first arm after creating this, and the other after `second`."""

    def __init__(self, trace: Trace, holds: Term, objects: Iterable[Any]) -> None:
        self._trace, self._holds, self._objects = trace, holds, [*objects]
        self._before = _costly_steps(trace)
        self._last_cheap_step = trace.steps + _MOST_STEPS_OF_BOTH_ARMS
        self._regions = [Region(trace, self._objects, iterations=None)]
        self._values: list[Sequence[Any]] = []
        self._paths: list[list[Path]] = []

    def _end_arm(self, values: Sequence[Any]) -> None:
        self._values.append(values)
        self._paths.append([joins.path_of(self._trace, x) for x in values])
        self._regions[-1].end()

    def second(self, values: Sequence[Any]) -> None:
        """Starts the second arm. `values` are the variables at the end of the first."""
        self._end_arm(values)
        self._regions.append(Region(self._trace, self._objects, iterations=None))

    def joined(self, values: Sequence[Any], names: Sequence[str]) -> list[Any]:
        self._end_arm(values)
        results, types = [*values], {}
        for at, (yes, no) in enumerate(zip(*self._paths, strict=True)):
            if not _is_same(self._values[0][at], values[at]):
                try:
                    types[at] = joins.joined(joins.types_of(yes), joins.types_of(no))
                    joins.require_same_objects(yes, no)
                except CannotJoinError as error:
                    self._trace.refuse(f"after a branch, {names[at]} {error}")
                    types[at] = joins.UNKNOWN
        is_cheap = self._before == _costly_steps(self._trace)
        is_cheap = is_cheap and joins.UNKNOWN not in types.values()
        is_cheap = is_cheap and self._trace.steps <= self._last_cheap_step
        pairs = [(at, self._paths[0][at], self._paths[1][at]) for at in types]
        numbers = [(at, a, b) for at, a, b in pairs if _is_number(a) and _is_number(b)]
        if is_cheap and len(numbers) == len(pairs) and not any(x.changed for x in self._regions):
            self._compute_both()
            for at, yes, no in numbers:
                results[at] = joins.chosen(self._trace, self._holds, yes, no)  # type: ignore[arg-type]
        else:
            for at, value in self._in_the_plan(types).items():
                results[at] = value
        for region in self._regions:
            region.close()
        return results

    def _compute_both(self) -> None:
        """Moves both arms out of the branch, as a little arithmetic that cannot fail needs none."""
        scopes: list[Scope | None] = [x.scopes[0] for x in self._regions]
        leaves = [leaf for arm in self._paths for path in arm for leaf in joins.leaves_of(path)]
        pending = [term.node for x in leaves for term in (x.term, x.tag) if term]
        while pending:
            if (node := pending.pop()).scope in scopes:
                node.scope = current_scope()
                pending += node.inputs

    def _in_the_plan(self, types: Mapping[int, joins.Types]) -> dict[int, Any]:
        trace, arms = self._trace, []
        changed = {at: x.adopted[at] for x in self._regions for at in x.changed}
        for region, paths in zip(self._regions, self._paths, strict=True):
            with opened(region.scopes[0]):
                terms = [region.changed.get(at, x.before) for at, x in changed.items()]
                results = [*map(result_node, terms)]
                results += [x for at in types for x in joins.nodes_of(paths[at], types[at])]
            arms.append(Subgraph(region.scopes[0], tuple(results)))
        control = Control("if", (), tuple(arms))
        nodes = outcomes_of(trace, control, [self._holds.node], [*changed.values()])
        values = {
            at: joins.rebuilt(trace, x, nodes, self._paths[0][at], x) for at, x in types.items()
        }
        sharing.after_branch(
            [
                (outcome, [owners[number] for owners in sources])
                for at, value in values.items()
                if (sources := [joins.owners_of(x[at], types[at]) for x in self._paths])
                for number, outcome in enumerate(
                    joins.owners_of(joins.path_of(trace, value), types[at])
                )
                if outcome is not None
            ]
        )
        return values


def _costly_steps(trace: Trace) -> tuple[int, ...]:
    return trace.risky_steps, trace.array_steps, len(trace.controls)


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (bool, int, float) and repr(a) == repr(b))


def _is_number(path: Path) -> bool:
    return isinstance(path, PathValue) and not path.type.shape


def chosen(trace: Trace, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """`yes() if test else no()`."""
    holds = condition(trace, test)
    if isinstance(holds, bool):
        return yes() if holds else no()
    arms = TwoArms(trace, holds, (yes, no))
    arms.second([yes()])
    return arms.joined([no()], ["its value"])[0]


class Branch:
    """The hook for an `if` statement."""

    def __init__(self, trace: Trace, variables: Variables, test: Any) -> None:
        self._variables, holds = variables, condition(trace, test)
        self.takes_first = holds is not False
        self.values = variables.read()
        """What the rewritten code sets the variables to."""
        self._arms = (
            None if isinstance(holds, bool) else TwoArms(trace, holds, variables.mentioned())
        )

    def takes_second(self) -> bool:
        if self._arms is None:
            return not self.takes_first
        self._arms.second(self._variables.read_live())
        return True

    def joins(self) -> bool:
        if self._arms is not None:
            self.values = self._arms.joined(self._variables.read_live(), self._variables.names)
        return self._arms is not None
