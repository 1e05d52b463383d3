"""Partition rules: how an operator or a CPlan runs on blocks of rows.

An array's rows are the positions of its first axis. Threads, streaming, Dask workers and federated
sites all use the same rule.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from foretell.ir.info import Info
from foretell.ops.values import Value

STACK = "rbind"


class Partition(NamedTuple):
    split: tuple[bool, ...]
    """For each operand, True if a block gets only its own rows, and False if it gets all."""
    combine: tuple[str, ...] = (STACK,)
    """For each result, the binary operator that joins the results of two blocks."""
    block_kernel: Callable[..., Value] | None = None
    """Replaces the kernel if a block's position matters. It takes the block's range of rows, the
    total number of rows, and the operands."""
    may_fail: bool = False
    """Whether some element values make it fail, so that it must not be deferred."""


PartitionRule = Callable[..., Partition | None]
"""Takes each operand's info, with exact shapes. None means that the operator cannot be split."""


def unsplittable(*_: Info) -> None:
    return None


def by_first_operand(combine: str = STACK) -> PartitionRule:
    """Split the first operand, and give each block all of the others."""

    def rule(first: Info, *others: Info) -> Partition | None:
        return Partition((True, *[False] * len(others)), (combine,)) if first.has_elements else None

    return rule


def by_first_operand_if(holds: Callable[..., object]) -> PartitionRule:
    """Like `by_first_operand`, but only where `holds` is true of the operands' infos."""
    return lambda *operands: by_first_operand()(*operands) if holds(*operands) else None


def by_aligned_rows(*operands: Info) -> Partition | None:
    """Split each matrix that is as tall as the tallest; the rest broadcast."""
    heights = [operand.max_rows for operand in operands if operand.is_matrix]
    if not heights or min(heights) == 0:
        return None
    return Partition(tuple(x.is_matrix and x.max_rows == max(heights) for x in operands))
