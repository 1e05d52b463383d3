"""Matrix products, linear systems, inverses and determinants of small matrices."""

from __future__ import annotations

from foretell.backends.cpu.assembly import Index, Variable
from foretell.backends.cpu.loops.arrays import (
    Array,
    Axis,
    given,
    literal,
    transposed,
    viewed,
    window,
)
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import index_as_array
from foretell.backends.cpu.loops.elementwise import applied, broadcast, cast
from foretell.backends.cpu.loops.reductions import reduced, require_all, total
from foretell.backends.cpu.loops.sharing import in_parts
from foretell.backends.cpu.loops.sweeps import (
    address_of,
    buffer,
    copied,
    in_memory,
    note_touch,
    numbers_of,
    reduced_last_axes,
    store,
    target_of,
)
from foretell.backends.cpu.nests import products
from foretell.backends.cpu.nests.vectors import Vector
from foretell.backends.cpu.nests.writer import Target
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.functions import kind_of
from foretell.kernels.loops.tiles import best_tile
from foretell.runtime.native_loops import LARGEST_SYSTEM, MOST_MULTIPLICATIONS

_NANOSECONDS_TO_MULTIPLY = 1 / 16
_NANOSECONDS_TO_READ_AND_MULTIPLY = 1 / 8
_MOST_ELEMENTS_READ_DOWNWARDS = 2**15
_ROWS_IN_A_BAND = 8
# Far below where the reference kernels begin to call a matrix singular.
_LARGEST_CONDITION = 1e10
_LARGEST_PRODUCT = 1e300


def product(code: LoopCode, left: Array, right: Array) -> Array:
    """The product of two stacks of matrices that have the same dtype."""
    depth = code.agreed(left.shape[-1], right.shape[-2])
    left = left._replace(shape=(*left.shape[:-1], depth))
    right = right._replace(shape=(*right.shape[:-2], depth, right.shape[-1]))
    _require_small(code, left.shape[-2], depth, right.shape[-1])
    if len(left.shape) == len(right.shape) == 2 and kind_of(left.dtype) == "f" and depth != ONE:
        if right.shape[1] != ONE and (left.shape[0] != ONE or _has_packed_rows(right)):
            return _in_tiles(code, left, right)
        if right.shape[1] == ONE != left.shape[0] and _has_packed_rows(transposed(code, left)):
            return transposed(code, _in_tiles(code, *[transposed(code, x) for x in (right, left)]))
    return _by_terms(code, left, right)


def _require_small(code: LoopCode, *sides: Extent) -> None:
    """BLAS does better on large matrices, unless one is a vector."""
    multiplications = code.elements(*sides)
    if ONE not in sides and multiplications.most > MOST_MULTIPLICATIONS:
        code.require_below(multiplications.size, MOST_MULTIPLICATIONS + 1)


def _has_packed_rows(matrix: Array) -> bool:
    return matrix.is_in_memory and matrix.access.strides[1] == DTYPE_BYTES[matrix.dtype]


def _by_terms(code: LoopCode, left: Array, right: Array) -> Array:
    *stack, rows, inner = (Axis(x, (at,)) for at, x in enumerate(left.shape))
    left = viewed(code, left, [*stack, rows, Axis(ONE), inner])
    *stack, inner, cols = (Axis(x, (at,)) for at, x in enumerate(right.shape))
    terms = applied(code, "multiply", left, viewed(code, right, [*stack, Axis(ONE), cols, inner]))
    last = len(terms.shape) - 1
    if terms.shape[last] == ONE:
        return reduced(code, terms, "add", [last])
    if all(extent == ONE for extent in terms.shape[:last]):  # so it stays in a register
        return broadcast(
            code, reduced_last_axes(code, "add", terms.dtype, 0, terms), terms.shape[:last]
        )
    return reduced_last_axes(code, "add", terms.dtype, last, terms)


def _in_tiles(code: LoopCode, left: Array, right: Array) -> Array:
    (rows, depth), cols = left.shape, right.shape[1]
    left, right = in_memory(code, left), right if _has_packed_rows(right) else copied(code, right)
    result = buffer(code, left.dtype, (rows, cols))
    lanes = products.lanes_in_a_register(target_of(code), left.dtype)
    tile, by_rows = best_tile(rows.most, cols.most, lanes), rows.most * lanes > cols.most
    is_banded = rows == ONE and right.most > _MOST_ELEMENTS_READ_DOWNWARDS
    if is_banded:
        store(code, result, literal(0.0, left.dtype))

    for factor in (left, right):
        note_touch(code, factor.access, factor.dtype, factor.shape, writes=False)
    a, b, c = (
        products.Factor(address_of(code, x), *x.access.strides) for x in (left, right, result)
    )
    each = _NANOSECONDS_TO_READ_AND_MULTIPLY if rows == ONE else _NANOSECONDS_TO_MULTIPLY
    code.spend(each, rows, depth, cols)
    axes = [rows, depth, cols] if by_rows else [cols, depth, rows]
    with in_parts(code, each, axes, tile[0] if by_rows else tile[1] * lanes) as (start, length):
        top, first = (start, 0) if by_rows else (0, start)
        factors = (
            a.from_element(code, top, 0),
            b.from_element(code, 0, first),
            c.from_element(code, top, first),
        )
        sides = (length, depth.size, cols.size) if by_rows else (rows.size, depth.size, length)
        job = products.Multiplication(left.dtype, *factors, *sides)
        (_in_bands if is_banded else products.write_product)(target_of(code), job, tile)
    return result


