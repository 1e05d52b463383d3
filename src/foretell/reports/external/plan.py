"""The plan of a program that another engine runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from foretell.cost.machine import Machine
from foretell.forecast.external import ExternalForecast
from foretell.reports.external.contents import Contents
from foretell.reports.external.gpu import gpu_headlines
from foretell.reports.external.text import external_text
from foretell.reports.plan import Plan
from foretell.reports.slurm import Job
from foretell.reports.totals import Totals

if TYPE_CHECKING:
    from foretell.costgraph import Recording


class ExternalPlan(Plan):
    def __init__(
        self,
        forecast: ExternalForecast,
        machine: Machine,
        *,
        seconds_at: Callable[[int], float | None] | None = None,
    ) -> None:
        """`seconds_at` forecasts it again, with that many threads."""
        self._contents = Contents(forecast, machine)
        self._seconds_at = seconds_at
        super().__init__(self._contents.totals)

    def to_dot(self) -> str:
        from foretell.reports.cost_graphs.dot import graph_dot

        return graph_dot(self._recording())

    def to_html(self) -> str:
        from foretell.reports.external.page_data import external_page

        return external_page(self._contents)

    def _text(self, width: int | None) -> str:
        return external_text(self._contents, width)

    def _json(self) -> dict[str, Any]:
        from foretell.reports.external.json_report import external_json

        return external_json(self._contents)

    def _recording(self) -> Recording:
        from foretell.reports.external.graph import recording_of, steps_of

        return recording_of(self._contents, steps_of(self._contents))

    def _job(self) -> Job:
        contents, measured = self._contents, self._contents.measured
        return Job(
            contents.forecast.title,
            contents.machine,
            lambda threads, _: self._seconds_at(threads) if self._seconds_at else None,
            str(next(contents.why_no_total())),
            Totals(measured.seconds, peak_bytes=round(measured.peak_bytes))
            if measured
            else Totals(),
            uses_gpu=contents.forecast.gpu is not None,
            on_gpu=[*gpu_headlines(contents)],
        )
