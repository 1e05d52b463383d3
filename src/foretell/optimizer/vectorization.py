"""Turns a simple loop over rows or columns into operations on all of them at once.

The loop must have known bounds and one statement: `Y[i, ] = f(X[i, ])`, or `s = s + f(X[i, ])`.
"""

from __future__ import annotations

from collections import Counter

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock, Block, Body, For, Statement
from foretell.ir.hops import DEFINED, LEAVES, VARIABLE, Hop, literal
from foretell.ir.info import EXACT_INTEGERS, ElementType, Scalar
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.operator import Effect
from foretell.optimizer.comparisons import COMPARISONS
from foretell.optimizer.deferred import VECTORIZATION
from foretell.optimizer.driver import PassContext
from foretell.optimizer.effects import effect_of
from foretell.optimizer.sizes.affine import terms_of
from foretell.optimizer.sizes.inference import make

_FEWEST_ITERATIONS = 4
_MOST_HOPS = 200
_ALWAYS_AFFORDABLE_ELEMENTS = 2**20
_ALONG_A_LINE = {"sum": "Sums", "mean": "Means", "min": "Mins", "max": "Maxs"}


class _NotSimple(Exception):
    pass


def run(program: Program, context: PassContext) -> Program:
    def vectorize(block: Block) -> Body:
        if not isinstance(block, For) or block.counts is None or block.parallel:
            return (block,)
        body, values = block.body, block.counts
        if (
            values.stop - values.start < _FEWEST_ITERATIONS
            or len(body) != 1
            or not isinstance(body[0], BasicBlock)
        ):
            return (block,)
        if (
            len(body[0].hops) > _MOST_HOPS
            or len(body[0].statements) != 1
            or any(effect_of(x) is not Effect.NONE for x in body[0].hops)
        ):
            return (block,)
        for by_row in (True, False):
            try:
                lifter = _Lifter(block, body[0], values, by_row)
                statement = lifter.statement(may_reassociate=not context.settings.strict_math)
            except (_NotSimple, ScriptError):  # a bad index is for the loop to report
                continue
            context.record(VECTORIZATION.name, block.span)
            return (BasicBlock(span=block.span, statements=(statement,)),)
        return (block,)

    return program.map_blocks(vectorize)


def _may_show_the_sign_of_zero(hop: Hop) -> bool:
    if hop.op == "^":
        return hop.inputs[1].info.value is None or hop.inputs[1].info.value < 0
    if hop.op not in ("/", "%/%"):
        return False
    divisor = hop.inputs[1]
    is_element = divisor.op in ("<cell>", "as.scalar")
    return not (is_element or divisor.info.value or divisor.info.element_type is ElementType.INT64)


def _may_round_an_integer(hop: Hop, counter: str, values: range) -> bool:
    """Whether a comparison may have an integer over 2^53, which a matrix element would round."""
    if hop.op not in COMPARISONS:
        return False
    is_small = max(abs(values[0]), abs(values[-1])) < EXACT_INTEGERS
    if is_small and any((x.op, x.payload) == (VARIABLE, counter) for x in hop.inputs):
        return False
    return any(
        x.info.element_type not in (ElementType.FP64, ElementType.BOOLEAN)
        and (x.info.value is None or abs(x.info.value) > EXACT_INTEGERS)
        for x in hop.inputs
    )


