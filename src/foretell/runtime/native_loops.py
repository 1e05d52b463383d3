"""What a native loop may hold, and the variables that it touches."""

from __future__ import annotations

from foretell.ir.blocks import Call, For, While, all_blocks
from foretell.ir.info import Info
from foretell.runtime.instructions import CodeBlock, Place

# Beyond these, a call from Python costs little beside the work, and threads and BLAS do better.
MOST_CELLS = 2**16 + 2**12
"""That one operator computes. A matrix of any size can be indexed."""
MOST_MULTIPLICATIONS = 2**20
LARGEST_SYSTEM = 24
"""Of equations."""

CALL_SECONDS = 8e-6
"""To move variables into native code and out again."""

LAST_IS_TEXT = frozenset({"<declared>", "<exact>", "<exact sum>", "<provided>", "<fallback>"})
"""Checks, whose last operand words an error, names a type or spells a formula."""
INDEXING = frozenset({"<index>", "<cell>", "<assign>", "nrow", "ncol", "length"})
"""Their work does not depend on the size of their first operand."""
SYSTEMS = frozenset({"solve", "inv", "det", "<solve>", "<solve transposed>", "<inv>", "<det>"})
OTHER_OPERATORS = frozenset().union(
    ("t", "<gram>", "rbind", "cbind", "diag", "trace", "rev", "<matrix>", "matrix"),
    ("cumsum", "cumprod", "cummin", "cummax", "rowIndexMax", "rowIndexMin", "<outer>"),
    ("var", "rowVars", "colVars", "sd", "rowSds", "colSds"),
    ("as.matrix", "as.scalar", "as.double", "as.integer", "as.logical"),
    ("<condition>", "<number>", "<widen>", "<declared>", "<exact>"),
    ("<position>", "<positions>", "<take>", "<pick>", "<slice>", "<argmax>", "<argmin>"),
    ("<exact sum>", "<provided>", "<fallback>"),
    ("bitwAnd", "bitwOr", "bitwXor", "bitwShiftL", "bitwShiftR"),
)
"""With these three sets, native code knows every operator that has a fusion role."""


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


def read_by(loop: For | While) -> dict[str, Info]:
    """The variables that a lowered loop may read, as the first block to read each sees it."""
    infos: dict[str, Info] = {}
    for block in all_blocks((loop,)):
        if isinstance(block, CodeBlock):
            for operand in block.operands:
                if operand.place in (Place.VARIABLE, Place.DEFINED):
                    infos.setdefault(operand.name, operand.info)
    return infos
