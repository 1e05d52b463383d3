"""Cuts a CPlan into stages, each of which is one nest of loops over a block of rows.

A wide stage has the nodes of one width, and a narrow stage those of width 1, so that a value for
each row is computed in vectors too. A product of matrices is a stage of its own. The cell template
is a single narrow stage.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from foretell.kernels.cplan import CPlan, Layout
from foretell.kernels.shapes import multiplies_matrices, role_of
from foretell.ops.fusion_roles import Cell

_MOST_FLOPS_RECOMPUTED = 4


class Stage(NamedTuple):
    width: int
    steps: tuple[int, ...]
    """The nodes that it computes, in order."""
    reads: tuple[int, ...]
    """Their other inputs, which it takes from memory."""
    stores: frozenset[int]
    flops: float
    """For each row."""
    is_product: bool
    lanes: int = 1
    """Cells in a vector. Several registers' worth hide the latency of a chain of operations."""
    tile_rows: int = 1
    """Rows that share a trip of the column loop, and so its loads of SHARED cells and totals."""


class _Name(NamedTuple):
    turn: int
    """Narrow stages have the even turns."""
    width: int
    product: int = -1


def stages_of(cplan: CPlan) -> list[Stage]:
    """In an order in which they can run."""
    home = _homes(cplan)

    def steps_of(name: _Name) -> list[int]:
        roots = [at for at in home if home[at] == name]
        return _reached(cplan, roots, lambda at: home.get(at, name) != name)

    names = sorted(set(home.values()))
    first_computed: dict[int, _Name] = {}
    for name in names:
        for at in reversed(steps_of(name)):
            if first_computed.setdefault(at, name) != name and at in steps_of(name):
                repeated = _reached(cplan, [at], home.__contains__)
                if _flops(cplan, repeated) > _MOST_FLOPS_RECOMPUTED:
                    home[at] = first_computed[at]

    def stage(name: _Name) -> Stage:
        nodes, steps = cplan.nodes, steps_of(name)
        reads = sorted({source for at in steps for source in nodes[at].inputs}.difference(steps))
        stores = frozenset(
            x for x in steps if home.get(x) == name and nodes[x].layout is Layout.ROWS
        )
        is_product = name.product >= 0
        flops = name.width * (1 if is_product else _flops(cplan, steps))
        return Stage(name.width, tuple(steps), tuple(reads), stores, flops, is_product)

    return [stage(name) for name in names]


def _homes(cplan: CPlan) -> dict[int, _Name]:
    """The stage that must compute a node, which all others then read from memory."""
    nodes = cplan.nodes
    earliest: dict[int, _Name] = {}
    home: dict[int, _Name] = {}
    for at in _reached(cplan, cplan.outputs, lambda _: False):
        is_product = multiplies_matrices(cplan, nodes[at])
        # A product is as wide as its small matrix: the right side, or the total.
        width = max(nodes[x].width for x in (at, *nodes[at].inputs))
        turn = 0
        for source in filter(earliest.__contains__, nodes[at].inputs):
            made = earliest[source]
            same_width = made.width == width == nodes[source].width
            changes_stage = is_product or made.product >= 0 or not same_width
            if changes_stage:
                home[source] = made
            turn = max(turn, made.turn + changes_stage)
        earliest[at] = _Name(turn + (turn % 2 != (width > 1)), width, at if is_product else -1)
        if at in cplan.outputs:
            home[at] = earliest[at]
    return home


def _reached(cplan: CPlan, roots: Iterable[int], is_read: Callable[[int], bool]) -> list[int]:
    """The operator nodes that `roots` need, without looking behind those read from memory."""
    needed = set(roots)
    for at in range(max(needed, default=0), -1, -1):
        if at in needed:
            needed.update(source for source in cplan.nodes[at].inputs if not is_read(source))
    return sorted(at for at in needed if cplan.nodes[at].inputs)


def _flops(cplan: CPlan, steps: Iterable[int]) -> float:
    roles = [role_of(cplan.nodes[at]) for at in steps]
    return sum(role.flops if isinstance(role, Cell) else 2 for role in roles)
