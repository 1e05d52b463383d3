"""What each variable holds at a point in the code, and how two paths that meet agree on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import (
    FALSE,
    TRUE,
    Extent,
    LoopCode,
    UnsupportedError,
    in_whole_lines,
)
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.views import View


class Home(NamedTuple):
    """The memory that a matrix variable has whenever it has this shape. Nothing else shares it."""

    name: str
    shape: tuple[int, int]


class Binding(NamedTuple):
    value: Number | Home | None
    """None for a value from before the loop that native code cannot use, such as a string."""
    defined: str = TRUE
    """An i1."""


Bindings = dict[str, Binding]


class Form(NamedTuple):
    """What is settled about a binding when the code is written. The rest is in registers."""

    content: Type | Home | None
    optional: bool

    @property
    def types(self) -> tuple[str, ...]:
        held = self.content.value if isinstance(self.content, Type) else ()
        return (*held, *["i1"] * self.optional)

    def registers(self, code: LoopCode, binding: Binding | None) -> tuple[str, ...]:
        if binding is None:
            return (*["zeroinitializer"] * (len(self.types) - 1), FALSE)
        held: tuple[str, ...] = ()
        if isinstance(binding.value, Number) and isinstance(self.content, Type):
            held = numbers.registers_as(code, binding.value, self.content)
        return (*held, *[binding.defined] * self.optional)

    def bound(self, code: LoopCode, registers: Sequence[str], like: Binding | None) -> Binding:
        """`like` is one of the values that it may have."""
        defined = registers[-1] if self.optional else TRUE
        if not isinstance(self.content, Type):
            return Binding(self.content, defined)
        samples = like.value.samples if like and isinstance(like.value, Number) else (1, 1)
        held = tuple(registers[: len(self.content.value)])
        return Binding(Number(self.content, held, numbers.varying(code, samples)), defined)


def form_of(binding: Binding | None) -> Form | None:
    if binding is None:
        return None
    content = binding.value.type if isinstance(binding.value, Number) else binding.value
    return Form(content, binding.defined != TRUE)


def joined(a: Form | None, b: Form | None) -> Form | None:
    """None is a variable with no value."""
    if a is None or b is None:
        either = a or b
        return either and either._replace(optional=True)
    content = a.content
    if content != b.content:
        if not (isinstance(content, Type) and isinstance(b.content, Type)):
            raise UnsupportedError
        content = numbers.common_type(content, b.content)
    return Form(content, a.optional or b.optional)


class Homes:
    def __init__(self, code: LoopCode, exclusive: frozenset[str]) -> None:
        self._code = code
        self.exclusive = exclusive
        """The variables whose cells may be overwritten."""
        self.views: dict[Home, View] = {}
        """It starts with the arrays that the variables hold at entry."""
        self.offsets: dict[Home, int] = {}
        """Of the others, in cells from `%homes`."""
        self.cells = 0

    def view(self, home: Home) -> View:
        if home not in self.views:
            rows, cols = home.shape
            self.offsets[home] = self.cells
            base = self._code.at_entry(f"getelementptr double, ptr %homes, i64 {self.cells}")
            self.views[home] = View.packed(base, Extent.of(rows), Extent.of(cols))
            self.cells += in_whole_lines(rows * cols)
        return self.views[home]
