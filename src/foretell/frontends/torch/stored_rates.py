"""Caches the rates of PyTorch's kernels on disk, without importing PyTorch."""

from __future__ import annotations

import json
import math
import subprocess
import sys
from typing import Any

from foretell.cost.engine_rates import RatesFile
from foretell.errors import UsageError
from foretell.frontends.torch.rates import MEMORY, PAGES, Rate, Rates

_VERSION = 1
"""Increase this whenever a probe or a cost rule changes, since rates count the rules' steps."""
_LONGEST_SECONDS = 300


def _file(version: str) -> RatesFile:
    return RatesFile("pytorch.json", {"foretell_torch_rates": _VERSION, "torch": version})


def stored_rates(version: str) -> Rates | None:
    """Returns the cached rates for that version of PyTorch, if there are any."""
    return _file(version).read(_from_json)


def measured_rates(version: str) -> Rates:
    """Measures and caches the rates, in a separate process that leaves the user's memory alone."""
    file = _file(version)
    sys.stderr.write("foretell: timing PyTorch, once; this takes a few seconds\n")
    argv = [sys.executable, "-P", "-m", "foretell.frontends.torch.calibration", str(file.threads)]
    try:
        done = subprocess.run(argv, input=b"", capture_output=True, timeout=_LONGEST_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise UsageError(f"cannot time PyTorch's kernels: {error}") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(f"cannot time PyTorch's kernels: {last or 'its process was ended'}")
    fields = {"threads": file.threads, "kernels": json.loads(done.stdout.splitlines()[-1])}
    file.write(fields)
    return _from_json(fields)


def _from_json(fields: dict[str, Any]) -> Rates:
    kernels = {name: Rate(**x) for name, x in fields["kernels"].items()}
    is_sound = all(0 < x.steps < math.inf and 0 <= x.scaling <= 1 for x in kernels.values())
    if not is_sound or not kernels.keys() >= {MEMORY, PAGES, "fill", "product"}:
        raise ValueError("a figure is missing or out of range")
    return Rates(fields["threads"], kernels)
