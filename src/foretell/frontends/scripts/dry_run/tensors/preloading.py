"""Preloads the modules that fake tensors need, and charges them only if the script imports them."""

from __future__ import annotations

import builtins
import sys
from importlib import import_module
from time import thread_time
from typing import Any

from foretell.forecast.external import Basis
from foretell.frontends.scripts.dry_run.run import Run

_MODULES = ("sympy", "torch.fx.experimental.symbolic_shapes", "torch._dynamo")
"""Each module imports the ones before it."""
_SHARE_TO_UNLOAD = 0.15


def preload(run: Run) -> None:
    """Call this during bookkeeping."""
    process, original = run.memory.process, builtins.__import__
    owed: dict[str, tuple[float, float]] = {}
    torch: Any = sys.modules["torch"]
    seeding = torch.manual_seed
    for name in (x for x in _MODULES if x not in sys.modules):
        start, resident = thread_time(), process.resident()
        import_module(name)
        owed[name] = thread_time() - start, process.resident() - resident
    torch.manual_seed = seeding  # the compiler has wrapped it in a function that imports it

    def importing(name: str, *args: Any, **kwargs: Any) -> Any:
        if owed and name.startswith(_MODULES) and not run.ledger.is_paused:
            while any(map(name.startswith, owed)):
                seconds, size = owed.pop(module := next(iter(owed)))
                seconds *= run.job.pace * (1 + _SHARE_TO_UNLOAD)
                run.ledger.charge(f"import {module}", Basis.TIMED, seconds)
                run.memory.overhead_bytes -= size
        return original(name, *args, **kwargs)

    builtins.__import__ = importing
