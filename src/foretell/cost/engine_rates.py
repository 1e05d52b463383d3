"""Keeps the measured rates of another engine's kernels in the cache folder."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from foretell.cost.profiles import _cpu_name, stored_profile
from foretell.errors import ScriptError
from foretell.runtime.resources import cache_folder
from foretell.settings import Settings
from foretell.support.replacing import write_atomically

_Rates = TypeVar("_Rates")


class RatesFile:
    def __init__(self, name: str, versions: Mapping[str, Any]) -> None:
        """`versions` are those of the format and of the engine."""
        self._path, profile = os.path.join(cache_folder(), name), stored_profile()
        self.threads = Settings().thread_count
        # A figure of the machine's profile is part of it, so `foretell calibrate` renews these too.
        here = {"cpu": _cpu_name(), "threads": self.threads}
        self._made_for = {**versions, **here, "profile": profile and profile.memory_bandwidth}

    def read(self, parse: Callable[[dict[str, Any]], _Rates]) -> _Rates | None:
        """None if the file is missing or damaged, or is for another machine or version."""
        faults = OSError, ValueError, TypeError, KeyError, AttributeError
        with suppress(*faults), open(self._path) as file:
            fields = json.load(file)
            if all(fields[key] == value for key, value in self._made_for.items()):
                return parse(fields)
        return None

    def write(self, fields: Mapping[str, Any]) -> None:
        """Does nothing if the cache folder cannot be written."""
        content = json.dumps({**self._made_for, **fields}, indent=1)
        if os.path.isabs(self._path):
            with suppress(OSError, ScriptError):
                os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
                write_atomically(self._path, content.encode())
