"""Replaces indexing by a mask with work on whole arrays, so that no size depends on data.

`x[m] = f(x[m], y[m])` becomes `where(m, f(x, y), x)`, and `y[m].sum()` a sum of `where(m, y, 0)`.
"""

from __future__ import annotations

import math

from foretell import catalog
from foretell.ir.blocks import BasicBlock, Block, Body, For, While
from foretell.ir.hops import Hop, literal
from foretell.ir.info import Scalar
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY, AS_SCALAR, LENGTH
from foretell.ops.core.elementwise import WHERE
from foretell.ops.core.family import axes_in, axes_text, count_of, dims_of
from foretell.ops.core.reductions import REDUCE
from foretell.ops.core.shapes import RESHAPE
from foretell.ops.matrices.numpy_elements import PROVIDED
from foretell.ops.roles import Role
from foretell.optimizer.deferred import MASKS
from foretell.optimizer.driver import PassContext
from foretell.optimizer.roles import role_of
from foretell.optimizer.sizes.inference import make
from foretell.support.lazy import np

_IDENTITIES = {"add": 0, "logical_or": 0, "logical_and": 1}
_LONGEST_ROW = 16
"""The longest row that a mask may select. Longer ones are quicker to skip than to read."""
_FEWEST_ELEMENTS_FOR_A_KERNEL = 2**14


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


def _mask_of(array: Hop, pattern: Hop, *key: Hop) -> Hop | None:
    """The key, if it is one mask with the known shape of the array or of its first axes."""
    if str(pattern.payload).rstrip(keys.WHOLE_AXIS) != keys.MASK:
        return None
    whole, own = array.info.lengths, key[0].info.lengths
    if not (whole and own and whole[: len(own)] == own):
        return None
    return key[0] if math.prod(whole[len(own) :]) <= _LONGEST_ROW else None


def _is_alike_for_all(value: Hop, rank: int) -> bool:
    """Whether a value broadcasts along the first axis of a selection with this rank."""
    lengths = value.info.lengths
    return lengths is not None and (len(lengths) < rank or (len(lengths), lengths[0]) == (rank, 1))


def _never_extreme(function: str, dtype: str) -> Scalar | None:
    is_least = function == "minimum"
    if dtype.startswith("float"):
        return math.inf if is_least else -math.inf
    if not dtype.startswith(("int", "uint")) or dtype == "uint64":
        return None
    return int(np.iinfo(dtype).max if is_least else np.iinfo(dtype).min)


