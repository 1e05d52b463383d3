"""Products, solutions and inverses of small matrices."""

from __future__ import annotations

from foretell.backends.cpu.assembly import Index, Variable
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.sweeps import buffer, copied, in_memory, store, total_along
from foretell.backends.cpu.loops.views import Formula, Matrix, View
from foretell.ops.fusion_roles import Axis
from foretell.runtime.native_loops import LARGEST_SYSTEM, MOST_MULTIPLICATIONS

# Eight independent sums keep two FMA units busy, and leave registers for the factors.
_ACCUMULATORS = 8
_MULTIPLICATIONS_PER_NANOSECOND = 8
# Far below where the reference kernels begin to call a matrix singular.
_LARGEST_CONDITION = 1e10
_LARGEST_PRODUCT = 1e300


def product(code: LoopCode, left: Matrix, right: Matrix) -> Matrix:
    depth = code.agreed(left.cols, right.rows)
    multiplications = left.rows.most * depth.most * right.cols.most
    if multiplications > MOST_MULTIPLICATIONS:
        raise UnsupportedError
    code.work += multiplications / _MULTIPLICATIONS_PER_NANOSECOND
    a = in_memory(code, left)._replace(cols=depth)
    b = in_memory(code, right)._replace(rows=depth)
    if depth == ONE:
        return Formula(lambda _, x, y: x * y, (a, b), a.rows, b.cols, 3)
    if b.cols == ONE:
        return _times_vector(code, a, b)
    if a.rows == ONE:
        return _times_vector(code, b.transposed(), a.transposed()).transposed()
    return _in_tiles(code, a, b if b.col_stride == 1 else copied(code, b))


def _times_vector(code: LoopCode, matrix: View, vector: View) -> Matrix:
    if matrix.row_stride == 1 and matrix.rows != ONE:
        return _in_tiles(code, vector.transposed(), matrix.transposed()).transposed()
    terms = Formula(lambda _, x, y: x * y, (matrix, vector.transposed()), matrix.rows, matrix.cols)
    sums = total_along(code, Axis.ROWS, terms)
    assert not isinstance(sums, Number)
    return sums


