"""Vectors of any dtype in generated code, with Python's operators and no fast-math flags."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from foretell.backends.cpu.assembly import Assembly
from foretell.backends.cpu.lanes import Lanes, bits_of
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.functions import kind_of

PART_OF = {"complex64": "float32", "complex128": "float64"}


def element_type(dtype: str) -> str:
    named = {"bool": "i1", "float32": "float", "float64": "double"}
    return named.get(dtype) or f"i{8 * DTYPE_BYTES[dtype]}"


def _binary(
    signed: str, unsigned: str = "", real: str = "", *, reflected: bool = False
) -> Callable[[Vector, Vector | float], Vector]:
    def method(self: Vector, other: Vector | float) -> Vector:
        opcode = {"i": signed, "f": real}.get(self.kind, unsigned or signed)
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        dtype = "bool" if "cmp" in opcode else self.dtype
        return self.derive(f"{opcode} {left.typed}, {right.register}", dtype)

    return method


@dataclass(frozen=True, eq=False)
class Vector:
    """A vector of real numbers or booleans. Integers wrap around, and divide towards zero."""

    code: Assembly
    dtype: str
    count: int
    register: str
    known: float | None = None
    """The value in every lane, if it is a constant."""

    __add__ = __radd__ = _binary("add", real="fadd")
    __mul__ = __rmul__ = _binary("mul", real="fmul")
    __sub__, __rsub__ = _binary("sub", real="fsub"), _binary("sub", real="fsub", reflected=True)
    __truediv__ = _binary("sdiv", "udiv", "fdiv")
    __rtruediv__ = _binary("sdiv", "udiv", "fdiv", reflected=True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("ashr", "lshr")
    __lt__ = _binary("icmp slt", "icmp ult", "fcmp olt")
    __le__ = _binary("icmp sle", "icmp ule", "fcmp ole")
    __gt__ = _binary("icmp sgt", "icmp ugt", "fcmp ogt")
    __ge__ = _binary("icmp sge", "icmp uge", "fcmp oge")
    equals = _binary("icmp eq", real="fcmp oeq")
    differs = _binary("icmp ne", real="fcmp une")

    @staticmethod
    def constant(code: Assembly, dtype: str, count: int, number: float) -> Vector:
        if kind_of(dtype) == "f":
            narrow = dtype == "float32"
            rounded = struct.unpack("f", struct.pack("f", number))[0] if narrow else number
            text = f"0x{bits_of(rounded):016X}"
        else:
            text = str(bool(number)).lower() if dtype == "bool" else str(int(number))
        return Vector(code, dtype, count, f"splat ({element_type(dtype)} {text})", number)

    @staticmethod
    def of_scalar(code: Assembly, dtype: str, scalar: int | str) -> Vector:
        kind = element_type(dtype)
        placed = code.value(f"insertelement <1 x {kind}> poison, {kind} {scalar}, i32 0")
        return Vector(code, dtype, 1, placed)

    @staticmethod
    def listing(code: Assembly, dtype: str, numbers: Sequence[int]) -> Vector:
        listed = ", ".join(f"{element_type(dtype)} {x}" for x in numbers)
        return Vector(code, dtype, len(numbers), f"<{listed}>")

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

    @property
    def bits(self) -> int:
        return 1 if self.dtype == "bool" else 8 * DTYPE_BYTES[self.dtype]

    @property
    def type(self) -> str:
        return f"<{self.count} x {element_type(self.dtype)}>"

    @property
    def typed(self) -> str:
        return f"{self.type} {self.register}"

    @property
    def suffix(self) -> str:
        """The type, as it ends the name of an intrinsic."""
        return f"v{self.count}{'f' if self.kind == 'f' else 'i'}{self.bits}"

    @property
    def parts(self) -> tuple[Vector, ...]:
        return (self,)

    def __bool__(self) -> bool:
        raise TypeError("a vector has no truth value while code is generated; use select")

    def like(self, other: Vector | float) -> Vector:
        if isinstance(other, Vector):
            return other
        return self.constant(self.code, self.dtype, self.count, other)

    def derive(self, instruction: str, dtype: str = "") -> Vector:
        return self.named(self.code.value(instruction), dtype)

    def named(self, register: str, dtype: str = "") -> Vector:
        return Vector(self.code, dtype or self.dtype, self.count, register)

    def __neg__(self) -> Vector:
        return self.derive(f"fneg {self.typed}") if self.kind == "f" else self.like(0) - self

    def __invert__(self) -> Vector:
        inverted: Vector = self ^ -1
        return inverted

    def __abs__(self) -> Vector:
        if self.kind == "f":
            return self.intrinsic("fabs")
        return (self < 0).select(-self, self) if self.kind == "i" else self

    def is_nan(self) -> Vector:
        return self.derive(f"fcmp uno {self.typed}, {self.register}", "bool")

    def converted(self, opcode: str, dtype: str) -> Vector:
        return self.derive(f"{opcode} {self.typed} to {self.named('', dtype).type}", dtype)

    def viewed(self, dtype: str) -> Vector:
        """The same bits, as another dtype."""
        return self.converted("bitcast", dtype)

    def select(self, yes: Vector | float, no: Vector | float) -> Vector:
        """Chooses by this boolean vector. At least one of the choices must be a vector."""
        model = yes if isinstance(yes, Vector) else no
        assert isinstance(model, Vector)
        return model.derive(f"select {self.typed}, {model.like(yes).typed}, {model.like(no).typed}")

    def all(self) -> str:
        function = f"llvm.vector.reduce.and.{self.suffix}"
        return self.code.call("i1", function, (self.type, self.register))

    def first(self) -> str:
        """The first lane, as a scalar."""
        return self.code.value(f"extractelement {self.typed}, i32 0")

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        arguments = [(self.type, self.like(x).register) for x in (self, *others)]
        return self.named(self.code.call(self.type, f"llvm.{name}.{self.suffix}", *arguments))

    def multiply_add(self, factor: Vector | float, addend: Vector | float) -> Vector:
        """Rounded once where the CPU can do that, and else twice."""
        return self.intrinsic("fmuladd", factor, addend)

    def shuffled(self, picks: Iterable[int], following: Vector | None = None) -> Vector:
        """The lanes at `picks`, which index this vector and then `following`."""
        if (listed := [*picks]) == [*range(self.count)]:
            return self
        order = self.listing(self.code, "int32", listed)
        second = "poison" if following is None else following.register
        instruction = f"shufflevector {self.typed}, {self.type} {second}, {order.typed}"
        return order.derive(instruction, self.dtype)

    def spread(self, count: int) -> Vector:
        """Broadcasts one lane to `count` lanes."""
        if self.known is not None:
            return self.constant(self.code, self.dtype, count, self.known)
        return self if count == self.count else self.shuffled([0] * count)

    def through(self, function: Callable[..., Lanes], *others: Vector) -> Vector:
        """Applies a function of `Lanes` to float64 vectors."""
        operands = [Lanes(x.code, x.count, x.register, x.known) for x in (self, *others)]
        return self.named(function(*operands).register)


@dataclass(frozen=True, eq=False)
class ComplexVector:
    """A vector of complex numbers."""

    real: Vector
    imag: Vector

    @property
    def dtype(self) -> str:
        return f"complex{2 * self.real.bits}"

    @property
    def count(self) -> int:
        return self.real.count

    @property
    def parts(self) -> tuple[Vector, ...]:
        return self.real, self.imag

    def spread(self, count: int) -> ComplexVector:
        return ComplexVector(self.real.spread(count), self.imag.spread(count))


Numbers = Vector | ComplexVector


def from_parts(parts: Sequence[Vector]) -> Numbers:
    return parts[0] if len(parts) == 1 else ComplexVector(*parts)


def constant(code: Assembly, dtype: str, count: int, number: float) -> Numbers:
    if dtype not in PART_OF:
        return Vector.constant(code, dtype, count, number)
    return ComplexVector(*[Vector.constant(code, PART_OF[dtype], count, x) for x in (number, 0)])


def chosen(condition: Vector, yes: Numbers, no: Numbers) -> Numbers:
    return from_parts([*map(condition.select, yes.parts, no.parts)])


def concatenated(vectors: Sequence[Vector]) -> Vector:
    """Concatenates vectors of equal length. The result may have extra lanes at its end."""
    joined = [*vectors]
    while len(joined) > 1:
        joined += joined[-1:] * (len(joined) % 2)
        pairs = zip(joined[::2], joined[1::2], strict=True)
        joined = [a.shuffled(range(2 * a.count), b) for a, b in pairs]
    return joined[0]


def interleaved(vectors: Sequence[Vector]) -> Vector:
    """The first lane of each, then the second of each, and so on."""
    count = vectors[0].count
    picks = [at * count + lane for lane in range(count) for at in range(len(vectors))]
    return concatenated(vectors).shuffled(picks)
