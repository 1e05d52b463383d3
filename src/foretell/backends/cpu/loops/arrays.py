"""Arrays in generated code: elements in memory, or a formula that is evaluated where it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.nest import Form
from foretell.support.recursion import recursive

Shape = tuple[Extent, ...]


class Access(NamedTuple):
    """Where elements are, in bytes. A position has no base, and counts in ones."""

    base: str
    """The register that points to its memory. Accesses with different bases never overlap."""
    offset: Index
    strides: tuple[Index, ...]
    """0 along an axis whose length is fixed at 1."""


class Element(NamedTuple):
    """A value of the loop IR, before it has a nest. Elements compare by identity."""

    form: Form
    dtype: str
    inputs: tuple[Element, ...] = ()
    function: str = ""
    access: Access | None = None
    number: Any = 0
    """The value of a LITERAL, or the Numbers of a GIVEN element."""

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


class Array(NamedTuple):
    """An array in generated code. A 0-d one is LITERAL or GIVEN, so no write can change it."""

    element: Element
    shape: Shape
    is_matrix: bool = False
    """Whether it is a DML matrix."""

    @property
    def dtype(self) -> str:
        return self.element.dtype

    @property
    def most(self) -> int:
        """An upper bound on its number of elements."""
        return reduce(lambda count, extent: count * extent.most, self.shape, 1)

    @property
    def is_in_memory(self) -> bool:
        return self.element.form is Form.LOAD and not self.element.inputs

    @property
    def is_formula(self) -> bool:
        return bool(self.element.inputs)

    @property
    def access(self) -> Access:
        """The array must be in memory."""
        assert self.element.access is not None
        return self.element.access

    @property
    def accesses(self) -> list[Access]:
        return [x.access for x in elements_of([self.element]) if x.access]


class Axis(NamedTuple):
    """One axis of a view."""

    extent: Extent
    sources: tuple[int, ...] = ()
    """The source axes that it runs along: none if it is broadcast, several for a diagonal."""
    step: Index = 1


def elements_of(roots: Iterable[Element]) -> list[Element]:
    """All elements that the roots depend on, each once and after its inputs."""
    found: dict[Element, None] = {}

    @recursive
    def visit(element: Element) -> None:
        if element not in found:
            for source in element.inputs:
                visit(source)
            found[element] = None

    for root in roots:
        visit(root)
    return [*found]


def in_memory_at(base: str, dtype: str, shape: Shape, strides: Sequence[Index]) -> Array:
    steps = tuple([0 if extent == ONE else x for extent, x in zip(shape, strides, strict=True)])
    return Array(Element(Form.LOAD, dtype, access=Access(base, 0, steps)), shape)


def packed(code: LoopCode, base: str, dtype: str, shape: Shape) -> Array:
    """A row-major array at `base`. A length that varies at run time gets room for its maximum."""
    strides: list[Index] = [DTYPE_BYTES[dtype]]
    for extent in reversed(shape[1:]):
        strides.insert(0, code.multiply(strides[0], extent.size if extent.pin else extent.most))
    return in_memory_at(base, dtype, shape, strides[: len(shape)])


def pinned(code: LoopCode, array: Array, axes: Iterable[int] | None = None) -> Array:
    """A variable's array, with constant lengths along `axes` and any axes pinned before."""
    if not any(extent.pin for extent in array.shape):
        return array
    for axis in range(len(array.shape)) if axes is None else axes:
        code.pinned(array.shape[axis])
    shape = tuple([code.pinned(x) if x.pin in code.pins else x for x in array.shape])
    return packed(code, array.access.base, array.dtype, shape)._replace(is_matrix=array.is_matrix)


def literal(number: complex, dtype: str) -> Array:
    return Array(Element(Form.LITERAL, dtype, number=number), ())


def given(numbers: Any) -> Array:
    return Array(Element(Form.GIVEN, numbers.dtype, number=numbers), ())


def positions(shape: Shape, axis: int) -> Array:
    """Each element's position along `axis`."""
    strides = tuple([int(at == axis and x != ONE) for at, x in enumerate(shape)])
    return Array(Element(Form.POSITION, "int64", access=Access("", 0, strides)), shape)


def viewed(
    code: LoopCode, array: Array, axes: Sequence[Axis], starts: Mapping[int, Index] | None = None
) -> Array:
    """A view from `starts`, by source axis. With no `axes`, it needs `evaluated_if_0d`."""

    def moved(access: Access) -> Access:
        skipped = [code.multiply(x, access.strides[at]) for at, x in (starts or {}).items()]
        strides: list[Index] = []
        for extent, sources, step in axes:
            along = [access.strides[at] for at in sources if extent != ONE]
            strides.append(code.multiply(reduce(code.add, along or [0]), step))
        return Access(access.base, reduce(code.add, skipped, access.offset), tuple(strides))

    return Array(_with_accesses(array.element, moved), tuple([axis.extent for axis in axes]))


def transposed(code: LoopCode, array: Array, order: Sequence[int] = (1, 0)) -> Array:
    return viewed(code, array, [Axis(array.shape[at], (at,)) for at in order])


def window(code: LoopCode, array: Array, *ranges: tuple[Index, Extent] | None) -> Array:
    """A slice. Each range is a start and a length, or None for the whole axis."""
    pairs = enumerate(zip(ranges, array.shape, strict=True))
    axes = [Axis(part[1] if part else whole, (at,)) for at, (part, whole) in pairs]
    return viewed(code, array, axes, {at: part[0] for at, part in enumerate(ranges) if part})


def _with_accesses(root: Element, change: Callable[[Access], Access]) -> Element:
    changed: dict[Element, Element] = {}
    for element in elements_of([root]):
        inputs = tuple([changed[x] for x in element.inputs])
        access = element.access and change(element.access)
        changed[element] = element._replace(inputs=inputs, access=access)
    return changed[root]


def with_loads(array: Array, replaced: Mapping[Element, Element]) -> Array:
    changed = dict(replaced)
    for element in elements_of([array.element]):
        inputs = tuple([changed[x] for x in element.inputs])
        changed.setdefault(element, element._replace(inputs=inputs))
    return array._replace(element=changed[array.element])
