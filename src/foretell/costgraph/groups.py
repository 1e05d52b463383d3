"""Rolls the nodes of a cost graph up into a few groups, by their names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from foretell.costgraph.model import Node
from foretell.costgraph.structure import MARKERS

_COPY_NUMBER = re.compile(r"(?<=\D)[_.:-][0-9]+$")
_NUMBER = re.compile(r"(?<![0-9])[0-9]+(?![0-9]|[dD]\b|[dD][A-Z_])")
"""A number in a name, but not one such as the 2 of Conv2D."""


class Group(NamedTuple):
    name: str
    nodes: int
    cost_us: int


class Rollup(NamedTuple):
    by: Literal["scope", "name"]
    groups: list[Group]
    """Costliest first."""


def rolled_up(nodes: Sequence[Node], costs: Sequence[int]) -> Rollup:
    """Groups nodes by the outermost scope in which their names differ, or by name if most have no
    scope. Names that differ only in their numbers are one group."""
    kept = [at for at, node in enumerate(nodes) if node.name not in MARKERS]
    paths = [nodes[at].name.strip("/").split("/") for at in kept]
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len([*takewhile(lambda names: len({*names}) == 1, levels)])
    has_scopes = 2 * sum(len(path) > shared + 1 for path in paths) > len(paths)
    counts, totals = Counter[str](), Counter[str]()
    for at, path in zip(kept, paths, strict=True):
        name = _NUMBER.sub("*", _COPY_NUMBER.sub("", path[shared]))
        counts[name] += 1
        totals[name] += costs[at]
    groups = [Group(name, counts[name], cost) for name, cost in totals.most_common()]
    return Rollup("scope" if has_scopes else "name", groups)
