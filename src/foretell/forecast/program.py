"""The forecast of a whole program."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from foretell.cost.cluster import BYTES_FOR_DASK
from foretell.cost.estimates import code_of, compile_seconds, instruction_estimate
from foretell.cost.libraries import is_on_gpu, libraries_for, libraries_here
from foretell.cost.machine import Machine, Startup
from foretell.cost.network import BYTES_FOR_FLIGHT, SECONDS_TO_CONNECT
from foretell.forecast.assumptions import Assumption, Assumptions
from foretell.forecast.calling import ONE_RUN, Calling
from foretell.forecast.expected_plan import ExpectedPlan
from foretell.forecast.external import LiveArray
from foretell.forecast.memory_bound import memory_bound
from foretell.forecast.peak_values import alive_at_peak
from foretell.forecast.tally import ExpectedRun, LoopCount, Scale, Times
from foretell.forecast.timeline import Timeline
from foretell.ir.blocks import Block, For, While
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.kernels.cplan import CPlan
from foretell.ops.work import Library
from foretell.optimizer.driver import Firing, PassContext
from foretell.planner.footprint import Footprint, peak_bytes
from foretell.planner.heap import Heap
from foretell.planner.pipeline import Compiled
from foretell.planner.recompiler import CallTranslator
from foretell.runtime.background_compiler import compiles_in_background
from foretell.runtime.instructions import Instruction
from foretell.runtime.parfor_plan import IterationCost
from foretell.runtime.placement import Home
from foretell.settings import Settings

__all__ = ["ExpectedRun", "Forecast", "forecast"]

_SHARE_COMPILED_UNNOTICED = 0.5
"""The share of background compilation that costs the run nothing. The rest competes for a core or
the GIL."""
_CHARACTERS_IN_A_HOP = 60
"""Parsing this many characters takes as long as planning one hop."""
_BYTES_FOR_A_KERNEL = 5e5
PEAK_MARGIN = 1.15
_MOST_FOR_IDLE_MEMORY = 0.15
"""The largest share of the time that is charged for growing into idle memory. A run may pay none,
and the range must cover that run too."""
_FASTEST, _SLOWEST = 0.78, 1.55
"""Nine runs in ten take between these shares of the time that the model gives them."""


class Forecast(NamedTuple):
    seconds: float | None
    """The time of a whole `foretell run` process; None if unknown."""
    peak_bytes: float | None
    startup: Startup
    """The part of the time and the memory that goes to starting, loading libraries and
    compiling."""
    kernels: int
    native_loops: int
    times: Times
    instructions: Sequence[Instruction]
    assumptions: Sequence[tuple[Span, str]]
    unknowns: Sequence[tuple[Span, str]]
    seconds_low: float | None
    """The time with the cheaper branches, and one iteration of each loop that may end before its
    limit."""
    seconds_high: float | None
    peak_bytes_bound: float | None
    """An upper bound that no run exceeds; None if there is none."""
    peak_span: Span | None
    firings: Sequence[Firing]
    """The rewrites that fired: the compiler's, and then those in blocks that will be recompiled."""
    steps: Sequence[ExpectedRun]
    plan: Program
    """The plan that is expected to run. `steps` are its instructions."""
    inputs: Mapping[str, Info]
    copying: Container[int]
    resident: Mapping[int, float]
    """As `Footprint.copying` and `Footprint.resident`. `resident` excludes the interpreter."""
    gpu_peak_bytes: float = 0.0
    loops: Sequence[LoopCount] = ()
    alive_at_peak: Sequence[LiveArray] = ()
    """The values that are held at `peak_span`, the largest first."""
    peak_bytes_high: float | None = None
    """The upper end of the range in which the peak is expected."""
    is_native: bool = False
    """Whether the whole program runs as one native function."""


