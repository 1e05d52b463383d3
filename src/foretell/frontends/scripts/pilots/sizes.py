"""Builds the command at each size at which a pilot runs it."""

from __future__ import annotations

import ast
import os
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from foretell.errors import UsageError
from foretell.execution.pilots.attempts import Attempt
from foretell.execution.pilots.rows import each_choice, kept, records_in
from foretell.forecast.pilots.arguments import Numbers
from foretell.frontends.scripts.command import Command

_WORD = re.compile(r"((?:-+)?[A-Za-z][\w.-]*=)?(.*)", re.DOTALL)
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_TABLES = (".csv", ".tsv", ".npy")
_SHARE_OF_A_FILE, _MOST_BYTES_OF_A_SAMPLE = 0.1, 5e7

_Key = tuple[str, int]
"""An option and the position of one of its values. The option is empty for leading arguments."""


class CommandSizes:
    def __init__(self, command: Command, small: Sequence[str], folder: str) -> None:
        self._command, self._folder = command, folder
        self._words = [*(small or command.arguments)]
        self._places = _values_in(self._words)
        given = {key: text for key, (_, _, text) in self._places.items()}
        full = {key: text for key, (_, _, text) in _values_in(command.arguments).items()}
        numbers = _defaults_in(command.target) | {k: _number(x) for k, x in full.items()}
        self._numbers = Numbers(numbers, {key: _number(x) for key, x in given.items()})
        files = {k: x for k, x in given.items() if os.path.isfile(x)}
        other = {k: x for k, x in files.items() if os.path.isfile(full.get(k, "")) and full[k] != x}
        self._files = other if small else {k: x for k, x in files.items() if x.endswith(_TABLES)}
        shares = [os.path.getsize(x) / max(1, os.path.getsize(full[k])) for k, x in other.items()]
        self.size = self._given_size = min([self._numbers.size, *filter(None, shares)])
        if not small and self._files:
            largest = max(1, *map(os.path.getsize, self._files.values()))
            self.size = min(_SHARE_OF_A_FILE, _MOST_BYTES_OF_A_SAMPLE / largest)
        elif self.size == 1:
            raise UsageError(
                "the pilot must have a smaller number or a smaller file than the job, as in "
                f"foretell explain {command.target} --pilot --n 1000 -- --n 1000000"
            )

    def at(self, size: float) -> Attempt[Command] | None:
        """Returns the command at this size, or None if no such arguments can be made."""
        words, share, note = [*self._words], size / self._given_size, ""
        if (
            self._files
            and (share > 1 or not all(x.endswith(_TABLES) for x in self._files.values()))
            and share != 1
        ):
            return None
        values: dict[_Key, object] = {}
        if share != 1:
            numbers, rounded = self._numbers.at(self._numbers.size * share)
            values |= {k: int(x) if x % 1 == 0 else f"{x:.6g}" for k, x in numbers.items()}
            size = size if self._files else rounded
        for key, value in values.items():
            words[self._places[key][0]] = f"{self._places[key][1]}{value}"
        label = f"with {shlex.join(words)}"
        for key, path in self._files.items() if share != 1 else ():
            words[self._places[key][0]] = self._places[key][1] + self._sample_of(path, share)
            note = f" on {share * 100:.2g}% of the rows"
        return Attempt(self._command._replace(arguments=words), size, label + note)

    def _sample_of(self, path: str, share: float) -> str:
        """Writes a sample of a file's rows, and keeps the header if there is one."""
        sample = os.path.join(tempfile.mkdtemp(dir=self._folder), os.path.basename(path))
        try:
            if path.endswith(".npy"):
                whole = np.load(path, mmap_mode="r")
                np.save(sample, whole[kept(len(whole), share)] if whole.ndim else whole)
                return sample
            with open(path, "rb") as lines, open(sample, "wb") as copy:
                first = lines.readline()
                is_header = _number(re.split(rb"[,;\t]", first)[0].decode(errors="replace")) is None
                lines.seek(len(first) * is_header)
                copy.write(first * is_header)
                copy.writelines(compress(records_in(lines), each_choice(share)))
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot take a sample of {path}: {error}") from None
        return sample


def _values_in(words: Sequence[str]) -> dict[_Key, tuple[int, str, str]]:
    """Returns each value's position among the words, any prefix such as `--n=`, and its text."""
    found, counts, option = {}, Counter[str](), ""
    for at, word in enumerate(words):
        if _FLAG.fullmatch(word):
            option = word
            continue
        before, text = _WORD.findall(word)[0]
        name = before[:-1] or option
        found[name, counts[name]] = at, before, text
        counts[name] += 1
    return found


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def _defaults_in(path: str) -> dict[_Key, Any]:
    """Finds the default values that a script's calls of argparse or click give its options."""
    found: dict[_Key, Any] = {}
    with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        for call in (x for x in ast.walk(ast.parse(file.read())) if isinstance(x, ast.Call)):
            defaults = (x.value for x in call.keywords if x.arg == "default")
            for default in (x.value for x in defaults if isinstance(x, ast.Constant)):
                found |= {
                    (str(x.value), 0): default for x in call.args if isinstance(x, ast.Constant)
                }
    return found
