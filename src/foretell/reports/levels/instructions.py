"""The `runtime` level: instructions, and where each value is stored and released."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from foretell.reports.labels import is_checkpoint, is_reblock, literal_text
from foretell.reports.levels.explain_types import ExplainCounts
from foretell.reports.levels.lines import Line
from foretell.reports.levels.structure import block_lines
from foretell.reports.views.parts import InstructionView, OperandView, ProgramBlockView


def counts_of(instructions: Iterable[tuple[str, str]]) -> ExplainCounts:
    """Counts instructions, each given as its back end and label. Streamed ones count as local."""
    listed = list(instructions)
    backends = Counter(backend for backend, _ in listed)
    remote = [label for backend, label in listed if backend == "SPARK"]
    return ExplainCounts(
        local=backends["CP"] + backends["OOC"],
        distributed=len(remote),
        federated=backends["FED"],
        gpu=backends["GPU"],
        reblocks=sum(map(is_reblock, remote)),
        checkpoints=sum(map(is_checkpoint, remote)),
    )


def program_block_lines(blocks: Sequence[ProgramBlockView]) -> Iterator[Line]:
    return block_lines(blocks, block_contents)


def block_contents(block: ProgramBlockView) -> Iterator[str]:
    for instruction in block.instructions:
        yield instruction_line(instruction)
        if instruction.releases:
            yield f"CP rmvar {' '.join(instruction.releases)}"
    last_names = {operand.name: name for name, operand in block.stores}
    for name, operand in block.stores:
        if operand.kind in ("variable", "register"):
            moves = operand.kind == "register" and last_names[operand.name] == name
            yield f"CP {'mvvar' if moves else 'cpvar'} {operand.name} {name}"
        else:
            yield f"CP assignvar {_operand(operand)} {name}"
    if block.releases:
        yield f"CP rmvar {' '.join(block.releases)}"


def instruction_line(instruction: InstructionView) -> str:
    fields = [instruction.backend, instruction.opcode]
    if instruction.cplan:
        fields += ["CUDA" if instruction.backend == "GPU" else "LLVM", instruction.cplan.name]
    for operand in instruction.inputs:
        if operand.keyword is None:
            fields.append(_operand(operand))
        elif operand.kind != "omitted":
            fields.append(f"{operand.keyword}={_operand(operand)}")
    fields += [*map(_operand, instruction.outputs), *["inplace"] * instruction.in_place]
    if instruction.backend == "FED":
        fields += [y for x in instruction.candidates if x.rejection is None for y in x.outputs]
    reason = f" [{instruction.reason}]" * bool(instruction.reason)
    return f"{' '.join(fields)}  # ({instruction.id}) {instruction.source}{reason}"


def _operand(operand: OperandView) -> str:
    if operand.kind in ("literal", "omitted"):
        return literal_text(operand.literal)
    if operand.kind == "defined":
        return f"exists({operand.name})"
    return f"{operand.name}.{operand.value.data_type}.{operand.value.value_type}"
