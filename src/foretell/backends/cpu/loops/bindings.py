"""What each variable holds at a point in the code, and how two paths that meet agree on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.arithmetic import FALSE, TRUE
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.ir.info import DTYPE_BYTES


class Home(NamedTuple):
    """The buffer that a variable uses whenever it holds such an array. Nothing else shares it."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    is_matrix: bool
    open_axes: tuple[int, ...] = ()
    """The axes whose lengths are in registers. For those, `shape` gives the maximum."""
    strides: tuple[int, ...] = ()
    """The strides of a read-only array from before the loop, unless it is row-major."""

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * DTYPE_BYTES[self.dtype]

    @property
    def memory(self) -> Home:
        """The key of its buffer, which homes share if they differ only in their open axes."""
        return self._replace(open_axes=())

    @property
    def types(self) -> tuple[str, ...]:
        """Its registers' types. A 0-d array stays in registers until the function returns."""
        if self.shape:
            return ("i64",) * len(self.open_axes)
        from foretell.backends.cpu.nests.vectors import PART_OF, element_type

        part = element_type(PART_OF.get(self.dtype, self.dtype))
        return (f"<1 x {part}>",) * (1 + (self.dtype in PART_OF))


class Binding(NamedTuple):
    value: Number | Home | None
    """None for a value from before the loop that native code cannot use, such as a string."""
    defined: str = TRUE
    """An i1 that says whether the variable has a value."""
    held: tuple[str, ...] = ()
    """The registers of a Home."""


Bindings = dict[str, Binding]


class Form(NamedTuple):
    """The part of a binding that is fixed at compile time. The rest is in registers."""

    content: Type | Home | None
    optional: bool

    @property
    def types(self) -> tuple[str, ...]:
        content = self.content
        held = content.value if isinstance(content, Type) else content.types if content else ()
        return (*held, *["i1"] * self.optional)

    @property
    def slots(self) -> int:
        """The number of slots that it fills in the frame on return. An array's first slot is its
        address, and a 0-d array has been stored there."""
        if not isinstance(self.content, Home):
            return len(self.types)
        return 1 + len(self.content.open_axes) + self.optional

    def registers(self, code: LoopCode, binding: Binding | None) -> tuple[str, ...]:
        if binding is None:
            return (*["zeroinitializer"] * (len(self.types) - 1), FALSE)
        held = binding.held
        if isinstance(binding.value, Number) and isinstance(self.content, Type):
            held = numbers.registers_as(code, binding.value, self.content)
        elif (
            isinstance(own := binding.value, Home) and isinstance(self.content, Home) and own.shape
        ):
            lengths = dict(zip(own.open_axes, held, strict=True))
            held = tuple([lengths.get(at, str(own.shape[at])) for at in self.content.open_axes])
        return (*held, *[binding.defined] * self.optional)

    def bound(self, code: LoopCode, registers: Sequence[str], like: Binding | None) -> Binding:
        """The binding held in `registers`. `like` is one of the values that it may have."""
        defined = registers[-1] if self.optional else TRUE
        if not isinstance(self.content, Type):
            return Binding(
                self.content, defined, tuple(registers[: len(registers) - self.optional])
            )
        samples = like.value.samples if like and isinstance(like.value, Number) else (1, 1)
        held = tuple(registers[: len(self.content.value)])
        return Binding(Number(self.content, held, numbers.varying(code, samples)), defined)


def form_of(binding: Binding | None) -> Form | None:
    if binding is None:
        return None
    content = binding.value.type if isinstance(binding.value, Number) else binding.value
    return Form(content, binding.defined != TRUE)


def joined(a: Form | None, b: Form | None) -> Form | None:
    """The form that can hold both. None stands for a variable with no value."""
    if a is None or b is None:
        either = a or b
        return either and either._replace(optional=True)
    content = a.content
    if isinstance(content, Home) and isinstance(b.content, Home):
        if content.memory != b.content.memory:
            raise UnsupportedError
        content = content._replace(
            open_axes=tuple(sorted({*content.open_axes, *b.content.open_axes}))
        )
    elif content != b.content:
        if not (isinstance(content, Type) and isinstance(b.content, Type)):
            raise UnsupportedError
        content = numbers.common_type(content, b.content)
    return Form(content, a.optional or b.optional)


def joined_forms(
    names: Sequence[str], pair: Callable[[str], tuple[Form | None, Form | None]]
) -> dict[str, Form]:
    return {name: form for name in names if (form := joined(*pair(name)))}


def without(bindings: Bindings, *names: str) -> Bindings:
    return {name: binding for name, binding in bindings.items() if name not in names}


def scalar_in(bindings: Bindings, name: str) -> Number:
    """The number in a condition or a loop bound, which the previous block has set."""
    binding = bindings.get(name)
    if binding is None or binding.defined != TRUE or not isinstance(binding.value, Number):
        raise UnsupportedError
    return binding.value
