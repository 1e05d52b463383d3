"""A plan's memory over time. `clock` has the start of each step, and then the end."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.cost.libraries import is_on_gpu
from foretell.forecast.program import Forecast
from foretell.runtime.instructions import Instruction

Curve = list[tuple[float, float]]


def process_curve(
    forecast: Forecast, interpreter: float, steps: Sequence[object], clock: Sequence[float]
) -> Curve:
    if (peak := forecast.peak_bytes) is None:
        return []
    floor = min(forecast.startup.bytes, peak)
    held = [
        (time, interpreter + size)
        for step, time in zip(steps, clock, strict=False)
        if (size := forecast.resident.get(id(step))) is not None
    ]
    # Kernels and a GPU's libraries stay loaded from start-up, and are in no step's figure.
    unseen = peak - max((size for _, size in held), default=peak)
    lift = max(0, min(unseen, floor - interpreter))
    curve = [(0.0, floor), *((time, min(max(size + lift, floor), peak)) for time, size in held)]
    # The peak also counts the last iteration of a loop in which values grow.
    top = max(range(len(curve)), key=lambda at: curve[at][1])
    curve[top] = curve[top][0], peak
    return [*curve, (clock[-1], curve[-1][1])]


def gpu_curve(steps: Sequence[object], clock: Sequence[float]) -> Curve:
    held = [
        (time, step.placement.gpu_bytes)
        for step, time in zip(steps, clock, strict=False)
        if isinstance(step, Instruction) and step.placement and step.placement.gpu_bytes
        if is_on_gpu(step)
    ]
    return [(0.0, 0.0), *held, (clock[-1], held[-1][1])] if held else []
