"""`sum(log(x))` as the logarithm of a product, which takes a sixth of the work.

The product is kept as a fraction and an exponent, so it cannot overflow. Each multiplication rounds
once, which would swamp the logarithm of a number near 1, so vectors of those take real logarithms.
"""

from __future__ import annotations

import math

from foretell.backends.cpu.assembly import CELL, Assembly, Variable
from foretell.backends.cpu.cell_math import VectorMath
from foretell.backends.cpu.lanes import Bits, Lanes, bits_of

_FRACTION_BITS = 52
_LEAST, _MOST = 2.0**-1020, 2.0**1020
"""Between these, a product with a fraction is a normal number."""
_NEAR_ONE = 2.0**-7


class LogAccumulator:
    """Adds to the cell at `total`."""

    def __init__(self, code: Assembly, count: int, total: str) -> None:
        self._code = code
        self._total = total
        self._one = Lanes.constant(code, count, 1.0)
        self._fraction = Variable(self._one.type, self._one.register)
        self._exponent = Variable(f"<{count} x i64>", "zeroinitializer")
        self.variables = [self._fraction, self._exponent]

    def include(self, cells: Lanes) -> None:
        code, count = self._code, self._one.count
        cells = cells.padded(count, 1.0)
        in_range = (cells >= _LEAST) & (cells <= _MOST)
        near_one = (cells >= 1 - _NEAR_ONE) & (cells <= 1 + _NEAR_ONE)
        ordinary = code.value(f"select i1 {near_one.all()}, i1 false, i1 {in_range.all()}")
        before = code.block
        odd, join = code.labels("logs.odd", "logs.join")
        code.branch(ordinary, join, odd)
        code.start_block(odd)
        self._add_logs(cells)
        after = code.block
        code.jump(join)
        code.start_block(join)
        factor = cells.derive(
            f"phi {cells.type} [{cells.register}, %{before}], [{self._one.register}, %{after}]"
        )
        bits = (factor * Lanes(code, count, self._fraction.register)).as_bits()
        exponent = Bits(code, count, self._exponent.register) + (bits >> _FRACTION_BITS)
        self._exponent.register = (exponent - (bits_of(1.0) >> _FRACTION_BITS)).register
        fraction = (bits & (2**_FRACTION_BITS - 1)) | bits_of(1.0)
        self._fraction.register = fraction.as_lanes().register

    def finish(self) -> None:
        code, count = self._code, self._one.count
        product = Lanes(code, count, self._fraction.register)
        while (half := product.count // 2) > 0:
            product = product.first(half) * product.shuffled(range(half, 2 * half))
        exponents = self._exponent.type, self._exponent.register
        exponent = code.call("i64", f"llvm.vector.reduce.add.v{count}i64", exponents)
        fraction = code.call_libm("log", code.value(f"extractelement {product.typed}, i32 0"))
        powers = code.value(f"sitofp i64 {exponent} to {CELL}")
        scaled = code.value(f"fmul {CELL} {powers}, 0x{bits_of(math.log(2)):016X}")
        self._add(code.value(f"fadd {CELL} {scaled}, {fraction}"))

    def _add_logs(self, cells: Lanes) -> None:
        logs = VectorMath(self._code, cells.count).call("log", cells)
        while (half := logs.count // 2) > 0:
            logs = logs.first(half) + logs.shuffled(range(half, 2 * half))
        self._add(self._code.value(f"extractelement {logs.typed}, i32 0"))

    def _add(self, term: str) -> None:
        code = self._code
        before = code.value(f"load {CELL}, ptr {self._total}")
        code.do(f"store {CELL} {code.value(f'fadd {CELL} {before}, {term}')}, ptr {self._total}")
