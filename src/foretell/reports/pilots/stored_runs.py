"""Maps the lines of a stored, analysed run to the program's current lines."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from foretell.forecast.external import Place
from foretell.forecast.pilots.profile import Count
from foretell.ir.spans import Source
from foretell.reports.summary.json_reading import read_analysis
from foretell.reports.summary.json_report import Json


class StoredRun:
    def __init__(
        self, path: str, main: Source | None, source_of: Callable[[str], Source | None]
    ) -> None:
        """The main script may have been renamed since the run."""
        self.document = document = read_analysis(path)
        self._source_of = cache(
            lambda name: main if name == document["script"] else source_of(name)
        )
        self.facts: defaultdict[Place, dict[str, float]] = defaultdict(dict)
        gone = set()
        for fact in document["actual"]["facts"]:
            if place := self.place_of(fact):
                self.facts[place][fact["key"]] = fact["value"]
            elif fact["file"] == document["script"]:
                gone.add(fact["line"])
        for line in sorted(gone):
            text = f"{path}: its line {line} is not in {main and main.name}, and is ignored"
            print(f"warning: {text}", file=sys.stderr)
        self.is_alike = not (gone or document["actual"].get("failure"))
        """Whether the stored run reached its end, through the same loops and branches."""
        entries = (x for line in document["lines"] for x in line["inside"] or [line])
        self.lines = [(place, x) for x in entries if (place := self.place_of(x))]
        """The stored lines, with a library's own lines in place of its call."""

    def counts(self, key: str) -> dict[Place, Count]:
        return {place: Count(1, x[key]) for place, x in self.facts.items() if key in x}

    def place_of(self, entry: Json) -> Place | None:
        """An entry's current place. Lines are matched by text, so that others may be added around
        them."""
        source = self._source_of(entry["file"])
        if source is None or "code" not in entry:
            return Place(source.name if source else entry["file"], entry["line"])
        same = [at for at, x in enumerate(source.lines, 1) if x.strip() == entry["code"]]
        if type(repeat := entry.get("repeat")) is int:
            same = same[repeat : repeat + 1]
        line = min(same, key=lambda x: abs(x - entry["line"]), default=None)
        return None if line is None else Place(source.name, line)