def _in_bands(target: Target, job: products.Multiplication, tile: tuple[int, int]) -> None:
    """Multiplies a few rows of the right side at a time, which the CPU can then prefetch."""
    code = target.code
    with code.loop("bands", 0, code.add(job.depth, _ROWS_IN_A_BAND - 1), _ROWS_IN_A_BAND) as top:
        depth = code.minimum(code.value(f"sub i64 {job.depth}, {top}"), _ROWS_IN_A_BAND)
        left, right = job.left.from_element(code, 0, top), job.right.from_element(code, top, 0)
        band = job._replace(left=left, right=right, depth=depth, accumulates=True)
        products.write_product(target, band, tile)


def solve(code: LoopCode, matrix: Array, right: Array | None = None) -> Array:
    """Solves a linear system, or inverts the matrix if there is no right side."""
    return cast(code, _gauss_jordan(code, matrix, right)[0], matrix.dtype)


def determinant(code: LoopCode, matrix: Array) -> Array:
    pivots = _gauss_jordan(code, matrix, None)[1]
    so_far = Vector.constant(code, "float64", 1, 1.0)
    carried = Variable(so_far.type, so_far.register)
    with code.loop("pivots", 0, pivots.shape[0].size, 1, [carried]) as row:
        value = so_far.named(carried.register) * _element(code, pivots, row)
        carried.register = value.register
        # The reference kernel lets only the result over- or underflow.
        size = abs(value)
        code.guard(((size < _LARGEST_PRODUCT) & (size > 1 / _LARGEST_PRODUCT)).first())
    return cast(code, given(so_far.named(carried.register)), matrix.dtype)


def _gauss_jordan(code: LoopCode, matrix: Array, right: Array | None) -> tuple[Array, Array]:
    """Eliminates in [matrix, identity, right]. Gives the solution or the inverse, and the pivots.

    The inverse bounds the condition number, and anything doubtful is left to the reference kernel.
    """
    operands = [matrix] if right is None else [matrix, right]
    if any(len(x.shape) != 2 or x.dtype != matrix.dtype for x in operands):
        raise UnsupportedError
    side = code.agreed(*matrix.shape)
    extra = Extent.of(0) if right is None else right.shape[1]
    is_small = side.is_fixed and extra.is_fixed and 0 < side.most <= LARGEST_SYSTEM
    if not is_small or kind_of(matrix.dtype) != "f":
        raise UnsupportedError
    padded = -(-(2 * side.most + extra.most) // code.width) * code.width
    table = buffer(code, "float64", (side, Extent.of(padded)))
    store(code, table, literal(0.0, "float64"))
    square, inverse = (window(code, table, None, (col, side)) for col in (0, side.most))
    store(code, square, cast(code, matrix, "float64"))
    store(code, viewed(code, inverse, [Axis(side, (0, 1))]), literal(1.0, "float64"))
    solution = inverse
    if right is not None:
        code.agreed(side, right.shape[0])
        solution = window(code, table, None, (2 * side.most, extra))
        store(code, solution, cast(code, right, "float64"))

    size, pivots = _magnitude(code, square), buffer(code, "float64", (side,))
    with code.loop("elimination", 0, side.size, 1) as step:
        _eliminate(code, table, step, pivots)
    code.work += side.most**2 * padded
    condition = applied(code, "multiply", size, _magnitude(code, inverse))
    require_all(code, applied(code, "less", condition, _LARGEST_CONDITION))
    if right is not None:
        require_all(code, applied(code, "isfinite", _magnitude(code, solution)))
    return solution, pivots


def _magnitude(code: LoopCode, matrix: Array) -> Array:
    return total(code, applied(code, "fabs", matrix))


def _element(code: LoopCode, array: Array, *at: Index) -> Vector:
    return numbers_of(code, viewed(code, array, [], dict(enumerate(at)))).parts[0]


def _eliminate(code: LoopCode, table: Array, step: Index, pivots: Array) -> None:
    """Turns column `step` into that of the identity. Records its pivot, negated if rows swap."""
    best, largest = Variable("i64", str(step)), Variable("double", "0.0")
    with code.loop("pivot", step, table.shape[0].size, 1, [best, largest]) as candidate:
        size = abs(_element(code, table, candidate, step)).first()
        larger = code.value(f"fcmp ogt double {size}, {largest.register}")
        best.register = code.select("i64", larger, candidate, best.register)
        largest.register = code.select("double", larger, size, largest.register)

    def row_at(row: Index) -> Array:
        return window(code, table, (row, ONE), None)

    pivot = given(_element(code, table, best.register, step))
    scaled = copied(code, applied(code, "divide", row_at(best.register), pivot))
    swaps = applied(code, "not_equal", *[index_as_array(code, x) for x in (best.register, step)])
    signed = applied(code, "where", swaps, applied(code, "negative", pivot), pivot)
    store(code, window(code, pivots, (step, ONE)), signed)
    store(code, row_at(best.register), row_at(step))
    with code.loop("rows", 0, table.shape[0].size, 1) as row:
        multiple = applied(code, "multiply", given(_element(code, table, row, step)), scaled)
        store(code, row_at(row), applied(code, "subtract", row_at(row), multiple))
    store(code, row_at(step), scaled)
