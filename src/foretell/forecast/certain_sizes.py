"""Propagates the sizes that can be relied on, beyond those that the compiler finds."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING

from foretell.errors import ScriptError
from foretell.forecast.resizing import narrowed, resized
from foretell.ir.blocks import BasicBlock, Block, Body, For, If, Iterations, While, all_blocks
from foretell.ir.hops import VARIABLE, Hop
from foretell.ir.info import UNKNOWN, Info, constant
from foretell.ir.program import Program
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.optimizer.sizes.files import FileSizes
from foretell.optimizer.sizes.inference import infer_block
from foretell.optimizer.sizes.iterations import for_iterations, while_iterations
from foretell.optimizer.sizes.propagation import Copies, Variables, Walker

if TYPE_CHECKING:
    from foretell.io.sampling import Sample

_DEEPEST_TRIAL = 2
_MOST_HOPS_UNROLLED = 12_000
_EXTENT_OPERANDS = {"<matrix>": (1, 2), "matrix": (1, 2), "rand": (0, 1)}
_RAND_SPARSITY = 4


class CertainSizes(Copies):
    """Size propagation in which a growing matrix gets a range that covers all its sizes."""

    def __init__(self, program: Program) -> None:
        super().__init__(program, FileSizes())
        self.sizer = _Sizer()
        self.trials = 0
        self.hops_to_unroll = _MOST_HOPS_UNROLLED

    def walker(self, variables: Variables, certain: bool) -> Walker:
        return _Walker(self, variables)


class _Sizer:
    """Refines sizes with reliable limits only: those from file lengths and from probability
    bounds."""

    def __init__(self) -> None:
        self._samples: dict[tuple[Info, ...], Sample | None] = {}

    def refine(self, hop: Hop, inferred: Info) -> Info:
        info = narrowed(inferred, hop.info)
        if hop.op in _EXTENT_OPERANDS and info.is_matrix and not info.is_bounded:
            rows, cols = (_extent(hop.inputs[at]) for at in _EXTENT_OPERANDS[hop.op])
            return narrowed(resized(info, rows, cols), info)
        if hop.op == "rand" and info.sparse and hop.inputs[_RAND_SPARSITY].info.value:
            return info._replace(nnz=info.nnz.meet(_drawn(info.elements * info.density)))
        is_open = info.shape is None or (info.is_frame and info.most_text is None)
        sample = self._sample(hop) if hop.op == "read" and is_open else None
        return info if sample is None else narrowed(sample.limit, info)

    def _sample(self, read: Hop) -> Sample | None:
        from foretell.io.operators import sample

        if read.payload is None:  # the script may write the file first
            return None
        operands = tuple(x.info for x in read.inputs)
        if operands not in self._samples:
            self._samples[operands] = sample(*operands)
        return self._samples[operands]


class _Walker(Walker):
    def __init__(self, flow: CertainSizes, variables: Variables) -> None:
        super().__init__(flow, variables, certain=False)
        self._flow = flow

    def _inferred(self, block: BasicBlock) -> BasicBlock:
        return infer_block(block, self._variables, refine=self._flow.sizer.refine)

    def _if(self, branch: If) -> If:
        self._variables.setdefault(branch.condition, UNKNOWN)
        if branch.known is not None:
            self._variables[branch.condition] = constant(branch.known)
        return super()._if(branch)

    def _while(self, loop: While) -> While:
        if loop.iterations.times is None:
            loop = loop.replace(iterations=while_iterations(loop, self._variables))
        walked = super()._while(loop)
        return (
            walked
            if walked.never_runs or not loop.iterations.times
            else walked.replace(iterations=loop.iterations)
        )

    def _for(self, loop: For) -> For:
        try:
            counted = for_iterations([self._variables.setdefault(x, UNKNOWN) for x in loop.bounds])
        except ScriptError:
            counted = Iterations()
        if loop.iterations.times is None:
            loop = loop.replace(iterations=counted)
        return super()._for(loop).replace(iterations=loop.iterations)

    def _settle(
        self, loop: Block, bodies: tuple[Body, ...], each_iteration: Variables
    ) -> list[Body]:
        assert isinstance(loop, For | While)
        if not (iterations := loop.iterations.times):
            return super()._settle(loop, bodies, each_iteration)
        # Allow one extra iteration, as rounding in a fractional increment may add one.
        ranges = self._ranges(loop, bodies, each_iteration, iterations + isinstance(loop, While))
        walked = super()._settle(loop, bodies, each_iteration | ranges)
        self._variables.update(ranges)
        return walked

    def _ranges(
        self, loop: Block, bodies: tuple[Body, ...], each_iteration: Variables, iterations: int
    ) -> Variables:
        """The range of each growing matrix's size over all iterations, if they are few enough to
        walk."""
        blocks = (x for x in all_blocks((loop,)) if isinstance(x, BasicBlock))
        hops = iterations * sum(len(block.hops) for block in blocks)
        if hops > self._flow.hops_to_unroll:
            return {}
        self._flow.hops_to_unroll -= hops
        sizes = self._tried(loop, bodies, each_iteration, iterations)
        self._flow.hops_to_unroll += hops * (not sizes)
        if sizes:
            self._loop_heads.pop(loop, None)
        return {name: reduce(Info.join, seen) for name, seen in sizes.items()}

    def _tried(
        self, loop: Block, bodies: tuple[Body, ...], each_iteration: Variables, iterations: int
    ) -> dict[str, list[Info]]:
        """The infos of the matrices that the compiler could not size, at entry and after each
        iteration."""
        names = set(_unsized_variables(loop)) & loop.usage.reads & loop.usage.writes
        sizes = {x: [self._variables[x]] for x in names if self._variables.get(x, UNKNOWN).shape}
        if not sizes or self._flow.trials >= _DEEPEST_TRIAL:
            return {}
        before, heads = self._save(loop.usage.writes | each_iteration.keys()), self._loop_heads
        self._forget_scalars(loop.usage.writes)
        self._flow.trials += 1
        for _ in range(iterations):
            self._loop_heads = {}
            self._variables.update(each_iteration)
            for body in bodies:
                self.body(body)
            self._forget_scalars(loop.usage.writes)
            for name, seen in sizes.items():
                seen.append(self._variables.get(name, UNKNOWN))
        self._flow.trials -= 1
        self._loop_heads = heads
        self._restore(before)
        return sizes

    def _forget_scalars(self, names: Iterable[str]) -> None:
        """Forgets the values of scalars, so that the first iterations behave like any later one."""
        for name in self._variables.keys() & set(names):
            self._variables[name] = self._variables[name]._replace(value=None)


def _unsized_variables(loop: Block) -> Iterable[str]:
    for block in all_blocks((loop,)):
        for hop in block.hops if isinstance(block, BasicBlock) else ():
            if hop.op == VARIABLE and hop.info.has_elements and not hop.info.is_bounded:
                yield hop.payload


def _drawn(mean: float) -> Size:
    """An upper bound on a binomial count. By Bernstein's inequality, the chance of more is below
    1e-30."""
    return Size(0, math.ceil(mean + 12 * math.sqrt(mean) + 50))


def _extent(count: Hop) -> Size:
    """The range of a scalar that is `nrow(X)` or `ncol(X)`."""
    if count.op not in ("nrow", "ncol") or not (source := count.inputs[0].info).has_elements:
        return UNKNOWN_SIZE
    return source.rows if count.op == "nrow" else source.cols