class _Rewriter:
    def __init__(self, context: PassContext, in_loop: bool) -> None:
        self._context, self._in_loop = context, in_loop
        self._wholes: dict[Hop, tuple[Hop, Hop]] = {}
        """For a hop on selected elements: the mask, and the same operation on all elements."""
        self._counts: dict[Hop, Hop] = {}
        """For a mask, the scalar that counts its true elements."""

    def hop(self, hop: Hop) -> Hop:
        self._origin, role = Origin(hop.span), role_of(hop)
        if not hop.inputs or not (hop.info.dims is not None or hop.op == LENGTH.name):
            return hop
        if role is Role.GATHER and (mask := _mask_of(*hop.inputs)):
            self._wholes[hop] = mask, hop.inputs[0]
        elif role in (Role.ELEMENTWISE, Role.CAST):
            self._follow(hop)
        elif role is Role.BROADCAST and self._keeps_its_shape(hop):
            return hop.inputs[0]
        elif (
            new := self._assigned(hop) if role is Role.SCATTER else self._reduced(hop)
        ) is not None:
            self._context.record(MASKS.name, hop.span)
            return new
        return hop

    def _follow(self, hop: Hop) -> None:
        dims, picked = dims_of(hop.info), [x for x in hop.inputs if x in self._wholes]
        masks = {self._wholes[x][0] for x in picked}
        if len(masks) != 1 or any(len(dims_of(x.info)) != len(dims) for x in picked):
            return
        others = [x for x in hop.inputs if x.info.is_array and x not in picked]
        # An element that was not picked may be a negative exponent, which is an error.
        may_fail = catalog.operator(hop.op).function == "power" and hop.info.dtype[0] == "i"
        if may_fail or not all(_is_alike_for_all(x, len(dims)) for x in others):
            return
        if count_of(dims[1:]).low <= _LONGEST_ROW:
            wholes = [self._wholes[x][1] if x in picked else x for x in hop.inputs]
            self._wholes[hop] = masks.pop(), make(hop.op, tuple(wholes), hop.origin)

    def _keeps_its_shape(self, broadcast: Hop) -> bool:
        """Whether a selection is broadcast to its own shape, as in `x[m] += y[m]`."""
        picked, length = broadcast.inputs[:2]
        is_counted = picked in self._wholes and self._counts.get(self._wholes[picked][0]) is length
        return is_counted and dims_of(picked.info)[1:] == dims_of(broadcast.info)[1:]

    def _assigned(self, hop: Hop) -> Hop | None:
        target, value, *key = hop.inputs
        if (mask := _mask_of(target, *key)) is None or value.info.dtype != target.info.dtype:
            return None
        rank = 1 + len(dims_of(target.info)) - len(dims_of(mask.info))
        if _is_alike_for_all(value, rank) and (self._in_loop or self._joins_a_kernel(mask)):
            return self._chosen(mask, value, target, like=target)
        own, whole = self._wholes.get(value, (None, value))
        fits = own is mask and len(dims_of(value.info)) == rank
        return self._chosen(mask, whole, target, like=target) if fits else None

    def _joins_a_kernel(self, mask: Hop) -> bool:
        """Whether the mask will be fused. If not, one value is best assigned in place."""
        is_large = mask.info.elements >= _FEWEST_ELEMENTS_FOR_A_KERNEL
        may_fuse = self._context.settings.fusion != "never"
        return is_large and may_fuse and role_of(mask) is Role.ELEMENTWISE

    def _reduced(self, hop: Hop) -> Hop | None:
        picked, *options = hop.inputs
        if picked not in self._wholes:
            return None
        mask, whole = self._wholes[picked]
        if hop.op == LENGTH.name:
            return self._count(mask) if options[0].payload == 0 else None
        if role_of(hop) is not Role.REDUCE or hop.info.lengths is None:
            return None
        function, axes, dtype, _ = (x.payload for x in options)
        if 0 not in axes_in(axes) or (nothing := self._neutral(picked, function, dtype)) is None:
            return None
        filling = self._made(AS_ARRAY.name, nothing, 0, whole.info.dtype)
        terms, rank = self._chosen(mask, whole, filling, like=whole), len(dims_of(mask.info))
        axes = axes_text([*range(rank), *[at + rank - 1 for at in axes_in(axes) if at]])
        reduced = self._made(REDUCE.name, terms, function, axes, dtype, False)
        if reduced.info.lengths != hop.info.lengths:
            reduced = self._made(RESHAPE.name, reduced, *hop.info.lengths)
        if function in _IDENTITIES:
            return reduced
        message = f"zero-size array to reduction operation {function} which has no identity"
        return self._made(PROVIDED.name, reduced, self._made(">", self._count(mask), 0), message)

    def _neutral(self, picked: Hop, function: str, dtype: str) -> Scalar | None:
        """A value for the unselected elements that leaves the reduction unchanged."""
        if function in ("minimum", "maximum"):
            # Computed a second time, the elements might no longer equal their extreme.
            is_as_given = role_of(picked) is Role.GATHER and picked.info.dtype == dtype
            return _never_extreme(function, dtype) if is_as_given else None
        is_exact = dtype[0] not in "fc" or not self._context.settings.strict_math
        return _IDENTITIES.get(function) if is_exact else None

    def _count(self, mask: Hop) -> Hop:
        if mask not in self._counts:
            axes = axes_text(range(len(dims_of(mask.info))))
            count = self._made(REDUCE.name, mask, "add", axes, "int64", False)
            self._counts[mask] = self._made(AS_SCALAR.name, count)
        return self._counts[mask]

    def _chosen(self, mask: Hop, picked: Hop, others: Hop, like: Hop) -> Hop:
        """`where(mask, picked, others)`, with the mask along the first axes of `like`."""
        if spare := len(dims_of(like.info)) - len(dims_of(mask.info)):
            mask = self._made(RESHAPE.name, mask, *mask.info.lengths or (), *[1] * spare)
        return self._made(WHERE.name, mask, picked, others)

    def _made(self, op: str, *operands: Hop | Scalar) -> Hop:
        span = self._origin.span
        inputs = [x if isinstance(x, Hop) else literal(x, span) for x in operands]
        return make(op, tuple(inputs), self._origin)
