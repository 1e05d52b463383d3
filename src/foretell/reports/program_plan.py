"""The plan of a program that foretell itself runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from foretell.reports import ExplainType, ProgramView, display
from foretell.reports.places import file_name
from foretell.reports.plan import Plan
from foretell.reports.slurm import Job, SecondsAt
from foretell.reports.summary.contents import Summary
from foretell.reports.summary.remarks import remarks_of
from foretell.reports.summary.text import summary_text
from foretell.reports.totals import Totals

if TYPE_CHECKING:
    from foretell.costgraph import Recording
    from foretell.reports.plan_graph.building import PlanGraph


class ProgramPlan(Plan):
    def __init__(
        self,
        summary: Summary,
        view: ProgramView,
        level: str,
        recompilations: Sequence[str],
        seconds_at: SecondsAt,
    ) -> None:
        super().__init__(summary.totals)
        self._summary = summary
        self._view = view
        self._level = level
        self._seconds_at = seconds_at
        self._recompilations = recompilations

    def to_dot(self) -> str:
        from foretell.reports.plan_graph.dot import dot_report

        seconds: defaultdict[int, float] = defaultdict(float)
        for line in self._summary.lines:
            for operation in line.operations.values():
                spent = operation.actual.seconds if operation.actual else operation.seconds
                seconds[operation.instruction.id] += spent or 0
        return dot_report(self._view, seconds)

    def to_html(self) -> str:
        from foretell.reports.html.program_data import program_page

        return program_page(self._summary, self._graph())

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self._level == "plan" else None

    def _text(self, width: int | None) -> str:
        if self._level == "plan":
            return summary_text(self._summary, width)
        parts = [display(self._view, ExplainType(self._level)), *self._recompilations]
        if self._summary.actual is not None:
            parts += ["", summary_text(self._summary, width)]
        return "\n".join(part.rstrip("\n") for part in parts)

    def _json(self) -> dict[str, Any]:
        from foretell.reports.summary.json_report import plan_json

        return plan_json(self._summary)

    def _recording(self) -> Recording:
        return self._graph().recording

    def _job(self) -> Job:
        summary, actual = self._summary, self._summary.actual
        return Job(
            file_name(summary.main.name),
            summary.machine,
            self._seconds_at,
            next(map(str, remarks_of(summary)["unknown"]), ""),
            Totals(actual.seconds, peak_bytes=actual.peak_bytes) if actual else Totals(),
            uses_gpu=summary.forecast.gpu_peak_bytes > 0,
        )

    def _graph(self) -> PlanGraph:
        from foretell.reports.plan_graph.building import plan_graph

        return plan_graph(self._summary)
