"""Builds sample inputs: the operands of a call at the smaller lengths of a sizing."""

from __future__ import annotations

import copy
import gzip
import operator
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.scripts.dry_run.sampling.sizing import LONGEST_KEPT, Sizing
from foretell.frontends.scripts.dry_run.text_files import line_count
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import Call, leaves, mapped
from foretell.frontends.scripts.dry_run.values.fake_arrays import BINARY
from foretell.frontends.scripts.dry_run.values.objects import arrays_in, shape_of
from foretell.frontends.scripts.dry_run.values.specs import Access, ArraySpec

_READING = re.compile("read|load|from|scan", re.IGNORECASE)
_LEAST_FILE_BYTES = 4e6
_NO_LENGTHS = re.compile("seed|state|dpi|axis")
_IN_PLACE = [vars(operator)[f"__i{name}__"] for name in BINARY]
_CHANGING = (operator.setitem, operator.delitem, operator.call, setattr, *_IN_PLACE)
_MOST_BYTES_KEPT = 100e6


class Ran(NamedTuple):
    result: Any
    receiver: Any
    """The first operand, as the call left it."""
    sizing: Sizing
    """Includes the lengths of the objects that the operands were made from."""


class Source:
    """A call whose operands are outlines, factories, files and real values."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.factories = [x for x in call.leaves() if type(x) is Factory]
        self.derived: frozenset[int] = frozenset(
            n
            for x in self.factories
            for n in (*(x.shape or ()), *x.source.derived)
            if n not in x.source.lengths
        )
        """The lengths that follow from the data, such as a table's rows after a filter."""
        options = [x for name, x in call.kwargs.items() if not _NO_LENGTHS.search(name)]
        found = {n for x in leaves((call.args, options)) for n in _lengths_of(x)}
        self.lengths: frozenset[int] = frozenset(found - self.derived)
        """The lengths that a sizing chooses."""
        self.smallest: Sizing = {}
        """The smallest sizing at which the call has worked."""

    def elements_at(self, sizing: Sizing) -> float:
        """Returns the number of elements in the largest operand at this sizing."""
        dense = (
            x
            for x in self.call.leaves()
            if not hasattr(x.kind if type(x) is Factory else type(x), "nnz")
        )
        kept = {x: x for x in range(LONGEST_KEPT + 1)} | sizing
        counts = (prod(kept.get(n, 1) for n in shape_of(x) or ()) for x in dense)
        return max(*counts, *sizing.values(), 1, 1)


class Factory:
    """The recipe for building one fake object for real, at any sizing."""

    def __init__(self, source: Source, pick: Callable[[Ran], Any], kind: type, shape: Any) -> None:
        self.source, self.pick, self.kind = source, pick, kind
        self.shape: tuple[int, ...] | None = shape


class Table(NamedTuple):
    """A large file of rows."""

    path: str
    rows: int


def table_for(call: Call, value: Any) -> Table | None:
    if not isinstance(value, str | os.PathLike) or not _READING.search(call.name):
        return None
    if not os.path.isfile(path := os.fspath(value)) or os.path.getsize(path) < _LEAST_FILE_BYTES:
        return None
    if path.endswith(".parquet"):
        from pyarrow import parquet

        return Table(path, parquet.read_metadata(path).num_rows)
    return Table(path, rows) if (rows := line_count(path)) else None


def _lengths_of(value: Any) -> Iterator[int]:
    if type(value) is Factory:
        yield from value.source.lengths
    elif type(value) is Table:
        yield value.rows
    elif type(value) is int or isinstance(value, np.integer):
        yield abs(int(value))
    elif type(value) in (list, tuple, range):
        yield len(value)
        yield from (
            (n for x in leaves(value[0]) if type(x) is not int for n in _lengths_of(x))
            if value
            else ()
        )
    else:
        yield from shape_of(value) or ()


def may_change_receiver(call: Call) -> bool:
    function = call.function
    function = function.then if type(function) is Access else function
    return bool(call.args) and function in _CHANGING


def with_copied_receiver(call: Call) -> Call:
    if may_change_receiver(call) and type(call.args[0]) not in (ArraySpec, Factory, np.ndarray):
        with suppress(Exception):  # an open file cannot be copied
            return call._replace(args=(copy.deepcopy(call.args[0]), *call.args[1:]))
    return call


