"""Finds the peak memory of a runtime program, by following which values are alive."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Mapping

from foretell import catalog
from foretell.cost.estimates import Estimate, instruction_estimate, reused_operands
from foretell.cost.libraries import is_on_gpu, is_on_workers, libraries_here
from foretell.cost.machine import Machine
from foretell.ir.blocks import Block, Call, For, If, While
from foretell.ir.info import Info, Kind
from foretell.ir.program import Function, Program
from foretell.ir.spans import is_variable
from foretell.ops.planning.placing import DOWNLOAD
from foretell.ops.roles import Role
from foretell.ops.work import Library
from foretell.planner.heap import Buffer, Heap
from foretell.planner.live_values import LiveValues
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.placement import Home

_Held = tuple[Buffer, ...]
_Values = dict[str, _Held]

_BY_ELEMENT = (Role.ELEMENTWISE, Role.CAST)
_CALLS_BY_NAME = ("<eval>", "<evalList>")
_APPENDS = ("cbind", "rbind")
_DEEPEST_SECOND_ITERATION = 2
_MOST_WALKS_OF_A_FUNCTION = 4
_BLAS_PANEL_BYTES = 2.5e6
_BLAS_BUFFER_BYTES, _BLAS_PACKED_ROW_BYTES = 2**25, 3072
"""These sizes are for each BLAS thread."""


def peak_bytes(plan: Program, inputs: Mapping[str, Info], machine: Machine) -> float | None:
    """The most that the program's values take at once; None if a size is unknown."""
    peak = Footprint(plan, inputs, machine).heap.peak_in_use
    return peak if math.isfinite(peak) else None


