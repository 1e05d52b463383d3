"""The store's contract, on real workers."""

import gc
import time
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client

import foretell as ft
from foretell.backends.blocks.dask.access import connect, survey
from foretell.backends.blocks.dask.totals import grouped_by_holder
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import GATHER, KEEP, Capacity
from foretell.blocked.thunks import Call, Given, Shared

ELEMENTS = np.random.default_rng(0).random((2000, 50))


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


def store_of(client, cache_bytes=1e9, warn=None):
    context = SimpleNamespace(settings=ft.Settings(cluster=client), warn=warn)
    return connect(context, Capacity(1e8, 1e7, 170, 2, cache_bytes, 2, 2e9, 4))


def sent_keys(client):
    return client.run_on_scheduler(
        lambda dask_scheduler: {x for x in dask_scheduler.tasks if x[0].startswith("sent")}
    )


def test_a_survey_finds_the_workers(cluster):
    assert survey(ft.Settings(cluster=cluster)) == (2, 1, 2e9, True)


@pytest.mark.parametrize("cache_bytes", [0, 1e9])
@pytest.mark.parametrize(
    "matrix", [ELEMENTS, sp.csr_array(ELEMENTS * (ELEMENTS < 0.1))], ids=["d", "s"]
)
def test_kept_blocks_come_back_and_can_move(matrix, cache_bytes, client):
    kept = Blocked.of(store_of(client, cache_bytes), matrix).kept()
    assert (kept.collected() != matrix).sum() == 0
    (whole,) = kept.store.run([Call(lambda x: (x,), kept.rows(3, 1999))], [GATHER])[0]
    assert (whole != matrix[3:1999]).sum() == 0


@pytest.mark.parametrize("weight", [8, 30_000, np.inf])
@pytest.mark.parametrize("count", [1, 2, 31])
def test_outputs_of_all_kinds_keep_their_order(count, weight, client):
    def task(at):
        return np.full((at + 1, 2), float(at)), at, f"{at} "

    store, tasks = store_of(client), [Call(task, at).with_sizes(weight) for at in range(count)]
    pieces, gathered, joined = store.run(tasks, [KEEP, GATHER, "+"])
    assert [x.shape for x in pieces] == [(at + 1, 2) for at in range(count)]
    elements = Blocked.of_pieces(store, pieces).collected()[:, 0]
    assert list(elements) == [at for at in range(count) for _ in range(at + 1)]
    assert gathered == list(range(count))
    assert joined.split() == list(map(str, range(count)))


def test_light_blocks_share_tasks_and_heavy_ones_do_not(client):
    def futures(matrix):
        return {x.handle.future.key for x in Blocked.of(store_of(client), matrix).kept().pieces}

    assert len(futures(ELEMENTS[:, :1])) == 2
    assert len(futures(ELEMENTS)) == 12


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
def test_small_blocks_are_fetched_once_and_each_reader_has_its_own(kind, client):
    def tasks_so_far():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    matrix = kind(ELEMENTS[:400, :20] * (ELEMENTS[:400, :20] < 0.1))
    kept = Blocked.of(store_of(client), matrix).kept()
    for block in kept.blocks():
        block *= 0
    before = tasks_so_far()
    assert (kept.collected() != matrix).sum() == 0
    assert tasks_so_far() == before


def test_a_loop_of_small_passes_leaves_the_scheduler_few_groups_to_look_through(client):
    def groups():
        return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.task_groups))

    before, kept = groups(), Blocked.of(store_of(client), ELEMENTS[:9]).kept()
    for _ in range(10):
        kept = Blocked(kept.store, kept.info, kept.rows, sources=[kept]).kept()
    assert groups() <= before + 1


def test_small_totals_take_a_task_for_each_worker_and_keep_the_blocks_order(client):
    def tasks_so_far():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def totals(block):
        return f"{block[0, 0]} ", float(block.max())

    kept = Blocked.of(store_of(client), ELEMENTS).kept()
    blocks, before = [kept.rows(x.start, x.stop) for x in kept.ranges()], tasks_so_far()
    tasks = [Call(totals, x).with_sizes(np.inf, 99) for x in blocks]
    firsts, largest = kept.store.run(tasks, ["+", "pmax"])
    assert list(map(float, firsts.split())) == [ELEMENTS[x.start, 0] for x in kept.ranges()]
    assert largest == ELEMENTS.max()
    assert tasks_so_far() - before <= 3 < len(tasks)


def test_groups_stay_on_their_workers_and_fill_their_threads():
    holders = {at: ["a"] if at < 20 else ["b"] for at in range(23)} | {23: ["a", "b"], 24: []}
    groups = grouped_by_holder(range(25), holders, threads=2)
    assert groups == [*[list(range(x, 20, 4)) for x in range(4)], [20, 22], [21, 23], [24]]


def test_blocks_do_not_travel_for_their_sizes_or_totals(client):
    def received():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    before = received()
    tasks = [Call(lambda: (np.ones((1000, 250)), 1.0)) for _ in range(12)]
    assert store_of(client, 0).run(tasks, [KEEP, "+"])[1] == 12
    assert received() - before < 1e6


@pytest.mark.parametrize("weight", [8, np.inf])
def test_warnings_and_the_first_error_reach_the_driver(weight, client):
    def task(context, at):
        context.warn(f"from {at}")
        time.sleep(0.2 * (at == 1))
        if at:
            raise ft.ShapeError(f"block {at}")
        return (np.float64(1) / 0,)

    warned = []
    tasks = [Call(task, Given.CONTEXT, at).with_sizes(weight) for at in range(9)]
    with pytest.raises(ft.ShapeError, match="block 1"):
        store_of(client, warn=warned.append).run(tasks, ["+"])
    assert warned[0] == "from 0"


def test_a_shared_value_and_an_input_are_sent_once(client):
    inputs = [ELEMENTS.copy()]
    store, before = store_of(client), sent_keys(client)
    store.hold(inputs)

    def total():
        tasks = [Call(lambda x: (float(x.sum()),), Shared(inputs[0])) for _ in range(6)]
        return store.run(tasks, ["+"])[0]

    assert total() == total() == pytest.approx(6 * ELEMENTS.sum())
    assert len(sent_keys(client) - before) == 1
    store.hold(inputs)  # another run, before which the caller changed it
    inputs[0][:] = 1
    assert total() == 6 * ELEMENTS.size


def test_a_program_sees_changes_to_its_input(client):
    text = "s = 0; for (i in 1:3) s = s + sum(X * i + s * 0)"
    options = {
        "inputs": {"X": ELEMENTS},
        "outputs": ["s"],
        "execution": "distributed",
        "cluster": client,
    }
    program, elements = ft.compile(text, **options), ELEMENTS.copy()
    for _ in range(2):
        assert program.run(X=elements)["s"] == pytest.approx(6 * elements.sum())
        elements += 1


def test_a_cached_plan_leaves_no_input_on_the_workers(client):
    before = sent_keys(client)
    total = ft.asarray(ELEMENTS).sum().compute(execution="distributed", cluster=client)
    assert total == pytest.approx(ELEMENTS.sum())
    deadline = time.monotonic() + 20
    while sent_keys(client) - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not sent_keys(client) - before


def test_workers_let_go_of_blocks(client):
    kept = Blocked.of(store_of(client), ELEMENTS).kept()
    keys = {x.handle.future.key for x in kept.pieces}

    def held():
        return keys & {key for some in client.has_what().values() for key in some}

    assert held() == keys
    del kept
    gc.collect()
    deadline = time.monotonic() + 30
    while held() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not held()
