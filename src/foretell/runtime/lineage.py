"""What the operators of `ops.planning.lineage` do in a run."""

from __future__ import annotations

from foretell.ir.info import Scalar
from foretell.lineage import files, fingerprints
from foretell.lineage.recorder import Recorder


class RunLineage:
    def __init__(self, *, merges_repeats: bool) -> None:
        self.recorder = recorder = Recorder(merges_repeats=merges_repeats)
        self.link = recorder.link
        self.iteration = recorder.note_iteration
        self.of_value = fingerprints.of_value
        self._files = fingerprints.Files()

    def step(self, patch_name: str, *arguments: Scalar) -> int:
        return self.recorder.step(patch_name, arguments)

    def chained(self, loop: int, before: int, first: float, last: float) -> int:
        return self.recorder.chained(loop, before, falls=last < first)

    def path(self, given: Scalar) -> Scalar:
        return fingerprints.local_path(given) if isinstance(given, str) else given

    def of_file(self, path: Scalar) -> str:
        return self._files.of(path) if isinstance(path, str) else ""

    def text(self, item: int) -> str:
        from foretell.lineage.printing import trace_text

        return trace_text(files.decoded(self.recorder.records(item).lines(), "the trace"))

    def data(self, item: int) -> str:
        return "".join(self.recorder.records(item).lines())

    def save(self, path: str, item: int) -> None:
        files.save_beside(path, self.recorder.records(item))