class _Lifter:
    """Maps each hop that depends on the counter to a matrix with a row or column per iteration."""

    def __init__(self, loop: For, body: BasicBlock, values: range, by_row: bool) -> None:
        self._counter, self._values, self._by_row = loop.counter, values, by_row
        self._target, self._root = body.statements[0]
        self._varying: set[Hop] = set()
        for hop in body.hops:
            changes = hop.op in (VARIABLE, DEFINED) and hop.payload in (self._counter, self._target)
            if changes or any(operand in self._varying for operand in hop.inputs):
                self._varying.add(hop)
        self._lifted: dict[Hop, Hop] = {}
        self._written_offset: int | None = None
        sizes = [hop.info.elements for hop in body.hops if hop.op == VARIABLE]
        self._most_elements = max([_ALWAYS_AFFORDABLE_ELEMENTS, *sizes])

    def statement(self, *, may_reassociate: bool) -> Statement:
        root = self._root
        if root.op == "<assign>" and self._is_target(root.inputs[0]) and root.info.is_matrix:
            whole, new, *ranges = root.inputs
            self._written_offset, ranges = self._all_lines(ranges)
            if whole.info.shape is None:
                raise _NotSimple
            block = self._make(root, "<index>", whole, *ranges).info.shape
            new = self._lift(new)
            if new.info.shape != block and not new.info.is_number:
                raise _NotSimple
            return Statement(self._target, self._make(root, "<assign>", whole, new, *ranges))
        if root.op == "+" and may_reassociate and all(x.info.is_number for x in root.inputs):
            total, term = root.inputs if self._is_target(root.inputs[0]) else root.inputs[::-1]
            if (
                self._is_target(total)
                and term in self._varying
                and term.info.element_type is ElementType.FP64
            ):
                summed = self._make(root, "sum", self._lift(term))
                return Statement(self._target, self._make(root, "+", total, summed))
        raise _NotSimple

    def _is_target(self, hop: Hop) -> bool:
        return (hop.op, hop.payload) == (VARIABLE, self._target)

    def _make(self, like: Hop, op: str, *operands: Hop | Scalar | None) -> Hop:
        inputs = tuple(x if isinstance(x, Hop) else literal(x, like.span) for x in operands)
        made = make(op, inputs, Origin(like.span))
        if made.info.has_elements and (
            made.info.shape is None or made.info.elements > self._most_elements
        ):
            raise _NotSimple
        return made

    def _all_lines(self, ranges: list[Hop]) -> tuple[int, list[Hop]]:
        """The counter's offset, and the index ranges that the whole loop covers."""
        (line, last), across = (
            (ranges[:2], ranges[2:]) if self._by_row else (ranges[2:], ranges[:2])
        )
        terms = terms_of(line) or Counter()
        parts = [(x.op, x.payload, factor) for x, factor in terms.items() if isinstance(x, Hop)]
        if parts != [(VARIABLE, self._counter, 1)] or not last.info.is_absent:
            raise _NotSimple
        if not all(x.info.is_absent or x.info.value is not None for x in across):
            raise _NotSimple
        offset = terms[None]
        lines = [literal(self._values[end] + offset, line.span) for end in (0, -1)]
        return offset, lines + across if self._by_row else across + lines

    def _lift(self, hop: Hop) -> Hop:
        if hop not in self._lifted:
            self._lifted[hop] = self._lifted_form(hop) if hop in self._varying else self._fixed(hop)
        return self._lifted[hop]

    def _fixed(self, hop: Hop) -> Hop:
        along = hop.info.rows if self._by_row else hop.info.cols
        if not (hop.info.is_number or (hop.info.is_matrix and along.exact == 1)):
            raise _NotSimple
        return hop

    def _lifted_form(self, hop: Hop) -> Hop:
        op, inputs = hop.op, hop.inputs
        if (op, hop.payload) == (VARIABLE, self._counter):
            counts = self._make(hop, "seq", self._values[0], self._values[-1], None)
            return counts if self._by_row else self._make(hop, "t", counts)
        if op in LEAVES or not (hop.info.is_number or hop.info.shape):
            raise _NotSimple
        if op in ("<index>", "<cell>"):
            return self._lines_read(hop)
        if op in ("as.scalar", "as.matrix", "as.double"):
            return self._lift(inputs[0])
        if op in _ALONG_A_LINE:
            return self._make(
                hop, f"{'row' if self._by_row else 'col'}{_ALONG_A_LINE[op]}", self._lift(inputs[0])
            )
        if op == "%*%" and inputs[self._by_row] not in self._varying:
            factors = [self._lift(x) if x in self._varying else x for x in inputs]
            return self._make(hop, op, *factors)
        # Integers are exact past 2^53, and a scalar's zero has a sign, unlike an element's.
        differs = hop.info.is_scalar and (
            _may_show_the_sign_of_zero(hop)
            or _may_round_an_integer(hop, self._counter, self._values)
        )
        if (
            not isinstance(catalog.operator(op).fusion, Elementwise)
            or hop.info.element_type is ElementType.INT64
            or differs
        ):
            raise _NotSimple
        return self._make(hop, op, *map(self._lift, inputs))

    def _lines_read(self, hop: Hop) -> Hop:
        source, *ranges = hop.inputs
        if hop.op == "<cell>":
            ranges = [ranges[0], literal(None, hop.span), ranges[1], literal(None, hop.span)]
        offset, ranges = self._all_lines(ranges)
        # The target may be read only where this iteration writes it.
        if source in self._varying and not (
            self._is_target(source) and offset == self._written_offset
        ):
            raise _NotSimple
        if source.info.shape is None or not source.info.is_matrix:
            raise _NotSimple
        return self._make(hop, "<index>", source, *ranges)
