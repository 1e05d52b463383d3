"""What the default report says of a GPU: which card, how much it holds, and whether it pays."""

from __future__ import annotations

from foretell.cost.gpu import CALIBRATED, DATA_SHEET, DRIVER
from foretell.reports.summary.contents import Summary
from foretell.reports.summary.wording import forecast_time
from foretell.reports.units import duration, memory, printable
from foretell.runtime.placement import Home

_ORIGINS = {
    DATA_SHEET: "data-sheet figures, not measured",
    DRIVER: "its driver's peak figures, not measured",
    CALIBRATED: "measured",
}
_LEAST_GAIN = 1.1


def moved_to_and_from_gpu(summary: Summary) -> float:
    steps = (x for line in summary.lines for x in line.operations.values())
    return sum(x.moved_bytes for x in steps if x.runs_at is Home.GPU)


def gpu_description(summary: Summary) -> str | None:
    if (gpu := summary.machine.gpu) is None:
        return None
    card = f"gpu: {printable(gpu.name)} ({_ORIGINS.get(gpu.origin, 'as the profile describes it')})"
    if not (peak := summary.forecast.gpu_peak_bytes):
        return f"{card}; unused, because no step would be faster; {_verdict(summary)}"
    held = f"{memory(peak)} at peak (budget {memory(gpu.room())})"
    return f"{card}; {held}, {memory(moved_to_and_from_gpu(summary))} moved; {_verdict(summary)}"


def _verdict(summary: Summary) -> str:
    assert summary.without_gpu is not None
    other = f"about {forecast_time(summary._replace(forecast=summary.without_gpu))} without it"
    seconds, without = summary.forecast.seconds, summary.without_gpu.seconds
    if seconds is None or without is None:
        return other
    return f"it {'pays' if without > _LEAST_GAIN * seconds else 'does not pay'}: {other}"


def measured_on_gpu(summary: Summary) -> str:
    """The end of the line that gives the measurement."""
    if summary.actual is None or summary.machine.gpu is None:
        return ""
    profiler = summary.actual.profiler
    return (
        f"; on the GPU {duration(profiler.gpu_seconds)}, {memory(profiler.gpu_peak_bytes)} at peak"
    )
