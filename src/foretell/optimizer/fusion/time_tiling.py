"""Finds the loops that only update large matrices with one kernel, row by row or as a stencil.

In `for (i in 1:100) U[2:(n-1), ] = (U[1:(n-2), ] + U[3:n, ]) / 2`, a row depends only on nearby
rows of the iteration before. So each block of rows can go through several iterations while it is
in the cache. All else in the loop must be small, and may not look at those matrices.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from foretell.ir.blocks import BasicBlock, Repetition
from foretell.ir.hops import DEFINED, FUSED, LEAVES, VARIABLE, Hop
from foretell.ir.program import Program
from foretell.kernels.cplan import CNode, CPlan, Layout, Tiling
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.operator import Effect
from foretell.optimizer.deferred import TIME_TILING
from foretell.optimizer.driver import PassContext
from foretell.optimizer.effects import effect_of
from foretell.optimizer.fusion.shared_passes import is_cheap, iterations_in_a_pass, with_fusions

_FEWEST_ITERATIONS = 8
"""The first iteration runs by itself, and a stencil's matrix is copied once."""
_CACHE_BYTES_OF_A_THREAD = 2**20
_RANGES = ("<view>", "<index>")

_Users = Mapping[Hop, Sequence[Hop | str]]
"""The hops that read a hop, and the variables that it is stored in."""


def run(program: Program, context: PassContext) -> Program:
    settings = context.settings
    if settings.memory is not None or settings.gpu or settings.reuse:
        return program  # their guards must see each step
    return program.map_basic_blocks(
        lambda x: _tiled(x, x.repetition, context) if x.repetition else x
    )


def _tiled(block: BasicBlock, loop: Repetition, context: PassContext) -> BasicBlock:
    kernels = [x for x in block.hops if x.op == FUSED and isinstance(x.payload.cplan, CPlan)]
    is_short = loop.iterations is not None and loop.iterations < _FEWEST_ITERATIONS
    if loop.blocks > 1 or is_short or not kernels:
        return block
    kernel = max(kernels, key=lambda hop: sum(x.info.bytes for x in hop.inputs))
    cplan, users = kernel.payload.cplan, _users_in(block)
    results = {x.inputs[1].payload: x for x in users[kernel] if isinstance(x, Hop)}
    if cplan.sparse or not len(users[kernel]) == len(results) == len(cplan.outputs):
        return block
    names, views, own = [], dict[Hop, int](), {kernel}
    for at, output in enumerate(cplan.outputs):
        update = _update_by(results[at], cplan.nodes[output], kernel, users)
        if update is None:
            return block
        names.append(update[0])
        views |= update[1]
        own.update([results[at], *[x for x in users[results[at]] if isinstance(x, Hop)]])
    positions = tuple([at for at, x in enumerate(kernel.inputs) if x in views])
    if any(cplan.operands[at].layout is not Layout.ROWS for at in positions):
        return block
    if not all(x in own or x in views or _may_run_ahead(x, context) for x in block.hops):
        return block
    radius = max(map(abs, views.values()))
    # A reduction along rows could round otherwise where a thread's rows begin.
    if radius and not all(isinstance(role_of(x), Elementwise) for x in cplan.nodes if x.inputs):
        return block
    row_bytes = sum(x.info.bytes / x.info.max_rows for x in results.values())
    most = int(_CACHE_BYTES_OF_A_THREAD / max(1, 2 * radius * row_bytes))
    iterations = iterations_in_a_pass(TIME_TILING.name, kernel, loop, most, context)
    if iterations == 1:
        return block
    tiling = Tiling(iterations, tuple(names), positions, radius)
    return with_fusions(block, {kernel: kernel.payload._replace(tiling=tiling)})


def _users_in(block: BasicBlock) -> _Users:
    users: defaultdict[Hop, list[Hop | str]] = defaultdict(list)
    for hop in block.hops:
        for operand in dict.fromkeys(hop.inputs):
            users[operand].append(hop)
    for name, hop in block.assigned.items():
        if name not in block.dead:
            users[hop].append(name)
    return users


def _update_by(
    result: Hop, node: CNode, kernel: Hop, users: _Users
) -> tuple[str, dict[Hop, int]] | None:
    """The variable that a result updates, if nothing else reads the old value or the new. Also
    returns the kernel's operands from that variable, each with its row offset from the result."""
    new, top = result, node.margins.top if node.margins else 0
    if node.margins and len(users[result]) == 1 and isinstance(only := users[result][0], Hop):
        new = only
    if node.layout is not Layout.ROWS or not node.inputs or len(users[new]) != 1:
        return None
    name = users[new][0]
    old = [x for x in users if x.op == VARIABLE and x.payload == name]
    if not (isinstance(name, str) and len(old) == 1 and new.info.shape and new.info.elements):
        return None
    if old[0].info.shape != new.info.shape:
        return None
    if new is result:
        return (name, {old[0]: 0}) if users[old[0]] == [kernel] and not node.margins else None
    offsets = {}
    for user in users[old[0]]:
        if user is new:
            continue
        if not (isinstance(user, Hop) and user.op in _RANGES and users[user] == [kernel]):
            return None
        first = 1 if user.inputs[1].info.is_absent else user.inputs[1].info.value
        if not isinstance(first, int | float):
            return None
        offsets[user] = int(first) - 1 - top
    return (
        (name, offsets) if offsets and new.op == "<surround>" and new.inputs[0] is old[0] else None
    )


def _may_run_ahead(hop: Hop, context: PassContext) -> bool:
    if hop.op in (*LEAVES, "<view>"):
        return hop.op != DEFINED
    return effect_of(hop) is Effect.NONE and is_cheap(hop, context)
