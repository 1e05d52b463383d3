"""Works on whole arrays in place of what a mask picks, so that no size depends on data.

`x[m] = f(x[m], y[m])` becomes `where(m, f(x, y), x)`, and `y[m].sum()` a sum of `where(m, y, 0)`.
"""

from __future__ import annotations

from foretell import catalog
from foretell.ir.blocks import BasicBlock, Block, Body, For, While
from foretell.ir.hops import LEAVES, Hop, literal
from foretell.ir.info import Scalar
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY, AS_SCALAR, LENGTH
from foretell.ops.core.elementwise import WHERE
from foretell.ops.core.family import axes_text
from foretell.ops.core.reductions import REDUCE
from foretell.ops.roles import Role
from foretell.optimizer.deferred import MASKS
from foretell.optimizer.driver import PassContext
from foretell.optimizer.sizes.inference import make

_IDENTITIES = {"add": 0, "logical_or": 0, "logical_and": 1}


def run(program: Program, context: PassContext) -> Program:
    def changed(body: Body, in_loop: bool) -> Body:
        blocks: list[Block] = []
        for block in body:
            if isinstance(block, BasicBlock):
                blocks.append(block.rewritten(_Rewriter(context, in_loop).hop))
            else:
                inside = in_loop or isinstance(block, For | While)
                blocks.append(block.with_bodies(*[changed(x, inside) for x in block.bodies]))
        return tuple(blocks)

    return program.map_functions(lambda x: x._replace(body=changed(x.body, False)))


def _role(hop: Hop) -> Role | None:
    return None if hop.op in LEAVES else catalog.operator(hop.op).role


def _mask_of(array: Hop, pattern: Hop, *key: Hop) -> Hop | None:
    """If the key is one mask, with the known shape of the array."""
    fits = pattern.payload == keys.MASK and key[0].info.lengths == array.info.lengths
    return key[0] if fits and array.info.lengths else None


class _Rewriter:
    def __init__(self, context: PassContext, in_loop: bool) -> None:
        self._context, self._in_loop = context, in_loop
        self._wholes: dict[Hop, tuple[Hop, Hop]] = {}
        """For a hop on picked elements: the mask, and the same on all elements."""

    def hop(self, hop: Hop) -> Hop:
        self._origin, role = Origin(hop.span), _role(hop)
        if not hop.inputs or not (hop.info.dims is not None or hop.op == LENGTH.name):
            return hop
        if role is Role.GATHER and (mask := _mask_of(*hop.inputs)):
            self._wholes[hop] = mask, hop.inputs[0]
        elif role in (Role.ELEMENTWISE, Role.CAST):
            self._follow(hop)
        elif (
            new := self._assigned(hop) if role is Role.SCATTER else self._folded(hop)
        ) is not None:
            self._context.record(MASKS.name, hop.span)
            return new
        return hop

    def _follow(self, hop: Hop) -> None:
        found = [self._wholes.get(x) for x in hop.inputs if x.info.dims]
        masks = {x and x[0] for x in found}
        # An element that was not picked may be a negative exponent, which is an error.
        may_fail = catalog.operator(hop.op).function == "power" and hop.info.dtype[0] == "i"
        if len(masks) == 1 and (mask := masks.pop()) and not may_fail:
            wholes = [self._wholes[x][1] if x.info.dims else x for x in hop.inputs]
            self._wholes[hop] = mask, make(hop.op, tuple(wholes), hop.origin)

    def _assigned(self, hop: Hop) -> Hop | None:
        """Outside a loop, one number is assigned in place, which takes no new array."""
        target, value, *key = hop.inputs
        if (mask := _mask_of(target, *key)) is None or value.info.dtype != target.info.dtype:
            return None
        if value.info.dims == () and self._in_loop:
            return self._made(WHERE.name, mask, value, target)
        own, whole = self._wholes.get(value, (None, value))
        return self._made(WHERE.name, mask, whole, target) if own is mask else None

    def _folded(self, hop: Hop) -> Hop | None:
        if hop.inputs[0] not in self._wholes:
            return None
        mask, whole = self._wholes[hop.inputs[0]]
        axes = axes_text(range(len(mask.info.dims or ())))
        if hop.op == LENGTH.name:
            count = self._made(REDUCE.name, mask, "add", axes, "int64", False)
            return self._made(AS_SCALAR.name, count)
        if _role(hop) is not Role.REDUCE or hop.info.dims:
            return None
        function, dtype = hop.inputs[1].payload, hop.info.dtype
        is_exact = dtype[0] not in "fc" or not self._context.settings.strict_math
        if function not in _IDENTITIES or not is_exact:
            return None
        nothing = self._made(AS_ARRAY.name, _IDENTITIES[function], 0, whole.info.dtype)
        terms = self._made(WHERE.name, mask, whole, nothing)
        return self._made(REDUCE.name, terms, function, axes, dtype, False)

    def _made(self, op: str, *operands: Hop | Scalar) -> Hop:
        span = self._origin.span
        inputs = [x if isinstance(x, Hop) else literal(x, span) for x in operands]
        return make(op, tuple(inputs), self._origin)
