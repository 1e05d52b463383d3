"""How to compile and run: one frozen object that is passed in."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, get_args

from foretell.errors import UsageError, suggestion
from foretell.support.cgroups import cpu_limit
from foretell.support.records import Record

FusionMode = Literal["auto", "always", "never"]
Execution = Literal["local", "hybrid", "distributed", "streamed"]
GpuChoice = Literal["force", "a100", "h100", "l4", "rtx4090", "t4"]
Level = Literal[
    "plan", "hops", "runtime", "recompile_hops", "recompile_runtime", "codegen", "codegen_recompile"
]

NUMBER_PATTERN = r"((?:[0-9]{1,30}\.?|[0-9]{0,30}\.[0-9]+)(?:e[0-9]{1,2})?) *"
_MOST_THREADS = 4096
_MOST_OF_ANYTHING = 10**9


def byte_count(size: float | str) -> int:
    """The bytes in a size that is a number, or text such as 500MB or 1.5GiB."""
    if not isinstance(size, str):
        return int(size)
    match = re.fullmatch(NUMBER_PATTERN + "(?:([kmgtp])(i?))?b?", size.lower())
    if match is None:
        raise UsageError(f"{size} is not a size such as 500MB, 2GB or 1.5GiB")
    power = " kmgtp".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "threads": operator.index,
    "workers": operator.index,
    "block_rows": operator.index,
    "memory": byte_count,
    "gpu_memory": byte_count,
    "machine": os.fspath,
    "library": os.fspath,
    **dict.fromkeys(("site_ca", "site_cert", "site_key", "site_token_file"), os.fspath),
    "site_timeout": float,
}


class Settings(Record):
    """How to compile and run. The command line's flags map onto these fields.

    `Settings(threads=2, memory="2GB")` makes one, and `replace` gives a changed copy.
    """

    optimize: bool = True
    """False runs each operator through its reference kernel, as written."""
    fusion: FusionMode = "auto"
    """With "auto", a kernel is compiled only where it should save more than its compile time."""
    strict_math: bool = False
    """Keep the order of arithmetic, and multiply sparse zeros by NaN and Inf as dense ones are."""
    disable: frozenset[str] = frozenset()
    """Names of passes and rules to skip."""
    threads: int | None = None
    """By default, one for each CPU that the process may use."""
    memory: int | None = None
    """The budget in bytes, or given as "2GB". By default, what the process may use."""
    machine: str | None = None
    """The path of a machine profile, to plan for that machine and not for this one."""
    library: str | None = None
    """A folder of DML functions, or "systemds", to search before foretell's own library."""
    execution: Execution = "hybrid"
    """With "hybrid", each operator runs where it fits and costs least. "local" uses no cluster.
    "distributed" and "streamed" run all that they can on blocks, on the cluster or from disk."""
    cluster: Any = None
    """A Dask scheduler's address, a `dask.distributed.Client`, or "local" for new processes."""
    workers: int | None = None
    """The number of workers that a local cluster gets, or that a forecast assumes."""
    block_rows: int | None = None
    """The rows in a block. By default, as many as the budget allows."""
    gpu: bool | GpuChoice = False
    """True uses the GPU for the steps that it speeds up, and "force" for all that it can run. The
    name of a card plans for that card, from its data sheet."""
    gpu_memory: int | None = None
    """The budget for matrices on the GPU. By default, what the card has."""
    lineage: bool = False
    """Each `write` leaves a trace of how its value was computed, as NAME.lineage."""
    reuse: bool = False
    """Cache results by how they were computed, for this run and later ones in the process."""
    site_ca: str | None = None
    """A PEM file of the authority that signed the certificates of federated sites."""
    site_cert: str | None = None
    site_key: str | None = None
    """`site_cert` and `site_key` are the PEM files that authenticate this client to the sites."""
    site_token_file: str | None = None
    """A file with one token, or with a line `HOST:PORT TOKEN` for each site."""
    site_timeout: float = 10.0
    """Seconds after which a site that gives no sign of life counts as down."""
    verify: bool = False
    """Check the IR after each pass and each inferred size against the real value. Slow."""

    if TYPE_CHECKING:  # the constructor accepts more types than the fields store

        def __init__(
            self,
            *,
            optimize: bool = ...,
            fusion: FusionMode = ...,
            strict_math: bool = ...,
            disable: str | Iterable[str] = ...,
            threads: int | None = ...,
            memory: float | str | None = ...,
            machine: str | os.PathLike[str] | None = ...,
            library: str | os.PathLike[str] | None = ...,
            execution: Execution = ...,
            cluster: Any = ...,
            workers: int | None = ...,
            block_rows: int | None = ...,
            gpu: bool | GpuChoice = ...,
            gpu_memory: float | str | None = ...,
            lineage: bool = ...,
            reuse: bool = ...,
            site_ca: str | os.PathLike[str] | None = ...,
            site_cert: str | os.PathLike[str] | None = ...,
            site_key: str | os.PathLike[str] | None = ...,
            site_token_file: str | os.PathLike[str] | None = ...,
            site_timeout: float = ...,
            verify: bool = ...,
        ) -> None: ...

    def __post_init__(self) -> None:
        for name, convert in _CONVERSIONS.items():
            if (given := vars(self)[name]) is not None:
                try:
                    vars(self)[name] = convert(given)
                except (TypeError, ValueError, OverflowError):
                    raise UsageError(f"{name} cannot be {given!r}") from None
        if self.fusion not in get_args(FusionMode):
            raise UsageError(f"fusion must be auto, always or never, not {self.fusion!r}")
        if self.threads is not None and self.threads < 1:
            raise UsageError(f"threads must be at least 1, not {self.threads}")
        if self.threads is not None and self.threads > _MOST_THREADS:
            raise UsageError(f"threads must be at most {_MOST_THREADS:,}")
        for name in ("memory", "gpu_memory"):
            if (size := getattr(self, name)) is not None and size <= 0:
                raise UsageError(f"{name} must be more than 0 bytes, not {size}")
        if type(self.gpu) is not bool and self.gpu not in get_args(GpuChoice):
            choices = ", ".join(get_args(GpuChoice))
            raise UsageError(f"gpu must be True, False or one of {choices}, not {self.gpu!r}")
        if self.execution not in get_args(Execution):
            modes = ", ".join(get_args(Execution))
            raise UsageError(f"execution must be one of {modes}, not {self.execution!r}")
        for name in ("workers", "block_rows"):
            if (count := getattr(self, name)) is not None and not 1 <= count <= _MOST_OF_ANYTHING:
                raise UsageError(f"{name} must be from 1 to {_MOST_OF_ANYTHING:,}, not {count}")
        if not 0 < (self.site_timeout or 0) <= _MOST_OF_ANYTHING:
            raise UsageError(f"site_timeout must be more than 0 seconds, not {self.site_timeout}")
        names = [self.disable] if isinstance(self.disable, str) else self.disable
        object.__setattr__(self, "disable", frozenset(names))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Settings) and vars(self) == vars(other))

    def __hash__(self) -> int:
        return hash((self.optimize, self.fusion, self.threads, self.memory))

    def __repr__(self) -> str:
        changed = [f"{name}={x!r}" for name, x in vars(self).items() if x != self._defaults[name]]
        return f"Settings({', '.join(sorted(changed))})"

    @property
    def thread_count(self) -> int:
        """`threads`, or the number that its default stands for."""
        if self.threads is not None:
            return self.threads
        return min(visible_cpus(), cpu_limit() or _MOST_THREADS)


