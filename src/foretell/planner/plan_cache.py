"""One block's plans, by the sizes of its inputs. No choice here depends on the clock."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import VARIABLE
from foretell.ir.info import Info, matrix_info
from foretell.ops.values import ArrayValue, ListValue, Value, describe, is_elsewhere
from foretell.optimizer.sizes.inference import infer_block
from foretell.runtime.instructions import CodeBlock, Recompilation
from foretell.runtime.placement import Home
from foretell.settings import Settings

_SECONDS_PER_HOP = 1e-4
FREE_PLANS = 4
_MOST_PLANS = 32
_RUNS_BETWEEN_LOOKUPS = 31
_LARGEST_TRIVIAL_EXTENT = 256
_SECONDS_BEFORE_REVIEW = 0.1
_GROWTH_BETWEEN_REVIEWS = 4


class SizeChange(NamedTuple):
    variable: str
    before: Info
    now: Info


class Cause(NamedTuple):
    """Why a block is planned again."""

    changes: tuple[SizeChange, ...]
    """The sizes that changed since its last plan."""
    runs: int
    """If its loop outlasted the guess, how often it has run; else 0."""
    expected_runs: float
    """The number of runs that the new plan assumes."""
    remote: Mapping[str, Home] = MappingProxyType({})
    """The variables that lie outside this process."""


class _Entry:
    """A plan, and when to make it again because it has run more often than was guessed."""

    def __init__(
        self, plan: CodeBlock, machine: Machine, assumed_runs: float, runs: int = 0
    ) -> None:
        estimates = [instruction_estimate(machine, x) for x in plan.instructions]
        self.plan = plan
        self.seconds = sum(x.seconds if x else machine.matrix_call_seconds for x in estimates)
        self.runs = runs
        worth_it = _SECONDS_BEFORE_REVIEW / max(self.seconds, machine.scalar_call_seconds)
        self.review_at = max(worth_it, assumed_runs, _GROWTH_BETWEEN_REVIEWS * runs)

    def unused(self) -> _Entry:
        """A copy that counts its own runs."""
        entry = object.__new__(_Entry)
        entry.__dict__.update(self.__dict__)
        return entry


class PlanCache:
    def __init__(
        self,
        generic: CodeBlock,
        keys: Recompilation,
        block: BasicBlock,
        settings: Settings,
        machine: Machine,
        compile_block: Callable[[BasicBlock, Cause], CodeBlock],
    ) -> None:
        self._compile_block = compile_block
        self._last_infos = {hop.payload: hop.info for hop in block.hops if hop.op == VARIABLE}
        self._generic = _Entry(generic, machine, 0 if keys.sized or keys.valued else block.runs)
        self._keys = keys
        self._names = {*keys.sized, *keys.valued}
        self._known = [x.info for x in block.hops if x.info.is_matrix or x.info.is_array]
        self._block = block
        self._settings = settings
        self._machine = machine
        self._entries: dict[object, _Entry] = {}
        self._made = self._misses = 0
        self._last_seconds = 0.0
        self._last_elements = 0

    def plan(self, variables: Mapping[str, Value]) -> CodeBlock:
        if self._misses > _MOST_PLANS:  # sizes keep changing, and none has been worth a plan
            self._misses += 1
            if self._misses % _RUNS_BETWEEN_LOOKUPS:
                return self._generic.plan
        sized, valued = self._keys.sized, self._keys.valued
        try:
            key = tuple(map(_size_key, map(variables.__getitem__, sized)))
            if valued:
                key += tuple(map(repr, map(variables.__getitem__, valued)))
        except KeyError:
            return self._generic.plan  # which reports the missing variable
        entry = self._entries.get(key)
        if entry is None:
            if len(self._entries) >= _MOST_PLANS:
                self._entries = {}  # not one by one, as the workers of a parfor share it
            entry = self._entries[key] = self._first_entry(variables)
        self._misses = self._misses + 1 if entry.plan is self._generic.plan and key else 0
        entry.runs += _RUNS_BETWEEN_LOOKUPS if self._misses > _MOST_PLANS else 1
        if entry.runs > entry.review_at:
            # A loop that has gone on this long is likely to go on for longer.
            expected = _GROWTH_BETWEEN_REVIEWS * entry.runs
            entry = self._entries[key] = self._recompiled(variables, expected, entry.runs)
        return entry.plan

    def _infos(self, variables: Mapping[str, Value]) -> dict[str, Info]:
        infos = {name: _without_values(describe(variables[name])) for name in self._keys.sized}
        return infos | {name: describe(variables[name]) for name in self._keys.valued}

    def _first_entry(self, variables: Mapping[str, Value]) -> _Entry:
        if not (self._names and self._pays(variables)):
            return self._generic.unused()
        # A block that keeps meeting new sizes may use each plan only once.
        runs = self._block.runs if self._made == 0 else min(self._block.runs, self._made + 1)
        return self._recompiled(variables, runs, 0)

    def _pays(self, variables: Mapping[str, Value]) -> bool:
        if self._made < FREE_PLANS:
            infos = [*self._infos(variables).values(), *self._known]
            return self._settings.fusion == "always" or not is_trivial(infos)
        elements = sum([describe(variables[x]).elements for x in self._names])
        return elements > 2 * self._last_elements or is_worth_planning_again(
            self._last_seconds, self._block
        )

    def _recompiled(
        self, variables: Mapping[str, Value], expected_runs: float, runs: int
    ) -> _Entry:
        infos = self._infos(variables)
        homes = {k: Home(x.backend) for k, x in variables.items() if is_elsewhere(x)}
        remote = {name: x for name, x in homes.items() if x is not Home.LOCAL}
        block = infer_block(self._block, infos).replace(runs=expected_runs)
        last, self._last_infos = self._last_infos, dict(infos)
        changes = tuple(SizeChange(x, last[x], now) for x, now in infos.items() if now != last[x])
        plan = self._compile_block(block, Cause(changes, runs, expected_runs, remote))
        entry = _Entry(plan, self._machine, expected_runs, runs)
        self._last_seconds = entry.seconds
        self._last_elements = sum(info.elements for info in infos.values())
        self._made += 1
        return entry


def is_worth_planning_again(seconds: float, block: BasicBlock) -> bool:
    """Whether a block that keeps meeting new sizes, and takes `seconds` a run, needs new plans."""
    return seconds > 20 * _SECONDS_PER_HOP * len(block.hops)


def is_trivial(infos: Sequence[Info]) -> bool:
    """Whether the values are too small for a plan of their own."""
    return max(map(_extent, infos), default=0) <= _LARGEST_TRIVIAL_EXTENT


def _size_key(value: Value) -> object:
    if type(value) is ArrayValue:
        return value.array.shape, value.array.dtype, value.array.flags.c_contiguous
    if isinstance(value, ListValue):
        return _without_values(describe(value))
    return type(value), getattr(value, "shape", None), getattr(value, "spread", None)


def _without_values(info: Info) -> Info:
    """An info with only the facts that `_size_key` distinguishes."""
    if info.is_matrix and not info.sparse and info.nnz == (0, info.elements) and not info.uniform:
        return info
    if info.is_matrix:
        general = matrix_info(info.rows, info.cols, density=info.density, sparse=info.sparse)
        return general._replace(spread=info.spread)
    items = info.items and tuple(map(_without_values, info.items))
    return info._replace(value=None, items=items)


def _extent(info: Info) -> float:
    """The largest dimension that a value has, or that a number could set."""
    if info.is_scalar:
        return abs(info.value) if type(info.value) in (int, float) else 0
    return max([info.max_rows, info.max_cols, *map(_extent, info.items or ())])
