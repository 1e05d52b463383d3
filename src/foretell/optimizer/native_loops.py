"""Marks the loops that can run as one native function, unless that is certain not to pay."""

from __future__ import annotations

from typing import NamedTuple

from foretell import catalog
from foretell.cost.estimates import operator_estimate
from foretell.cost.native_loops import COMPILE_SECONDS, native_cost
from foretell.ir.blocks import BasicBlock, Block, Body, For, If, Native, While, all_blocks
from foretell.ir.hops import LEAVES, Hop
from foretell.ir.program import Program
from foretell.optimizer.deferred import NATIVE_LOOPS
from foretell.optimizer.driver import NOT_WORTH_COMPILING, PassContext
from foretell.optimizer.frequencies import GUESSED_ITERATIONS
from foretell.runtime.native_loops import CALL_SECONDS, MOST_ELEMENTS, is_update, only_indexes
from foretell.support.recursion import recursive

_MOST_COMPILE_SECONDS = 2.0
# A block fetches and stores its variables, and each scalar operator checks its result.
_BLOCK_SECONDS = 4e-7
_SCALAR_CALLS_PER_OPERATOR = 2
_CALLS_FOR_A_STEP = 10
"""The overhead of a step on arrays, as a multiple of that of a bare NumPy call."""
_BETTER_ON_THREADS = "its steps are large, and run faster as kernels on all threads"


class Price(NamedTuple):
    gain: float = 0.0
    """Seconds saved each time that the code runs."""
    compile_seconds: float = 0.0
    guessed: bool = False
    """Whether the gain depends on iteration counts or sizes that are unknown."""
    lead: float = 0.0
    """The seconds saved over fused kernels and BLAS on all threads, had those been compiled."""

    def plus(self, other: Price) -> Price:
        compiling = self.compile_seconds + other.compile_seconds
        guessed = self.guessed or other.guessed
        return Price(self.gain + other.gain, compiling, guessed, self.lead + other.lead)

    def times(self, runs: float) -> Price:
        return self._replace(gain=self.gain * runs, lead=self.lead * runs)


def run(program: Program, context: PassContext) -> Program:
    # Verification watches each instruction.
    if context.settings.fusion == "never" or context.settings.verify:
        return program
    marker = _Marker(context)
    main = program.main._replace(body=marker.body(program.main.body, context.runs))
    functions = program.functions.items()
    return Program(main, {key: f._replace(body=marker.body(f.body, None)) for key, f in functions})


def price_as_a_whole(body: Body, context: PassContext) -> Price | None:
    """The price of a program's body as one native function, or None if it cannot be one."""
    hops = (x for block in all_blocks(body) if isinstance(block, BasicBlock) for x in block.hops)
    if any(map(_makes_a_large_array, hops)):  # which it would have to copy
        return None
    prices = [_Marker(context).price(block) for block in body]
    total = _total(prices).plus(Price(0.0, COMPILE_SECONDS))
    return None if None in prices or total.compile_seconds > _MOST_COMPILE_SECONDS else total


def _makes_a_large_array(hop: Hop) -> bool:
    is_large = hop.info.has_elements and hop.info.rows.low * hop.info.cols.low > MOST_ELEMENTS
    return is_large and hop.op not in LEAVES