class Footprint(LiveValues[_Held]):
    def __init__(
        self,
        plan: Program,
        inputs: Mapping[str, Info],
        machine: Machine,
        *,
        native_loops: Container[Block] = (),
        is_native: bool = False,
        lent: Container[str] = (),
        workers: Callable[[For], int] = lambda _: 1,
        at_worst: Callable[[Instruction], tuple[Instruction, float]] | None = None,
    ) -> None:
        """The `lent` inputs may be overwritten. For an upper bound, `at_worst` gives an instruction
        with its largest sizes, and the extra bytes that it may then hold."""
        super().__init__(plan)
        self._machine = machine
        self._native_loops = native_loops
        self._workers = workers
        self._at_worst = at_worst
        self._depth, self._is_native = 0, is_native
        self._unstored: Container[int] = ()
        self._active: set[str] = set()
        self._walks: Counter[str] = Counter()
        self._summaries: dict[str, tuple[float, dict[str, float]]] = {}
        self._high_water = 0.0
        self.heap = Heap(machine)
        self.copying: set[int] = set()
        """The ids of the instructions that copy, because the operand that they would overwrite is
        shared."""
        self.resident: dict[int, float] = {}
        """By the id of an instruction or a block, the peak resident bytes while it runs."""
        self._inputs: set[Buffer] = set()
        values: _Values = {}
        for name, info in inputs.items():
            buffer = Buffer(info.bytes, info.bytes, info)
            buffer.name = name
            self._bind(values, f"the caller's {name}", (buffer,))
            self._inputs.add(buffer)
            if name in lent:
                buffer = Buffer(info.bytes, 0.0)
                buffer.is_lent = True
            self._bind(values, name, (buffer,))
        self._body(plan.main.body, values)

    def _referenced(self, value: _Held) -> None:
        for buffer in value:
            self.heap.hold(buffer)

    def _dereferenced(self, value: _Held) -> None:
        for buffer in value:
            self.heap.release(buffer)

    def _reach(self, scratch: float, block: Block | Instruction) -> None:
        self._high_water = max(self._high_water, self.heap.in_use + scratch)
        span = block.span if isinstance(block, Block) else block.origin.span
        resident = self.heap.reach(scratch, span)
        self.resident[id(block)] = max(resident, self.resident.get(id(block), 0.0))

    def _rise(self, walk: Callable[[], None]) -> float:
        """How far the memory in use rises above its present level during `walk`."""
        outer = self._high_water
        self._high_water = start = self.heap.in_use
        walk()
        rise, self._high_water = self._high_water - start, max(outer, self._high_water)
        return rise

    def _code(self, block: CodeBlock, values: _Values) -> None:
        # Kernels are compiled before their block starts.
        if any(x.fusion and not (is_on_workers(x) or is_on_gpu(x)) for x in block.instructions):
            self.heap.load([Library.KERNEL_COMPILER])
        if self._depth and not self._at_worst:
            self._resize(block, values)
        self._unstored = _never_stored(block) if self._is_native and not self._at_worst else ()
        super()._code(block, values)
        for name, _ in block.stores:
            for buffer in values.get(name, ()):
                buffer.name = buffer.name or _as_written(name)

    def _resize(self, block: CodeBlock, values: _Values) -> None:
        """Resizes the values that another iteration left, as a block is planned for one's sizes."""
        for operand in (x for x in block.operands if x.place is Place.VARIABLE):
            held, info = values.get(operand.name, ()), operand.info
            if len(held) == 1 and info.is_matrix and info.shape and held[0].info.is_matrix:
                old = held[0]
                if old.size != info.bytes and old.references == 1 and not old.is_viewed:
                    new = Buffer(info.bytes, info.bytes, info, old.span)
                    new.name = old.name
                    self._release(values, [operand.name])
                    self._bind(values, operand.name, (new,))

    def _instruction(self, planned: Instruction, values: _Values) -> None:
        if id(planned) in self._unstored:
            return
        instruction, more = self._at_worst(planned) if self._at_worst else (planned, 0.0)
        reused = {
            at: buffers
            for at, name in reused_operands(instruction).items()
            if not self._at_worst and len(buffers := values.get(name, ())) == 1
            if buffers[0].references == 1 and buffers[0].size == instruction.results[at].info.bytes
        }
        is_refused = len(reused) < len(reused_operands(instruction))
        (self.copying.add if is_refused else self.copying.discard)(id(planned))
        estimate = instruction_estimate(self._machine, instruction, overwrites=not is_refused)
        self.heap.load(libraries_here(instruction, estimate))
        if estimate is None:
            self._reach(math.inf, instruction)
            return
        for at, result in enumerate(instruction.results):
            if at in reused:
                self._overwrite(reused[at][0], result)
            if instruction.placement and instruction.placement.homes[at] is not Home.LOCAL:
                continue
            buffers = reused.get(at) or self._result(instruction, result.info, estimate, values)
            self._bind(values, result.name, buffers or None)
            for buffer in buffers:  # a variable's name goes before an expression's text
                name = instruction.name_of(at)
                if not buffer.name or (buffer not in self._inputs and is_variable(name)):
                    buffer.name = name
            if instruction.opcode == DOWNLOAD.name:  # the copy lasts as long as the matrix
                self._bind(values, instruction.operands[0].name, buffers or None)
        self.heap.keep("files", estimate.kept)
        if not is_on_gpu(instruction):
            self._note_blas(instruction)
        self._reach(
            (estimate.most_scratch if self._at_worst else estimate.scratch) + more, instruction
        )

    def _overwrite(self, buffer: Buffer, result: Operand) -> None:
        self.heap.touch(buffer)
        if not (result.info.is_array or result.origin.span.text().startswith(f"{buffer.name}[")):
            buffer.name, buffer.info, buffer.span = "", result.info, result.origin.span

    def _result(self, step: Instruction, info: Info, estimate: Estimate, values: _Values) -> _Held:
        if not (size := info.bytes):
            return ()
        if estimate.allocates:
            resident = 0 if estimate.untouched and not self._at_worst else size
            return (Buffer(size, resident, info, step.origin.span),)
        # The kernel has written its result into a new matrix with room for the margins.
        if step.opcode == "<surround>":
            inner = step.operands[1].name
            self._release(values, [inner] * (inner in step.releases and not self._at_worst))
            return (Buffer(size, size, info, step.origin.span),)
        shared = tuple({buffer: None for x in step.operands for buffer in values.get(x.name, ())})
        if step.opcode in _CALLS_BY_NAME and not self._at_worst:
            return (Buffer(size, size, info, step.origin.span),)
        if (
            any(x.info.kind is Kind.LIST for x in (*step.operands, *step.results))
            and not self._at_worst
        ):
            shared = _entries(info, shared)
            # Only two iterations of a loop are followed, and each of the others may add an entry.
            more = size - _size(shared) if self._depth and step.opcode in _APPENDS else 0
            return (*shared, Buffer(more, more, info, step.origin.span)) if more > 0 else shared
        for buffer in shared:
            buffer.is_viewed |= buffer.size != size
        return shared

    def _note_blas(self, instruction: Instruction) -> None:
        if not instruction.fusion and catalog.operator(instruction.opcode).calls_blas:
            packed = min(
                (x.info.bytes for x in instruction.operands if x.info.has_elements), default=0
            )
            self.heap.keep("BLAS", min(packed, _BLAS_PANEL_BYTES * self._machine.threads))
            if self._at_worst and self._machine.threads > 1:
                most = _BLAS_BUFFER_BYTES * self._machine.threads
                self.heap.keep("BLAS", min(_packed_rows(instruction), most))

    def _loop(self, loop: For | While, values: _Values) -> None:
        never_runs = isinstance(loop, While) and loop.never_runs
        if never_runs or (loop.iterations.times == 0 and not self._at_worst):
            self._body(loop.test if isinstance(loop, While) else (), values)
            return
        if loop in self._native_loops or (self._at_worst and loop.native):
            self.heap.load([Library.KERNEL_COMPILER])
        iteration = tuple(inner for body in loop.bodies for inner in body)
        workers = self._workers(loop) if isinstance(loop, For) and loop.parallel else 1
        # The caller keeps its variables while workers run, so each worker copies what it changes.
        kept = {f"shared {name}": x for name, x in values.items() if workers > 1}
        for name, buffers in kept.items():
            self._bind(values, f"{name} {self._depth}", buffers)
        start, before = self.heap.in_use, dict(values)
        serial, outside = self.heap.next_serial, self.heap.at_peak
        self._depth += 1
        was_native, self._is_native = self._is_native, self._is_native or loop in self._native_loops
        rise = self._rise(lambda: self._body(iteration, values))
        # What one iteration leaves may be shared with, or held beside, what the next one makes.
        if loop.iterations.times != 1 and (self._depth <= _DEEPEST_SECOND_ITERATION):
            self._body(iteration, values)
        self._depth -= 1
        self._is_native = was_native
        if workers > 1:
            one = self.heap.described_peak()
            self._reach(start - self.heap.in_use + workers * rise, loop)
            if one.held is not outside and one.held is not self.heap.at_peak:
                self.heap.share_out(one, serial, workers)
        if self._at_worst and not (isinstance(loop, For) and loop.iterations.times):
            self._become(values, _larger_of(values, {k: before[k] for k in before.keys() & values}))
        self._release(values, [f"{name} {self._depth}" for name in kept])

    def _branch(self, branch: If, values: _Values) -> None:
        if branch.is_rare and not (self._at_worst or branch.taken):
            self._body(branch.otherwise, values)
            return
        before = dict(values)
        self._body(branch.then, values)
        self._release(values, branch.dead)
        after_then, in_use = dict(values), self.heap.in_use
        self._become(values, before)
        self._body(branch.otherwise, values)
        self._release(values, branch.dead)
        if self._at_worst:
            self._become(values, _larger_of(values, after_then))
        elif in_use > self.heap.in_use:
            self._become(values, after_then)

    def _become(self, values: _Values, state: _Values) -> None:
        for name, buffers in state.items():
            if values.get(name) != buffers:
                self._bind(values, name, buffers)
        self._release(values, values.keys() - state.keys())

    def _function(self, call: Call, function: Function, values: _Values) -> None:
        key = call.function
        if key in self._active:
            self._reach(math.inf, call)
            self._release(values, list(values))
            return
        self._walks[key] += 1
        if self._walks[key] <= _MOST_WALKS_OF_A_FUNCTION:
            self._active.add(key)
            rise = self._rise(lambda: self._body(function.body, values))
            self._active.remove(key)
            rise = max(rise, self._summaries.get(key, (0.0, {}))[0])
            self._summaries[key] = rise, {x: _size(values.get(x, ())) for x in function.results}
        else:
            rise, sizes = self._summaries[key]
            self._reach(rise, call)
            for name, size in sizes.items():
                self._bind(values, name, (Buffer(size, size, span=call.span),))