def visible_cpus() -> int:
    """The number of CPUs that the process may run on. A quota may keep it from using them all."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def forces_blocks(settings: Settings) -> bool:
    return settings.execution in ("distributed", "streamed")


def uses_cluster(settings: Settings) -> bool:
    is_offered = settings.execution == "hybrid" and settings.cluster is not None
    return is_offered or settings.execution == "distributed"


def configured(settings: Settings | None, changes: Mapping[str, Any]) -> Settings:
    """The settings for a function that takes both `settings=` and single fields as keywords."""
    if settings is None and not changes:
        return DEFAULT_SETTINGS
    if settings is not None and not isinstance(settings, Settings):
        raise UsageError(f"settings must be a Settings, not {type(settings).__name__}")
    for name in sorted(changes.keys() - Settings._fields):
        raise UsageError(
            f"there is no option or setting {name}{suggestion(name, Settings._fields)}"
        )
    settings = settings or DEFAULT_SETTINGS
    return settings.replace(**changes) if changes else settings


def split_settings(
    settings: Settings, keywords: Mapping[str, Any], own: Container[str]
) -> tuple[Settings, dict[str, Any]]:
    """Separates settings from a function's keywords. A name in `own` goes to the function."""
    changes = {k: x for k, x in keywords.items() if k in Settings._fields and k not in own}
    return configured(settings, changes), {k: x for k, x in keywords.items() if k not in changes}


DEFAULT_SETTINGS = Settings()
