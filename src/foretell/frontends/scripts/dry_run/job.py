"""The request and the answer of a dry run, which are sent between the two processes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.forecast.assumptions import Assumption
from foretell.forecast.external import ExternalForecast, Place
from foretell.frontends.torch.rates import Rates
from foretell.settings import Settings

MOST_BYTES = 550e6
"""The memory that a dry run aims to stay under, beyond the libraries that the script loads."""
STACKS = "stacks"
"""The file in the scratch folder to which the child writes its stack, on SIGUSR1."""


class Job(NamedTuple):
    title: str
    main: str
    """The path of the script, or of the function's file. Empty for a module."""
    settings: Settings
    machine: Machine
    pace: float
    """The seconds that the target machine needs for work that takes one second here."""
    assumptions: Sequence[Assumption]
    time_limit: float
    is_guarded: bool
    scratch: str = ""
    sampled_lines: frozenset[Place] = frozenset()
    """The lines where a real library call did not return in an earlier attempt."""
    torch_rates: Rates | None = None
    """PyTorch's rates, if they were just measured. Otherwise the dry run reads the cache."""


class Answer(NamedTuple):
    forecast: ExternalForecast
    seconds_by_threads: Mapping[int, float] = {}
    unmatched: Sequence[Assumption] = ()
    usage_error: str | None = None
    is_final: bool = True
    unmeasured_torch: str | None = None
    """The version of PyTorch, if the dry run ended because its rates have not been measured."""


class Heartbeat(NamedTuple):
    seconds_used: float
    """The seconds that count against the time limit, which leaves out imports."""
    library_bytes: float
