"""Tracks which arrays may be aliases after a captured loop or branch.

The IR's variables hold values, so it cannot show aliasing. That matters only once an array changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from foretell.frontends.arrays.views import Holder
from foretell.frontends.python.capture.regions import Region
from foretell.frontends.python.trace import CHANGES_AN_ITEM, Trace

_SHARED = "a loop changes an array that may have another name"


class Carried(NamedTuple):
    """The owners of one array variable of a loop. It may have none at the entry or at the head."""

    entry: Holder | None
    head: Holder | None
    end: Holder
    is_changed: bool
    """An iteration updates in place the array that it starts with."""
    outcome: Holder


def _family(owner: Holder) -> set[int]:
    return {id(owner), *(owner._possible_aliases or ())}


def _any_related(owners: Iterable[Holder | None]) -> bool:
    families = [_family(x) for x in owners if x is not None]
    return any(a & b for a, b in combinations(families, 2))


def after_branch(outcomes: Sequence[tuple[Holder, Sequence[Holder | None]]]) -> None:
    """Marks each outcome as a possible alias of the owners that it has in the two arms."""
    for outcome, owners in outcomes:
        for owner in owners:
            if owner is not None:
                outcome._may_share_with(owner)


def after_loop(trace: Trace, body: Region, variables: Sequence[Carried], *, runs: bool) -> None:
    """Marks or refuses aliases after a loop. `runs` says that it has at least one iteration."""
    heads = {id(x.head) for x in variables if x.head is not None}
    for group in _groups(variables):
        entries = [x.entry for x in group if x.entry is not None]
        outer = {id(x): x for x in entries}
        outer |= {
            at: body.adopted[at].owner for x in group for at in _family(x.end) & {*body.adopted}
        }
        named = {at for x in outer.values() for at in _family(x)} & {*body.adopted}
        if any(x.is_changed for x in group):
            owners = [y for x in group for y in (x.entry, x.head, x.end) if y is not None]
            if any(_family(x) & trace.kept for x in owners):
                trace.stop(CHANGES_AN_ITEM)
            if named or _any_related(entries) or _any_related(x.end for x in group):
                trace.stop(_SHARED)
            for owner in outer.values():
                owner._invalidate()
            continue
        if named & {*body.changed} and any(x.head is not None for x in group):
            trace.stop(_SHARED)
        for variable in group:
            is_new = runs and not _family(variable.end) & heads
            for owner in [variable.end] if is_new else [variable.end, *outer.values()]:
                variable.outcome._may_share_with(owner)


def _groups(variables: Sequence[Carried]) -> list[list[Carried]]:
    """Groups the variables so that arrays can pass between variables only within a group."""
    groups: list[tuple[set[int], list[Carried]]] = []
    for variable in variables:
        owners = (x for x in (variable.entry, variable.head, variable.end) if x is not None)
        keys, members = set[int]().union(*map(_family, owners)), [variable]
        for group in [x for x in groups if x[0] & keys]:
            groups = [x for x in groups if x is not group]
            keys, members = keys | group[0], group[1] + members
        groups.append((keys, members))
    return [members for _, members in groups]
