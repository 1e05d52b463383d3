"""Sizes each counting loop at its middle iteration, where values that depend on the counter are
about average."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock, Block, Body, For, If
from foretell.ir.hops import LEAVES, Hop
from foretell.ir.info import Info, array_info, constant
from foretell.ir.program import Program
from foretell.ir.sizes import Size
from foretell.ops.core import keys
from foretell.ops.language.loops import loop_range
from foretell.ops.roles import Role
from foretell.ops.values import Value
from foretell.optimizer.sizes.files import FileSizes
from foretell.optimizer.sizes.inference import infer_block
from foretell.optimizer.sizes.propagation import Copies, Variables, Walker
from foretell.support.lazy import np

_ON_SCALARS = (Role.ELEMENTWISE, Role.CAST, Role.CONVERSION)


class MiddleIterations(Copies):
    """Size propagation that records iterations by the given program's loops, and sizes by `key_of`
    its hops."""

    def __init__(self, program: Program) -> None:
        super().__init__(program, FileSizes())
        self.iterations: dict[Block, int] = {}
        self.sizes: dict[object, Info] = {}
        """The infos of the arrays whose shape changes from iteration to iteration."""

    @staticmethod
    def key_of(hop: Hop) -> object:
        """A key that stays the same when the hop is rebuilt with other infos."""
        return id(hop.origin), hop.op, len(hop.inputs), len(hop.info.dims or ())

    def walker(self, variables: Variables, certain: bool) -> Walker:
        return _Walker(self, variables)


class _Walker(Walker):
    def __init__(self, found: MiddleIterations, variables: Variables) -> None:
        super().__init__(found, variables, certain=False)
        self._found = found
        self._iterations = 0
        """The iterations of the innermost loop; 0 if there is none, or if they are unknown."""
        self._scalars: dict[object, Value] = {}
        """The values of the arrays with no dimensions that follow from counters."""

    def _for(self, loop: For) -> For:
        walked = super()._for(loop)
        if walked.iterations.times is not None:
            self._found.iterations[loop] = walked.iterations.times
        return walked

    def _settle(
        self, loop: Block, bodies: tuple[Body, ...], each_iteration: Variables
    ) -> list[Body]:
        outer, self._iterations = self._iterations, 0
        if isinstance(loop, For):
            bounds = [self._variables[name].value for name in loop.bounds]
            if all(type(x) is int for x in bounds) and 0 not in bounds[2:]:
                first, step, self._iterations = loop_range(*bounds)
                each_iteration = {loop.counter: constant(first + self._iterations // 2 * step)}
        walked = super()._settle(loop, bodies, each_iteration)
        self._iterations = outer
        return walked

    def _if(self, branch: If) -> If:
        """Leaves the branch undecided, as the middle iteration says little about the others."""
        condition = self._variables[branch.condition]
        self._variables[branch.condition] = condition._replace(value=None)
        return super()._if(branch)

    def _inferred(self, block: BasicBlock) -> BasicBlock:
        return infer_block(block, self._variables, refine=self._refined)

    def _refined(self, hop: Hop, info: Info) -> Info:
        if (info.is_scalar and info.value is None) or info.dims == ():
            return self._computed(hop, info)
        if not info.is_array or hop.info.shape:
            return info
        if self._iterations and not info.shape:
            info = segment_of(hop, info, self._iterations) or info
        if info.shape:
            self._found.sizes[MiddleIterations.key_of(hop)] = info
        return info

    def _computed(self, hop: Hop, info: Info) -> Info:
        """Evaluates arithmetic on NumPy's scalars, such as `2**i`, which the compiler does not
        follow."""
        self._scalars.pop(key := MiddleIterations.key_of(hop), None)
        operands = [self._scalars.get(MiddleIterations.key_of(x), x.info.value) for x in hop.inputs]
        if self._iterations and (value := computed_scalar(hop.op, operands)) is not None:
            if info.is_scalar:
                return constant(value)
            self._scalars[key] = value
        return info


def computed_scalar(op: str, operands: Sequence[Value]) -> Value:
    """Evaluates an operator on zero-dimensional arrays. None stands for an unknown value."""
    operator = None if op in LEAVES else catalog.operator(op)
    is_cheap = operator and (operator.role in _ON_SCALARS or op == "<provided>")
    if operator and is_cheap and all(x is not None for x in operands):
        with suppress(ScriptError, ArithmeticError, ValueError), np.errstate(all="ignore"):
            return operator.kernel(*operands)
    return None


def segment_of(hop: Hop, info: Info, iterations: int) -> Info | None:
    """The expected size of a slice whose ends depend on data. The iterations are assumed to share
    the axis equally."""
    if hop.op in LEAVES or catalog.operator(hop.op).role is not Role.VIEW or not info.is_bounded:
        return None
    entries = keys.entries(str(hop.inputs[1].payload), [x.info for x in hop.inputs[2:]])
    slices = [ends[:2] for letter, ends in entries if letter == keys.SLICE]
    dims = info.dims or ()
    is_between = any(all(x.value is None and not x.is_absent for x in ends) for ends in slices)
    if not is_between or sum(x.exact is None for x in dims) != 1:
        return None
    lengths = [x if x.exact is not None else Size.of(-(-(x.high or 0) // iterations)) for x in dims]
    return array_info(lengths, info.dtype, packed=info.packed)
