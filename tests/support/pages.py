"""The code blocks of the manual's pages, and how the output that they show is compared.

A `text` block shows what the last `sh` or `python` block before it prints. In it, a line of `...`
stands for lines that are left out. A block with `title="NAME"` is a file that later blocks use.
With UPDATE_MANUAL=1, the tests write the real output into the pages.
"""

import difflib
import os
import re
from typing import NamedTuple

_FENCED = re.compile(r'(?ms)^```(\w*)(?: title="([^"\n]+)")?\n(.*?)^```$')
_GAP = "..."
_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_UNITS = r"(?:[µm]?s|min|h|[kMGTP]?B|M|times|tasks?|requests?|threads?|sampled|other \w+)\b|%"
_MASKS = [
    (r"█|(?<= )[~!] (?=\d)", ""),
    (rf"{_NUMBER} ?(?:{_UNITS})|\d+:\d\d:00", "#"),
]
_FROM_THE_MOMENT = re.compile(r".*(this machine was busy|foretell: timing |^! the forecast was)")


class Block(NamedTuple):
    language: str
    title: str | None
    text: str
    span: tuple[int, int]


def blocks_of(page):
    return [Block(*x.groups(), x.span(3)) for x in _FENCED.finditer(page.read_text())]


def _masked(line):
    """Without what changes from run to run, or with a cost rule."""
    for pattern, replacement in _MASKS:
        line = re.sub(pattern, replacement, line)
    return " ".join(line.split())


def _lines(printed):
    printed = printed.replace(os.getcwd(), "/data")
    return [x for x in printed.strip("\n").splitlines() if not _FROM_THE_MOMENT.match(x)]


def _refreshed(shown, printed):
    if _GAP not in shown:
        return printed
    real = {_masked(line): line for line in reversed(printed)}
    return [
        x if x == _GAP else real[difflib.get_close_matches(_masked(x), real, 1, 0)[0]]
        for x in shown
    ]


def check_shown(page, outputs):
    """`outputs` has a pair for each `text` block: the block, and what was really printed."""
    text = page.read_text()
    for block, output in sorted(outputs, key=lambda pair: pair[0].span, reverse=True):
        shown, printed = block.text.splitlines(), _lines(output)
        if os.environ.get("UPDATE_MANUAL"):
            start, end = block.span
            text = text[:start] + "".join(f"{x}\n" for x in _refreshed(shown, printed)) + text[end:]
            page.write_text(text)
            continue
        shown, real = [_masked(x) for x in shown], [_masked(x) for x in printed]
        # In any order, as notes are ranked by their figures.
        stale = [x for x in shown if x not in (_GAP, *real)]
        new = [] if _GAP in shown else [x for x in real if x not in shown]
        assert not stale + new, f"UPDATE_MANUAL=1 renews {page.name}: {stale=}, {new=}\n{output}"
