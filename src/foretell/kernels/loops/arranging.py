"""Orders and merges the loops of boxes for their real strides, and builds their nests."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.bodies import Box
from foretell.kernels.loops.nest import Body, Form, Nest, Steps
from foretell.kernels.loops.scheduling import NEAR_STEPS, NestPricing, nested, with_general_strides
from foretell.support.lazy import np

Strides = Sequence[Sequence[int]]
"""Strides in bytes, by array and axis."""

_LARGEST_MINOR_SHARE = 0.1
"""Boxes with less of the work than this do not get code of their own."""


class Boxes(NamedTuple):
    """Boxes that share a body. Each table has one row for each box."""

    body: Body
    loops: tuple[int, ...]
    """The counters of the results, outermost first."""
    extents: Any
    """By counter."""
    starts: Any
    """Where each box starts along the outermost loop."""
    arrays: Any
    """By access, as are the offsets."""
    offsets: Any
    strides: Any
    """By access and counter."""

    def rows(self, chosen: Any) -> Boxes:
        return Boxes(self.body, self.loops, *[table[chosen] for table in self[2:]])

    @property
    def sizes(self) -> Any:
        return self.extents[:, self.loops].prod(axis=1, dtype=float)

    @property
    def item_bytes(self) -> list[int]:
        """The size of an element, by access. A POSITION's is 1."""
        values, found = self.body.values, [1] * self.arrays.shape[1]
        for value in values:
            if value.form is not Form.POSITION and value.access is not None:
                found[value.access] = DTYPE_BYTES[value.dtype]
        for store in self.body.stores:
            found[store.access] = DTYPE_BYTES[values[store.values[0]].dtype]
        return found


def tabled(boxes: Sequence[Box], strides: Strides, order: Sequence[int]) -> Boxes:
    """Collects boxes with one body into tables. `order` is the order of the results' loops."""
    offsets, steps = [], []
    for box in boxes:
        numbers = {counter: at for at, counter in enumerate(box.counters)}
        for array, index in box.elements:
            offset, along = 0, [0] * len(numbers)
            for position, stride in zip(index, strides[array] if array >= 0 else [1], strict=True):
                offset += position.offset * stride
                for counter, factor in position.terms:
                    along[numbers[counter]] += factor * stride
            offsets.append(offset)
            steps.append(along)
    count, accesses = len(boxes), len(boxes[0].elements)
    return Boxes(
        boxes[0].body,
        tuple(order),
        np.array([[x.extent for x in box.counters] for box in boxes], np.int64),
        np.array([box.starts[order[0]] for box in boxes], np.int64),
        np.array([[x.array for x in box.elements] for box in boxes], np.int64),
        np.array(offsets, np.int64).reshape(count, accesses),
        np.array(steps, np.int64).reshape(count, accesses, -1),
    )


def by_falling_stride(boxes: Boxes, counters: Sequence[int]) -> list[int]:
    """The counters, outermost first, in the memory order of the loads that depend on them all."""
    loads = [x.access for x in boxes.body.values if x.form is Form.LOAD]
    strides = abs(boxes.strides[boxes.sizes.argmax()][loads][:, counters])
    strides = strides[strides.all(axis=1)]
    if not len(strides):
        return list(counters)
    ranks = strides.argsort(axis=1, kind="stable").argsort(axis=1).sum(axis=0)
    return [counters[at] for at in (-ranks).argsort(kind="stable")]


