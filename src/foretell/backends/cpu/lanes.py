"""Vectors in generated code, with Python's operators. No operation carries a fast-math flag."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from foretell.backends.cpu.assembly import DOUBLE, Assembly


def bits_of(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little")


@dataclass(frozen=True, eq=False)
class _Vector:
    code: Assembly
    count: int
    register: str
    ELEMENT: ClassVar[str]

    @property
    def type(self) -> str:
        return f"<{self.count} x {self.ELEMENT}>"

    @property
    def typed(self) -> str:
        return f"{self.type} {self.register}"

    def __bool__(self) -> bool:
        raise TypeError("lanes have no truth value while code is generated; use select")

    def like(self, other: Any) -> Self:
        """`other` as a vector of this kind and length."""
        if isinstance(other, type(self)):
            return other
        return type(self)(self.code, self.count, f"splat ({self.ELEMENT} {int(other)})")

    def derive(self, instruction: str) -> Self:
        return type(self)(self.code, self.count, self.code.value(instruction))


def _binary(opcode: str, *, reflected: bool = False) -> Any:
    def method(self: _Vector, other: Any) -> _Vector:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        return self.derive(f"{opcode} {left.typed}, {right.register}")

    return method


class Mask(_Vector):
    ELEMENT = "i1"
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __xor__ = __rxor__ = _binary("xor")

    def __invert__(self) -> Mask:
        return self.derive(f"xor {self.typed}, splat (i1 true)")

    def all(self) -> str:
        function = f"llvm.vector.reduce.and.v{self.count}i1"
        return self.code.call("i1", function, (self.type, self.register))

    def select(self, yes: Lanes | float, no: Lanes | float) -> Lanes:
        zero = Lanes.constant(self.code, self.count, 0.0)
        return zero.derive(f"select {self.typed}, {zero.like(yes).typed}, {zero.like(no).typed}")


class Bits(_Vector):
    """The bit patterns of doubles, as unsigned integers that wrap around."""

    ELEMENT = "i64"
    __add__ = _binary("add")
    __sub__ = _binary("sub")
    __and__ = _binary("and")
    __or__ = _binary("or")
    __lshift__ = _binary("shl")
    __rshift__ = _binary("lshr")

    def as_lanes(self) -> Lanes:
        register = self.code.value(f"bitcast {self.typed} to <{self.count} x {DOUBLE}>")
        return Lanes(self.code, self.count, register)


def _comparison(predicate: str) -> Callable[[Any, Any], Any]:
    def method(self: Lanes, other: Lanes | float) -> Mask:
        test = f"fcmp {predicate} {self.typed}, {self.like(other).register}"
        return Mask(self.code, self.count, self.code.value(test))

    return method


@dataclass(frozen=True, eq=False)
class Lanes(_Vector):
    known: float | None = None
    """The value in every lane, if it is a constant."""

    ELEMENT = DOUBLE
    __add__ = __radd__ = _binary("fadd")
    __mul__ = __rmul__ = _binary("fmul")
    __sub__, __rsub__ = _binary("fsub"), _binary("fsub", reflected=True)
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", reflected=True)
    __lt__, __le__ = _comparison("olt"), _comparison("ole")
    __gt__, __ge__ = _comparison("ogt"), _comparison("oge")
    __eq__, __ne__ = _comparison("oeq"), _comparison("une")

    @staticmethod
    def constant(code: Assembly, count: int, number: float) -> Lanes:
        return Lanes(code, count, f"splat ({DOUBLE} 0x{bits_of(number):016X})", number)

    @staticmethod
    def load(code: Assembly, count: int, pointer: str) -> Lanes:
        return Lanes(code, count, code.value(f"load <{count} x {DOUBLE}>, ptr {pointer}, align 8"))

    @staticmethod
    def broadcast(code: Assembly, count: int, pointer: str) -> Lanes:
        return Lanes.load(code, 1, pointer).shuffled([0] * count)

    def store(self, pointer: str) -> None:
        self.code.do(f"store {self.typed}, ptr {pointer}, align 8")

    def like(self, other: Lanes | float) -> Lanes:
        return other if isinstance(other, Lanes) else self.constant(self.code, self.count, other)

    def __neg__(self) -> Lanes:
        return self.derive(f"fneg {self.typed}")

    def as_bits(self) -> Bits:
        register = self.code.value(f"bitcast {self.typed} to <{self.count} x i64>")
        return Bits(self.code, self.count, register)

    def intrinsic(self, name: str, *others: Lanes | float) -> Lanes:
        arguments = [(self.type, self.like(x).register) for x in (self, *others)]
        register = self.code.call(self.type, f"llvm.{name}.v{self.count}f64", *arguments)
        return Lanes(self.code, self.count, register)

    def multiply_add(self, factor: Lanes | float, addend: Lanes | float) -> Lanes:
        """Rounded once where the CPU can do that, and else twice."""
        return self.intrinsic("fmuladd", factor, addend)

    def shuffled(self, picks: Iterable[int], following: Lanes | float | None = None) -> Lanes:
        """The lanes at `picks`, which index this vector and then `following`."""
        indices = [f"i32 {pick}" for pick in picks]
        second = "poison" if following is None else self.like(following).register
        mask = f"<{len(indices)} x i32> <{', '.join(indices)}>"
        register = self.code.value(f"shufflevector {self.typed}, {self.type} {second}, {mask}")
        return Lanes(self.code, len(indices), register)

    def first(self, count: int) -> Lanes:
        return self if count == self.count else self.shuffled(range(count))
