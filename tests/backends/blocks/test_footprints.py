"""What strategies move, rewrite and hold."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.backends.blocks.disk import StreamingStore
from foretell.backends.blocks.strategies import transposes
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Capacity
from foretell.ops.values import describe
from tests.backends.blocks.running import by_rows, on_blocks, with_defaults
from tests.support.operators import RecordingContext, assert_same


class WatchedStore(StreamingStore):
    def __init__(self, block_bytes):
        super().__init__(RecordingContext(), Capacity(8 * block_bytes, block_bytes))
        self.tasks, self.largest = 0, 0.0

    def _take(self, values, *others):
        self.tasks += 1
        self.largest = max(self.largest, sum(describe(x).bytes for x in values))
        super()._take(values, *others)


def test_a_shuffle_takes_a_few_tasks_for_each_block():
    store, elements = WatchedStore(8 * 600), np.random.default_rng(0).random((300, 300))
    assert_same(by_rows(transposes.transposed(Blocked.of(store, elements))), elements.T.copy())
    assert store.tasks <= 6 * 150
    assert store.largest <= 2 * store.capacity.block_bytes


def test_a_shuffle_of_several_rounds(make_store):
    elements = np.random.default_rng(0).random((3, 18))
    actual = transposes.transposed(Blocked.of(make_store(1), elements))
    assert_same(by_rows(actual), elements.T.copy())
    assert_same(actual.collected(), elements.T.copy())


def test_readers_of_a_transpose_need_no_shuffle(monkeypatch):
    monkeypatch.delattr(transposes, "_shuffled")
    text = "T = t(X)\na = T %*% X\nb = t(T)\nc = rowSums(T * 2)\nd = var(T)\ne = T[2:3, 5:9]"
    given = {"inputs": {"X": np.random.default_rng(0).random((20, 4))}, "outputs": list("abcde")}
    settings = ft.Settings(execution="streamed", block_rows=3, optimize=False)
    actual = ft.compile(text, settings=settings, **given).run()
    for name, expected in ft.compile(text, **given).run().items():
        assert_same(actual[name], expected)


def test_a_transposed_vector_does_not_turn_a_large_matrix(monkeypatch):
    shuffled, shuffle = [], transposes._shuffled
    monkeypatch.setattr(
        transposes, "_shuffled", lambda *x: shuffled.append(x[0].shape) or shuffle(*x)
    )
    inputs = {"X": np.ones((20, 4)), "v": np.arange(20.0)[None, :]}
    settings = ft.Settings(execution="streamed", block_rows=3, optimize=False)
    program = ft.compile("s = sum((X + 1) * t(v))", inputs=inputs, outputs=["s"], settings=settings)
    assert program.run()["s"] == 8 * 190
    assert (20, 4) not in shuffled


def test_assigning_a_row_rewrites_one_block():
    store, elements = WatchedStore(8 * 40), np.zeros((100, 4))
    matrix = Blocked.of(store, elements.copy()).kept()
    store.tasks = 0
    for row in range(1, 101, 7):
        (matrix,) = on_blocks(store, "<assign>", "", [matrix, row + 0.0, row, None, None, None])
        matrix = matrix.kept()
        elements[row - 1] = row
    assert store.tasks == 15
    assert_same(matrix.collected(), elements)


def test_blocks_of_a_huge_sparse_matrix_stay_sparse():
    store, side = WatchedStore(4000), 10_000
    (zeros,) = on_blocks(store, "<matrix>", "", [0.0, side, side])
    (changed,) = on_blocks(store, "<assign>", "", [zeros, 2.0, 1, 50, 7, None])
    assert changed.collected().sum() == 100
    assert store.largest <= 2 * store.capacity.block_bytes


@pytest.mark.parametrize("is_one_hot", [True, False])
def test_a_large_table_is_never_whole(is_one_hot):
    store, rng = WatchedStore(8000), np.random.default_rng(0)
    rows = np.arange(5000) if is_one_hot else rng.permutation(5000)
    cols = np.arange(5000) % 100
    operands = with_defaults("table", [rows[:, None] + 1.0, cols[:, None] + 1.0])
    (actual,) = on_blocks(store, "table", "ctable-sized", operands)
    assert store.largest <= 2 * store.capacity.block_bytes
    assert_same(actual.collected(), sp.csr_array((np.ones(5000), (rows, cols))))
    assert not is_one_hot or store.tasks < 100


def test_appending_rows_rewrites_only_the_last_block():
    store, elements = WatchedStore(8 * 40), np.random.default_rng(0).random((130, 4))
    matrix = Blocked.of(store, elements[:100]).kept()
    store.tasks = 0
    for row in range(100, 130):
        (matrix,) = on_blocks(store, "rbind", "", [matrix, elements[row : row + 1]])
        matrix = matrix.kept()
    assert store.tasks == 30
    assert len(matrix.pieces) <= 16
    assert_same(matrix.collected(), elements)


def test_a_spilled_matrix_goes_to_another_store_a_block_at_a_time(monkeypatch):
    elements = np.random.default_rng(0).random((100, 4))
    spilled = Blocked.of(WatchedStore(8 * 40), elements).kept()
    monkeypatch.delattr(Blocked, "collected")
    assert_same(by_rows(Blocked.of(WatchedStore(8 * 40), spilled)), elements)


def test_each_slot_gets_as_many_blocks():
    assert Capacity(0, 120, slots=2).rows_in_a_block(1000, 1) == 100
