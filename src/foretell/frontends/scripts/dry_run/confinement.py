"""Enters the sandbox, which a dry run must do before NumPy starts any thread."""

from __future__ import annotations

from typing import NamedTuple

from foretell.frontends.scripts.dry_run.accounts.process import Process
from foretell.frontends.scripts.dry_run.job import Job
from foretell.frontends.scripts.sandbox import Writes, confine


class Confined(NamedTuple):
    process: Process
    writes: Writes
    pipe: int


def confined(job: Job, pipe: int) -> Confined:
    process = Process()
    writes = confine(job.scratch, keep=[pipe, *process.descriptors], enforce=job.is_guarded)
    return Confined(process, writes, pipe)
