"""What `explain` returns."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from foretell.errors import UsageError
from foretell.reports.formats import ENDINGS, FORMATS, format_by_name
from foretell.reports.slurm import Job, slurm_text
from foretell.reports.totals import Totals

if TYPE_CHECKING:
    from foretell.costgraph import CostGraph, Recording


class Plan(ABC):
    """A forecast, and a report that `str` gives as text and a notebook shows as a page.

    Attributes:
        seconds: The expected wall time of the call in this process, or None if unknown.
        seconds_low, seconds_high: The ends of its range.
        seconds_of_later_calls: For a jitted function, that of each call after the first.
        seconds_without_jit: For a jitted function, that of a call of the plain function.
        peak_bytes: The expected peak resident memory of a process that holds only the inputs
            and makes that call, or None if unknown.
        peak_bytes_high: The top of its range.
        peak_bytes_bound: A peak that it will not exceed, or None if there is no bound.
    """

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self.seconds = totals.seconds
        self.seconds_low = totals.seconds_low
        self.seconds_high = totals.seconds_high
        self.seconds_of_later_calls = totals.seconds_of_later_calls
        self.seconds_without_jit = totals.seconds_without_jit
        self.peak_bytes = totals.peak_bytes
        self.peak_bytes_high = totals.peak_bytes_high
        self.peak_bytes_bound = totals.peak_bytes_bound

    def to_text(self, width: int | None = None) -> str:
        """The report at the level that was asked for. The "plan" level is fitted to `width`."""
        if width is not None and width < 1:
            raise UsageError(f"the width must be at least 1, not {width}")
        return self._text(width)

    def to_json(self) -> str:
        """The report as JSON, following the schema in `foretell/reports/json_plan.schema.json`."""
        return json.dumps(self._json(), indent=1, allow_nan=False)

    @abstractmethod
    def to_dot(self) -> str:
        """The graph for Graphviz, coloured by measured time if there is one, and else by the
        forecast."""

    def cost_graph(self) -> CostGraph:
        """The plan as TensorFlow's `CostGraphDef`: measured if it was analysed, and else
        forecast."""
        return self._recording().graph

    @abstractmethod
    def to_html(self) -> str:
        """The visual report, as one page that works offline."""

    def to_trace(self) -> str:
        """Trace events, for Perfetto."""
        from foretell.reports.cost_graphs.trace import trace_json

        return trace_json(self._recording())

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write the report. The file is replaced whole or not at all.

        Args:
            path: Its ending chooses the format: .txt, .json, .html, .dot, .trace.json (or .trace),
                .slurm for `#SBATCH` lines, or for the cost graph .pb, .pbtxt or .pbjson.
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
        """The page in an iframe, which keeps its scripts and styles apart from the notebook's."""
        from html import escape

        page = escape(self.to_html())
        return (
            f'<iframe sandbox="allow-scripts" title="foretell plan" srcdoc="{page}"'
            ' style="width: 100%; height: 780px; border: 0; resize: vertical"></iframe>'
        )

    def _formatted(self, format_name: str) -> str | bytes:
        printers: dict[str, Callable[[], str]] = {
            "text": self.to_text,
            "json": self.to_json,
            "dot": self.to_dot,
            "html": self.to_html,
            "trace": self.to_trace,
            "slurm": lambda: slurm_text(self._job(), self._totals),
        }
        printer = printers.get(format_name)
        return printer() if printer else self.cost_graph().to_bytes(format_name)

    def _compared_with(self, old: dict[str, Any], format_name: str) -> str:
        """The changes since the plan whose JSON is `old`, as "text" or "html"."""
        from foretell.reports.html.difference_page import difference_page
        from foretell.reports.summary.diff import compared_plans, diff_text

        if format_name == "html":
            return difference_page(compared_plans(old, self._json()))
        return diff_text(old, self._json())

    @abstractmethod
    def _text(self, width: int | None) -> str: ...

    @abstractmethod
    def _json(self) -> dict[str, Any]: ...

    @abstractmethod
    def _recording(self) -> Recording: ...

    @abstractmethod
    def _job(self) -> Job: ...

    def __repr__(self) -> str:
        return self.to_text()
