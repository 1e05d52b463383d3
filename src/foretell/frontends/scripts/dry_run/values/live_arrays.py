"""Names the arrays that the script holds at this moment."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from foretell.forecast.external import LiveArray
from foretell.frontends.scripts.dry_run.accounts.memory import Buffer, Memory
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES, FakeArray
from foretell.frontends.scripts.dry_run.values.objects import arrays_in, is_table, shape_of
from foretell.frontends.scripts.dry_run.values.variables import variables

_MOST_ITEMS_NAMED = 5000


def name_arrays(memory: Memory, is_own: Callable[[str], bool]) -> list[LiveArray]:
    """Labels each buffer with a variable's name, preferring its owner to a view. Returns the real
    arrays and tables."""
    ranks: dict[int, bool] = {}
    real: dict[int, LiveArray] = {}
    holders: list[tuple[str, Buffer]] = []
    counted: set[int] = set()
    lists: list[tuple[str, Iterable[Any]]] = []
    for path, _, _, value in variables(is_own):
        if type(value) in FAKE_TYPES:
            is_owner = type(value) is not FakeArray or value.view_seed is None
            if id(value.buffer) not in ranks or is_owner > ranks[id(value.buffer)]:
                ranks[id(value.buffer)], value.buffer.label.name = is_owner, path
                holders.append((path, value.buffer))
        elif type(value) is np.ndarray:
            array = value.base if type(value.base) is np.ndarray else value
            place = memory.made_at.get(id(array))
            entry = LiveArray(path, array.shape, array.dtype.name, array.nbytes, place)
            if id(array) not in counted:
                counted.add(id(array))
                real[id(array)] = entry
        elif id(value) in memory.padded_containers:
            skipped = memory.padded_containers[id(value)][1]
            skipped.label.name = f"{path}[...]" if skipped.result.shape else f"more of {path}"
        elif is_table(value) and (shape := shape_of(value)):
            arrays = {id(x): x.nbytes for x in arrays_in(value) if id(x) not in counted}
            counted |= {*arrays}
            size, place = sum(arrays.values()), memory.made_at.get(id(value))
            real[id(value)] = real.get(id(value)) or LiveArray(
                path, shape, type(value).__name__, size, place
            )
        if type(value) in (list, deque) and value and type(value[0]) in FAKE_TYPES:
            lists.append((path, value))
    for path, items in lists:  # `variables` gives only the first few items
        for at, item in enumerate(islice(items, _MOST_ITEMS_NAMED)):
            if type(item) in FAKE_TYPES and id(item.buffer) not in ranks:
                ranks[id(item.buffer)], item.buffer.label.name = False, f"{path}[{at}]"
    for path, buffer in holders:  # an object that a call has changed holds its earlier buffer
        for held in buffer.holds:
            if type(held) is Buffer and id(held) not in ranks:
                ranks[id(held)], held.label.name = False, path
                holders.append((path, held))
    return [*real.values()]
