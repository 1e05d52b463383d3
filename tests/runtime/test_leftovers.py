"""A process that runs many different programs keeps nothing of them, but in bounded caches."""

import gc
import sys
import threading
import tracemalloc
from collections import Counter
from random import Random

import numpy as np
import pytest

import foretell as ft
from foretell.frontends.arrays import evaluation
from foretell.runtime.reuse.cache import CACHE
from tests.support.programs import ProgramMaker

PLANS = [
    *[{}, {"optimize": False}, {"fusion": "always"}, {"lineage": True}, {"reuse": True}],
    {"execution": "streamed", "block_rows": 16},
]


def run_programs(seed, plan):
    maker = ProgramMaker(Random(seed), special_values=False, sparse=False)
    text = maker.program()
    ft.compile(text, inputs=maker.inputs, outputs=maker.outputs, **plan).explain(analyze=True)
    with pytest.raises(ft.ScriptError, match="cannot multiply"):
        ft.compile(f"X = matrix(1, {seed + 3}, 2)\nprint(sum(X %*% X))").run()
    elements = np.ones((seed + 1, 2))
    ft.jit(lambda x: (x * seed).sum(axis=0))(elements)
    (ft.asarray(elements) + seed).sum().compute()


def empty_bounded_caches():
    modules = [x for name, x in list(sys.modules.items()) if name.startswith("foretell.")]
    for member in (x for module in modules for x in list(vars(module).values())):
        if "cache_info" in vars(type(member)) and member.cache_info().maxsize is not None:
            member.cache_clear()
    CACHE.shrink(0)


def test_programs_leave_no_objects_and_no_threads(monkeypatch):
    monkeypatch.setattr(evaluation, "_MOST_PLANS", 2)
    monkeypatch.setattr(evaluation, "_entries", {})
    objects, threads = [], []
    gc.freeze()  # so that only what is made from now on is searched and counted
    try:
        for turn in range(4):
            for seed, plan in enumerate(PLANS, turn * len(PLANS)):
                run_programs(seed, plan)
            empty_bounded_caches()
            gc.collect()
            objects.append(Counter(map(type, gc.get_objects())))
            threads.append(threading.active_count())
    finally:
        gc.unfreeze()
    # A leak shows in every round, and the loading of a module in just one.
    ours = [x for x in objects[-1] if str(x.__module__).startswith("foretell")]
    assert ours
    assert [x for x in ours if min(np.diff([count[x] for count in objects])) > 0] == []
    assert min(np.diff(threads)) <= 0


@pytest.mark.parametrize("failing", ["stop('no')", "print(X[sum(X), 1])"])
def test_an_error_holds_none_of_the_runs_matrices(failing):
    text = f"X = rand(rows=2000, cols=1000)\nif (sum(X) > 0) {failing}\nprint(max(X))"
    program = ft.compile(text, fusion="never")
    tracemalloc.start()
    try:
        with pytest.raises(ft.ScriptError) as kept:
            program.run()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept.value.location.line == 2
    assert held < 8e6 < 16e6 < peak
