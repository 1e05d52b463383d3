"""What runs on a worker."""

from __future__ import annotations

import pickle
import threading
import traceback
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import cycle
from typing import Any, NamedTuple, NoReturn

import numpy as np
from distributed import get_worker
from threadpoolctl import ThreadpoolController

from foretell import catalog
from foretell.backends.blocks.dask.block_cache import CachedBlock, size_of
from foretell.backends.blocks.dask.packing import Unpacker
from foretell.blocked.store import GATHER, KEEP
from foretell.blocked.thunks import compact, evaluate, to_send
from foretell.errors import ForetellError, InternalError
from foretell.ops.operator import Kernel
from foretell.ops.values import (
    ListValue,
    Matrix,
    Value,
    holds_elements,
    is_array,
    is_dense,
    is_sparse,
)
from foretell.runtime.parfor_plan import held_output
from foretell.settings import Settings

_FAILED_RUNS_REMEMBERED = 64

_warnings: ContextVar[list[str]] = ContextVar("warnings")
_failures: dict[str, tuple[int, Exception]] = {}
"""For each run, its first task that failed on this worker. Later ones need not be computed."""


class RunOptions(NamedTuple):
    """What the tasks of one run have in common."""

    run: str
    settings: bytes
    outputs: Sequence[str]
    room: float
    """The memory for one worker's stored blocks."""


class Outcome:
    """The values of each thunk in a bundle, in order. The first has the bundle's reductions.

    Errors travel as values, so that the first in order is the one that is raised.
    """

    def __init__(
        self, values: Sequence[Any], warnings: Sequence[str] = (), error: Exception | None = None
    ) -> None:
        self.values = values
        self.warnings = warnings
        self.error = error
        self._maker: int | None = threading.get_ident()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_maker": None}

    def __sizeof__(self) -> int:
        """Dask asks on the task's thread for the cost of moving it, and on another whether to spill
        it. A block on disk counts for the first, but not for the second."""
        to_move = threading.get_ident() == self._maker
        kept = (
            x.size if to_move else x.resident_bytes for x in self.values if type(x) is CachedBlock
        )
        return sum(kept) + sum(size_of(x) for x in self.values if holds_elements(x))


class DenseOutcome(Outcome):
    """Only dense blocks were stored, with no warning. Dask sends the driver this type for free."""


class WorkerContext:
    """The context of all tasks with the same settings, so that they can share kernels."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def warn(self, text: str) -> None:
        _warnings.get([]).append(text)

    def print(self, text: str) -> None:
        held = held_output.get()
        assert held is not None, "only the iterations of a parfor print"
        held.append(text)

    def call(self, scope: str, name: str, arguments: ListValue) -> NoReturn:
        raise InternalError(f"a task on a worker tried to call {name}")


@lru_cache(maxsize=16)
def _context(settings: bytes) -> WorkerContext:
    # Dask runs a task on each of the worker's threads, so each task gets one thread.
    return WorkerContext(pickle.loads(settings).replace(threads=1))


@cache
def _limit_blas() -> None:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    ThreadpoolController().limit(limits=1, user_api="blas")


def _attempt(work: Callable[[], Sequence[Any]]) -> Outcome:
    warnings: list[str] = []
    _warnings.set(warnings)
    try:
        with np.errstate(all="ignore"):
            return Outcome(work(), warnings)
    except Exception as error:
        return Outcome((), warnings, _portable(error))


def _portable(error: Exception) -> Exception:
    """A picklable copy of the error, without a traceback that would keep blocks in memory."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    if not isinstance(copy, ForetellError):
        copy.add_note(f"on {get_worker().address}:\n{''.join(traceback.format_exception(error))}")
    return copy


def _fetch(handle: tuple[Outcome, int], rows: slice) -> Matrix:
    outcome, position = handle
    kept = outcome.error or outcome.values[position]
    if isinstance(kept, Exception):  # the block was lost or moved, and storing it again failed
        raise _portable(kept)
    return kept.rows(rows)


def block(packed_options: bytes, number: int, payload: bytes, *needs: Any) -> Outcome:
    options: RunOptions = pickle.loads(packed_options)
    first, error = _failures.get(options.run, (number, None))
    if first < number:
        return Outcome((), error=error)

    def work() -> list[Any]:
        _limit_blas()
        context, values = _context(options.settings), list[Any]()
        for thunk in Unpacker(payload, needs, context).load():
            _add(evaluate(thunk, context, _fetch), values, options)
        return values

    outcome = _attempt(work)
    if outcome.error is not None:
        if len(_failures) >= _FAILED_RUNS_REMEMBERED:
            _failures.clear()
        _failures[options.run] = number, outcome.error
    elif list(options.outputs) == [KEEP] and not outcome.warnings:
        are_dense = all(x.piece.is_dense for x in outcome.values)
        return DenseOutcome(outcome.values) if are_dense else outcome
    return outcome


def _add(results: Sequence[Value], values: list[Any], options: RunOptions) -> None:
    is_first = not values
    for at, (result, output) in enumerate(zip(map(compact, results), options.outputs, strict=True)):
        if output == KEEP:
            values.append(CachedBlock(result, options.room))
        elif output == GATHER or is_first:
            values.append(to_send(result))
        else:
            values[at] = _combiner(output, options)(values[at], result)
            values.append(None)


def _combiner(output: str, options: RunOptions) -> Kernel:
    return catalog.operator(output).bind(_context(options.settings))


def picked(wanted: Sequence[bool], outcome: Outcome) -> Outcome:
    """The outcome with only some of its values. `wanted` has an entry for each output."""
    values = [x if is_wanted else None for x, is_wanted in zip(outcome.values, cycle(wanted))]
    return Outcome(values, outcome.warnings, outcome.error)


def combined(packed_options: bytes, *parts: Outcome) -> Outcome:
    options: RunOptions = pickle.loads(packed_options)

    def total(position: int, output: str) -> Value:
        if output in (KEEP, GATHER):
            return None
        combine = _combiner(output, options)
        value = usable(parts[0].values[position])
        for part in parts[1:]:
            value = combine(value, usable(part.values[position]))
        return value

    error = next((x.error for x in parts if x.error), None)
    outcome = Outcome((), error=error)
    if error is None:
        outcome = _attempt(lambda: [total(*x) for x in enumerate(options.outputs)])
    outcome.warnings = list(dict.fromkeys(y for x in (*parts, outcome) for y in x.warnings))
    return outcome


def usable(value: Value) -> Value:
    """The value, or a copy: an array from a message may be read-only or misaligned."""
    if is_sparse(value):
        return value.copy()
    elements = value.array if is_array(value) else value
    is_odd = is_dense(elements) and not (elements.flags.aligned and elements.flags.writeable)
    return value.copy() if is_odd else value


def reports(keys: Sequence[Any], dask_worker: Any) -> dict[Any, Outcome]:
    """For the outcomes on this worker: the Piece of each stored block, without a handle."""

    def report(outcome: Outcome) -> Outcome:
        sizes = [x.piece if type(x) is CachedBlock else None for x in outcome.values]
        failed = (x for x in outcome.values if isinstance(x, Exception))
        return Outcome(sizes, outcome.warnings, outcome.error or next(failed, None))

    held = dask_worker.data
    return {key: report(held[key]) for key in keys if key in held}
