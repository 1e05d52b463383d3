"""Which instructions need a check of the budget, and what they are certain to allocate."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.info import ELEMENT_BYTES, Info, Kind, results_info
from foretell.kernels.cplan import ArrayPlan
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.fusion_roles import Elementwise, Product
from foretell.ops.operator import Effect, Operator
from foretell.ops.roles import Role
from foretell.runtime.instructions import Instruction

NEGLIGIBLE_BYTES = NOTABLE_BYTES / 4
"""So little memory that it stays below NOTABLE_BYTES if all the operands' sides double."""


class Need(NamedTuple):
    """The bytes that an instruction adds to the process while it runs."""

    wanted: float
    """To free this much, other values are spilled, or else the instruction runs on blocks."""
    required: float
    """The instruction fails without this much."""
    claims: bool = False
    """Whether its kernel may claim more, once it has seen the elements."""


def may_be_large(instruction: Instruction) -> bool:
    """A block with unknown sizes is recompiled, so its plan knows most large results."""
    results = [x.info for x in instruction.results]
    operands = [x.info for x in instruction.operands]
    if instruction.fusion is None and _takes_no_memory(catalog.operator(instruction.opcode)):
        return False
    if any(x.has_elements and x.bytes >= NOTABLE_BYTES for x in results):
        return True
    # A sparse matrix's entries are only estimated, and so is a frame's text.
    is_estimated = any(x.sparse or x.is_frame for x in (*results, *operands))
    if instruction.fusion is not None:
        return is_estimated or any(x.bytes >= NOTABLE_BYTES for x in operands)
    if not any(x.has_elements or x.kind is Kind.UNKNOWN for x in results) and all(
        x.is_scalar or x.is_absent for x in operands
    ):
        return False
    operator = catalog.operator(instruction.opcode)
    if operator.indexes or reads_no_elements(instruction):
        return False
    if is_estimated or operator.effect is Effect.OBSERVES:
        return True
    if not all(x.is_bounded for x in (*results, *operands)):
        return any(x.has_elements for x in (*results, *operands)) or operator.sized_by_data
    return _most_scratch(operator, results, operands) >= NOTABLE_BYTES


def _takes_no_memory(operator: Operator) -> bool:
    return operator.role in (Role.VIEW, Role.TRANSPOSE, Role.BROADCAST)


def _most_scratch(operator: Operator, results: list[Info], operands: list[Info]) -> float:
    result = results[0] if len(results) == 1 else results_info(*results)
    try:
        work = operator.cost(result, *operator.admit(operands))
    except ScriptError:  # which the kernel raises too
        return 0.0
    return work.scratch + work.rare_scratch + work.kept


def reads_no_elements(instruction: Instruction, first: Kind | None = None) -> bool:
    """Whether an instruction runs the same wherever its operands lie. `first` is the kind of its
    first operand, if the plan does not know that."""
    if instruction.fusion is not None or not instruction.operands:
        return False
    kind = first or instruction.operands[0].info.kind
    return catalog.operator(instruction.opcode).reads_no_elements(kind, len(instruction.operands))


def may_run_large_program(instruction: Instruction) -> bool:
    """Whether an instruction runs steps that the plan does not show, and that may need spilling."""
    if instruction.fusion is not None or not catalog.operator(instruction.opcode).runs_program:
        return False
    operands = [x.info for x in instruction.operands if not x.info.is_scalar]
    if not all(x.is_matrix and x.is_bounded for x in operands):
        return True
    side = max((max(x.max_rows, x.max_cols) for x in operands), default=0)
    return side * side * ELEMENT_BYTES >= NOTABLE_BYTES


def size_setters(instruction: Instruction) -> Container[int]:
    """The positions of the operands that set sizes. For other numbers, only zero or not matters."""
    if instruction.fusion is not None:
        return ()
    infos, sized_by = (
        [x.info for x in instruction.operands],
        catalog.operator(instruction.opcode).sized_by,
    )
    return range(len(infos)) if sized_by is None else sized_by(*infos)


def is_repeatable(instruction: Instruction) -> bool:
    """Whether an instruction can be restarted after a failure."""
    if instruction.fusion is not None:
        return False
    operator = catalog.operator(instruction.opcode)
    return operator.effect is not Effect.ACTS and not may_reuse_memory(instruction)


def dense_bytes(instruction: Instruction) -> float:
    """The bytes of the results, if they are certain to be dense and to touch every page; else 0."""
    results = [x.info for x in instruction.results if x.info.is_matrix or x.info.is_array]
    if not results or any(x.sparse or x.shape is None for x in results):
        return 0.0
    if any(x.info.sparse for x in instruction.operands) or not _fills_dense(instruction):
        return 0.0
    return sum(x.bytes for x in results)


def may_reuse_memory(instruction: Instruction) -> bool:
    if instruction.fusion is None:
        return instruction.in_place and not instruction.operands[0].info.sparse
    if isinstance(plan := instruction.fusion.cplan, ArrayPlan):
        return bool(taken_by_arrays(instruction, plan))
    shapes = {x.info.shape for x in instruction.results if x.info.is_matrix}
    return any(
        x.name in instruction.releases and x.info.shape in shapes for x in instruction.operands
    )


def taken_by_arrays(instruction: Instruction, plan: ArrayPlan) -> dict[int, str]:
    """By the position of a result, the operand whose memory it takes unless that is shared."""
    from foretell.kernels.loops.launches import expected_launch, taken_operands
    from foretell.kernels.loops.rows.planning import expected_row_launch

    operands = instruction.operands
    freed = [at for at, x in enumerate(operands) if x.name in instruction.releases]
    launch = expected_row_launch(plan) if plan.rows else expected_launch(plan)
    return {x: operands[at].name for x, at in taken_operands(launch.overwritable, freed).items()}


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
    if instruction.fusion is not None:
        return True
    operator = catalog.operator(instruction.opcode)
    if callable(operator.fills_dense):
        return operator.fills_dense(*[x.info for x in instruction.operands])
    return operator.fills_dense or isinstance(operator.fusion, Elementwise | Product)


def _size(count: float) -> str:
    unit, scale = next((x for x in (("TB", 1e12), ("GB", 1e9)) if count >= x[1]), ("MB", 1e6))
    return f"{count / scale:,.1f} {unit}"
