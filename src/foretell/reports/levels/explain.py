"""The counterparts of the methods of SystemDS's `Explain`. None of them prints."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from foretell.errors import UsageError, suggestion
from foretell.reports.levels.explain_types import ExplainCounts, ExplainType
from foretell.reports.levels.hops import (
    candidate_lines,
    hop_line,
    hop_lines,
    mebibytes,
    memo_header,
    statement_block_lines,
)
from foretell.reports.levels.instructions import counts_of, instruction_line, program_block_lines
from foretell.reports.levels.kernels import cnode_lines, cplan_lines, generated_code
from foretell.reports.levels.lines import Line, rendered
from foretell.reports.levels.structure import call_graph_lines, program_lines
from foretell.reports.views.parts import (
    CNodeView,
    CPlanView,
    HopView,
    InstructionView,
    ProgramBlockView,
    RuntimeProgramView,
    StatementBlockView,
)
from foretell.reports.views.program import HasView, ProgramView, view_of

if TYPE_CHECKING:
    from foretell.lineage.history import LineageItem

_Part = StatementBlockView | HopView | ProgramBlockView | InstructionView | CNodeView
_View = TypeVar("_View")
_NO_KERNELS = (
    "No kernel is planned before the run; --fusion always compiles even those that do not pay."
)


def display(
    program: ProgramView | HasView, type: ExplainType, counts: ExplainCounts | None = None
) -> str:
    """A header with the memory budget and the parallelism, and then the plan."""
    view, type = view_of(program), _checked(type)
    counts = counts or count_distributed_operations(view)
    parts = [
        f"# EXPLAIN ({type.name}):",
        explain_memory_budget(view, counts),
        explain_degree_of_parallelism(view, counts),
        memo_header(_hops_of(view)) if counts.federated and type.is_hops_type(False) else "",
        explain(view, type=type, counts=counts),
    ]
    return "\n".join(filter(None, parts))


def explain(
    x: ProgramView | HasView | RuntimeProgramView | LineageItem | _Part | Iterable[_Part],
    level: int = 0,
    *,
    type: ExplainType | None = None,
    counts: ExplainCounts | None = None,
) -> str:
    """The lines of a program or of a part of it.

    Args:
        x: A program, runtime program, statement block, program block, hop (with all that it
            depends on), instruction, CNode or lineage item; or a list of blocks or instructions.
        level: The indentation of the outermost lines.
        type: For a program: what to show. By default, hops.
        counts: For a program or runtime program: the figures for its first line.
    """
    if isinstance(x, ProgramView) or hasattr(x, "view"):
        view = view_of(x)  # type: ignore[arg-type]
        return _program(view, _checked(ExplainType.HOPS if type is None else type), counts, level)
    if type is not None:
        raise UsageError("type applies only to a whole program")
    if isinstance(x, RuntimeProgramView):
        return _runtime_program(x, counts or count_distributed_operations(x), level)
    if counts is not None:
        raise UsageError("counts applies only to a whole program")
    if x.__class__.__name__ == "LineageItem":  # by name, so that other reports need not load it
        from foretell.reports.levels.lineage import explain_lineage_items

        return explain_lineage_items([x], level)  # type: ignore[list-item]
    parts = x if isinstance(x, Iterable) and not isinstance(x, str) else [x]
    return rendered((line for part in parts for line in _part_lines(part)), level)


def explain_hops(hops: Iterable[HopView], level: int = 0) -> str:
    """These hops and all that they depend on, inputs first. A shared hop appears once."""
    return rendered(hop_lines(_all_of(HopView, hops)), level)


def explain_memo(program: ProgramView | HasView, level: int = 0) -> str:
    """Each hop for which placement had a choice, with its candidates' costs and why they lost."""
    hops = [x for x in _hops_of(view_of(program)) if x.candidates]
    lines: list[Line] = []
    for hop in hops:
        lines += [(0, hop_line(hop)), *[(0, f"    {x}") for x in candidate_lines(hop)]]
    return "\n".join(filter(None, [memo_header(hops), rendered(lines, level)]))


def _hops_of(view: ProgramView) -> list[HopView]:
    return [hop for block in view.blocks for hop in block.hops]


