"""Records the steps of one run. The program holds each item as an integer."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage.files import Records, argument_text
from foretell.lineage.pages import MOST_WORDS, Layout, Page
from foretell.lineage.patches import ITEM, Node, Patch, patch_named, registered
from foretell.lineage.trace import Output
from foretell.ops.planning.lineage import OUTPUTS_OF_A_STEP

_SMALL_INTEGERS = range(-(2**61), 2**61)
_FEWEST_WORDS_IN_A_PAGE = 2**15
_PAGES_REMEMBERED = 16
_LINK = -1
"""In place of a patch: the next word holds the item that this one stands for."""


class Recorder:
    """An item is the offset of its step times OUTPUTS_OF_A_STEP, plus its position among the
    outputs. A step takes eight bytes for its patch and for each argument. The steps of native
    loops lie in pages, and have negative offsets."""

    def __init__(self, *, merges_repeats: bool = False) -> None:
        """With `merges_repeats`, equal steps give equal items, at several times the memory."""
        self._words = array("q")
        self._patches: list[Patch] = []
        self._numbers: dict[str, int] = {}
        self._scalars: list[Scalar] = []
        self._known: dict[object, int] | None = {} if merges_repeats else None
        self._iterations: dict[int, list[tuple[float, int, int]]] = {}
        self._pages: list[Page] = []
        self._open_pages: dict[tuple[Layout, ...], list[Page]] = {}
        self._lock = Lock()

    def step(self, patch_name: str, arguments: Sequence[Scalar]) -> int:
        with self._lock:
            if self._known is None:
                return self._new_step(patch_name, arguments)
            key = patch_name, repr(arguments)
            if key not in self._known:
                self._known[key] = self._new_step(patch_name, arguments)
            return self._known[key]

    def _new_step(self, patch_name: str, arguments: Sequence[Scalar]) -> int:
        number = self._numbers.get(patch_name)
        if number is None:
            number = self._numbers[patch_name] = len(self._patches)
            self._patches.append(patch_named(patch_name))
        words, offset = self._words, len(self._words)
        words.append(number)
        for argument in arguments:
            if type(argument) is int and argument in _SMALL_INTEGERS:
                words.append(2 * argument)
            else:
                words.append(2 * len(self._scalars) + 1)
                self._scalars.append(argument)
        return offset * OUTPUTS_OF_A_STEP

    @contextmanager
    def page_for(self, layouts: tuple[Layout, ...]) -> Iterator[Page]:
        """A page with room for steps with these layouts, which no other thread writes to."""
        with self._lock:
            open_pages = self._open_pages.setdefault(layouts, [])
            page = open_pages.pop() if open_pages else self._new_page(layouts)
        try:
            yield page
        finally:
            open_pages += [page] * (not page.is_full)

    def _new_page(self, layouts: tuple[Layout, ...]) -> Page:
        """A new page, about as large as all full ones together, so that a long loop needs few."""
        full = sum(x.is_full for x in self._pages[-_PAGES_REMEMBERED:])
        words = min(_FEWEST_WORDS_IN_A_PAGE << full, MOST_WORDS)
        self._pages.append(Page(layouts, words, -MOST_WORDS * (len(self._pages) + 1)))
        return self._pages[-1]

    def derived(self, op: str, item: int, *literals: Scalar) -> int:
        return self.step(_single_operator(op, literals).name, (item,))

    # The iterations of a parfor are chained afterwards, as if they had run in order. Until then,
    # each starts from the value before the loop, which is all that it may depend on.

    def link(self, meanwhile: int) -> int:
        """An item that will stand for another."""
        with self._lock:
            self._words.extend((_LINK, meanwhile))
            return (len(self._words) - 2) * OUTPUTS_OF_A_STEP

    def note_iteration(self, loop: int, counter: float, link: int, item: int) -> None:
        with self._lock:
            self._iterations.setdefault(loop, []).append((counter, link, item))

    def chained(self, loop: int, before: int, falls: bool) -> int:
        with self._lock:
            for _, link, item in sorted(self._iterations.pop(loop, []), reverse=falls):
                self._words[link // OUTPUTS_OF_A_STEP + 1], before = before, item
            return before

    def records(self, item: int) -> Records:
        """The steps that an item may depend on, each after those that it reads."""
        records, places, equals = Records(), dict[int, int](), dict[str, int]()
        last, position = divmod(self._resolved(item), OUTPUTS_OF_A_STEP)
        pending = [last]
        while pending:
            if (offset := pending[-1]) in places:
                pending.pop()
                continue
            (patch, given), waiting = self._step_at(offset), len(pending)
            texts = []
            for is_item, value in zip(patch.takes_item, given, strict=True):
                if is_item:
                    source, output = divmod(self._resolved(value), OUTPUTS_OF_A_STEP)
                    if source in places:
                        texts.append(f",[{places[source]},{output}]")
                    else:
                        pending.insert(waiting, source)
                elif len(pending) == waiting:
                    texts.append(argument_text(value))
            if len(pending) == waiting:
                # Equal steps are one, so that nothing depends on which of them a plan shared.
                line = records.line_for(patch, texts)
                place = places[pending.pop()] = equals.setdefault(line, records.steps)
                if place == records.steps:
                    records.add(line)
        records.result = Output(places[last], position)
        return records

    def _step_at(self, offset: int) -> tuple[Patch, Sequence[Any]]:
        if offset < 0:
            page, position = divmod(offset, MOST_WORDS)
            return self._pages[~page].step_at(position)
        patch = self._patches[self._words[offset]]
        words = self._words[offset + 1 : offset + 1 + len(patch.takes_item)]
        return patch, [self._scalars[x // 2] if x % 2 else x // 2 for x in words]

    def _resolved(self, item: int) -> int:
        while item >= 0 and self._words[offset := item // OUTPUTS_OF_A_STEP] == _LINK:
            item = self._words[offset + 1]
        return item


@cache
def _single_operator(op: str, literals: tuple[Scalar, ...]) -> Patch:
    operands = [Node(ITEM, value=0), *[Node(LITERAL, value=x) for x in literals]]
    return registered(Patch([*operands, Node(op, tuple(range(len(operands))))], [len(operands)]))
