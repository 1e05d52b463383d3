"""The `codegen` level: each kernel as a CPlan and as LLVM IR or CUDA C, and each native loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from foretell.reports.levels.lines import Line, indented, inputs_first, rendered
from foretell.reports.views.parts import CNodeView, CPlanView, ProgramBlockView, nested

_RULE: Line = (0, "-" * 40)


def generated_code(blocks: Sequence[ProgramBlockView]) -> list[str]:
    """A section for each kernel and outermost native loop. `blocks` includes the nested ones."""
    uses: dict[str, list[CPlanView]] = {}
    for block in blocks:
        for instruction in block.instructions:
            if instruction.cplan:
                uses.setdefault(instruction.cplan.name, []).append(instruction.cplan)
    sections = [f"{rendered(cplan_lines(x))}\n{_code_of(x)}" for x in uses.values()]
    inside: set[ProgramBlockView] = set()
    for block in blocks:
        if block.llvm_ir and block not in inside:
            inside.update(nested([block]))
            code = block.llvm_ir() or "; written at run time, for the types and sizes found then"
            title = f"NATIVE LOOP [{block.source.file}:{block.source.line}]"
            sections.append(f"{rendered([_RULE, (0, title), _RULE])}\n{code.strip()}")
    return sections


def _code_of(uses: Sequence[CPlanView]) -> str:
    """A kernel's generated code, for each kind of processor that runs it."""
    writers = {x.cuda_source is None: x.cuda_source or x.llvm_ir for x in uses}
    return "\n".join(write().strip() for write in writers.values())


def cplan_lines(uses: Sequence[CPlanView]) -> Iterator[Line]:
    """The lines of one kernel, with the variable names of its first use."""
    cplan = uses[0]
    places = ", ".join(dict.fromkeys(f"{x.source.file}:{x.source.line}" for x in uses))
    yield _RULE
    yield 0, f"CPLAN: SPOOF {cplan.template} {cplan.name} [{places}]{' [sparse]' * cplan.sparse}"
    yield 1, f"inputs: [{', '.join(cplan.inputs)}]"
    yield 1, f"outputs: [{', '.join(str(node.id) for node in cplan.outputs)}]"
    yield _RULE
    yield from indented(map(_cnode_line, cplan.nodes), 1)
    yield _RULE


def cnode_lines(roots: Iterable[CNodeView]) -> Iterator[Line]:
    return map(_cnode_line, inputs_first(roots))


def _cnode_line(node: CNodeView) -> Line:
    layout = node.layout + f" x {node.width}" * (not node.layout.endswith(("scalar", "array")))
    if not node.inputs:
        return 0, f"({node.id}) {node.op} [{layout}]"
    inputs = ",".join(str(x.id) for x in node.inputs)
    return 0, f"({node.id}) {node.op} ({inputs}) [{layout}]  # {node.source.code}"