def explain_cplan(cplan: CPlanView) -> str:
    """The framed header and the nodes of one fused kernel."""
    return rendered(cplan_lines(_all_of(CPlanView, [cplan])))


def explain_function_call_graph(
    program: ProgramView | HasView, function: str | None = None, level: int = 0
) -> str:
    """The tree of calls under the function of that name, or under the main program."""
    view = view_of(program)
    if function is not None and function not in view.functions:
        hint = suggestion(function, view.functions) or "; it may have been inlined"
        raise UsageError(f"the plan has no function {function}{hint}")
    return rendered(call_graph_lines(view.runtime, function), level)


def explain_memory_budget(
    program: ProgramView | HasView, counts: ExplainCounts | None = None
) -> str:
    """The header line for memory. With `counts`, it says if no cluster is needed."""
    view = view_of(program)
    remote = [*map(mebibytes, view.remote_budget or ())] or ["?"] * 3
    figures = "/".join(f"{x}MB" for x in (mebibytes(view.memory_budget), *remote))
    return f"# Memory Budget local/remote = {figures}{_remote_note(counts)}"


def explain_degree_of_parallelism(
    program: ProgramView | HasView, counts: ExplainCounts | None = None
) -> str:
    """The header line for threads. With `counts`, it says if no cluster is needed."""
    view = view_of(program)
    figures = f"{view.threads}/{view.remote_threads or '?'}"
    return f"# Degree of Parallelism (vcores) local/remote = {figures}{_remote_note(counts)}"


def count_distributed_operations(
    program: ProgramView | HasView | RuntimeProgramView,
) -> ExplainCounts:
    """The instructions of each back end, across all functions and branches."""
    runtime = program if isinstance(program, RuntimeProgramView) else view_of(program).runtime
    return counts_of((x.backend, x.opcode) for x in runtime.instructions)


def _remote_note(counts: ExplainCounts | None) -> str:
    if counts is None or counts.federated:
        return ""
    return " (remote unused)" * (counts.distributed <= counts.reblocks + counts.checkpoints)


def _program(view: ProgramView, type: ExplainType, counts: ExplainCounts | None, level: int) -> str:
    if type is ExplainType.NONE:
        return ""
    runtime = view.runtime
    if type.is_hops_type(recompile=False):
        lines = program_lines(
            runtime, "PROGRAM", lambda x: statement_block_lines(x.statement_blocks)
        )
        return rendered(lines, level)
    code = generated_code(runtime.blocks) or [_NO_KERNELS] if type.is_codegen_type() else []
    counts = counts or count_distributed_operations(runtime)
    return "\n\n".join([*code, _runtime_program(runtime, counts, level)])


def _runtime_program(runtime: RuntimeProgramView, counts: ExplainCounts, level: int) -> str:
    title = f"PROGRAM ( size CP/SP = {counts.local}/{counts.distributed} )"
    if counts.federated:
        title = title.replace("SP", "SP/FED").replace(" )", f"/{counts.federated} )")
    lines = program_lines(runtime, title, lambda x: program_block_lines(x.program_blocks))
    return rendered(lines, level)


def _part_lines(part: object) -> Iterator[Line]:
    match part:
        case StatementBlockView():
            yield from statement_block_lines([part])
        case ProgramBlockView():
            yield from program_block_lines([part])
        case HopView():
            yield from hop_lines([part])
        case InstructionView():
            yield 0, instruction_line(part)
        case CNodeView():
            yield from cnode_lines([part])
        case _:
            hint = "; use explain_cplan" * isinstance(part, CPlanView)
            raise UsageError(f"cannot explain a {type(part).__name__}{hint}")


def _checked(type: object) -> ExplainType:
    try:
        return ExplainType(type)
    except ValueError:
        names = ", ".join(x.name for x in ExplainType)
        raise UsageError(f"type must be an ExplainType ({names}), not {type!r}") from None


def _all_of(expected: type[_View], views: Iterable[_View]) -> list[_View]:
    listed = list(views) if isinstance(views, Iterable) else [views]
    for view in listed:
        if not isinstance(view, expected):
            raise UsageError(f"expected a {expected.__name__}, not {type(view).__name__}")
    return listed