class _Marker:
    def __init__(self, context: PassContext) -> None:
        self._context = context
        self._prices: dict[Block, Price | None] = {}

    @recursive
    def body(self, body: Body, runs: int | None, inside: bool = False) -> Body:
        """`runs` is None if unknown. A loop `inside` a native one is compiled by itself only if
        the outer one turns out to run in the ordinary way."""
        return tuple([self._block(block, runs, inside) for block in body])

    def _block(self, block: Block, runs: int | None, inside: bool) -> Block:
        inside = inside and self.price(block) is not None  # or else it is a side exit
        if isinstance(block, BasicBlock):
            return block.replace(native=True) if inside else block
        if not isinstance(block, For | While):
            return block.with_bodies(*[self.body(body, None, inside) for body in block.bodies])
        iterations = block.iterations.times
        if runs is not None:
            runs = None if iterations is None or block.iterations.is_limit else runs * iterations
        native = self._choice(block, runs, inside)
        bodies = [self.body(body, runs, inside or bool(native)) for body in block.bodies]
        return block.with_bodies(*bodies).replace(native=native)

    def _choice(self, loop: For | While, iterations: int | None, inside: bool) -> Native | None:
        price = self._iteration_price(loop)
        if (
            price is None
            or loop.iterations.times == 0
            or price.compile_seconds > _MOST_COMPILE_SECONDS
        ):
            return None
        always = self._context.settings.fusion == "always"
        if price.lead < 0 and not (always or inside):
            self._context.record(NATIVE_LOOPS.name, loop.span, _BETTER_ON_THREADS)
            return None
        compiling = COMPILE_SECONDS + price.compile_seconds
        starting = compiling + self._context.machine.kernel_compiler.seconds
        gain = price.gain - CALL_SECONDS / (loop.iterations.times or GUESSED_ITERATIONS)
        pays = iterations is not None and iterations * gain > starting
        if not (always or pays or inside or iterations is None or price.guessed):
            self._context.record(NATIVE_LOOPS.name, loop.span, NOT_WORTH_COMPILING)
            return None
        if not inside:
            self._context.record(NATIVE_LOOPS.name, loop.span)
        at_once = always or (pays and not inside)
        return Native(max(price.gain, _BLOCK_SECONDS), compiling, 0.0 if at_once else starting)

    def _iteration_price(self, loop: For | While) -> Price | None:
        prices = [self.price(block) for body in loop.bodies for block in body]
        return None if None in prices else _total(prices)

    def price(self, block: Block) -> Price | None:
        """None if the block cannot run natively."""
        if block not in self._prices:
            self._prices[block] = self._new_price(block)
        return self._prices[block]

    @recursive
    def _new_price(self, block: Block) -> Price | None:
        if isinstance(block, BasicBlock):
            return self._straight_price(block)
        if isinstance(block, If):
            # What cannot run natively in a branch is a side exit, in the hope that it is rare.
            arms = [[self.price(inner) for inner in body] for body in block.bodies]
            if all(None in arm for arm in arms):
                return None
            both = _total([price for arm in arms if None not in arm for price in arm])
            return both.times(1 / 2)
        if isinstance(block, While) or (isinstance(block, For) and block.parallel is None):
            iteration, iterations = self._iteration_price(block), block.iterations.times
            guessed = iterations is None or block.iterations.is_limit
            count = (
                min(iterations or GUESSED_ITERATIONS, GUESSED_ITERATIONS)
                if guessed
                else iterations or 0
            )
            return iteration and iteration.times(count)._replace(
                guessed=iteration.guessed or guessed
            )
        return None

    def _straight_price(self, block: BasicBlock) -> Price | None:
        machine, total = self._context.machine, Price(_BLOCK_SECONDS)
        for hop in block.hops:
            if hop.info.spread and not hop.info.spread.is_public:  # it never comes here
                return None
            if hop.op in (*LEAVES, "<result>"):
                continue
            operator, operands = catalog.operator(hop.op), [x.info for x in hop.inputs]
            cost = native_cost(machine, operator, hop.info, operands)
            if cost is None:
                return None
            matrices = [x for x in (hop.info, *operands) if not (x.is_scalar or x.is_absent)]
            if not matrices or hop.op == "<cell>":
                ordinary = _SCALAR_CALLS_PER_OPERATOR * machine.scalar_call_seconds
            elif all(x.shape or x.items for x in matrices) and not is_update(operator):
                ordinary = operator_estimate(machine, operator, hop.info, operands).seconds
            else:
                ordinary = _CALLS_FOR_A_STEP / 2 * machine.matrix_call_seconds + cost.seconds
            unsized = not only_indexes(operator) and not all(x.shape for x in matrices)
            lead = (
                _CALLS_FOR_A_STEP * machine.matrix_call_seconds
                + cost.threaded_seconds
                - cost.seconds
            )
            total = total.plus(Price(ordinary - cost.seconds, cost.compile_seconds, unsized, lead))
        return total


def _total(prices: list[Price | None]) -> Price:
    total = Price()
    for price in filter(None, prices):
        total = total.plus(price)
    return total
