"""Runs models in ONNX Runtime, in another process."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.frontends.onnx.graph import Graph

_RUNNER = os.path.join(os.path.dirname(__file__), "runner.py")


class Job(NamedTuple):
    model: str
    inputs: dict[str, tuple[tuple[int, ...], str]]
    threads: int
    seconds: float
    """The model is run repeatedly until this much time is spent."""
    is_profiled: bool = False
    optimized: str | None = None
    """Where to save the model as the optimizer leaves it."""


class KernelTime(NamedTuple):
    name: str
    op: str
    seconds: float


class Run(NamedTuple):
    seconds: float
    """The median of the warm runs."""
    peak_bytes: float
    """The peak of the process so far."""
    kernels: list[KernelTime]


def inputs_of(graph: Graph) -> dict[str, tuple[tuple[int, ...], str]]:
    return {name: (graph.tensors[name].shape, graph.tensors[name].dtype) for name in graph.inputs}


def run_jobs(jobs: Sequence[Job]) -> list[Run]:
    """Runs the jobs one after another, in one process."""
    with tempfile.TemporaryDirectory(prefix="foretell-") as folder:
        answers = os.path.join(folder, "answers.json")
        asked = [
            job._asdict() | {"profile": job.is_profiled and os.path.join(folder, str(at))}
            for at, job in enumerate(jobs)
        ]
        done = subprocess.run(
            [sys.executable, "-P", _RUNNER, answers],
            input=json.dumps(asked).encode(),
            capture_output=True,
            check=False,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ScriptError(f"ONNX Runtime failed: {said or f'exit status {done.returncode}'}")
        with open(answers) as file:
            answer = json.load(file)
    if isinstance(answer, str):
        raise ScriptError(f"ONNX Runtime failed: {answer.strip()}")
    return [
        Run(x["seconds"], x["peak_bytes"], [*map(KernelTime._make, x["kernels"])]) for x in answer
    ]