def forecast(
    compiled: Compiled,
    settings: Settings,
    machine: Machine,
    assumptions: Iterable[Assumption] = (),
    calling: Calling = ONE_RUN,
    translate_call: CallTranslator | None = None,
) -> Forecast:
    given = Assumptions(assumptions, compiled.plan.main.span.source)
    context = PassContext(settings, machine, list(compiled.firings), calling.calls)
    expected_plan = ExpectedPlan(compiled, context, given, translate_call)
    given.require_all_matched()
    plan, paces = _with_remote_loops(expected_plan.plan, compiled, settings, machine)
    timeline, footprint = _simulated(plan, compiled, machine, paces, calling, expected_plan.scales)
    copying, resident = footprint.copying, footprint.resident
    if ended := expected_plan.largest_plan():
        ended, paces = _with_remote_loops(ended, compiled, settings, machine)
        last = _simulated(ended, compiled, machine, paces, calling, {})[1]
        footprint = max(footprint, last, key=lambda x: x.heap.peak)

    tally, heap = timeline.tally, footprint.heap
    steps = list(tally.steps.values())
    instructions = [step.instruction for step in steps]
    kernels = len({code_of(x.fusion.cplan) for x in instructions if x.fusion is not None})
    engines = _engines(instructions, machine)
    if calling.native_compiling is not None:
        compiler = machine.startup(Library.KERNEL_COMPILER)
        engines.append(compiler._replace(seconds=compiler.seconds + calling.native_compiling))
    startup = _startup(
        compiled,
        expected_plan,
        instructions,
        timeline.native_loops,
        engines,
        _timed(machine, calling),
        compiles_in_background(settings) and machine.threads > 1,
    )
    peak = machine.interpreter.bytes + max(heap.peak, heap.fixed) + kernels * _BYTES_FOR_A_KERNEL
    peak += sum(engine.bytes for engine in engines)
    if math.isfinite(peak) and calling is ONE_RUN:
        growing = min(
            machine.seconds_to_grow(peak), _MOST_FOR_IDLE_MEMORY * (startup.seconds + tally.low)
        )
        startup = startup._replace(seconds=startup.seconds + growing)
    on_gpu = [x.placement.gpu_bytes for x in instructions if x.placement and is_on_gpu(x)]
    # With placed steps, a GPU or the reuse cache, the runtime enforces the budget.
    is_guarded = any(x.placement for x in instructions) or machine.gpu or settings.reuse
    bound = machine.budget() if is_guarded else memory_bound(compiled, machine)
    bound = bound if compiled.patches is None else None  # a trace grows with each iteration
    has_peak = math.isfinite(peak)
    bound = bound and max(bound, peak if has_peak else 0)
    unknowns = [*(expected_plan.unknowns | timeline.unknowns)] or _unsized(steps)
    assumed = expected_plan.notes | timeline.assumptions
    unreused = [(compiled.plan.main.span, "nothing is reused, and the cache stays empty")]
    return Forecast(
        seconds=startup.seconds + tally.seconds if tally.is_complete else None,
        peak_bytes=peak if has_peak else None,
        startup=startup,
        kernels=kernels,
        native_loops=len(timeline.native_loops),
        times=tally.times(),
        instructions=instructions,
        assumptions=[*sorted(assumed, key=_is_a_detail), *unreused * settings.reuse],
        unknowns=[] if tally.is_complete and has_peak else unknowns,
        seconds_low=(startup.seconds + tally.low) * _FASTEST if tally.is_complete else None,
        seconds_high=None if tally.high is None else (startup.seconds + tally.high) * _SLOWEST,
        peak_bytes_bound=bound,
        peak_span=heap.peak_span if has_peak else None,
        firings=context.firings,
        steps=steps,
        plan=plan,
        inputs=compiled.inputs,
        copying=copying,
        resident=resident,
        gpu_peak_bytes=max(on_gpu, default=0.0),
        loops=timeline.loops,
        alive_at_peak=alive_at_peak(heap) if has_peak else (),
        peak_bytes_high=min(_highest(peak, heap, expected_plan, machine), bound or math.inf)
        if has_peak
        else None,
        is_native=calling.native_compiling is not None,
    )


def _highest(peak: float, heap: Heap, expected_plan: ExpectedPlan, machine: Machine) -> float:
    """The upper end of the expected peak. The allocator may keep more than expected, and a
    recompiled block may load the kernel compiler."""
    highest = peak * PEAK_MARGIN + min(heap.peak_in_use / 2, machine.recycled_bytes)
    may_compile = expected_plan.replanned_hops and Library.KERNEL_COMPILER not in heap.loaded
    return highest + machine.kernel_compiler.bytes * bool(may_compile)


def _timed(machine: Machine, calling: Calling) -> Machine:
    """The machine to estimate times with. A jitted function uses the same one as the decision to
    compile it."""
    return machine.as_interpreted() if calling is ONE_RUN else machine


def _is_a_detail(note: tuple[Span, str]) -> bool:
    """Whether a note on library code can be left out. Those on iterations matter most."""
    span, text = note
    return span.source.in_library and not text.startswith("the loop")


def _unsized(steps: Sequence[ExpectedRun]) -> list[tuple[Span, str]]:
    """A note on the first operand of unknown size that no step computes, such as a result that a
    function leaves unset."""
    operands = (x for step in steps if step.seconds is None for x in step.instruction.operands)
    spans = [x.origin.span for x in operands if not x.info.is_bounded]
    return [(span, f"what {span.text()} holds") for span in spans[:1]]


def _with_remote_loops(
    plan: Program, compiled: Compiled, settings: Settings, machine: Machine
) -> tuple[Program, Mapping[Block, float]]:
    has_parfor = any(isinstance(x, For) and x.parallel for x in plan.blocks())
    if not (has_parfor and machine.cluster):
        return plan, {}
    from foretell.forecast.remote_parfor import with_remote_loops

    return with_remote_loops(
        plan, compiled, settings, machine, lambda loop: _worker_count(plan, loop, machine)
    )


