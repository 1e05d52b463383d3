"""The memory in which a native loop records its steps. Unlike the recorder's, it never moves."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from foretell.ir.info import Scalar
from foretell.lineage.patches import Patch, patch_named

USED, CAPACITY, FIRST_OFFSET, HEADER = range(4)
"""The positions of a page's first words, and of its first step."""
MOST_WORDS = 2**20
LONGEST_STEP = 2**12

NUMBER = "dq?7x"
"""The three words of a value that is an integer in some iterations and a double in others."""


class Layout(NamedTuple):
    """The layout of a step in a page: a word with the layout's number, and then the arguments."""

    patch: str
    formats: tuple[str, ...]
    """The `struct` format of each argument. A constant takes no words, and has ""."""
    constants: tuple[Scalar | None, ...]


class Page:
    def __init__(self, layouts: Sequence[Layout], words: int, first_offset: int) -> None:
        self._words = array("q", [0]) * words
        self._words[:HEADER] = array("q", [HEADER, words, first_offset])
        self._readers = [_Reader(x) for x in layouts]
        self.address = self._words.buffer_info()[0]

    @property
    def is_full(self) -> bool:
        return self._words[USED] + LONGEST_STEP > self._words[CAPACITY]

    def step_at(self, position: int) -> tuple[Patch, Sequence[Scalar]]:
        return self._readers[self._words[position]].read(self._words, position + 1)


class _Reader:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._patch = layout, patch_named(layout.patch)
        self._unpack = struct.Struct("=" + "".join(layout.formats)).unpack_from
        self._is_plain = not {"", NUMBER}.intersection(layout.formats)

    def read(self, words: array[int], position: int) -> tuple[Patch, Sequence[Scalar]]:
        fields = self._unpack(words, position * words.itemsize)
        if self._is_plain:
            return self._patch, fields
        unread, constants = iter(fields), iter(self._layout.constants)
        arguments: list[Any] = []
        for form in self._layout.formats:
            value = next(unread if form else constants)
            if form == NUMBER:
                integer, is_integer = next(unread), next(unread)
                value = integer if is_integer else value
            arguments.append(value)
        return self._patch, arguments
