"""The summary of a jitted function: its lines, its notes, and the time without `jit`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from foretell.forecast.assumptions import place_of
from foretell.forecast.external import LiveArray
from foretell.forecast.tally import Tally
from foretell.forecast.timeline import AT_ITS_LIMIT, COSTLIER_BRANCH
from foretell.optimizer.deferred import NATIVE_LOOPS
from foretell.reports.summary.contents import Note, Summary
from foretell.reports.summary.jit_call import JitCall, PythonStep
from foretell.reports.summary.jit_lines import NO_GAIN, judged_lines
from foretell.reports.summary.lines import Line
from foretell.reports.summary.python_wording import with_keywords
from foretell.reports.summary.wording import line_label

_NOT_FORECAST = "the time and memory of what Python runs here"
_LEAST_SHARE_OF_THE_TIME = 0.05
_LEAST_BYTES_NAMED = 1e6


def for_jit(summary: Summary, call: JitCall, without_jit: Tally) -> Summary:
    lines = judged_lines(summary, call)
    reasons = [(x.span, x.verdict.runs_as, x.verdict.why) for x in lines if x.verdict]
    steps = [PythonStep(x, why) for x, how, why in reasons if why and how == "python"]
    left = _by_line([*[x for x in steps if x.reason != NO_GAIN], *call.python_steps])
    if small := [x.span for x in steps if x.reason == NO_GAIN]:
        others = ", ".join(line_label(x.source, x.line, summary.main) for x in small[1:])
        left.append(
            (small[0], NO_GAIN + f", nor at line{'s' * (len(small) > 2)} {others}" * bool(others))
        )
    forecast = summary.forecast
    left[:0] = [(forecast.plan.main.span, call.why_no_plan)] * call.is_all_in_numpy
    if left:  # Python's steps have no bound
        peak = forecast.peak_bytes and forecast.peak_bytes + call.listed_bytes
        high = forecast.peak_bytes_high and forecast.peak_bytes_high + call.listed_bytes
        forecast = forecast._replace(peak_bytes=peak, peak_bytes_high=high, peak_bytes_bound=None)
    if call.listed_bytes:
        alive = [
            *forecast.alive_at_peak,
            LiveArray("arrays in lists", None, "", call.listed_bytes, None),
        ]
        forecast = forecast._replace(alive_at_peak=sorted(alive, key=lambda array: -array.bytes))
    unknowns = [(x.span, _NOT_FORECAST) for x in call.python_steps if x.is_unknown]
    if unknowns:
        forecast = forecast._replace(
            seconds=None, seconds_low=None, seconds_high=None, peak_bytes=None
        )
    return summary._replace(
        forecast=forecast,
        lines=lines,
        left_to_python=left,
        reasons=[*_notable_reasons(lines)],
        memory_notes=[*_memory_notes(summary, call)],
        assumptions=[_with_a_hint(x, summary) for x in (*summary.assumptions, *call.assumptions)],
        unknowns=[*summary.unknowns, *unknowns],
        changes=[x for x in summary.changes if x.rule != NATIVE_LOOPS.name],
        advice=[x for x in summary.advice if x.kind != "not-fused"],
        is_partial=bool(unknowns),
        without_jit=without_jit,
    )


def _notable_reasons(lines: Sequence[Line]) -> Iterator[Note]:
    """The reasons worth showing in the text. The JSON has all of them."""
    least = _LEAST_SHARE_OF_THE_TIME * sum(x.seconds or 0 for x in lines)
    for line in lines:
        if (verdict := line.verdict) and verdict.why and verdict.runs_as != "python":
            is_notable = (
                verdict.iterations != 1 if verdict.is_loop else (line.seconds or 0) >= least
            )
            yield from [(line.span, verdict.why)] * is_notable


def _by_line(steps: Sequence[PythonStep]) -> list[Note]:
    lines: dict[tuple[str, int], tuple[PythonStep, dict[str, None]]] = {}
    for step in steps:
        _, reasons = lines.setdefault((step.span.source.name, step.span.line), (step, {}))
        for reason in step.reason.split("; "):
            if not any(x.endswith(reason) for x in reasons):
                reasons[reason] = None
    return [(step.span, "; ".join(reasons)) for _, (step, reasons) in sorted(lines.items())]


def _with_a_hint(note: Note, summary: Summary) -> Note:
    span, text = note
    key = "trips=N" if text.startswith(AT_ITS_LIMIT) else "taken=SHARE" * (text == COSTLIER_BRANCH)
    hint = f"; set it with --assume {place_of(span, summary.main)}:{key}" * bool(key)
    return span, with_keywords(text + hint)


def _memory_notes(summary: Summary, call: JitCall) -> Iterator[Note]:
    forecast = summary.forecast
    total = call.listed_bytes + sum(array.bytes for array in forecast.alive_at_peak)
    if call.copied and total >= _LEAST_BYTES_NAMED:
        text = f"the plan may fail midway, so it works on a copy of {', '.join(call.copied)}"
        yield forecast.plan.main.span, text
