"""The fragments of the recompile levels: a block's new plan, and why it was made."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.ir.info import Info
from foretell.planner.plan_cache import Cause, SizeChange
from foretell.planner.recompiler import RecompileEvent
from foretell.reports.labels import literal_text
from foretell.reports.levels.explain_types import ExplainType
from foretell.reports.levels.hops import hop_line
from foretell.reports.levels.instructions import block_contents
from foretell.reports.levels.kernels import generated_code
from foretell.reports.levels.lines import rendered
from foretell.reports.levels.structure import line_range
from foretell.reports.units import counted
from foretell.reports.views.blocks import BasicBlockViewer, value_view
from foretell.reports.views.positions import narrowed_span


def explain_recompilation(event: RecompileEvent, type: ExplainType) -> str:
    """One `EXPLAIN RECOMPILE` fragment; empty at a level that shows only the first plan."""
    if not (type.is_hops_type(recompile=True) or type.is_runtime_type(recompile=True)):
        return ""
    span = narrowed_span(event.hops) if _was_cut(event) else event.hops.span
    statements, code = BasicBlockViewer(event.script).views(event.hops, event.code, event.ids, span)
    shows_hops = type.is_hops_type(recompile=True)
    contents = map(hop_line, statements.hops) if shows_hops else block_contents(code)
    lines = [
        (0, "EXPLAIN RECOMPILE"),
        *[(0, f"# cause: {reason}") for reason in _reasons(event.cause)],
        (0, f"GENERIC {line_range(code.source)}:"),
        *[(1, text) for text in contents],
    ]
    return "\n".join([rendered(lines), *(generated_code([code]) if type.is_codegen_type() else ())])


def _was_cut(event: RecompileEvent) -> bool:
    return sum(block.span == event.hops.span for block in event.compiled.plan.blocks()) > 1


def _reasons(cause: Cause) -> Iterator[str]:
    # A plan does not depend on a mere change in the number of non-zeros.
    changes = [x for x in cause.changes if _described(x.before) != _described(x.now)]
    yield from map(_change, changes)
    if cause.runs:
        yield (
            f"the loop ran longer than assumed: after {counted(cause.runs, 'run')} of the block, "
            f"it is planned for {cause.expected_runs:,.0f}"
        )
    elif not changes:
        yield "no plan was cached for these inputs"


def _change(change: SizeChange) -> str:
    name, before, now = change
    if before.value is not None or before.shape or (before.items and before.is_bounded):
        return f"{name} changed from {_described(before)} to {_described(now)}"
    return f"{name} became known: {_described(now)}"


def _described(info: Info) -> str:
    if info.value is not None:
        return literal_text(info.value)
    if info.items is not None:
        return f"list({', '.join(map(_described, info.items))})"
    return value_view(info).description
