"""Instructions that move a matrix without changing its value. Placement inserts them."""

from __future__ import annotations

from foretell.ops.operator import Operator
from foretell.ops.parameters import ANY, Parameter
from foretell.ops.work import no_work


def _moving(name: str, opcode: str) -> Operator:
    return Operator(
        name=name,
        internal=True,
        parameters=(Parameter("x", ANY),),
        rule=lambda matrix: matrix,
        kernel=lambda matrix: matrix,
        cost=no_work,
        self_checking=True,
        shown_as=(f"u({opcode})", opcode),
    )


REBLOCK = _moving("<reblock>", "rblk")
"""Splits a matrix in this process into blocks, on disk or on the workers."""
CHECKPOINT = _moving("<checkpoint>", "chkpoint")
"""Computes the blocks of a pipeline, and keeps them."""
UPLOAD = _moving("<upload>", "h2d")
DOWNLOAD = _moving("<download>", "d2h")
"""These two copy a matrix or an array to and from the GPU, unless it is there already."""