def _entries(value: Info, offered: _Held) -> _Held:
    """Guesses from their sizes which of the operands' buffers a list, or an entry of one, keeps."""
    wanted, pending = Counter[float](), [value]
    while pending:
        entry = pending.pop()
        pending += entry.items or ()
        wanted[entry.bytes] += entry.has_elements
    kept = []
    for buffer in reversed(offered):
        if wanted[buffer.size]:
            wanted[buffer.size] -= 1
            kept.append(buffer)
    return offered if wanted.total() else tuple(reversed(kept))


def _as_written(variable: str) -> str:
    """A variable's name without the suffix that inlining adds. Empty for a temporary."""
    return "" if variable.startswith("_") else variable.partition("@")[0]


def _never_stored(block: CodeBlock) -> set[int]:
    """The ids of the steps on arrays whose results native code computes in passing and never
    stores. What is assigned to an array that the block also reads is stored first, as the two may
    overlap."""
    roles = [(x, None if x.fusion else catalog.operator(x.opcode).role) for x in block.instructions]
    viewed = {x.operands[0].name for x, role in roles if role is Role.VIEW}
    stored = {x.name for _, x in block.stores}
    for step, role in roles:
        is_direct = role is Role.UPDATE and step.operands[0].name not in viewed
        if not (role in (*_BY_ELEMENT, Role.REDUCE) or is_direct):
            stored.update(x.name for x in step.operands)
    return {id(x) for x, role in roles if role in _BY_ELEMENT and x.results[0].name not in stored}


def _larger_of(first: _Values, second: _Values) -> _Values:
    return first | {k: x for k, x in second.items() if _size(x) > _size(first.get(k, ()))}


def _size(buffers: _Held) -> float:
    return sum(buffer.size for buffer in buffers)


def _packed_rows(step: Instruction) -> float:
    """On several threads, OpenBLAS copies the start of every row of a product's left factor."""
    factors = [x.info for x in step.operands if x.info.has_elements]
    if len(factors) != 2 or any(x.sparse or 1 in (x.rows.high, x.cols.high) for x in factors):
        return 0.0
    return min(factors[0].bytes, (factors[0].rows.high or math.inf) * _BLAS_PACKED_ROW_BYTES)
