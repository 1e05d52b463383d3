"""Decides which arrays are stored. A kernel recomputes any other wherever it reads it.

It works backwards from the results, with the same indexes that the kernels will use. So it knows
how often each array would be computed, and weighs that against storing and reloading it.
"""

from __future__ import annotations

import math
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from foretell import catalog
from foretell.cost.array_kernels import flops_to_store
from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.info import ELEMENT_BYTES
from foretell.kernels.loops import indexes
from foretell.kernels.loops.functions import element_flops
from foretell.kernels.loops.indexes import Counter, Index, Read
from foretell.kernels.loops.keeping import on_the_results_line
from foretell.kernels.loops.lowering import long_axes
from foretell.kernels.loops.plans import shape_of
from foretell.ops.roles import Role
from foretell.optimizer.fusion.arrays.candidates import arguments_of, is_free, rounds_alike
from foretell.optimizer.roles import role_of

_MOST_STEPS_IN_A_KERNEL = 200
_FEWEST_LINES_FOR_THREADS = 32
_SHORTEST_REDUCTION_TO_SPLIT = 256
_FEWEST_ELEMENTS_TO_SPLIT = 2**16
_FLOPS_TO_GATHER = 12
_MOST_FLOPS_IN_A_SCAN = 4


class _Use(NamedTuple):
    kernel: Hop
    at: Index
    loops: tuple[Counter, ...]
    """The loops around the use, outermost first."""
    choice: object = None


def stored_hops(
    block: BasicBlock, candidates: Collection[Hop], forced: Collection[Hop], machine: Machine
) -> set[Hop]:
    """The candidates that kernels take as operands. Each is the result of a kernel, unless it is
    free. A free candidate that is not among them may still be needed outside the kernels."""
    return _Storing(block, candidates, machine).decided(forced)


class _Storing:
    def __init__(self, block: BasicBlock, candidates: Collection[Hop], machine: Machine) -> None:
        self._machine = machine
        self._order = [hop for hop in block.hops if hop in candidates]
        self._needed = {statement.hop for statement in block.statements}
        self._needed.update(x for hop in block.hops if hop not in candidates for x in hop.inputs)
        self._uses: defaultdict[Hop, dict[_Use, float]] = defaultdict(dict)
        """Each hop's uses, with the share of their loops' iterations that reach them."""
        self._steps: Tally[Hop] = Tally()
        self._stages: dict[Hop, int] = {}
        self._flops: dict[Hop, float] = {}
        for hop in self._order:
            below = max([self._stages.get(x, 0) for x in hop.inputs], default=0)
            self._stages[hop] = below + (role_of(hop) in indexes.REDUCING)
            self._flops[hop] = self._flops_to_repeat(hop)

    def _flops_to_repeat(self, hop: Hop) -> float:
        """The cost of recomputing an element. Inputs are recomputed or loaded, as is cheaper."""
        role, arrays = role_of(hop), [x for x in dict.fromkeys(hop.inputs) if x.info.is_array]
        terms = indexes.reduction_length(role, arguments_of(hop)) if role in indexes.REDUCING else 1
        flops = terms * hop.info.element_bytes / ELEMENT_BYTES * (not is_free(hop))
        if role is Role.ELEMENTWISE:
            flops = element_flops(catalog.operator(hop.op).function, hop.inputs[-1].info.dtype)
        for x in arrays:
            each = x.info.element_bytes / ELEMENT_BYTES
            if x in self._flops and x not in self._needed:
                each = min(self._flops[x], flops_to_store(self._machine, x.info) / x.info.elements)
            flops += each * min(terms, x.info.elements / hop.info.elements)
        return flops + _FLOPS_TO_GATHER * (role is Role.GATHER)

    def decided(self, forced: Collection[Hop]) -> set[Hop]:
        stored = {*forced, *[x.inputs[0] for x in self._order if role_of(x) is Role.GATHER]}
        for hop in reversed(self._order):
            uses = self._uses.pop(hop, {})
            is_needed = hop in self._needed or hop in stored or role_of(hop) is Role.SCAN
            if _has_no_vectors(hop) and self._flops.get(hop.inputs[0], 0) > _MOST_FLOPS_IN_A_SCAN:
                self._needed.add(hop.inputs[0])
            if is_free(hop):
                self._needed.update(hop.inputs * is_needed)
                uses = {} if hop in stored else uses
            elif is_needed or self._pays_to_store(hop, uses):
                stored.add(hop)
                uses = _as_a_result(hop)
            for use, share in uses.items():
                self._steps[use.kernel] += not is_free(hop)
                self._pass_on(hop, use, share)
        return stored

    def _pays_to_store(self, hop: Hop, uses: dict[_Use, float]) -> bool:
        role, kernels = role_of(hop), Tally(use.kernel for use in uses)
        if any(self._steps[x] + count > _MOST_STEPS_IN_A_KERNEL for x, count in kernels.items()):
            return True
        # If two copies round differently, `x == x.max()` might be false everywhere.
        ways = len({x.loops for x in uses}) if role in indexes.REDUCING else 1
        if max(len(kernels), ways) > 1 and not rounds_alike(hop):
            return True
        if role is Role.GATHER and not _reads_all(hop, uses):
            return True  # any of its indices may be an error
        if role in indexes.REDUCING and _is_best_in_parts(hop):
            return True
        times = sum(uses[use] * math.prod(x.extent for x in use.loops) for use in _computed(uses))
        repeated = (times - hop.info.elements) * self._flops[hop]
        return repeated > flops_to_store(self._machine, hop.info)

    def _pass_on(self, hop: Hop, use: _Use, share: float) -> None:
        choice = (hop, use.at, use.choice) if role_of(hop) in indexes.CHOOSING else use.choice
        for read, loops, part in self._reads(hop, use):
            used = {counter for position in read.at for counter, _ in position.terms}
            depth = max([at + 1 for at, x in enumerate(loops) if x in used], default=0)
            uses = self._uses[hop.inputs[read.argument]]
            found = _Use(use.kernel, read.at, loops[:depth], choice)
            uses[found] = max(uses.get(found, 0.0), share * part)

    def _reads(self, hop: Hop, use: _Use) -> Iterator[tuple[Read, tuple[Counter, ...], float]]:
        """Each read, with the loops around it and the share of the elements that it serves."""
        role, arguments = role_of(hop), arguments_of(hop)
        if role in indexes.REDUCING:
            stage = self._stages[hop]
            counters, terms = indexes.terms_of_reduction(role, arguments, hop.info, use.at, stage)
            yield from ((read, use.loops + counters, 1.0) for term in terms for read in term)
        elif role is Role.GATHER:
            picks = indexes.gathered(arguments, hop.info, use.at)[1]
            yield from ((read, use.loops, 1.0) for read in picks.values())
        else:
            rest = 1.0
            for read in indexes.reads(role, arguments, hop.info, use.at):
                part = math.prod(x.share for x in read.windows) if read.windows else rest
                rest -= part * bool(read.windows)
                if part > 0:
                    yield read, use.loops, part