def collapsed(boxes: Boxes) -> Boxes:
    """Merges two loops wherever every access is contiguous across them."""
    boxes = boxes._replace(
        extents=boxes.extents.copy(), strides=boxes.strides.copy(), starts=boxes.starts.copy()
    )
    reductions = {x.counters for x in boxes.body.values if x.counters}
    sharing = {x for x in reductions if x[0] in boxes.loops}
    joined = {x: _joined(boxes, by_falling_stride(boxes, x)) for x in sorted(reductions - sharing)}
    loops = _joined(boxes, boxes.loops, {x[0] for x in sharing})
    kept = [*loops, *[counter for x in joined.values() for counter in x]]
    joined |= {x: [counter for counter in x if counter in loops] for x in sharing}
    values = [
        x._replace(counters=tuple(map(kept.index, joined[x.counters]))) if x.counters else x
        for x in boxes.body.values
    ]
    return boxes._replace(
        body=boxes.body._replace(values=tuple(values)),
        loops=tuple(range(len(loops))),
        extents=boxes.extents[:, kept],
        strides=boxes.strides[:, :, kept],
    )


def _joined(boxes: Boxes, counters: Sequence[int], apart: Container[int] = ()) -> list[int]:
    """Merges loops in place, except those in `apart`, and returns the counters that remain."""
    extents, strides, kept = boxes.extents, boxes.strides, [counters[0]]
    for inner in counters[1:]:
        outer, length = kept[-1], extents[:, inner]
        runs_on = (strides[:, :, outer] == strides[:, :, inner] * length[:, None]).all(axis=1)
        if inner in apart or not (runs_on | (length == 1) | (extents[:, outer] == 1)).all():
            kept.append(inner)
            continue
        strides[length > 1, :, outer] = strides[length > 1, :, inner]
        extents[:, outer] *= length
        if outer == boxes.loops[0]:
            boxes.starts[:] *= length
    return kept


def variants(boxes: Boxes) -> Iterator[tuple[Nest, Boxes]]:
    """A nest for the largest box and all others that it fits, and so on. Minor boxes share one."""
    total = boxes.sizes.sum()
    while len(boxes.extents):
        is_minor = boxes.sizes.sum() < _LARGEST_MINOR_SHARE * total
        largest = boxes.rows([boxes.sizes.argmax()])
        nest = _nest(largest, common_steps(boxes if is_minor else largest))
        fitting = _fit(boxes, nest.accesses)
        yield nest, boxes.rows(fitting)
        boxes = boxes.rows(~fitting)


def common_steps(boxes: Boxes) -> list[Steps]:
    """For each access, the steps that all the boxes have in common."""
    widths = {store.access: len(store.values) for store in boxes.body.stores}
    found = []
    for access, size in enumerate(boxes.item_bytes):
        near = (0, widths[access]) if access in widths else (0, *NEAR_STEPS)
        steps: list[int | None] = []
        for strides in boxes.strides[:, access].T.tolist():
            step, rest = divmod(strides[0], size)
            steps.append(step if len({*strides}) == 1 and step in near and not rest else None)
        found.append(tuple(steps))
    return found


def _nest(largest: Boxes, accesses: Sequence[Steps]) -> Nest:
    nest = nested(largest.body.values, largest.body.stores, accesses, largest.loops)
    body = NestPricing(nest, largest.extents[0].tolist()).vectorized(nest.body)
    return with_general_strides(nest._replace(body=body))


def _fit(boxes: Boxes, accesses: Sequence[Steps]) -> Any:
    """For each box, whether it has the strides that the code assumes."""
    is_open = np.array([[step is None for step in steps] for steps in accesses])
    assumed = np.array([[step or 0 for step in steps] for steps in accesses])
    assumed *= np.array(boxes.item_bytes)[:, None]
    agrees = is_open | (boxes.strides == assumed) | (boxes.extents == 1)[:, None, :]
    return agrees.all(axis=(1, 2))


def reaches(boxes: Boxes, counters: Sequence[int]) -> tuple[Any, Any]:
    """By box and access, the first byte that these loops reach, and the one after the last."""
    spans = (boxes.strides * (boxes.extents - 1)[:, None, :])[:, :, counters]
    sizes = np.array(boxes.item_bytes)
    for store in boxes.body.stores:
        sizes[store.access] *= len(store.values)
    first = boxes.offsets + np.minimum(spans, 0).sum(axis=2)
    return first, boxes.offsets + np.maximum(spans, 0).sum(axis=2) + sizes
