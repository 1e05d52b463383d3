"""An observer that records how much work each line does, at little cost to the run."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.forecast.external import Place
from foretell.forecast.pilots.expected import is_sized_by_data, line_of, place_of, reads_operands
from foretell.forecast.pilots.profile import Count, Profile, Shape, Work
from foretell.ir.blocks import Block, For, If, While, all_blocks
from foretell.ir.spans import Span
from foretell.ops.values import ArrayValue, Value, is_dense, is_sparse
from foretell.runtime.instructions import Instruction
from foretell.runtime.profiler import sampled_density
from foretell.support.lazy import np

_FEWEST_ELEMENTS_HELD = 500
_CALLS_TO_TIME_ITSELF = 200
_LEAST_SECONDS_TO_LOAD, _LONGEST_COMPILING, _LONGEST_IMPORT = 0.002, 0.3, 1.0
_PLAIN = frozenset({float, int, bool, str, type(None)})


class _Line:
    __slots__ = ("calls", "elements", "held_bytes", "seconds")

    def __init__(self) -> None:
        self.calls = self.elements = self.held_bytes = 0
        self.seconds = 0.0


class _InstructionRecord:
    __slots__ = (
        "has_run",
        "instruction",
        "is_sized_by_data",
        "line",
        "operand_rows",
        "reads_operands",
    )

    def __init__(self, instruction: Instruction, line: _Line) -> None:
        self.instruction, self.line = instruction, line
        self.reads_operands = reads_operands(instruction)
        self.is_sized_by_data = (
            is_sized_by_data(instruction.opcode) and not instruction.results[0].info.shape
        )
        self.operand_rows = 0
        self.has_run = False


class Recorder:
    """The time since the last event of any thread goes to the line of the next one. So the lines
    add up to the wall time, with all that lies between their operations."""

    watches_native_loops = False

    def __init__(self, machine: Machine) -> None:
        self.startup_seconds = 0.0
        """The part of the run's time that went to planning, importing and compiling."""
        self._machine = machine
        self._lines: dict[Place, _Line] = {}
        self._steps: dict[int, _InstructionRecord] = {}
        self._blocks: dict[Block, list[int]] = {}
        self._native: dict[Place, int] = {}
        self._shapes: dict[Place, Shape] = {}
        self._held: dict[int, weakref.ref[Any]] = {}
        self._held_bytes = 0
        self._modules = len(sys.modules)
        self._last = perf_counter()

    def before(self, instruction: Instruction, operands: Sequence[Value]) -> None:
        waited = perf_counter() - self._last
        if (step := self._steps.get(id(instruction))) is None:
            line = self._lines.setdefault(place_of(instruction.origin.span), _Line())
            step = self._steps[id(instruction)] = _InstructionRecord(instruction, line)
            self._modules = len(sys.modules)
            self.startup_seconds += waited
        else:
            step.line.seconds += waited
        if step.reads_operands:
            for operand in operands:
                if type(operand) not in _PLAIN:
                    step.line.elements += _elements_of(operand)
        if step.is_sized_by_data:
            step.operand_rows = max(map(_height_of, operands), default=0)
        self._last = perf_counter()

    def after(self, instruction: Instruction, results: Sequence[Value]) -> None:
        seconds, step = perf_counter() - self._last, self._steps[id(instruction)]
        if seconds > _LEAST_SECONDS_TO_LOAD:
            seconds = self._less_loading(seconds, step)
        line, step.has_run = step.line, True
        line.seconds += seconds
        line.calls += 1
        for result in results:
            if type(result) not in _PLAIN:
                line.elements += (elements := _elements_of(result))
                if elements >= _FEWEST_ELEMENTS_HELD:
                    self._hold(result)
                    line.held_bytes = max(line.held_bytes, self._held_bytes)
        if step.is_sized_by_data:
            self._note_shape(step, results[0])
        self._last = perf_counter()

    def calling(self, call: Span) -> None:
        pass

    def entering(self, block: Block) -> None:
        pass

    def leaving(self, block: Block, count: int, natively: bool) -> None:
        counts = self._blocks.get(block) or self._blocks.setdefault(block, [0, 0])
        counts[0] += 1
        counts[1] += count
        if natively:
            seconds, place = perf_counter() - self._last, place_of(block.span)
            if place not in self._native and isinstance(block, For | While) and block.native:
                loading = self._machine.kernel_compiler.seconds * self._has_imported()
                compiling = min(seconds, 2 * (block.native.compiling + loading))
                self.startup_seconds += compiling
                seconds -= compiling
            self._native[place] = max(x.span.line_range[1] for x in all_blocks((block,)))
            line = self._lines.setdefault(place, _Line())
            line.seconds += seconds
            line.calls += count
            self._last = perf_counter()

    def profile(self, size: float) -> Profile:
        iterations, taken = dict[Place, Count](), dict[Place, Count]()
        for block, (runs, total) in self._blocks.items():
            counts, place = taken if isinstance(block, If) else iterations, place_of(block.span)
            earlier = counts.get(place, Count(0, 0))
            counts[place] = Count(earlier.runs + runs, earlier.total + total)
        own = _seconds_to_observe()
        lines: dict[Place, Work] = {}
        for place, x in self._lines.items():
            work = Work(x.calls, max(0.0, x.seconds - own * x.calls), x.elements, x.held_bytes)
            if x.calls:
                head = line_of(place, self._native)
                lines[head] = lines.get(head, Work()).plus(work)
        return Profile(size, iterations, taken, self._shapes, lines, self._native)

    def _has_imported(self) -> bool:
        before, self._modules = self._modules, len(sys.modules)
        return before != self._modules

    def _less_loading(self, seconds: float, step: _InstructionRecord) -> float:
        """A call's seconds without importing and compiling, as told apart by the cost model."""
        has_imported = self._has_imported()
        if not (has_imported or (step.instruction.fusion and not step.has_run)):
            return seconds
        estimate = instruction_estimate(self._machine, step.instruction)
        longest = _LONGEST_IMPORT if has_imported else _LONGEST_COMPILING
        loading = min(max(0.0, seconds - (estimate.seconds if estimate else 0.0)), longest)
        self.startup_seconds += loading
        return seconds - loading

    def _hold(self, value: Any) -> None:
        if is_sparse(value):
            parts = [value.data, value.indices, value.indptr]
        else:
            parts = [value.array if type(value) is ArrayValue else value]
        for part in parts:
            owner = part.base if type(getattr(part, "base", None)) is np.ndarray else part
            if id(owner) not in self._held and (size := getattr(owner, "nbytes", 0)):
                self._watch(owner, size)

    def _watch(self, owner: object, size: int) -> None:
        key = id(owner)

        def release(_: object) -> None:
            self._held.pop(key, None)
            self._held_bytes -= size

        self._held[key] = weakref.ref(owner, release)
        self._held_bytes += size

    def _note_shape(self, step: _InstructionRecord, result: Any) -> None:
        instruction = step.instruction
        if not (shape := getattr(result, "shape", None)):
            return
        place, rows, cols = place_of(instruction.origin.span), shape[0], math.prod(shape[1:])
        earlier = self._shapes.get(place)
        if earlier is None or rows * cols > earlier.rows * earlier.cols:
            height = step.operand_rows
            self._shapes[place] = Shape(instruction.opcode, rows, cols, _sparsity(result), height)


def _elements_of(value: Any) -> int:
    size = getattr(value, "size", None)
    return size if type(size) is int else math.prod(getattr(value, "shape", None) or (0,))


def _height_of(value: Any) -> int:
    return int((getattr(value, "shape", None) or (0,))[0])


def _sparsity(value: Any) -> float | None:
    if is_sparse(value):
        return float(value.nnz / max(1, math.prod(value.shape)))
    return sampled_density(value) if is_dense(value) else None


def _seconds_to_observe() -> float:
    """What the two calls around an instruction add to its line."""

    def observe(*_: object) -> float:
        return perf_counter()

    times = []
    for _ in range(_CALLS_TO_TIME_ITSELF):
        start = perf_counter()
        observe(None, [None, None])
        observe(None, [None])
        times.append(perf_counter() - start)
    return sorted(times)[len(times) // 2]
