"""Advances a loop's state over skipped iterations: counters, growing containers and arrays, and the
touched pages of an array that is being filled."""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from foretell.forecast.external import Result
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES, FakeArray
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.frontends.scripts.dry_run.values.variables import Variable, variables

Amounts = dict[tuple[Any, ...], float]
"""Each key holds the kind of measure and the variable's slot."""

_NUMBERS = (int, float, np.float64, np.float32, np.int64, np.int32)
_CONTAINERS = (list, deque, dict, set)
_MOST_ITEMS_ADDED = 10**7
_ITEMS_SIZED = 16
_BYTES_FOR_A_KEY = 100


def survey(run: Run, reset: Container[str], collected: Sequence[Variable]) -> Amounts:
    """Measures the loop's counters, containers and arrays, without keeping any of them alive."""
    partly = (x for x in run.memory.buffers if x.touched < x.result.bytes)
    found: Amounts = {("pages", id(x)): x.touched for x in partly}
    for variable in (*collected, *variables(run.is_own)):
        found.update(((what, *variable.slot), x) for what, x in _measures(run, variable, reset))
    return found


def _measures(run: Run, variable: Variable, reset: Container[str]) -> Iterator[tuple[Any, float]]:
    value, key = variable.value, variable.key
    if type(value) in _NUMBERS and key in run.program.counters and key not in reset:
        if not run.program.counters[key]:
            yield "sum", value if type(value) is int else float(value)
        elif 0 < value < 1e300:
            yield "product", math.log(value)
    elif issubclass(type(value), _CONTAINERS):
        yield "items", len(value)
    elif (type(value) is np.ndarray and value.base is None) or _is_whole_fake(value):
        yield from enumerate(value.shape)


def _is_whole_fake(value: Any) -> bool:
    return type(value) is FakeArray and value.view_seed is None


def growth(before: Amounts, after: Amounts) -> Amounts:
    return {k: x - before[k] for k, x in after.items() if x != before.get(k, x)}


def touch_pages(run: Run, amounts: Mapping[Any, float]) -> None:
    for buffer in run.memory.buffers:
        buffer.touch(max(0.0, amounts.get(("pages", id(buffer)), 0.0)))


def advance(run: Run, amounts: Mapping[Any, float], collected: Sequence[Variable]) -> None:
    touch_pages(run, amounts)
    done: set[int] = set()
    for variable in (*collected, *variables(run.is_own)):
        value, slot = variable.value, variable.slot
        if isinstance(variable.holder, tuple) and not isinstance(value, _CONTAINERS):
            continue
        if type(value) in _NUMBERS:
            _step(variable, amounts.get(("sum", *slot)), amounts.get(("product", *slot)))
        elif issubclass(type(value), _CONTAINERS) and id(value) not in done:
            done.add(id(value))
            if (count := round(amounts.get(("items", *slot), 0))) > 0 and value:
                _fill(run, variable, count)
        elif type(value) is np.ndarray or type(value) is FakeArray:
            more = [round(amounts.get((axis, *slot), 0)) for axis in range(value.ndim)]
            if any(more) and min(more) >= 0:
                variable.assign(_grown(run, value, more))


def _step(variable: Variable, term: float | None, log_of_factor: float | None) -> None:
    value = variable.value
    if term is not None and abs(value + term) < 2**62:
        variable.assign(
            type(value)(value + (term if isinstance(value, float | np.floating) else round(term)))
        )
    elif log_of_factor is not None and isinstance(value, float) and abs(log_of_factor) < 700:
        variable.assign(value * math.exp(log_of_factor))


def _fill(run: Run, variable: Variable, count: int) -> None:
    container = variable.value
    items = container.values() if isinstance(container, dict) else container
    last = [*islice(items if isinstance(items, set) else reversed(items), _ITEMS_SIZED)][::-1]
    seen: set[int] = set()
    sizes = [_bytes_of(x, seen) for x in last]
    held = run.memory.padded_containers.get(id(container))
    if held and held[1].touched > _BYTES_FOR_A_KEY * len(container) / 10:
        sizes = [0.0, *filter(None, sizes)]  # its repeated items stand for new ones
    each = sum(sizes[1:]) / len(sizes[1:]) if len(sizes) > 1 else sizes[0]
    if not isinstance(container, list | deque):
        each += _BYTES_FOR_A_KEY
        run.assume("keys", f"{variable.path} holds only the keys from the sampled iterations")
    elif len(container) + count > _MOST_ITEMS_ADDED:
        run.stop(
            f"the list {variable.path} would grow to {len(container) + count:,} items or more, "
            "which the dry run cannot hold"
        )
    else:
        each += 8
        alike = [x for x in last if getattr(x, "shape", 0) == getattr(last[-1], "shape", 0)]
        container.extend(islice(cycle(alike), count))
    size = each * count + (held[1].touched if held else 0.0)
    buffer = run.memory.new_buffer(Result(None, type(container).__name__, size))
    run.memory.padded_containers[id(container)] = container, buffer
    if type(item := last[-1]) is FakeArray and item.nbytes <= 2 * each < 4 * item.nbytes:
        buffer.result, buffer.place = item.buffer.result._replace(bytes=size), item.buffer.place
        buffer.copies = count + (held[1].copies if held else 0)
        del held
        run.memory.observe(entry=item.buffer.entry)


def _bytes_of(item: Any, seen: set[int], depth: int = 2) -> float:
    """Returns an item's bytes, without the objects that were seen in earlier items."""
    owner: Any = item.buffer if type(item) in FAKE_TYPES else item
    owner = item.base if type(item) is np.ndarray and item.base is not None else owner
    if id(owner) in seen or (type(item) is int and -5 <= item <= 256):
        return 0.0
    seen.add(id(owner))
    if type(item) in FAKE_TYPES:
        return float(max(owner.touched, 32))
    inner = item.values() if isinstance(item, dict) else item
    inner = (
        inner if isinstance(item, list | tuple | dict) else getattr(item, "__dict__", {}).values()
    )
    first = [*islice(inner, _ITEMS_SIZED * bool(depth))]
    share = sum(_bytes_of(x, seen, depth - 1) for x in first) / max(len(first), 1)
    return -(-sys.getsizeof(owner) // 16) * 16 + share * len(inner)


def _grown(run: Run, array: Any, more: Sequence[int]) -> Any:
    shape = tuple(x + y for x, y in zip(array.shape, more, strict=True))
    is_fake = type(array) is FakeArray
    spec = ArraySpec(
        shape, array.dtype, elements=array.elements if is_fake else elements.sample_of(array)
    )
    if not is_fake and spec.bytes <= run.largest_real:
        run.memory.count_as_the_scripts(spec.bytes - array.nbytes)
        return np.resize(array, shape).copy()
    buffer = run.memory.new_buffer(Result(shape, array.dtype.name, spec.bytes))
    buffer.elements = spec.elements
    return FakeArray(spec, buffer)
