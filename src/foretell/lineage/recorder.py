"""Records the steps of one run. The program holds each item as an integer."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import cache
from threading import Lock

from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage.patches import ITEM, Node, Patch, patch_named, registered
from foretell.lineage.trace import Application, Output, Trace
from foretell.ops.planning.lineage import OUTPUTS_OF_A_STEP

_SMALL_INTEGERS = range(-(2**61), 2**61)
_LINK = -1
"""In place of a patch: the next cell holds the item that this one stands for."""


class Tracer:
    """An item is the offset of its step times OUTPUTS_OF_A_STEP, plus its position among the
    outputs. A step takes eight bytes for its patch and for each argument."""

    def __init__(self, *, merges_repeats: bool = False) -> None:
        """With `merges_repeats`, equal steps give equal items, at several times the memory."""
        self._cells = array("q")
        self._patches: list[Patch] = []
        self._numbers: dict[str, int] = {}
        self._scalars: list[Scalar] = []
        self._known: dict[object, int] | None = {} if merges_repeats else None
        self._iterations: dict[int, list[tuple[float, int, int]]] = {}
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
        cells, offset = self._cells, len(self._cells)
        cells.append(number)
        for argument in arguments:
            if type(argument) is int and argument in _SMALL_INTEGERS:
                cells.append(2 * argument)
            else:
                cells.append(2 * len(self._scalars) + 1)
                self._scalars.append(argument)
        return offset * OUTPUTS_OF_A_STEP

    def derived(self, op: str, item: int, *literals: Scalar) -> int:
        return self.step(_single_operator(op, literals).name, (item,))

    # The iterations of a parfor are chained afterwards, as if they had run in order. Until then,
    # each starts from the value before the loop, which is all that it may depend on.

    def link(self, meanwhile: int) -> int:
        """An item that will stand for another."""
        with self._lock:
            self._cells.extend((_LINK, meanwhile))
            return (len(self._cells) - 2) * OUTPUTS_OF_A_STEP

    def note_iteration(self, loop: int, counter: float, link: int, item: int) -> None:
        with self._lock:
            self._iterations.setdefault(loop, []).append((counter, link, item))

    def chained(self, loop: int, before: int, falls: bool) -> int:
        with self._lock:
            for _, link, item in sorted(self._iterations.pop(loop, []), reverse=falls):
                self._cells[link // OUTPUTS_OF_A_STEP + 1], before = before, item
            return before

    def trace(self, item: int) -> Trace:
        """The steps that an item may depend on."""
        cells, scalars = self._cells, self._scalars
        steps: list[Application] = []
        places: dict[int, int] = {}
        equals: dict[str, int] = {}
        last, position = divmod(self._resolved(item), OUTPUTS_OF_A_STEP)
        pending = [last]
        while pending:
            if (offset := pending[-1]) in places:
                pending.pop()
                continue
            patch, waiting = self._patches[cells[offset]], len(pending)
            arguments: list[Output | Scalar] = []
            for at, is_item in enumerate(patch.takes_item, offset + 1):
                cell = cells[at]
                if not is_item:
                    arguments.append(scalars[cell // 2] if cell % 2 else cell // 2)
                    continue
                source, output = divmod(self._resolved(cell // 2), OUTPUTS_OF_A_STEP)
                if source in places:
                    arguments.append(Output(places[source], output))
                else:
                    pending.insert(waiting, source)
            if len(pending) == waiting:
                # Equal steps are one, so that nothing depends on which of them a plan shared.
                key = repr([cells[offset], *[x[:] if type(x) is Output else x for x in arguments]])
                place = places[pending.pop()] = equals.setdefault(key, len(steps))
                if place == len(steps):
                    steps.append(Application(patch, tuple(arguments)))
        return Trace(steps, Output(places[last], position))

    def _resolved(self, item: int) -> int:
        while self._cells[offset := item // OUTPUTS_OF_A_STEP] == _LINK:
            item = self._cells[offset + 1]
        return item


@cache
def _single_operator(op: str, literals: tuple[Scalar, ...]) -> Patch:
    operands = [Node(ITEM, value=0), *[Node(LITERAL, value=x) for x in literals]]
    return registered(Patch([*operands, Node(op, tuple(range(len(operands))))], [len(operands)]))
