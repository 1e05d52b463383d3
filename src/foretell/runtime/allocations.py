"""The memory that an instruction is certain to take. A run is refused on nothing less sure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from foretell import catalog
from foretell.ops.fusion_roles import Cell, Product
from foretell.ops.storage import stays_sparse
from foretell.ops.values import Value, describe, is_sparse
from foretell.plan.instructions import Instruction

LARGE_BYTES = 2**24
"""Less than this is not worth a look at the budget."""

_SIZED_BY_NUMBERS = ("rand", "seq", "matrix", "<matrix>")
_LONGEST_SMALL_SIDE = 4096
_RAND_SPARSITY = 4


Measure = Callable[[Sequence[Value]], float]
"""From an instruction's operands, the bytes that it must add to the process; 0 if few."""


def allocation_measure(instruction: Instruction) -> Measure | None:
    """None for all that are small, or that may reuse an operand.

    A block whose sizes are open is recompiled, so its plan knows each large result but those
    that a number computed within the block asks for.
    """
    size = dense_bytes(instruction)
    if size >= LARGE_BYTES and not may_reuse_memory(instruction):
        return lambda operands: 0.0 if any(map(is_sparse, operands)) else size
    if instruction.opcode in _SIZED_BY_NUMBERS and instruction.results[0].info.shape is None:
        return partial(_requested_bytes, instruction)
    return None


def _requested_bytes(instruction: Instruction, operands: Sequence[Value]) -> float:
    if not any(type(x) in (int, float) and abs(x) > _LONGEST_SMALL_SIDE for x in operands):
        return 0.0
    infos = [describe(operand) for operand in operands]
    result = catalog.operator(instruction.opcode).infer(infos)
    size = dense_bytes(
        instruction._replace(
            operands=tuple(
                x._replace(info=y) for x, y in zip(instruction.operands, infos, strict=True)
            ),
            results=(instruction.results[0]._replace(info=result),),
        )
    )
    return size if size >= LARGE_BYTES else 0.0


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


def over_budget(needed: float, held: float, budget: float) -> str:
    beside = f", beside {_size(held)} already in use" if held >= needed / 100 else ""
    return (
        f"out of memory: this needs {_size(needed)}{beside}, and the budget is {_size(budget)}; "
        "--memory sets the budget"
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
