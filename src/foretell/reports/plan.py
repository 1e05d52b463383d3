"""What `explain` returns."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from foretell.errors import UsageError
from foretell.reports import ExplainType, ProgramView, display
from foretell.reports.formats import ENDINGS, FORMATS, format_by_name
from foretell.reports.summary.contents import Summary
from foretell.reports.summary.text import summary_text
from foretell.support.limits import room_to_recurse

if TYPE_CHECKING:
    from foretell.costgraph import CostGraph
    from foretell.reports.plan_graph.building import PlanGraph


class Plan:
    """A forecast, and a report that `str` gives as text and a notebook shows as a page.

    Attributes:
        seconds: The expected wall time of the call in this process, or None if unknown.
        seconds_of_later_calls: For a jitted function, that of each call after the first.
        seconds_without_jit: For a jitted function, that of a call of the plain function.
        peak_bytes: The expected peak resident memory of a process that holds only the inputs
            and makes that call, or None if unknown.
        peak_bytes_bound: A peak that it will not exceed, or None if there is no bound.
    """

    def __init__(
        self, summary: Summary, view: ProgramView, level: str, recompilations: Sequence[str]
    ) -> None:
        self._summary = summary
        self._view = view
        self._level = level
        self._recompilations = recompilations
        forecast = summary.forecast
        self.seconds = forecast.seconds
        self.seconds_of_later_calls = summary.seconds_of_later_calls
        self.seconds_without_jit = summary.seconds_without_jit
        self.peak_bytes, self.peak_bytes_bound = (
            None if size is None else round(size)
            for size in (forecast.peak_bytes, forecast.peak_bytes_bound)
        )

    def to_text(self, width: int | None = None) -> str:
        """The report at the level that was asked for. The "plan" level is fitted to `width`."""
        if width is not None and width < 1:
            raise UsageError(f"the width must be at least 1, not {width}")
        if self._level == "plan":
            return summary_text(self._summary, width)
        with room_to_recurse():
            parts = [display(self._view, ExplainType(self._level)), *self._recompilations]
        if self._summary.actual is not None:
            parts += ["", summary_text(self._summary, width)]
        return "\n".join(part.rstrip("\n") for part in parts)

    def to_json(self) -> str:
        """By the schema in `foretell/reports/json_plan.schema.json`."""
        from foretell.reports.summary.json_report import plan_json

        return json.dumps(plan_json(self._summary), indent=1, allow_nan=False)

    def to_dot(self) -> str:
        """For Graphviz, coloured by measured time if there is one, and else by the forecast."""
        from foretell.reports.plan_graph.dot import dot_report

        seconds: defaultdict[int, float] = defaultdict(float)
        for line in self._summary.lines:
            for operation in line.operations.values():
                spent = operation.actual.seconds if operation.actual else operation.seconds
                seconds[operation.instruction.id] += spent or 0
        with room_to_recurse():
            return dot_report(self._view, seconds)

    def cost_graph(self) -> CostGraph:
        """As TensorFlow's `CostGraphDef`: measured if the plan was analysed, and else forecast."""
        return self._graph().recording.graph

    def to_html(self) -> str:
        """The visual report, as one page that works offline."""
        from foretell.reports.html import plan_page

        return plan_page(self._summary, self._graph())

    def to_trace(self) -> str:
        """Trace events, for Perfetto."""
        from foretell.reports.cost_graphs.trace import trace_json

        return trace_json(self._graph().recording)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write the report. The file is replaced whole or not at all.

        Args:
            path: Its ending chooses the format: .txt, .json, .html, .dot, .trace.json (or .trace),
                or for the cost graph .pb, .pbtxt or .pbjson.
            format: For any other name: "text", "json", "html", "dot", "trace", "pb" and so on.
        """
        from foretell.support.replacing import write_atomically

        name = os.fspath(path)
        if (format := format or format_by_name(name)) is None:
            endings = ", ".join(ENDINGS)
            raise UsageError(f"{name} must end in one of {endings}, or be given a format")
        if format not in FORMATS:
            raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
        report = self._formatted(format)
        data = report if isinstance(report, bytes) else f"{report}\n".encode(errors="replace")
        write_atomically(name, data)

    def _repr_html_(self) -> str | None:
        """The frame keeps the page's scripts and styles out of the notebook's own."""
        from html import escape

        if self._level != "plan":
            return None
        page = escape(self.to_html())
        return (
            f'<iframe sandbox="allow-scripts" title="foretell plan" srcdoc="{page}"'
            ' style="width: 100%; height: 640px; border: 0; resize: vertical"></iframe>'
        )

    def _formatted(self, format_name: str) -> str | bytes:
        printers = {
            "text": self.to_text,
            "json": self.to_json,
            "dot": self.to_dot,
            "html": self.to_html,
            "trace": self.to_trace,
        }
        printer = printers.get(format_name)
        return printer() if printer else self.cost_graph().to_bytes(format_name)

    def _graph(self) -> PlanGraph:
        from foretell.reports.plan_graph.building import plan_graph

        with room_to_recurse():
            return plan_graph(self._summary)

    def __repr__(self) -> str:
        return self.to_text()
