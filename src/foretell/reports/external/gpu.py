"""What the reports of an external forecast say about the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from foretell.cost.gpu import Gpu
from foretell.forecast.external import OnGpu
from foretell.reports.external.contents import Contents
from foretell.reports.html.page import figure
from foretell.reports.peak import peak_json, peak_lines
from foretell.reports.summary.json_report import Json
from foretell.reports.units import duration, memory


def _parts(contents: Contents) -> Iterator[tuple[OnGpu, Gpu]]:
    """Yields the GPU's forecast and its description, or nothing if no GPU is used."""
    if contents.forecast.gpu is not None and contents.machine.gpu is not None:
        yield contents.forecast.gpu, contents.machine.gpu


def _budget(card: Gpu) -> float:
    """The whole budget or memory of the GPU, as the peak includes the CUDA context."""
    return card.budget or card.memory


def _room(used: OnGpu, card: Gpu) -> str:
    room = f"{'the budget is' if card.budget else 'the card has'} {memory(_budget(card))}"
    if used.peak.bytes > _budget(card):
        return f"{room}, so it does not fit"
    is_close = used.peak.high > _budget(card)
    return room + f", and up to {memory(used.peak.high)} may not fit" * is_close


def _times(used: OnGpu) -> str:
    wide, narrow = duration(used.seconds_in_float32), duration(used.seconds_in_16_bits)
    return f"{wide} all in float32, {narrow} all in 16 bits"


def gpu_headlines(contents: Contents) -> Iterator[str]:
    for used, card in _parts(contents):
        yield f"on the {card.name}: {memory(used.peak.bytes)} at peak; {_room(used, card)}"
        if contents.totals.seconds is not None:
            source = f"unmeasured, from its {card.origin}"
            yield f"the GPU works for {duration(used.seconds)} ({_times(used)}); {source}"


def gpu_peak_lines(contents: Contents) -> Iterator[str]:
    lines = (peak_lines(used.peak, contents.place_name) for used, _ in _parts(contents))
    return (x.replace("the peak", "the GPU's peak", 1) for x in chain.from_iterable(lines))


def gpu_json(contents: Contents) -> Json | None:
    for used, card in _parts(contents):
        is_whole = contents.totals.seconds is not None
        times = {
            "seconds": used.seconds,
            "seconds_in_float32": used.seconds_in_float32,
            "seconds_in_16_bits": used.seconds_in_16_bits,
        }
        return {
            "peak_bytes": round(used.peak.bytes),
            "peak_bytes_high": round(used.peak.high),
            "budget_bytes": round(_budget(card)),
            "moved_bytes": round(used.moved_bytes),
            "seconds_without": None,
            **(times if is_whole else dict.fromkeys(times)),
            "is_measured": False,
            **peak_json(used.peak),
        }
    return None


def gpu_figures(contents: Contents) -> Iterator[Json]:
    for used, card in _parts(contents):
        is_over = used.peak.bytes > _budget(card)
        yield figure(
            f"Peak on the {card.name}", memory(used.peak.bytes), _room(used, card), warns=is_over
        )
        if contents.totals.seconds is not None:
            yield figure("GPU time, unmeasured", duration(used.seconds), _times(used))