def _in_tiles(code: LoopCode, left: View, right: View) -> View:
    """Each tile of the result stays in registers while it sums rows of `right`."""
    result = buffer(code, left.rows, right.cols)
    vectors = 4 if left.rows == ONE and right.cols.is_fixed else 2
    width = code.width * min(vectors, -(-right.cols.most // code.width))

    def each_strip(col: Index, count: int) -> None:
        def each_tile(top: Index, height: int) -> None:
            zero = Lanes.constant(code, count, 0.0)
            sums = [Variable(zero.type, zero.register) for _ in range(height)]
            tile = left.window(code, top, 0, Extent.of(height), left.cols)

            def each_term(at: Index, _: int) -> None:
                factors = right.at(code, at, col, count)
                column = tile.window(code, 0, at, tile.rows, ONE)
                for row, total in enumerate(sums):
                    so_far = Lanes(code, count, total.register)
                    weight = column.at(code, row, 0, count)
                    total.register = weight.multiply_add(factors, so_far).register

            code.in_steps(left.cols, 1, each_term, sums)
            target = result.window(code, top, col, tile.rows, Extent.of(count))
            for row, total in enumerate(sums):
                Lanes(code, count, total.register).store(target.address(code, row, 0))

        code.in_steps(left.rows, _ACCUMULATORS // -(-count // code.width), each_tile)

    code.in_steps(right.cols, width, each_strip)
    return result


def solve(code: LoopCode, matrix: Matrix, right: Matrix | None = None) -> View:
    return _gauss_jordan(code, matrix, right)[0]


def determinant(code: LoopCode, matrix: Matrix) -> Number:
    pivots = _gauss_jordan(code, matrix, None)[1]
    total = Variable("double", "1.0")

    def include(row: Index, _: int) -> None:
        pivot = numbers.from_lane(code, pivots.at(code, row, 0, 1)).register
        total.register = code.value(f"fmul double {total.register}, {pivot}")
        # The reference kernel lets only the result over- or underflow.
        for size in (total.register, code.value(f"fdiv double 1.0, {total.register}")):
            code.guard(numbers.is_below(code, size, _LARGEST_PRODUCT))

    code.in_steps(pivots.rows, 1, include, [total])
    return Number(Type.DOUBLE, (total.register,), numbers.varying(code))


def _gauss_jordan(code: LoopCode, matrix: Matrix, right: Matrix | None) -> tuple[View, View]:
    """Eliminates in [matrix, identity, right]. Gives the solution or the inverse, and the pivots.

    The inverse bounds the condition number, and anything doubtful is left to the reference kernel.
    """
    side = code.agreed(matrix.rows, matrix.cols)
    extra = Extent.of(0) if right is None else right.cols
    if not (side.is_fixed and extra.is_fixed) or side.most > LARGEST_SYSTEM:
        raise UnsupportedError
    padded = -(-(2 * side.most + extra.most) // code.width) * code.width
    table = buffer(code, side, Extent.of(padded))
    store(code, table, Formula.filled(numbers.constant(0.0), table.rows, table.cols))
    given, inverse = (table.window(code, 0, col, side, side) for col in (0, side.most))
    store(code, given, matrix)
    store(code, diagonal(code, inverse), Formula.filled(numbers.constant(1.0), side, ONE))
    solution = inverse
    if right is not None:
        solution = table.window(code, 0, 2 * side.most, code.agreed(side, right.rows), extra)
        store(code, solution, right)

    size, pivots = magnitude(code, given), buffer(code, side, ONE)
    code.in_steps(side, 1, lambda step, _: _eliminate(code, table, step, pivots))
    code.work += side.most**2 * padded
    condition = code.value(f"fmul double {size}, {magnitude(code, inverse)}")
    code.guard(numbers.is_below(code, condition, _LARGEST_CONDITION))
    if right is not None:
        code.guard(numbers.is_below(code, magnitude(code, solution), float("inf")))
    return solution, pivots


def diagonal(code: LoopCode, square: View) -> View:
    stride = code.add(square.row_stride, square.col_stride)
    return square._replace(rows=code.agreed(square.rows, square.cols), cols=ONE, row_stride=stride)


def magnitude(code: LoopCode, matrix: View) -> str:
    sizes = Formula(lambda m, x: m.call("fabs", x), (matrix,), matrix.rows, matrix.cols)
    total = total_along(code, Axis.ALL, sizes)
    assert isinstance(total, Number)
    return total.register


def _eliminate(code: LoopCode, table: View, step: Index, pivots: View) -> None:
    """Make column `step` that of the identity. Its pivot is noted, negated if rows swap."""
    best, largest = Variable("i64", str(step)), Variable("double", "0.0")
    with code.loop("pivot", step, table.rows.size, 1, [best, largest]) as candidate:
        cell = numbers.from_lane(code, table.at(code, candidate, step, 1).intrinsic("fabs"))
        larger = code.value(f"fcmp ogt double {cell.register}, {largest.register}")
        best.register = code.select("i64", larger, candidate, best.register)
        largest.register = code.select("double", larger, cell.register, largest.register)

    def row_at(row: Index) -> View:
        return table.window(code, row, 0, ONE, table.cols)

    def cell_at(row: Index) -> Number:
        return numbers.from_lane(code, table.at(code, row, step, 1))

    def subtract(row: Index, _: int) -> None:
        terms = row_at(row), cell_at(row), scaled
        store(code, terms[0], Formula(lambda _, x, f, y: (-f).multiply_add(y, x), terms, *shape))

    shape = ONE, table.cols
    pivot_row = row_at(best.register)
    scaled = copied(
        code, Formula(lambda _, x, y: x / y, (pivot_row, cell_at(best.register)), *shape)
    )
    pivot = table.at(code, best.register, step, 1)
    swaps = code.value(f"icmp ne i64 {best.register}, {step}")
    signed = pivot.derive(f"select i1 {swaps}, {(-pivot).typed}, {pivot.typed}")
    signed.store(pivots.address(code, step, 0))
    store(code, pivot_row, row_at(step))
    code.in_steps(table.rows, 1, subtract)
    store(code, row_at(step), scaled)
