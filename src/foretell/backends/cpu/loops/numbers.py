"""Scalars in generated code, and conversions between their types."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.lanes import bits_of
from foretell.backends.cpu.loops.arithmetic import FALSE, TRUE
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError
from foretell.ir.info import EXACT_INTEGERS

Samples = tuple[float, float]


class Type(Enum):
    """A scalar's type, as the LLVM types of its registers."""

    BOOLEAN = ("i1",)
    INTEGER = ("i64",)
    DOUBLE = ("double",)
    EITHER = ("double", "i64", "i1")
    """An integer or a double, as after `s = 0` in a loop that adds doubles to `s`: its value as a
    double, its value if it is an integer, and whether it is one."""


TYPE_OF: dict[type, Type] = {bool: Type.BOOLEAN, int: Type.INTEGER, float: Type.DOUBLE}


class Number(NamedTuple):
    type: Type
    registers: tuple[str, ...]
    samples: Samples
    """Its likely values in two different iterations. A size on which they agree is taken to be
    fixed, under a guard; so `X[i:(i + k), ]` has a fixed height, whatever `k` is."""
    is_constant: bool = False

    @property
    def register(self) -> str:
        return self.registers[0]

    @property
    def is_integer(self) -> str:
        """An i1 that says whether it is an integer."""
        if self.type is Type.EITHER:
            return self.registers[2]
        return TRUE if self.type is Type.INTEGER else FALSE


def constant(value: float) -> Number:
    kind = TYPE_OF[type(value)]
    text = f"0x{bits_of(value):016X}" if kind is Type.DOUBLE else str(value).lower()
    return Number(kind, (text,), (value, value), is_constant=True)


def whole(index: Index, samples: Samples) -> Number:
    if isinstance(index, int):
        return constant(index)
    return Number(Type.INTEGER, (index,), samples)


def varying(code: LoopCode, samples: Samples = (1, 1)) -> Samples:
    return samples[0], samples[1] + code.fresh_offset()


def double(code: LoopCode, x: Number) -> str:
    if x.is_constant:
        return constant(float(x.samples[0])).register
    if x.type is Type.BOOLEAN:
        return code.value(f"uitofp i1 {x.register} to double")
    if x.type is Type.INTEGER:
        return code.value(f"sitofp i64 {x.register} to double")
    return x.register


def integer(code: LoopCode, x: Number) -> Index:
    """Truncates to an integer. NaN gives 0, and a number out of range saturates."""
    if x.is_constant and abs(x.samples[0]) < 2**63:
        return int(x.samples[0])
    if x.type is Type.BOOLEAN:
        return code.between(code.once(f"zext i1 {x.register} to i64"), 0, 1)
    if x.type is Type.INTEGER:
        return x.register
    truncated = code.call("i64", "llvm.fptosi.sat.i64.f64", ("double", x.register))
    if x.type is Type.DOUBLE:
        return truncated
    return code.select("i64", x.is_integer, x.registers[1], truncated)


def steady(code: LoopCode, x: Number) -> int:
    """The number's value, which must be an integer and the same in every iteration."""
    first, second = x.samples
    if (
        x.type is Type.BOOLEAN
        or first != second
        or not abs(first) < EXACT_INTEGERS
        or first != int(first)
    ):
        raise UnsupportedError
    if x.type is Type.INTEGER:
        code.agreed(Extent(x.register, 0), Extent.of(int(first)))
    elif not x.is_constant:
        expected = constant(float(first)).register
        code.guard(code.value(f"fcmp oeq double {double(code, x)}, {expected}"))
    return int(first)


def boolean(code: LoopCode, x: Number) -> str:
    if x.type is Type.BOOLEAN:
        return x.register
    test = "icmp ne i64 0" if x.type is Type.INTEGER else "fcmp une double 0.0"
    return code.value(f"{test}, {x.register}")


def is_below(code: LoopCode, register: str, bound: float) -> str:
    """An i1 that says whether a double's magnitude is below `bound`. It is false for NaN."""
    size = code.call("double", "llvm.fabs.f64", ("double", register))
    return code.value(f"fcmp olt double {size}, {constant(float(bound)).register}")


def common_type(a: Type, b: Type) -> Type:
    if a is not b and Type.BOOLEAN in (a, b):
        raise UnsupportedError
    return a if a is b else Type.EITHER


def registers_as(code: LoopCode, x: Number, kind: Type) -> tuple[str, ...]:
    """The registers of `x` as a `kind`, which is its own type or EITHER."""
    if x.type is kind:
        return x.registers
    return double(code, x), x.register if x.type is Type.INTEGER else "0", x.is_integer
