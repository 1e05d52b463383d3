"""The memory that an instruction is certain to take. A run is refused on nothing less sure."""

from __future__ import annotations

from typing import NamedTuple

from foretell import catalog
from foretell.ir.info import Kind
from foretell.ops.fusion_roles import Cell, Product
from foretell.ops.storage import stays_sparse
from foretell.plan.instructions import Instruction

NOTABLE_BYTES = 2**21
"""Less than this is not worth a look at the budget."""

_RAND_SPARSITY = 4
_SHAPED_BY_OPERANDS = ("<index>", "<view>", "<assign>")


class Need(NamedTuple):
    """The bytes that an instruction adds to the process while it runs."""

    expected: float
    certain: float


def may_be_large(instruction: Instruction) -> bool:
    """A block whose sizes are open is recompiled, so its plan knows most large results."""
    if any(x.info.has_cells and x.info.bytes >= NOTABLE_BYTES for x in instruction.results):
        return True
    if instruction.fusion is not None:
        return False
    if instruction.opcode in _SHAPED_BY_OPERANDS or is_indifferent(instruction):
        return False
    is_open = any(x.info.has_cells and not x.info.is_bounded for x in instruction.results)
    has_scratch = any(
        x.info.has_cells and x.info.bytes >= NOTABLE_BYTES for x in instruction.operands
    )
    return (
        is_open or (has_scratch and instruction.opcode != "<cell>") or instruction.opcode == "read"
    )


def is_indifferent(instruction: Instruction, first: Kind | None = None) -> bool:
    """To where its operands lie. `first` is the kind of the first, if the plan does not know it."""
    if instruction.fusion is not None or not instruction.operands:
        return False
    kind = first or instruction.operands[0].info.kind
    return catalog.operator(instruction.opcode).is_indifferent(kind, len(instruction.operands))


def dense_bytes(instruction: Instruction) -> float:
    """Of its results, where dense operands are certain to give dense ones with each page in use."""
    results = [x.info for x in instruction.results if x.info.is_matrix]
    if not results or any(x.sparse or x.shape is None for x in results):
        return 0.0
    if any(x.info.sparse for x in instruction.operands) or not _fills_dense(instruction):
        return 0.0
    return sum(x.bytes for x in results)


def may_reuse_memory(instruction: Instruction) -> bool:
    if instruction.fusion is None:
        return instruction.in_place
    shapes = {x.info.shape for x in instruction.results if x.info.is_matrix}
    return any(
        x.name in instruction.releases and x.info.shape in shapes for x in instruction.operands
    )


def over_budget(
    needed: float, held: float, budget: float, cause: str, *, at_least: bool = False
) -> str:
    size = "at least " * at_least + _size(needed)
    beside = f", beside {_size(held)} already in use" if held >= needed / 100 else ""
    return (
        f"out of memory: this needs {size}{beside}, and the budget is {_size(budget)}; "
        f"{cause}; --memory sets the budget"
    )


def _fills_dense(instruction: Instruction) -> bool:
    name, operands = instruction.opcode, instruction.operands
    if instruction.fusion is not None or catalog.operator(name).fills_dense:
        return True
    if name == "rand":
        sparsity = operands[_RAND_SPARSITY].info.value
        return sparsity is not None and not stays_sparse(sparsity)
    if name in ("<matrix>", "matrix"):
        return operands[0].info.is_number and bool(operands[0].info.value)
    if name == "t":  # a vector's transpose is a view
        return min(operands[0].info.rows.low, operands[0].info.cols.low) > 1
    return isinstance(catalog.operator(name).fusion, Cell | Product)


def _size(count: float) -> str:
    unit, scale = next((x for x in (("TB", 1e12), ("GB", 1e9)) if count >= x[1]), ("MB", 1e6))
    return f"{count / scale:,.1f} {unit}"
