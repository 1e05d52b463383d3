"""How to compile and run: one frozen object that is passed in."""

from __future__ import annotations

import os
from typing import Literal, get_args

from foretell.errors import UsageError
from foretell.records import Record

FusionMode = Literal["auto", "always", "never"]
Level = Literal[
    "plan", "hops", "runtime", "recompile_hops", "recompile_runtime", "codegen", "codegen_recompile"
]

_MOST_THREADS = 4096


class Settings(Record):
    """Options for `foretell.compile`. The command line's flags map onto these."""

    optimize: bool = True
    """False runs each operator through its reference kernel, as written."""
    fusion: FusionMode = "auto"
    """With "auto", a kernel is compiled only where it should save more than its compile time."""
    strict_math: bool = False
    """Keep the order of arithmetic, and let unstored zeros meet NaN and Inf in products."""
    disable: frozenset[str] = frozenset()
    """Names of passes and rules to skip."""
    threads: int | None = None
    """By default, one for each CPU that the process may use."""
    memory: int | None = None
    """The budget in bytes. By default, what the process may use."""
    machine: str | None = None
    """The path of a machine profile, to plan for that machine and not for this one."""
    library: str | None = None
    """A folder of DML functions, or "systemds", to search before foretell's own library."""
    verify: bool = False
    """Check the IR after each pass and each inferred size against the real value. Slow."""

    def __post_init__(self) -> None:
        if self.fusion not in get_args(FusionMode):
            raise UsageError(f"fusion must be auto, always or never, not {self.fusion!r}")
        if self.threads is not None and self.threads < 1:
            raise UsageError(f"threads must be at least 1, not {self.threads}")
        if self.threads is not None and self.threads > _MOST_THREADS:
            raise UsageError(f"threads must be at most {_MOST_THREADS:,}")
        if self.memory is not None and self.memory <= 0:
            raise UsageError(f"memory must be more than 0 bytes, not {self.memory}")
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
        if self.threads is not None:
            return self.threads
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
