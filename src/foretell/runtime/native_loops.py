"""What a native loop may hold, and the variables that it touches."""

from __future__ import annotations

from foretell.ir.blocks import Call, For, While, all_blocks
from foretell.ir.info import Info
from foretell.ops.operator import Effect, Operator
from foretell.ops.roles import Role
from foretell.runtime.instructions import CodeBlock, Place

# Beyond these, a call from Python costs little beside the work, and row kernels and BLAS do better.
MOST_ELEMENTS = 2**16 + 2**12
"""The most that one operator on matrices may compute. A matrix of any size can be indexed."""
MOST_MULTIPLICATIONS = 2**22
"""The limit for one product in which neither factor is a vector."""
LARGEST_SYSTEM = 24
"""The most equations in a linear system."""
LONGEST_SORT = 32

CALL_SECONDS = 8e-6
"""The time to move variables into native code and out again."""
LEAST_SHARED_SECONDS = 3e-6
"""The shortest nest that is worth sharing among threads."""

CHECKS = frozenset({"<declared>", "<exact sum>", "<provided>", "<fallback>"})
"""Checks that return their first operand. The last is a message, a type's name or a formula."""
SYSTEMS = frozenset().union(
    ("solve", "inv", "det", "<solve>", "<solve transposed>", "<inv>"),
    ("np.linalg.solve", "np.linalg.inv", "np.linalg.det"),
)
SORTS = frozenset({"np.sort", "np.quantile"})
LENGTHS = frozenset({"nrow", "ncol", "length", "np.size"})
OTHER_OPERATORS = frozenset().union(
    ("diag", "trace", "<matrix>", "matrix", "<outer>", "<index>", "<cell>", "<assign>"),
    ("as.matrix", "as.scalar", "as.double", "as.integer", "as.logical"),
    ("<condition>", "<number>", "<widen>"),
    ("bitwAnd", "bitwOr", "bitwXor", "bitwShiftL", "bitwShiftR"),
)
"""The supported DML operators that have neither a fusion role nor a form in `ops.core`."""
COMBINING = "np.ufunc.at"
RECORDING = "<lineage step>"
ROLES = frozenset(Role) - {Role.REINTERPRET, Role.ALONG_AXIS, Role.ALONG_AXES, Role.BY_MATRIX}


def is_in_the_core(operator: Operator) -> bool:
    return operator.role is not None or operator.name in ("np.size", COMBINING)


def may_be_called(operator: Operator) -> bool:
    """Whether native code may call the operator's reference kernel."""
    is_known = operator.name.startswith("np.") or operator.name in SYSTEMS
    return is_known and operator.effect is Effect.NONE and not only_indexes(operator)


def is_update(operator: Operator) -> bool:
    return operator.role in (Role.UPDATE, Role.SCATTER) or operator.name in ("<assign>", COMBINING)


def only_indexes(operator: Operator) -> bool:
    """Whether an operator's work does not depend on the size of its first operand."""
    is_indexing = operator.indexes or operator.role in (Role.VIEW, Role.GATHER)
    return is_indexing or is_update(operator) or operator.name in LENGTHS


def changed_by(loop: For | While) -> frozenset[str]:
    """The variables that a lowered loop may set."""
    names: set[str] = set()
    for block in all_blocks((loop,)):
        if isinstance(block, CodeBlock):
            names.update(name for name, _ in block.stores)
        elif isinstance(block, Call):
            names.update(block.results)
        elif isinstance(block, For):
            names.add(block.counter)
    return frozenset(names)


def records_lineage(loop: For | While) -> bool:
    blocks = (x for x in all_blocks((loop,)) if isinstance(x, CodeBlock))
    return any(x.opcode == RECORDING for block in blocks for x in block.instructions)


def read_by(loop: For | While) -> dict[str, Info]:
    """The variables that a lowered loop may read, as the first block to read each sees it."""
    infos: dict[str, Info] = {}
    for block in all_blocks((loop,)):
        if isinstance(block, CodeBlock):
            for operand in block.operands:
                if operand.place in (Place.VARIABLE, Place.DEFINED):
                    infos.setdefault(operand.name, operand.info)
    return infos
