"""Keys that have arrays: positions or masks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from foretell.backends.cpu.assembly import Index, Variable
from foretell.backends.cpu.loops.arrays import (
    Access,
    Array,
    Axis,
    Element,
    Shape,
    viewed,
    window,
)
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import index_as_array
from foretell.backends.cpu.loops.elementwise import applied, broadcast, cast, common_shape
from foretell.backends.cpu.loops.reductions import require_elements
from foretell.backends.cpu.loops.sweeps import buffer, copied, evaluated_if_0d, numbers_of, store
from foretell.kernels.loops.nest import Form
from foretell.ops.core import keys


class Picked(NamedTuple):
    """The elements that a key with arrays selects from an array in memory."""

    source: Array
    """The selection, as if each array of the key held zeros."""
    offsets: tuple[Element, ...]
    """The offset in bytes that each array of the key adds."""

    def gathered(self, code: LoopCode) -> Array:
        """Copies the elements now, as no guard may fail once a block begins to set variables."""
        source = self.source
        return copied(code, source._replace(element=source.element._replace(inputs=self.offsets)))

    def places(self, code: LoopCode) -> Array:
        """Each element's offset from the base. All indexes are checked here, before any write."""
        shape, access = self.source.shape, self.source.access._replace(base="")
        total = Array(Element(Form.POSITION, "int64", access=access), shape)
        for offset in self.offsets:
            total = applied(code, "add", total, Array(offset, shape))
        return copied(code, total)


def picked(
    code: LoopCode,
    array: Array,
    axes: list[Axis],
    starts: dict[int, Index],
    picks: dict[int, Array],
    pattern: str,
) -> Picked:
    common = common_shape(code, [x.shape for x in picks.values()])
    first = keys.start_of_picked(pattern)
    source = viewed(code, array, [*axes[:first], *map(Axis, common), *axes[first:]], starts)
    require_elements(code, [x.extent for x in axes])  # or a bad index might go unseen
    if not all(array.shape[axis].most for axis in picks):
        raise UnsupportedError
    within = range(first, first + len(common))
    around = [Axis(x, (at - first,) * (at in within)) for at, x in enumerate(source.shape)]
    offsets = []
    for axis, indices in picks.items():
        each = viewed(code, broadcast(code, cast(code, indices, "int64"), common), around)
        facts = array.shape[axis].size, array.access.strides[axis]
        inputs = each.element, *[index_as_array(code, x).element for x in facts]
        offsets.append(Element(Form.INDEX, "int64", inputs))
    return Picked(source, tuple(offsets))


def true_positions(code: LoopCode, mask: Array) -> list[Array]:
    """`np.nonzero(mask)`, without branches: each position is written, but only true ones count."""
    if not mask.shape:
        raise UnsupportedError
    mask, count = copied(code, mask) if mask.is_formula else mask, Variable("i64", "0")
    found = [buffer(code, "int64", (Extent.of(mask.most + 1),)) for _ in mask.shape]
    with _each_position(code, mask.shape, count) as at:
        for axis, positions in enumerate(found):
            slot = viewed(code, positions, [], {0: count.register})
            store(code, slot, index_as_array(code, at[axis]))
        is_true = numbers_of(code, cast(code, _element(code, mask, at), "int64")).parts[0]
        count.register = code.value(f"add i64 {count.register}, {is_true.first()}")
    length = Extent(code.between(count.register, 0, mask.most), mask.most)
    return [window(code, x, (0, length)) for x in found]


def scatter(code: LoopCode, base: str, places: Array, values: Array, function: str = "") -> None:
    """Writes values one by one, so the last for a place wins, or `function` combines them."""
    with _each_position(code, places.shape) as at:
        offset = numbers_of(code, _element(code, places, at)).parts[0].first()
        element = Array(Element(Form.LOAD, values.dtype, access=Access(base, offset, ())), ())
        value = _element(code, values, at)
        store(
            code,
            element,
            applied(code, function, evaluated_if_0d(code, element), value) if function else value,
        )


def _element(code: LoopCode, array: Array, at: dict[int, Index]) -> Array:
    return evaluated_if_0d(code, viewed(code, array, [], at))


@contextmanager
def _each_position(code: LoopCode, shape: Shape, *carried: Variable) -> Iterator[dict[int, Index]]:
    code.spend(1, *shape)
    with ExitStack() as stack:
        loops = [code.loop("each", 0, extent.size, 1, carried) for extent in shape]
        yield dict(enumerate(map(stack.enter_context, loops)))
