"""Short pieces of real work, one for each rate in a machine profile."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from statistics import median
from time import perf_counter
from typing import NamedTuple

import numpy as np

from foretell import catalog
from foretell.backends.local import LocalBackend
from foretell.kernels.cplan import INPUT, CNode, CPlan, Layout, Template
from foretell.kernels.work import flops_per_row
from foretell.ops.operator import BareContext
from foretell.ops.threads import sharer
from foretell.ops.values import ArrayValue, ListValue, Value, describe
from foretell.ops.work import Pace, Serial
from foretell.runtime.resources import usable_bytes
from foretell.settings import Settings

_UNCACHED_BYTES = 2**27
_CACHED_ELEMENTS = 2**15
_PIECE_BYTES, _MOST_PIECES, _SLOW_PIECES, _SECONDS_FOR_PIECES = 2**25, 64, 5, 0.5
_CALLS = 300
_USUAL_CALLS_IN_A_PROBE = 3.3
"""Sorting and taking a median are each more work than the usual checked operator."""


class Probe(NamedTuple):
    amount: float
    """The amount of work, in the units of its rate."""
    run: Callable[[], object]
    beside: Serial | None = None
    """The work that it does at another pace."""


def probes(threads: int, folder: str | None) -> dict[str, Probe]:
    """The probes by name; one for a `Pace` is named by its value. `folder` is for files."""
    context = BareContext(Settings(threads=threads))
    found = _memory_probes(context) | _operator_probes(context)
    return found if folder is None else found | _file_probes(context, folder)


def _operator(
    context: BareContext, name: str, *given: Value, times: int = 1, serial: bool = False
) -> Probe:
    """A probe of one operator. Its work is counted by the operator's own cost rule, in flops or in
    serial steps, so that the two cannot drift apart."""
    operator = catalog.operator(name)
    operands = [*given, *[x.default for x in operator.parameters[len(given) :]]]
    kernel = operator.bind(context)
    result = kernel(*operands)
    work = operator.cost(describe(result), *map(describe, operands))
    main, beside = Serial(work.flops, work.pace), work.serial
    if serial and beside:
        main, beside = beside, main
    as_in_a_run = copy_context()
    if not work.shared:  # whose pace is that of one thread
        as_in_a_run.run(sharer.set, LocalBackend(context).share_out)
    probe = _repeated(times, main.steps, lambda: as_in_a_run.run(kernel, *operands))
    return probe._replace(beside=beside and beside._replace(steps=times * beside.steps))


def _small_steps(context: BareContext) -> Probe:
    tiny = np.ones((4, 4))
    given = {
        "+": (tiny, tiny),
        ">": (tiny, 0.5),
        "sum": (tiny,),
        "%*%": (tiny, tiny),
        "<index>": (tiny, 1, 2, None, None),
    }
    steps = [partial(catalog.operator(name).bind(context), *x) for name, x in given.items()]
    return _repeated(_CALLS, len(steps), lambda: [step() for step in steps])


def _repeated(times: int, amount: float, work: Callable[[], object]) -> Probe:
    def run() -> None:
        for _ in range(times):
            work()

    return Probe(times * amount, run)


def _summed(context: BareContext, *operators: str) -> tuple[CPlan, Callable[..., object]]:
    nodes = [CNode(INPUT, Layout.ROWS)]
    nodes += [CNode(name, Layout.ROWS, inputs=(at,)) for at, name in enumerate(operators)]
    nodes.append(CNode("sum", Layout.TOTAL, inputs=(len(operators),)))
    cplan = CPlan(Template.CELL, tuple(nodes), (len(nodes) - 1,))
    return cplan, LocalBackend(context).prepare(cplan)


def _memory_probes(context: BareContext) -> dict[str, Probe]:
    size = int(min(_UNCACHED_BYTES, usable_bytes() / 8))
    large, small = np.full((size // 8, 1), 0.5), np.full(_CACHED_ELEMENTS, 0.5)
    first, second = np.split(large[: len(large) // 2 * 2], 2)
    _, scan = _summed(context, "abs")
    heavy, compute = _summed(context, "exp", "log")
    return {
        "cache": _repeated(200, 2 * small.nbytes, lambda: np.abs(small, out=small)),
        "one thread": Probe(1.5 * size, lambda: np.maximum(first, second, out=second)),
        "all threads": _repeated(3, size, lambda: scan(large)),
        "fused": Probe(size // 8 * flops_per_row(heavy), lambda: compute(large)),
        "used pages": Probe(size, lambda: large.fill(0.5)),
        "fresh pages": Probe(size, lambda: np.empty(size // 8).fill(0.5)),
    }


def _operator_probes(context: BareContext) -> dict[str, Probe]:
    import scipy.sparse

    generator = np.random.default_rng(0)
    side = int(700 * min(context.settings.thread_count, 32) ** (1 / 3))
    square, tiny = generator.random((side, side)), np.ones((4, 1))
    rows, each = 50_000, 20
    columns = np.sort(generator.integers(0, rows, (rows, each), np.int32)).ravel()
    starts = np.arange(0, rows * each + 1, each, dtype=np.int32)
    graph = scipy.sparse.csr_array((np.ones(rows * each), columns, starts), (rows, rows))
    images, filters = generator.random((24, 8 * 32 * 32)), generator.random((16, 8 * 3 * 3))
    layout = [ListValue(x) for x in ((1, 1), (1, 1), (24, 8, 32, 32), (16, 8, 3, 3))]
    middle, order = (catalog.operator(name).bind(context) for name in ("median", "order"))
    return {
        Pace.BLAS.value: _operator(context, "%*%", square, square.copy()),
        Pace.LAPACK.value: _operator(context, "inv", square),
        Pace.PANELS.value: _operator(
            context, "np.linalg.eigvalsh", ArrayValue(square[:400, :400]), serial=True
        ),
        Pace.WINDOWS.value: _operator(
            context, "conv2d", images, filters, *layout, times=4, serial=True
        ),
        "small step": _small_steps(context),
        Pace.VECTOR.value: _operator(context, "sum", square[:64], times=100),
        Pace.FUNCTION.value: _operator(context, "np.log1p", ArrayValue(square[:64]), times=20),
        Pace.IRREGULAR.value: _operator(context, "%*%", graph, np.ones((rows, 1)), times=4),
        Pace.RANDOM.value: _operator(context, "rand", 3000, 1000, 0.0, 1.0, 1.0, "uniform", 1),
        "checked call": _repeated(
            _CALLS, _USUAL_CALLS_IN_A_PROBE, lambda: middle(order(tiny, 1, False, True), None)
        ),
    }


def _file_probes(context: BareContext, folder: str) -> dict[str, Probe]:
    generator = np.random.default_rng(0)
    numbers, elements = generator.normal(size=(15_000, 20)), np.ones((2**11, 2**10))
    text, binary = os.path.join(folder, "read.csv"), os.path.join(folder, "cells.npy")
    _operator(context, "write", np.tile(numbers.round(8), (4, 1)), text, "csv")
    return {
        Pace.PARSE.value: _operator(context, "read", text, "csv"),
        Pace.FORMAT.value: _operator(
            context, "write", numbers, os.path.join(folder, "written.csv"), "csv"
        ),
        Pace.WRITE.value: _operator(context, "write", elements, binary, "npy"),
        Pace.READ.value: _operator(context, "read", binary, "npy"),
    }


def idle_page_bandwidth() -> float:
    """Allocates memory piece by piece, up to a limit on size and time, and times the slowest."""
    held, times = list[object](), [0.0]
    most = min(_MOST_PIECES, usable_bytes() / 8 / _PIECE_BYTES)
    while len(held) < max(most, _SLOW_PIECES) and sum(times) < _SECONDS_FOR_PIECES:
        start = perf_counter()
        held.append(np.ones(_PIECE_BYTES, np.uint8))
        times.append(perf_counter() - start)
    return _PIECE_BYTES / median(sorted(times[1:])[-_SLOW_PIECES:])
