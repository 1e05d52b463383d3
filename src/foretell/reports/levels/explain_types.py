"""What to explain, and the counts that go with it."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class ExplainType(Enum):
    """A level of detail. Its value is the level's name on the command line."""

    NONE = "none"
    HOPS = "hops"
    RUNTIME = "runtime"
    RECOMPILE_HOPS = "recompile_hops"
    RECOMPILE_RUNTIME = "recompile_runtime"
    CODEGEN = "codegen"
    CODEGEN_RECOMPILE = "codegen_recompile"

    def is_hops_type(self, recompile: bool) -> bool:
        """Whether it shows hops: of a recompiled block, or else of the first plan."""
        return self is ExplainType.RECOMPILE_HOPS or (self is ExplainType.HOPS and not recompile)

    def is_runtime_type(self, recompile: bool) -> bool:
        """Whether it shows instructions: of a recompiled block, or else of the first plan."""
        if self in (ExplainType.RECOMPILE_RUNTIME, ExplainType.CODEGEN_RECOMPILE):
            return True
        return self in (ExplainType.RUNTIME, ExplainType.CODEGEN) and not recompile

    def is_codegen_type(self) -> bool:
        """Whether it shows generated code."""
        return self in (ExplainType.CODEGEN, ExplainType.CODEGEN_RECOMPILE)


class ExplainCounts(NamedTuple):
    """Instructions in the program's text, each counted once however often it runs."""

    local: int = 0
    distributed: int = 0
    federated: int = 0
    gpu: int = 0
    reblocks: int = 0
    """The distributed instructions that cut their input into tiles."""
    checkpoints: int = 0
    """The distributed instructions that cache their input."""
