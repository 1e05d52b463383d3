"""What a command line asks for, in foretell's or SystemDS's syntax."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NamedTuple

from foretell.errors import UsageError
from foretell.frontends.dml.sources import argument_value
from foretell.ir.info import Scalar
from foretell.settings import Settings


class ExplainOptions(NamedTuple):
    level: str
    format: str
    output: str | None
    analyze: bool
    assume: list[str]
    learn_from: str | None
    diff: str | None
    max_seconds: float | None
    max_memory: int | None
    time_limit: float | None
    unguarded: bool
    pilot: list[str] | None
    """The pilot's arguments."""


class Request(NamedTuple):
    script: str
    """A path, or with `inline` the text itself."""
    arguments: dict[str, Scalar]
    settings: Settings
    inline: bool = False
    explain: ExplainOptions | None = None
    """If given, the script is explained instead of run."""
    systemds_level: str | None = None
    """The level of the plan that `-explain` prints with a run."""
    heavy_hitters: int | None = None


class DryRun(NamedTuple):
    """The forecast of `python TARGET ARGUMENTS`."""

    target: str
    arguments: list[str]
    is_module: bool
    followed: list[str]
    settings: Settings
    explain: ExplainOptions


class ModelForecast(NamedTuple):
    """The forecast of one inference of an ONNX model."""

    file: str
    shapes: list[str]
    """Each as NAME=8x3x224x224."""
    settings: Settings
    explain: ExplainOptions


class Calibration(NamedTuple):
    threads: int | None
    output: str | None


class WorkerCommand(NamedTuple):
    options: dict[str, Any]
    """The options of `foretell worker` that were given."""


class LineageCommand(NamedTuple):
    action: str
    options: Namespace
    """The options of `foretell lineage ACTION`."""


class GraphCommand(NamedTuple):
    file: str
    format: str
    output: str | None
    tag: str | None
    diff: str | None
    devices: int | None
    link_speed: int | None
    """In bytes a second."""
    latency: float | None
    """In seconds."""
    top: int
    memory: int | None


def script_arguments(
    named: Sequence[str], positional: Sequence[str], command: str = "run"
) -> dict[str, Scalar]:
    arguments = {str(number): argument_value(text) for number, text in enumerate(positional, 1)}
    for word in named:
        match = re.fullmatch(r"([A-Za-z][A-Za-z0-9_]*)=(.*)", word, re.DOTALL)
        if match is None:
            raise UsageError(f"{word} is not of the form NAME=VALUE; see foretell {command} --help")
        arguments[match[1]] = argument_value(match[2])
    return arguments


def is_option(word: str) -> bool:
    """Whether a word is an option, and not a value such as a negative number."""
    return word.startswith("-") and word.lstrip("-")[:1].isalpha() and not word.startswith("-Inf")