class SampleInputs:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._kept: dict[Any, tuple[Ran, float]] = {}
        self._files: dict[Table, str] = {}
        self.are_definite = False
        """Whether square matrices are made symmetric and positive definite."""

    def call_at(
        self, source: Source, sizing: Sizing, *, copies: bool = True
    ) -> tuple[Call, Sizing]:
        """Builds the call at a sizing. Also returns that sizing, extended by the derived
        lengths."""
        sizing = {x: sizing.get(x, x) for x in source.lengths}
        made: dict[int, Any] = {}
        for factory in sorted(source.factories, key=lambda x: max(x.source.lengths, default=0)):
            value = made[id(factory)] = factory.pick(ran := self._ran(factory.source, sizing))
            own = dict(zip(factory.shape or (), shape_of(value) or (), strict=False))
            sizing = own | {k: x for k, x in ran.sizing.items() if k not in own} | sizing

        def sample_input(value: Any) -> Any:
            if id(value) not in made:
                made[id(value)] = self._shrunk(value, sizing, len(made))
            return made[id(value)]

        call = source.call
        options = {
            k: x if _NO_LENGTHS.search(k) and type(x) is int else mapped(sample_input, x)
            for k, x in call.kwargs.items()
        }
        args = mapped(sample_input, call.args)
        built = Call(call.function, args, options)
        return with_copied_receiver(built) if copies else built, sizing

    def any_of(self, factory: Factory) -> Any:
        return factory.pick(self._ran(factory.source, factory.source.smallest))

    def keep(self, source: Source, sizing: Sizing, ran: Ran, size: float) -> None:
        if not isinstance(ran.result, Iterator):
            self._kept[_key(source, sizing)] = ran, size
        self.shrink_to(_MOST_BYTES_KEPT)

    def shrink_to(self, size: float) -> None:
        """Evicts cached results, the largest first, but never the newest."""
        while len(self._kept) > 1 and sum(x for _, x in self._kept.values()) > size:
            del self._kept[max([*self._kept][:-1], key=lambda x: self._kept[x][1])]

    def _ran(self, source: Source, sizing: Sizing) -> Ran:
        if (kept := self._kept.get(_key(source, sizing))) is not None:
            return kept[0]
        call, completed = self.call_at(source, sizing)
        ran = Ran(call.run(), call.args[0] if may_change_receiver(call) else None, completed)
        self.keep(source, sizing, ran, sum(x.nbytes for x in arrays_in(ran)))
        return ran

    def _shrunk(self, value: Any, sizing: Sizing, seed: int) -> Any:
        kind = type(value)
        if kind is ArraySpec:
            return self._array(value, sizing, seed)
        if kind is Table:
            return self._head(Table(value.path, sizing.get(value.rows, value.rows)), value.rows)
        if kind is int or isinstance(value, np.integer):
            return kind(sizing.get(abs(int(value)), abs(value)) * (-1 if value < 0 else 1))
        if kind in (list, tuple, range):
            head, made = value[: sizing.get(len(value))], dict[int, Any]()
            if (
                kind is range
                or not head
                or all(type(x) in (int, float, str) for x in leaves(head[0]))
            ):
                return head
            for item in head:
                if id(item) not in made:
                    made[id(item)] = mapped(
                        lambda x: x if type(x) is int else self._shrunk(x, sizing, seed), item
                    )
            return kind(made[id(x)] for x in head)
        shape = shape_of(value) or ()
        key = tuple(slice(sizing.get(x, x)) for x in shape)
        if all(x.stop == n for x, n in zip(key, shape, strict=True)):
            return value.copy("K") if kind is np.ndarray else value
        if isinstance(value, np.ndarray):
            return _within(value[key].copy("K"), sizing)
        if hasattr(value, "tocsr"):
            return value.tocsr()[key].asformat(value.format)
        return getattr(value, "iloc", value)[key if len(key) > 1 else key[0]]

    def _array(self, spec: ArraySpec, sizing: Sizing, seed: int) -> Any:
        shape = [sizing.get(x, x) for x in spec.shape]
        if not shape:
            value = spec.elements[elements.COUNT // 2]
            return value.item() if spec.is_weak else value
        order = np.argsort(
            [-abs(x) for x in spec.strides or ()] or range(len(shape)), kind="stable"
        )
        array = elements.filled(_within(spec.elements, sizing), [shape[at] for at in order], seed)
        array = array.transpose(np.argsort(order))
        if (
            self.are_definite
            and len(shape) == 2
            and shape[0] == shape[1]
            and array.dtype.kind == "f"
        ):
            array = np.nan_to_num(array + array.T)
            np.fill_diagonal(array, np.abs(array).sum(1) + 1)
        return array

    def _head(self, head: Table, rows: int) -> str:
        if head.rows == rows:
            return head.path
        if head not in self._files:
            name = f"{len(self._files)}-{os.path.basename(head.path)}"
            path = self._files[head] = os.path.join(self._folder, name)
            _copy_head(head, path)
        return self._files[head]


def _key(source: Source, sizing: Sizing) -> Any:
    return source, *[sizing.get(x, x) for x in sorted(source.lengths)]


def _within(values: Any, sizing: Sizing) -> Any:
    """Scales integers that look like positions on a shrunk axis, so that they stay in range."""
    if values.dtype.kind not in "iu" or not values.size or values.min() < 0:
        return values
    most = int(values.max())
    length = min((x for x in sizing if x >= most), default=0)
    if not length or sizing[length] > most or most < length // 2:
        return values
    return (values * (sizing[length] / length)).astype(values.dtype)


def _copy_head(head: Table, path: str) -> None:
    if path.endswith(".parquet"):
        from pyarrow import Table as ArrowTable
        from pyarrow import parquet

        batch = next(parquet.ParquetFile(head.path).iter_batches(head.rows))
        parquet.write_table(ArrowTable.from_batches([batch]), path)
    elif path.endswith(".gz"):
        with gzip.open(head.path) as packed, gzip.open(path, "wb", 1) as packed_copy:
            packed_copy.writelines(islice(packed, head.rows))
    else:
        with open(head.path, "rb") as text, open(path, "wb") as text_copy:
            text_copy.writelines(islice(text, head.rows))
