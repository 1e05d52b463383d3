"""The history of one value, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.ir.info import Scalar
from foretell.lineage.patches import Patch


class Output(NamedTuple):
    step: int
    position: int
    """The position among the outputs of that step's patch."""


class Application(NamedTuple):
    patch: Patch
    arguments: tuple[Output | Scalar, ...]


class Trace(NamedTuple):
    steps: Sequence[Application]
    """The steps, each after those that it reads, in an order that depends only on the program."""
    result: Output
