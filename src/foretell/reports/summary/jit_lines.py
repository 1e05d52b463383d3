"""Says how each line of a jitted function runs, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from foretell import catalog
from foretell.cost.native_loops import native_cost
from foretell.forecast.tally import LoopCount
from foretell.ir.blocks import For, While, all_blocks
from foretell.ir.info import Info, results_info
from foretell.ir.spans import Source, Span, is_variable
from foretell.ops.operator import Operator
from foretell.ops.planning.python_steps import PYTHON_STEP
from foretell.ops.roles import VIEWING, Role
from foretell.ops.work import Pace
from foretell.optimizer.deferred import NATIVE_LOOPS
from foretell.reports.labels import only_converts, role_of
from foretell.reports.summary.contents import Summary
from foretell.reports.summary.jit_call import JitCall, UncapturedLoop
from foretell.reports.summary.lines import Line, Operation, Verdict
from foretell.reports.summary.wording import place_name
from foretell.reports.units import counted
from foretell.runtime.instructions import CodeBlock, Instruction

_LIBRARIES = {Pace.BLAS: "BLAS", Pace.LAPACK: "LAPACK", Pace.FOURIER: "FFT"}
_LOOP_WORDS = ("for ", "while ")
_NOTABLE_SHARE = 0.1
NO_GAIN = "a plan would not be quicker"

_Place = tuple[Source, int]


def judged_lines(summary: Summary, call: JitCall) -> list[Line]:
    """The summary's lines with their verdicts, plus a line for each loop and for each line that is
    fused into another."""
    judge = _Judge(summary, call)
    judge.lines = {x: y for x, y in judge.lines.items() if y.operations or judge.explains(x)}
    for line in judge.lines.values():
        line.verdict = judge.verdict(line)
        line.may_miss &= line.verdict.runs_as != "python"
    for line in judge.lines.values():
        _limit_runs(line, judge.lines)
    start = summary.forecast.plan.main.span  # where arguments and results are converted
    first = judge.lines.get(_place(start))
    if (
        first
        and first.code.startswith(("def ", "@"))
        and not any(map(_does_work, first.operations.values()))
    ):
        del judge.lines[_place(start)]
    return sorted(
        judge.lines.values(), key=lambda x: (x.source is not summary.main, x.source.name, x.number)
    )


def _limit_runs(line: Line, lines: Mapping[_Place, Line]) -> None:
    """A line runs at most once in each iteration of its loop. Its operations may count more, as
    `min(a, b, c)` uses one operator twice."""
    loops = (x for x in line.heads if line.source.lines[x - 1].lstrip().startswith(_LOOP_WORDS))
    head = lines.get((line.source, next(loops, 0)))
    if head and (loop := head.verdict) and loop.runs and loop.iterations and line.verdict:
        most = loop.runs * loop.iterations
        if not line.verdict.is_loop and (line.runs or 0) > most:
            line.verdict = line.verdict._replace(runs=most)


def _place(span: Span) -> _Place:
    return span.source, span.line


class _Judge:
    def __init__(self, summary: Summary, call: JitCall) -> None:
        self._summary, self._call = summary, call
        self.lines = {(x.source, x.number): x for x in summary.lines}
        self._counts: defaultdict[_Place, list[LoopCount]] = defaultdict(list)
        self._uncaptured: defaultdict[_Place, list[UncapturedLoop]] = defaultdict(list)
        self._reasons: defaultdict[_Place, dict[str, None]] = defaultdict(dict)
        self._fused_into: dict[_Place, tuple[Span, float]] = {}
        for count in summary.forecast.loops:
            self._counts[self._shown(count.loop.span)].append(count)
        for loop in call.loops:
            self._uncaptured[self._shown(loop.span)].append(loop)
        for step in call.python_steps:
            self._reasons[_place(step.span)][step.reason] = None
        for run in summary.forecast.steps:
            for origin in run.instruction.fusion.operator_origins if run.instruction.fusion else ():
                if _place(origin.span) != _place(run.instruction.origin.span):
                    self._fused_into[self._shown(origin.span)] = (
                        run.instruction.origin.span,
                        run.runs,
                    )
        self._declined = {
            (*_place(x.span), x.name == NATIVE_LOOPS.name): x.declined
            for x in summary.forecast.firings
            if x.declined
        }

    def _shown(self, span: Span) -> _Place:
        self.lines.setdefault(_place(span), Line(span))
        return _place(span)

    def explains(self, place: _Place) -> bool:
        return any(place in x for x in (self._counts, self._uncaptured, self._fused_into))

    def verdict(self, line: Line) -> Verdict:
        place = line.source, line.number
        if place in self._counts or place in self._uncaptured:
            verdict = self._of_a_loop(self._counts[place], self._uncaptured[place])
            return verdict._replace(is_loop=True)
        steps = [x for x in line.operations.values() if x.instruction.opcode == PYTHON_STEP.name]
        own = [x for x in line.operations.values() if x not in steps]
        is_numpys = self._call.is_all_in_numpy or any(self._is_numpys(x.instruction) for x in own)
        if steps or (place in self._reasons and not own):
            is_planned = not is_numpys and (place in self._fused_into or any(map(_does_work, own)))
            how = _listed("Python", self._of_a_plan(line, own).how if is_planned else _result(own))
            why = "; ".join(self._reasons.get(place, ())) or None
            return Verdict("python", how, why, min((x.runs for x in steps), default=None))
        if is_numpys:
            why = None if self._call.is_all_in_numpy else NO_GAIN
            return Verdict("python", _listed("left to NumPy", _result(own)), why)
        if place in self._fused_into and not any(map(_does_work, own)):
            span, runs = self._fused_into[place]
            text = f"fused into {place_name(span, self._summary.main)}"
            return Verdict("fused", text, None, runs=runs)
        return self._of_a_plan(line, own)

    def _is_numpys(self, instruction: Instruction) -> bool:
        return self._call.leaves_to_numpy(instruction.origin.span)

    def _of_a_plan(self, line: Line, own: Sequence[Operation]) -> Verdict:
        least = _NOTABLE_SHARE * (line.seconds or 0)
        working = sorted(filter(_does_work, own), key=lambda x: -(x.seconds or 0))
        notable = [x for x in working if (x.seconds or 0) >= least] or working[:1]
        if any(x.native for x in own) or (line.native_iterations and not own):
            called = [_library(x.instruction) for x in notable if self._is_called(x.instruction)]
            return Verdict(
                "native", _listed("native", *[f"calls {x}" for x in called], _result(own))
            )
        kernels = [*line.kernels()]
        libraries = [_library(x.instruction) for x in notable if x.instruction.fusion is None]
        if kernels:
            is_mostly = not notable or notable[0].instruction.fusion is not None
            parts = [kernels[0], *libraries] if is_mostly else [*libraries, kernels[0]]
            return Verdict("fused" if is_mostly else "library", _listed(line.where, *parts))
        why = self._declined.get((line.source, line.number, False))
        names = libraries or ["NumPy" if any(x.result.axes for x in own) else "scalars"]
        return Verdict(
            "library", _listed(line.where, *names, _result(own)), why and f"not fused: {why}"
        )

    def _is_called(self, instruction: Instruction) -> bool:
        cost = (
            None if instruction.fusion else native_cost(self._summary.machine, *_infos(instruction))
        )
        return bool(cost and cost.calls_back)

    def _of_a_loop(self, counts: Sequence[LoopCount], others: Sequence[UncapturedLoop]) -> Verdict:
        runs = sum(x.runs for x in counts) + sum(x.runs for x in others)
        iterations, text = _iterations(counts, others, runs)
        if others:
            loop = next((x for x in others if x.is_pythons), others[0])
            is_elsewhere = loop.cause is not None and _place(loop.cause) != _place(loop.span)
            cause = (
                f", because of {place_name(loop.cause, self._summary.main)}"
                if loop.cause and is_elsewhere
                else ""
            )
            if loop.is_pythons or self._call.is_all_in_numpy:
                why = f"Python runs the loop{cause}: {loop.reason}" if loop.is_pythons else None
                return Verdict("python", f"{text}, Python", why, runs, iterations)
            why = f"the loop is unrolled{cause}: {loop.reason}"
            return Verdict("unrolled", f"{text}, unrolled", why, runs, iterations)
        if self._call.leaves_to_numpy(counts[0].loop.span):
            why = None if self._call.is_all_in_numpy else NO_GAIN
            return Verdict("python", f"{text}, Python", why, runs, iterations)
        if all(x.native for x in counts):
            return Verdict("native", f"{text}, native", None, runs, iterations)
        why = self._why_not_native(next(x.loop for x in counts if not x.native))
        return Verdict("planned", f"{text}, in the plan", f"not native: {why}", runs, iterations)

    def _why_not_native(self, loop: For | While) -> str:
        if declined := self._declined.get((*_place(loop.span), True)):
            return declined
        for step in _instructions(loop):
            is_sparse = any(x.info.sparse for x in (*step.operands, *step.results))
            if is_sparse or not (step.fusion or native_cost(self._summary.machine, *_infos(step))):
                span = step.origin.span
                cause = (
                    "takes a sparse array" if is_sparse else "cannot be compiled for such arrays"
                )
                return f"{span.text()} at {place_name(span, self._summary.main)} {cause}"
        if loop.native is not None:
            return "it is compiled only after it has run long enough to repay the compile time"
        if any(x.fusion for x in _instructions(loop)):
            return "its arrays are large, so it runs as separate kernels"
        return "it would take too long to compile, or the settings forbid it"


def _iterations(
    counts: Sequence[LoopCount], others: Sequence[UncapturedLoop], runs: float
) -> tuple[float | None, str]:
    """The iterations of one run of the loop, and the words for them."""
    known = [x.loop.iterations for x in counts]
    if any(x.times is None for x in known):
        return None, "? iterations"
    total = sum(x.runs * (x.loop.iterations.times or 0) for x in counts) + sum(
        x.iterations for x in others
    )
    lengths = {x.times for x in known} | {x.iterations / x.runs for x in others if x.runs}
    iterations = total / runs if runs else 0.0
    is_average = len(lengths) > 1 or any(x.is_average for x in known)
    text = f"{'≤ ' * any(x.is_limit for x in known)}{counted(round(iterations), 'iteration')}"
    return iterations, text + " on average" * is_average


def _instructions(loop: For | While) -> Iterator[Instruction]:
    for block in all_blocks((loop,)):
        yield from block.instructions if isinstance(block, CodeBlock) else ()


def _infos(step: Instruction) -> tuple[Operator, Info, list[Info]]:
    results = [x.info for x in step.results]
    result = results[0] if len(results) == 1 else results_info(*results)
    return catalog.operator(step.opcode), result, [x.info for x in step.operands]


def _does_work(operation: Operation) -> bool:
    step = operation.instruction
    if step.fusion is not None or step.opcode == PYTHON_STEP.name:
        return step.fusion is not None
    is_on_arrays = any(x.info.axes for x in (*step.operands, *step.results))
    return is_on_arrays and not only_converts(step) and role_of(step) not in (*VIEWING, Role.SAME)


def _library(step: Instruction) -> str:
    operator, result, operands = _infos(step)
    if any(x.sparse for x in (result, *operands)):
        return "SciPy"
    if operator.role is Role.ALONG_AXES:
        return "FFT"
    if not all(x.is_bounded for x in (result, *operands)):
        return "NumPy"
    return _LIBRARIES.get(operator.cost(result, *operator.admit(operands)).pace, "NumPy")


def _result(own: Sequence[Operation]) -> str:
    """The array that the line assigns or changes, or else the largest that it makes."""
    arrays = [
        x for x in own if x.runs and x.result.axes and x.instruction.opcode != PYTHON_STEP.name
    ]
    if not (shown := [*filter(_is_named, arrays)] or [*filter(_does_work, arrays)]):
        return ""
    largest = max(reversed(shown), key=lambda x: (x.result.is_array, x.result.bytes))
    name = largest.instruction.name_of(0) * _is_named(largest)
    return f"{name} {largest.result.outline}".strip()


def _is_named(operation: Operation) -> bool:
    return is_variable(operation.instruction.name_of(0))


def _listed(*parts: str) -> str:
    return ", ".join(dict.fromkeys(filter(None, parts)))
