"""Finds elements that break their column's pattern, such as 9999 among names. `dmv` calls this."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from itertools import groupby

from foretell.errors import ScriptError
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    BYTES_FOR_AN_OBJECT,
    Column,
    Frame,
    as_texts,
    map_distinct,
    python_batches,
    text_column,
    with_columns,
    with_element_where,
)
from foretell.ops.number_text import parse_double


def _character_class(character: str) -> str:
    if character.isdecimal():
        return "9"
    if character.islower() or character.isupper():
        return "a" if character.islower() else "A"
    return character if character in " .-" else "?"


def _collapsed(pattern: str) -> str:
    return "".join(character for character, _ in groupby(pattern))


# Each level takes the pattern from the previous level, and generalizes it further.
_LEVELS: tuple[Callable[[str], str], ...] = (
    lambda text: "".join(map(_character_class, text)),
    _collapsed,
    lambda pattern: _collapsed(pattern.lower()),
    lambda pattern: re.sub(r"9[9.]*", "9", pattern),
    lambda pattern: re.sub(r"a[a ]*", "a", pattern),
    lambda pattern: pattern.replace("-9", "9"),
)


def _cleaned(column: Column, threshold: float, replacement: str) -> Column:
    texts = as_texts(column)
    counts = Counter[str]()
    for batch in python_batches(texts):
        claim(len(counts) * BYTES_FOR_AN_OBJECT)  # for the table to grow
        counts.update(text for text in batch if text is not None)
    claim(sum(2 * len(text) + 5 * BYTES_FOR_AN_OBJECT for text in counts))  # two sets of patterns
    patterns = {text: text for text in counts}
    for level in _LEVELS:
        patterns = {text: level(pattern) for text, pattern in patterns.items()}
        shares = Counter[str]()
        for text, pattern in patterns.items():
            shares[pattern] += counts[text]
        for dominant, count in shares.most_common(1):
            if count / len(column) > threshold:
                odd = {text for text, pattern in patterns.items() if pattern != dominant}
                is_odd = map_distinct(texts, odd.__contains__, "BOOLEAN")
                return (
                    with_element_where(is_odd, text_column([replacement]), texts) if odd else column
                )
    return column


def replace_outliers(frame: Frame, arguments: str) -> Frame:
    """`arguments` has the share that a column's dominant pattern must exceed, and the new text."""
    share, comma, replacement = arguments.partition(",")
    threshold = parse_double(share)
    if threshold is None or not comma:
        raise ScriptError("syntacticalPatternDiscovery takes (threshold,replacement)")
    return with_columns(frame, [_cleaned(x, threshold, replacement) for x in frame.columns])