def _loops_of(result: Hop) -> tuple[Counter, ...]:
    domain = long_axes(result.info)
    looped = domain[: len(domain) - indexes.unrolled_axes(domain)]
    return tuple([Counter(at, extent) for at, extent in enumerate(looped)])


def _as_a_result(hop: Hop) -> dict[_Use, float]:
    loops = _loops_of(hop)
    places = indexes.result_indexes(shape_of(hop.info), [*map(indexes.counting, loops)])
    return {_Use(hop, at, loops): 1.0 for at in places}


def _computed(uses: Collection[_Use]) -> set[_Use]:
    """The uses that cannot reuse a row that a reduction has kept."""
    kept = set()
    for use in uses:
        line = _loops_of(use.kernel)[-1:] if use.choice is None else ()
        if line and (found := on_the_results_line(use.at, line[0])):
            kept.add((use.kernel, found[0]))
    return {use for use in uses if (use.kernel, use.at) not in kept}


def _reads_all(hop: Hop, uses: dict[_Use, float]) -> bool:
    """Whether some kernel is certain to read every element."""
    reached: defaultdict[object, int] = defaultdict(int)
    for use, share in uses.items():
        counters = [counter for position in use.at for counter, _ in position.terms]
        if share == 1 and use.choice is None and all(len(x.terms) <= 1 for x in use.at):
            moving = tuple([x if x.terms else None for x in use.at])
            reached[use.kernel, use.loops, moving] += math.prod(x.extent for x in {*counters})
    return hop.info.elements in reached.values()


def _has_no_vectors(hop: Hop) -> bool:
    """A scan along the last axis takes one element at a time."""
    if role_of(hop) is not Role.SCAN:
        return False
    return math.prod(shape_of(hop.info)[hop.inputs[2].info.value + 1 :]) == 1


def _is_best_in_parts(reduction: Hop) -> bool:
    """Whether to split a reduction over threads or rows, which only a kernel's result allows."""
    role, arguments = role_of(reduction), arguments_of(reduction)
    length, shape = indexes.reduction_length(role, arguments), shape_of(arguments[0])
    if length < _SHORTEST_REDUCTION_TO_SPLIT or arguments[0].elements < _FEWEST_ELEMENTS_TO_SPLIT:
        return False
    after = math.prod(shape[indexes.reduced_axes(role, arguments)[-1] + 1 :])
    return (
        reduction.info.elements < _FEWEST_LINES_FOR_THREADS
        or after > indexes.LONGEST_UNROLLED_REDUCTION
    )
