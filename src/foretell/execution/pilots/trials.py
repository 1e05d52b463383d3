"""Makes a job at the sizes at which a pilot runs it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from foretell.cost.profiles import machine_for
from foretell.errors import UsageError
from foretell.execution.executable import Executable
from foretell.execution.pilots.child import in_child
from foretell.execution.pilots.files import InputFile, input_files, reading_samples, write_samples
from foretell.execution.pilots.rows import Rows, sampled, shapes_in
from foretell.forecast.pilots.arguments import Numbers
from foretell.ir.info import Info, constant
from foretell.ops.values import Value, describe, is_scalar
from foretell.settings import Settings

Confine = Callable[[str, Sequence[int]], object]
"""Keeps this process from writing outside a folder. The descriptors stay as they are."""


class Pilot(NamedTuple):
    """What to run. The keys are the names of inputs, and of a script's arguments after a `$`."""

    full: Mapping[str, Info]
    small: Mapping[str, Value]
    """The values that the user made smaller. If there are none, all inputs' rows are sampled."""
    others: Mapping[str, Value]
    program_for: Callable[[Mapping[str, Value]], Executable]
    confine: Confine
    time_limit: float


class Trial(NamedTuple):
    program: Executable
    infos: Sequence[Info]
    values: Sequence[Value]
    size: float
    label: str
    """Such as `with n=1000`."""


class Trials:
    def __init__(self, pilot: Pilot, job: Executable, infos: Sequence[Info], folder: str) -> None:
        self._pilot, self._folder = pilot, folder
        self._settings = _on_this_machine(job.settings)
        self._numbers = Numbers({k: x.value for k, x in pilot.full.items()}, pilot.small)
        self._values = {**pilot.others, **pilot.small}
        first = self._trial(self._values, 1.0, "")
        files = input_files(first.program.compiled_for(first.infos))
        if pilot.small:
            self._data, self._files, data_size = self._smaller(files, job, infos)
            self.size = self._given_size = min(data_size, self._numbers.size)
        else:
            self._data, self._files = (
                [k for k, x in self._values.items() if not is_scalar(x)],
                files,
            )
        data = [
            *(describe(self._values[x]) for x in self._data),
            *(x.expected for x in self._files),
        ]
        self._rows = Rows(shapes_in(data))
        if not pilot.small:
            if self._rows.is_empty:
                raise UsageError(
                    "the job has no input whose rows a pilot could sample; give the pilot "
                    "smaller arguments, as in --pilot n=1000"
                )
            self.size, self._given_size = self._rows.usual_share, 1.0

    def at(self, size: float, deadline: float) -> Trial | None:
        """The trial of this size, or None if it needs more rows than the pilot was given."""
        values, share = dict(self._values), size / self._given_size
        if share > 1 and not self._rows.is_empty:
            return None
        if self._pilot.small and share != 1:
            numbers, rounded = self._numbers.at(self._numbers.size * share)
            values |= numbers
            size = rounded if self._rows.is_empty else size
        label = label_of({name: values[name] for name in self._pilot.small})
        if share == 1 or self._rows.is_empty:
            return self._trial(values, size, label or "on all rows")
        values |= {name: sampled(values[name], self._rows, share) for name in self._data}
        label += " and" * bool(label) + f" on {share * 100:.2g}% of the rows"
        trial = self._trial(values, size, label.strip())
        if not self._files:
            return trial
        folder, job = tempfile.mkdtemp(dir=self._folder), trial.program
        files, rows = self._files_of(trial), self._rows
        found = in_child(
            lambda _: _by_number(files, write_samples(files, rows, share, folder)), deadline
        )
        program = reading_samples(job.program, {files[at]: x for at, x in found.items()})
        return trial._replace(
            program=Executable(program, job.settings, job.machine, job.translate_call)
        )

    def _files_of(self, trial: Trial) -> list[InputFile]:
        """The trial's input files. Each translation of a script has its own source positions."""
        paths = {x.path for x in self._files}
        return [x for x in input_files(trial.program.compiled_for(trial.infos)) if x.path in paths]

    def _trial(self, values: Mapping[str, Value], size: float, label: str) -> Trial:
        made = self._pilot.program_for(values)
        machine = machine_for(self._settings, may_calibrate=False)
        program = Executable(made.program, self._settings, machine, made.translate_call)
        inputs = [x for name, x in values.items() if not name.startswith("$")]
        infos = [constant(x) if is_scalar(x) else describe(x) for x in inputs]
        return Trial(program, infos, inputs, size, label)

    def _smaller(
        self, files: Sequence[InputFile], job: Executable, infos: Sequence[Info]
    ) -> tuple[list[str], list[InputFile], float]:
        """The inputs and files that the pilot has in place of the job's, and their size."""
        full, small = self._pilot.full, self._pilot.small
        pairs = {k: (describe(x), full[k]) for k, x in small.items() if not is_scalar(x)}
        whole = {_place(x): x for x in input_files(job.compiled_for(infos))}
        other = [x for x in files if _place(x) in whole and whole[_place(x)].path != x.path]
        shapes = [*pairs.values(), *((x.expected, whole[_place(x)].expected) for x in other)]
        return [*pairs], other, min([1.0, *(_share_of(*x) for x in shapes)])


def _by_number(files: Sequence[InputFile], paths: Mapping[InputFile, str]) -> dict[int, str]:
    return {at: paths[file] for at, file in enumerate(files) if file in paths}


def _place(file: InputFile) -> tuple[object, ...]:
    spans = (file.read_at, *(call for _, call in file.read_at.calls))
    return tuple([(x.source.name, x.focus) for x in spans])


def _share_of(small: Info, full: Info) -> float:
    if small.items and full.items:
        return min(map(_share_of, small.items, full.items))
    if not (small.has_elements and small.shape and full.shape):
        return 1.0
    return min(max(1, a) / max(1, b) for a, b in zip(small.shape, full.shape, strict=True))


def label_of(values: Mapping[str, Value]) -> str:
    said = [f"{name.lstrip('$')}={_shown(x)}" for name, x in values.items()]
    return f"with {' '.join(said)}" * bool(said)


def _shown(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value) if is_scalar(value) else f"({describe(value)})"


def _on_this_machine(settings: Settings) -> Settings:
    return settings.replace(
        machine=None,
        threads=min(settings.threads or os.cpu_count() or 1, Settings().thread_count),
        memory=None,
        execution="local",
        cluster=None,
        workers=None,
        block_rows=None,
        gpu=False,
        gpu_memory=None,
        lineage=False,
    )