def _simulated(
    plan: Program,
    compiled: Compiled,
    machine: Machine,
    paces: Mapping[Block, float],
    calling: Calling,
    scales: Mapping[Block, Scale],
) -> tuple[Timeline, Footprint]:
    """Simulates time and memory. Memory shows which overwrites become copies, and time shows which
    loops are compiled."""
    workers: dict[Block, int] = {}

    @cache
    def count_workers(loop: For) -> int:
        workers[loop] = 1 if loop in paces else _worker_count(plan, loop, machine)
        return workers[loop]

    follow = partial(
        Footprint,
        plan,
        compiled.inputs,
        machine,
        workers=count_workers,
        lent=calling.lent,
        is_native=calling.native_compiling is not None,
    )
    footprint = follow()
    timeline = Timeline(
        plan, _timed(machine, calling), footprint.copying, workers, paces, calling, scales
    )
    if native := set[Block](timeline.native_loops):
        footprint = follow(native_loops=native)
    return timeline, footprint


def _worker_count(plan: Program, loop: For, machine: Machine) -> int:
    assert loop.parallel is not None
    iterations = loop.iterations.times or machine.threads
    most = min(machine.threads, iterations, loop.parallel.most_workers or iterations)
    if most < 2 or loop.parallel.in_order_because or machine.gpu:
        return 1
    plan = plan._replace(main=plan.main._replace(body=loop.body))
    times = Timeline(plan, machine).times.values()
    seconds, peak = sum(time.seconds for time in times), peak_bytes(plan, {}, machine) or 0.0
    cost = IterationCost(seconds, seconds / max(1, sum(time.runs for time in times)), peak)
    if not cost.pays_for_threads(iterations):
        return 1
    return int(max(1, min(most, machine.budget() // max(peak, 1))))


def _engines(instructions: Sequence[Instruction], machine: Machine) -> list[Startup]:
    """The start-up costs of connecting to federated sites, a cluster and a GPU."""
    homes = {x.placement.runs_at for x in instructions if x.placement}
    engines = []
    if Home.SITES in homes or any(x.opcode == "federated" for x in instructions):
        engines.append(Startup(SECONDS_TO_CONNECT, BYTES_FOR_FLIGHT))
    if machine.cluster and Home.CLUSTER in homes:
        engines.append(Startup(machine.cluster.connect_seconds, BYTES_FOR_DASK))
    if machine.gpu is not None:
        from foretell.cost.gpu_estimates import compiling_seconds
        from foretell.planner.placement.flow import operation_for

        operations = [operation_for(x) for x in instructions if is_on_gpu(x)]
        starting = machine.gpu.start_seconds + compiling_seconds(machine.gpu, operations)
        engines.append(Startup(starting, machine.gpu.host_bytes))
    return engines


def _startup(
    compiled: Compiled,
    expected_plan: ExpectedPlan,
    instructions: Sequence[Instruction],
    native_loops: Sequence[For | While],
    engines: Sequence[Startup],
    machine: Machine,
    in_background: bool,
) -> Startup:
    libraries = {Library.KERNEL_COMPILER} if native_loops else set()
    here = set(libraries)
    for instruction in instructions:
        estimate = instruction_estimate(machine, instruction)
        libraries |= libraries_for(instruction, estimate)
        here |= libraries_here(instruction, estimate)
    loaded = [machine.interpreter, *map(machine.startup, sorted(here, key=str)), *engines]
    loaded += [Startup(machine.startup(x).seconds, 0.0) for x in sorted(libraries - here, key=str)]

    blocks = [block for part in (compiled, *expected_plan.linked) for block in part.blocks]
    sources = {block.span.source for block in blocks}
    sources.update(instruction.origin.span.source for instruction in instructions)
    hops = sum(len(block.hops) for block in blocks) + expected_plan.replanned_hops
    parsed = sum(len(source.text) for source in sources) / _CHARACTERS_IN_A_HOP
    seconds = (hops + parsed) * machine.planning_seconds

    cplans = [x.fusion.cplan for x in instructions if x.fusion and not is_on_gpu(x)]
    compiling = {code_of(x): compile_seconds(machine, x) for x in cplans}
    later = [each for code, each in [*compiling.items()][1:] if isinstance(code, CPlan)]
    seconds += sum(compiling.values()) - _SHARE_COMPILED_UNNOTICED * sum(later) * in_background
    for loop in native_loops:
        assert loop.native is not None
        # Unless a single entry is known to repay compiling, a loop is interpreted until its entries
        # add up to that.
        gain, compiling_loop, due = loop.native
        is_foreseen = isinstance(loop, For) and (loop.iterations.times or math.inf) * gain >= due
        seconds += compiling_loop + due * (not is_foreseen)
    return Startup(seconds + sum(x.seconds for x in loaded), sum(x.bytes for x in loaded))
