"""Functions and control flow, in the line grammar of SystemDS's `Explain`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from foretell.reports.levels.lines import Line, indented
from foretell.reports.views.parts import (
    BlockView,
    FunctionView,
    ProgramBlockView,
    RuntimeProgramView,
    SourceView,
    StatementBlockView,
)

_Block = TypeVar("_Block", StatementBlockView, ProgramBlockView)


def program_lines(
    program: RuntimeProgramView, title: str, body: Callable[[FunctionView], Iterable[Line]]
) -> Iterator[Line]:
    yield 0, title
    if program.functions:
        yield from [(1, "FUNCTIONS"), (2, "FUNCTION CALL GRAPH")]
        yield from indented(call_graph_lines(program), 3)
    for name, function in program.functions.items():
        signature = _signature(name, function.parameters, function.results)
        yield 2, f"FUNCTION {signature} {line_range(function.source)}"
        yield from indented(body(function), 3)
    yield 1, "MAIN PROGRAM"
    yield from indented(body(program.main), 2)


def call_graph_lines(program: RuntimeProgramView, root: str | None = None) -> Iterator[Line]:
    """The call graph as a tree. Each function is expanded once, as the number of paths can grow
    exponentially."""
    if root is None:
        yield 0, "MAIN PROGRAM"
    pending = (
        [(1, name) for name in reversed(program.main.callees)] if root is None else [(0, root)]
    )
    path = [""]
    expanded: set[str] = set()
    while pending:
        level, name = pending.pop()
        del path[level:]
        callees = program.functions[name].callees
        if name in expanded:
            yield level, name + (" (recursive)" if name in path else " (as above)" * bool(callees))
        else:
            yield level, name
            expanded.add(name)
            path.append(name)
            pending += [(level + 1, callee) for callee in reversed(callees)]


def block_lines(
    blocks: Sequence[_Block], contents: Callable[[_Block], Iterable[str]]
) -> Iterator[Line]:
    """Each block's header, the blocks inside it, and its own `contents`."""
    pending: list[tuple[int, _Block | str]] = [(0, block) for block in reversed(blocks)]
    while pending:
        level, block = pending.pop()
        if isinstance(block, str):
            yield level, block
            continue
        yield level, block_header(block)
        inner: list[tuple[int, _Block | str]] = [(level + 1, x) for x in block.test + block.body]
        if block.otherwise:
            inner.append((level, "ELSE"))
            inner += [(level + 1, x) for x in block.otherwise]
        inner += [(level + 1, text) for text in contents(block)]
        pending += reversed(inner)


def block_header(block: BlockView) -> str:
    header = f"{block.kind} {line_range(block.source)}"
    if block.function is not None:
        return f"{header} {_signature(block.function, block.reads, block.writes)}"
    predicate = f" ({block.predicate})" * bool(block.predicate)
    native = f" [native={block.native}]" * bool(block.native)
    return f"{header}{predicate} [{', '.join(_attributes(block))}]{native}"


def line_range(source: SourceView) -> str:
    first, last = source.lines
    return f"(lines {first}-{last}{f' of {source.file_name}' * (not source.in_script)})"


def _attributes(block: BlockView) -> Iterator[str]:
    if block.kind == "GENERIC":
        yield f"recompile={str(block.recompile).lower()}"
    elif block.kind in ("IF", "WHILE"):
        yield f"pred={block.reads[0]}"
    else:
        yield f"bounds=[{', '.join(block.reads)}]"
    if block.trips is not None:
        yield f"trips{'<=' if block.trips_are_a_limit else '='}{block.trips}"
    if block.in_place:
        yield f"in-place=[{', '.join(block.in_place)}]"


def _signature(name: str, inputs: Iterable[str], outputs: Iterable[str]) -> str:
    return f"{name}({', '.join(inputs)}) -> [{', '.join(outputs)}]"
