"""The names that reports give to hops, instructions, literals and functions."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from foretell import catalog
from foretell.ir.hops import FUSED
from foretell.ir.info import Info, Scalar
from foretell.ir.program import Program
from foretell.ops.number_text import format_scalar
from foretell.ops.planning.python_steps import PYTHON_STEP
from foretell.ops.roles import Role
from foretell.runtime.instructions import Instruction, Place

_LONGEST_LITERAL = 60


def operator_label(op: str, operands: Sequence[Info] = ()) -> str:
    """SystemDS's name for the hop, or else NumPy's, such as np.add.reduce."""
    operator = catalog.operator(op)
    if operator.role in (Role.REDUCE, Role.SCAN) and operands:
        return op.replace(".", f".{operands[1].value}.", 1)
    return operator.shown_as[0] if operator.shown_as else op.upper()


def opcode_label(opcode: str) -> str:
    """SystemDS's name for the instruction."""
    if opcode == FUSED:
        return "spoof"
    shown_as = catalog.operator(opcode).shown_as
    return shown_as[1] if shown_as else opcode


def physical_label(instruction: Instruction) -> str:
    """The name of an instruction's strategy on blocks, if it has one, or else of its opcode."""
    placement = instruction.placement
    return (placement and placement.strategy) or opcode_label(instruction.opcode)


def is_typed_number(instruction: Instruction) -> bool:
    """Whether an instruction only gives a literal a dtype. Reports show the literal in its
    place."""
    if instruction.fusion is not None or not instruction.operands or instruction.placement:
        return False
    is_literal = instruction.operands[0].place is Place.LITERAL
    return is_literal and catalog.operator(instruction.opcode).role is Role.CONVERSION


def role_of(instruction: Instruction) -> Role | None:
    return None if instruction.fusion else catalog.operator(instruction.opcode).role


def is_separator(instruction: Instruction) -> bool:
    """Whether an instruction only separates two parts of a jitted function."""
    return instruction.opcode == PYTHON_STEP.name and not instruction.operands


def only_converts(instruction: Instruction) -> bool:
    """Whether an instruction only converts between matrix and array, without using more memory."""
    if instruction.fusion is not None or not instruction.operands:
        return False
    is_conversion = catalog.operator(instruction.opcode).role is Role.CONVERSION
    return is_conversion and instruction.results[0].info.bytes <= instruction.operands[0].info.bytes


def is_reblock(label: str) -> bool:
    return label.endswith("rblk")


def is_checkpoint(label: str) -> bool:
    return label == "chkpoint"


def literal_text(value: Scalar | None) -> str:
    if isinstance(value, str):
        return repr(value[:_LONGEST_LITERAL] + "..." * (len(value) > _LONGEST_LITERAL))
    return "-" if value is None else format_scalar(value)


def function_names(program: Program) -> dict[str, str]:
    """For each function's key, a short name that no other function has."""
    names: dict[str, str] = {}
    copies: Counter[str] = Counter()
    for key, function in program.functions.items():
        source = function.span.source
        if source is program.main.span.source:
            name = function.name
        elif source.in_library:
            name = f"builtin::{re.sub('^[mfs]_', '', function.name)}"
        else:
            name = f"{os.path.basename(source.name)}::{function.name}"
        copies[name] += 1
        names[key] = name if copies[name] == 1 else f"{name}#{copies[name]}"
    return names
