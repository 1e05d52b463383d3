"""Where an instruction runs, where its results lie, and why."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Home(Enum):
    """The values are SystemDS's names for the back ends."""

    LOCAL = "CP"
    DISK = "OOC"
    CLUSTER = "SPARK"
    GPU = "GPU"
    SITES = "FED"


IN_BLOCKS = (Home.DISK, Home.CLUSTER)


class Reason(Enum):
    FORCED = "forced"
    MEMORY = "memory"
    """The step would not fit in this process."""
    INPUT = "input"
    """An operand is there already."""
    COST = "cost"
    PRIVACY = "privacy"
    """An operand may not leave its sites."""
    NO_FORM = "no form"
    """The step runs in this process, since it cannot run on blocks."""
    NO_GPU_FORM = "no gpu form"
    GPU_MEMORY = "gpu memory"
    """The step would not fit on the GPU."""


class Traffic(NamedTuple):
    """The bytes of the whole messages between this process and one federated site."""

    site: str
    sent: float = 0.0
    received: float = 0.0
    requests: float = 0.0


class Candidate(NamedTuple):
    """An entry of the memo table: one way to run an instruction, after those chosen before it."""

    runs_at: Home
    strategy: str
    homes: tuple[Home, ...]
    compute_seconds: float
    transfer_seconds: float
    """Both times cover all runs of the instruction."""
    rejection: str | None = None


class Placement(NamedTuple):
    """Where an instruction runs. One with no placement runs in this process, on local values."""

    runs_at: Home
    strategy: str
    homes: tuple[Home, ...]
    """Where each of its results lies."""
    reason: Reason
    seconds: float = 0.0
    """For one run, transfers included."""
    driver_bytes: float = 0.0
    """What this process holds while the instruction runs, besides its local values."""
    moved_bytes: float = 0.0
    """The bytes moved over the network, or to and from the disk or the GPU."""
    tasks: float = 0
    defers: bool = False
    """Whether its result is only computed by its reader, which may be a checkpoint."""
    collects: bool = False
    """Whether its blocks are gathered in this process."""
    needed_bytes: float = 0.0
    """The memory that it would need to run in this process."""
    candidates: tuple[Candidate, ...] = ()
    split: tuple[bool, ...] = ()
    """For each operand, whether it is read in blocks. Empty in this process."""
    gpu_bytes: float = 0.0
    """What the GPU holds while it runs there, or would hold."""
    is_once: bool = False
    """For a transfer: whether only its first run has anything to do."""
    traffic: tuple[Traffic, ...] = ()
    """The messages of one run."""
    companions: tuple[str, ...] = ()
    """Later instructions of its block that share its pass, each by the name of its first result."""
