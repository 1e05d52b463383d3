"""The privacy level of each data set, as its owner wrote it in the data folder."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from foretell.errors import UsageError
from foretell.ir.spread import Label, Level
from foretell.support.limits import POLICY_BYTES, read_limited

POLICY_FILE = "privacy.json"
POLICY_VERSION = 1

_USUAL_MIN_ROWS = 10
_LEVELS = {x.value: x for x in Level}
_SYSTEMDS_LEVELS = {"none": Level.PUBLIC, "privateaggregation": Level.AGGREGATES}


class Policy:
    """The levels are read once, so a half-edited file cannot open a data set for a moment."""

    def __init__(self, folder: str, level: Level | None, min_rows: int | None = None) -> None:
        """`folder` is a real path. `level` is for the data sets that the policy file leaves out."""
        self._folder, self._min_rows = folder, min_rows or _USUAL_MIN_ROWS
        path = os.path.join(folder, POLICY_FILE)
        has_file = os.path.lexists(path)
        if min_rows and not (level or has_file):
            raise UsageError("--min-rows alone would leave the data private; give --privacy too")
        self.default = self._label(level or Level.PRIVATE)
        self.listed = self._read(path) if has_file else {}

    def label_of(
        self, files: Iterable[str], aliases: Iterable[str], stated: Iterable[object]
    ) -> Label:
        """The strictest label among the real paths, links to them, and SystemDS's `.mtd` files."""
        named = [(_identity(os.path.join(self._folder, k)), x) for k, x in self.listed.items()]

        def listed_for(path: str) -> list[Label]:
            around = set(map(_identity, self._with_folders(path))) - {None}
            return [label for identity, label in named if identity in around]

        labels = [x for path in files for x in listed_for(path) or [self.default]]
        labels += [x for path in aliases for x in listed_for(path)]
        words = [str(x).lower() for x in stated if x is not None]
        labels += [self._label(_SYSTEMDS_LEVELS.get(x, Level.PRIVATE)) for x in words]
        return max(labels, key=lambda label: label.strictness)

    def _with_folders(self, path: str) -> list[str]:
        found = [path]
        while len(found[-1]) > len(self._folder):
            found.append(os.path.dirname(found[-1]))
        return found

    def _label(self, level: Level, min_rows: int | None = None) -> Label:
        return Label(level, (min_rows or self._min_rows) if level is Level.AGGREGATES else 1)

    def _read(self, path: str) -> dict[str, Label]:
        try:
            with open(path, "rb") as file:
                content = read_limited(file, POLICY_BYTES, POLICY_FILE)
            document = json.loads(content, object_pairs_hook=_without_repeats)
        except (OSError, ValueError, RecursionError) as error:
            raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
        match document:
            case {"version": version, "data_sets": dict(entries), **rest} if (
                version == POLICY_VERSION and not rest
            ):
                return {name: self._entry(path, name, x) for name, x in entries.items()}
        raise UsageError(f'{path} must hold {{"version": {POLICY_VERSION}, "data_sets": {{...}}}}')

    def _entry(self, path: str, name: str, entry: object) -> Label:
        # A misspelt name must not leave the real file at a laxer level.
        named = os.path.join(self._folder, name)
        if _identity(named) is None or not Path(named).resolve().is_relative_to(self._folder):
            raise UsageError(f"{path} names {name:.200}, which is not in the folder")
        match entry:
            case {"level": str(level), **rest} if level in _LEVELS and not rest:
                return self._label(_LEVELS[level])
            case {"level": "aggregates", "min_rows": rows, **rest} if (
                type(rows) is int and rows >= 1 and not rest
            ):
                return self._label(Level.AGGREGATES, rows)
        raise UsageError(
            f'{path}: {name} must be {{"level": "public"}}, {{"level": "private"}} '
            f'or {{"level": "aggregates", "min_rows": N}}'
        )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError("a name is given twice")
    return entries


def _identity(path: str) -> tuple[int, int] | None:
    """A key that is the same for each link to a file, and each spelling of its name."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
