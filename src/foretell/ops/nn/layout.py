"""The lists of sizes that convolution and pooling take, and the checks of matrices against them."""

from __future__ import annotations

import math
from typing import NamedTuple

from foretell.ir.info import ElementType, Info, Kind
from foretell.ir.sizes import Size
from foretell.ops.nn.windows import Geometry, ImageAxis
from foretell.ops.parameters import LIST, OperandError, Parameter
from foretell.ops.requirements import require_addressable
from foretell.ops.values import ListValue, describe

_ENTRIES = {
    "stride": ("height", "width"),
    "padding": ("height", "width"),
    "input_shape": ("images", "channels", "height", "width"),
    "filter_shape": ("filters", "channels", "height", "width"),
    "pool_size": ("height", "width"),
}
_DEFAULTS = {"stride": 1, "padding": 0}
# The operands determine these two, and scripts often give a placeholder.
_IGNORED = {("input_shape", "images"), ("filter_shape", "channels")}


class Layout(NamedTuple):
    """The widths that the lists imply for each matrix. None means unknown."""

    image_elements: int | None
    filters: int | None
    filter_elements: int | None
    output_elements: int | None
    geometry: Geometry | None


def size_parameters(window: str) -> tuple[Parameter, ...]:
    optional = [Parameter(name, LIST, None) for name in _DEFAULTS]
    return (*optional, Parameter("input_shape", LIST), Parameter(window, LIST))


def _entry(owner: str, name: str, role: str, item: Info) -> int | None:
    needs = f"{owner} needs the {role} in {name} to be"
    if item.kind not in (Kind.SCALAR, Kind.UNKNOWN) or item.element_type is ElementType.STRING:
        raise OperandError(f"{needs} a number, but got a {item}")
    if item.value is None or (name, role) in _IGNORED:
        return None
    least = _DEFAULTS.get(name, 1)
    if not least <= item.value < math.inf:
        raise OperandError(f"{needs} {least} or more, but got {item.value}")
    return int(item.value)


def _entries(owner: str, name: str, sizes: Info) -> list[int | None]:
    roles = _ENTRIES[name]
    if sizes.is_absent:
        return [_DEFAULTS[name]] * len(roles)
    if sizes.rows.differs(len(roles)):
        raise OperandError(f"{owner} needs {name} to be [{', '.join(roles)}]")
    if sizes.items is None:
        return [None] * len(roles)
    return [_entry(owner, name, *pair) for pair in zip(roles, sizes.items, strict=True)]


def _product(*factors: int | None) -> int | None:
    known = [factor for factor in factors if factor is not None]
    return math.prod(known) if len(known) == len(factors) else None


def _axis(owner: str, role: str, *sizes: int | None) -> ImageAxis | None:
    known = [size for size in sizes if size is not None]
    if len(known) < len(sizes):
        return None
    axis = ImageAxis(*known)
    if axis.window > axis.padded:
        raise OperandError(
            f"{owner} cannot fit a window of {role} {axis.window} "
            f"into an image of {role} {axis.length} with padding {axis.padding}"
        )
    return axis


def layout_of(owner: str, window_name: str, *lists: Info) -> Layout:
    """`lists` are the operands for `size_parameters(window_name)`."""
    names = [parameter.name for parameter in size_parameters(window_name)]
    stride, padding, image, window = (
        _entries(owner, *pair) for pair in zip(names, lists, strict=True)
    )
    channels = image[1]
    down, across = (
        _axis(owner, role, image[at], window[at], stride[at], padding[at])
        for at, role in ((-2, "height"), (-1, "width"))
    )
    maps = channels if window_name == "pool_size" else window[0]
    geometry = Geometry(channels, down, across) if channels and down and across else None
    if geometry:
        require_addressable(owner, Size.of(1), Size.of(geometry.working_elements(maps or 1)))
    return Layout(
        image_elements=_product(*image[1:]),
        filters=maps,
        filter_elements=_product(channels, *window[-2:]),
        output_elements=_product(maps, down.positions, across.positions)
        if down and across
        else None,
        geometry=geometry,
    )


def geometry_of(owner: str, window_name: str, *lists: ListValue | None) -> Geometry:
    geometry = layout_of(owner, window_name, *map(describe, lists)).geometry
    assert geometry is not None
    return geometry


def require_size(
    owner: str, position: int, size: Size, wanted: Size | int | None, what: str
) -> Size:
    """Requires a side of an operand to be `wanted`. `what` names the side and gives the reason."""
    if size.differs(Size.of(wanted)):
        raise OperandError(f"{owner} needs {Size.of(wanted)} {what}, but got {{{position}}}")
    return size.meet(Size.of(wanted))
