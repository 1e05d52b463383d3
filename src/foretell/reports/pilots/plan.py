"""A plan that also says what its pilot ran."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from foretell.forecast.pilots.profile import PilotRun
from foretell.reports.pilots.wording import runs_json, what_ran
from foretell.reports.plan import Plan
from foretell.reports.slurm import Job
from foretell.reports.units import printable

if TYPE_CHECKING:
    from foretell.costgraph import Recording


class PilotedPlan(Plan):
    def __init__(
        self,
        assuming: Callable[[Sequence[str]], Plan],
        runs: Sequence[PilotRun],
        setbacks: Sequence[str] = (),
    ) -> None:
        """`assuming` builds the plan, with the given notes before its assumptions."""
        self._assuming, self._plan = assuming, assuming(())
        self._runs, self._setbacks = runs, setbacks
        super().__init__(self._plan._totals)

    def to_dot(self) -> str:
        return self._plan.to_dot()

    def to_html(self) -> str:
        return self._assuming(
            [f"the job is like its pilot, which {what_ran(self._runs)}"]
        ).to_html()

    def _text(self, width: int | None) -> str:
        headlines, _, rest = self._plan._text(width).partition("\n\n")
        said = printable(f"pilot: {what_ran(self._runs)}")
        said = textwrap.fill(said, width, subsequent_indent="  ") if width else said
        return f"{headlines}\n{said}\n\n{rest}".rstrip()

    def _json(self) -> dict[str, Any]:
        return self._plan._json() | {"pilot": runs_json(self._runs, self._setbacks)}

    def _recording(self) -> Recording:
        return self._plan._recording()

    def _job(self) -> Job:
        return self._plan._job()
