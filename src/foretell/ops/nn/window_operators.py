"""The definitions of convolution and pooling, which differ only in the roles of their matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ops.nn.convolution import partial_sum_count
from foretell.ops.nn.layout import Layout, geometry_of, layout_of, require_size, size_parameters
from foretell.ops.nn.windows import block_bytes, threads_for
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, Parameter
from foretell.ops.partition import STACK, Partition
from foretell.ops.requirements import require_addressable
from foretell.ops.values import Dense, Value
from foretell.ops.work import Pace, Serial, Work

_ELEMENTS_TO_START_A_LINE = 14
_STEPS_FOR_AN_OUTPUT = 2


class MatrixRole(Enum):
    """What a matrix holds, by the name of its parameter. A gradient has the shape of its value."""

    IMAGES = "input"
    FILTERS = "filter"
    OUTPUTS = "dout"


_WHY_SO_WIDE = {
    MatrixRole.IMAGES: "columns, one for each element of input_shape",
    MatrixRole.FILTERS: "columns in the filter, one for each channel and element of filter_shape",
    MatrixRole.OUTPUTS: "columns in dout, as the forward pass gives",
}


def _result_info(
    name: str, layout: Layout, operands: list[tuple[MatrixRole, Info]], result: MatrixRole
) -> Info:
    widths = {
        MatrixRole.IMAGES: Size.of(layout.image_elements),
        MatrixRole.FILTERS: Size.of(layout.filter_elements),
        MatrixRole.OUTPUTS: Size.of(layout.output_elements),
    }
    batch = UNKNOWN_SIZE
    for at, (role, matrix) in enumerate(operands):
        widths[role] = require_size(name, at, matrix.cols, widths[role], _WHY_SO_WIDE[role])
        if role is MatrixRole.FILTERS:
            require_size(name, at, matrix.rows, layout.filters, "rows, one for each filter")
        else:
            batch = require_size(name, at, matrix.rows, batch, "rows in dout, one for each image")
    rows = Size.of(layout.filters) if result is MatrixRole.FILTERS else batch
    require_addressable(name, rows, widths[result])
    return matrix_info(rows, widths[result])


def _work(
    layout: Layout,
    matrices: dict[MatrixRole, Info],
    result: MatrixRole,
    traffic: float,
    steps: float,
) -> Work:
    images, outputs = matrices[MatrixRole.IMAGES], matrices[MatrixRole.OUTPUTS]
    filters = matrices.get(MatrixRole.FILTERS)
    geometry = layout.geometry
    if geometry:
        covered = geometry.channels * geometry.taps * geometry.positions
        working = geometry.working_elements(outputs.max_cols // geometry.positions)
    else:
        # Pooling windows usually tile the image.
        repeats = filters.max_cols / max(filters.max_rows, 1) if filters else 0
        covered = max(images.max_cols, int(repeats * outputs.max_cols))
        working = images.max_cols + covered + outputs.max_cols
    block = block_bytes(images.max_rows, working)
    blocks = math.ceil(images.max_rows * working * ELEMENT_BYTES / max(block, 1))
    scratch = 3 * block
    on_other_threads = scratch * max(0, min(threads_for(working), blocks) - 1)
    if filters is None:
        work = Work(steps * images.max_rows * covered, traffic, scratch + block, Pace.WINDOWS)
        return work._replace(rare_scratch=on_other_threads)
    run = 0
    if geometry:
        channels, _, across = geometry
        run = channels * across.window if geometry.has_many_channels else across.positions
    starts = _ELEMENTS_TO_START_A_LINE / run if run else 1
    copying = (
        steps * images.max_rows * covered * (1 + starts) + _STEPS_FOR_AN_OUTPUT * outputs.elements
    )
    scratch += (1 + filters.sparse) * filters.elements * ELEMENT_BYTES
    if result is MatrixRole.FILTERS:
        sums = min(blocks, partial_sum_count(filters.elements)) * filters.elements * ELEMENT_BYTES
        scratch, on_other_threads = scratch + sums, on_other_threads + sums
    flops = 2 * outputs.elements * filters.max_cols
    work = Work(flops, traffic, scratch, Pace.BLAS, serial=Serial(copying, Pace.WINDOWS))
    return work._replace(rare_scratch=on_other_threads)


def window_operator(
    name: str,
    roles: tuple[MatrixRole, ...],
    result: MatrixRole,
    compute: Callable[..., Dense],
    opcode: str,
    steps: float = 1,
) -> Operator:
    """`compute` takes a Geometry, and then a matrix for each of `roles`. `steps` is its cost for
    each element under a window."""
    window = "filter_shape" if MatrixRole.FILTERS in (*roles, result) else "pool_size"
    sizes, count = size_parameters(window), len(roles)

    def rule(*operands: Info) -> Info:
        layout = layout_of(name, window, *operands[count:])
        return _result_info(name, layout, list(zip(roles, operands, strict=False)), result)

    def kernel(*operands: Value) -> Dense:
        return compute(geometry_of(name, window, *operands[count:]), *operands[:count])

    def cost(made: Info, *operands: Info) -> Work:
        matrices = dict(zip((result, *roles), (made, *operands), strict=False))
        traffic = made.bytes + sum(operand.bytes for operand in operands)
        return _work(layout_of(name, window, *operands[count:]), matrices, result, traffic, steps)

    split = (*[role is not MatrixRole.FILTERS for role in roles], *[False] * len(sizes))
    by_images = Partition(split, ("+" if result is MatrixRole.FILTERS else STACK,))
    return Operator(
        name=name,
        parameters=(*[Parameter(role.value, MATRIX) for role in roles], *sizes),
        rule=rule,
        kernel=kernel,
        cost=cost,
        partition=lambda *_: by_images,
        shown_as=(name.upper(), opcode),
    )
