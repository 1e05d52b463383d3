"""Blocks are written as the same file as a matrix in memory, whole or not at all."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

from foretell.blocked.matrix import Blocked
from foretell.blocked.thunks import Call
from foretell.errors import ScriptError
from foretell.io.options import Options
from foretell.io.writing import write_value
from foretell.ir.info import matrix_info
from foretell.ops.values import ListValue
from tests.io.blocks import on_disk, outcome, write_from
from tests.io.files import read
from tests.io.test_block_reads import DENSE, SPARSE
from tests.io.test_destinations import contents
from tests.io.test_formats import NAMES

FEW_ROWS = sp.random_array((30, 300), density=0.01, format="csr", rng=1)
MATRICES = {"dense": DENSE, "sparse": FEW_ROWS, "zeros": np.zeros((9, 2))}


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("name", NAMES)
def test_the_same_files(store, tmp_path, name, kind):
    file = "x.gz" if kind == "zeros" else "x"
    options = {"format": name, "header": True, "rows_in_block": 10, "description": "with .mtd"}
    sides = [
        write_from(x, MATRICES[kind], tmp_path / folder / file, **options)
        for x, folder in ((None, "whole"), (store, "blocks"))
    ]
    expected, found = [contents(x.parent) for x in sides]
    if name == "binary":  # its sync marker is random
        expected[file], found[file] = [outcome(None, x) for x in sides]
    assert found == expected


def test_scipy_reads_what_blocks_wrote(tmp_path):
    path = write_from(on_disk(), SPARSE, tmp_path / "x.npz")
    assert (sp.load_npz(path) != SPARSE).nnz == 0


@pytest.mark.parametrize("name", ["csv", "parquet"])
@pytest.mark.parametrize("failure", [OSError(28, "No space left"), ScriptError("a fault")])
def test_a_failed_write_changes_nothing(store, tmp_path, name, failure):
    def block(start, stop):
        if start > 20:
            raise failure
        return np.ones((stop - start, 2))

    path = write_from(None, DENSE, tmp_path / "x", format=name)
    before = contents(tmp_path)
    matrix = Blocked(store, matrix_info(60, 2), lambda *ends: Call(block, *ends))
    with pytest.raises(ScriptError, match=r"No space left|a fault"):
        write_value(matrix, str(path), Options(format=name), 1)
    assert contents(tmp_path) == before


def test_an_interrupt_leaves_no_draft(workers, tmp_path, monkeypatch):
    def run(*arguments, real=workers.run):
        real(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(workers, "run", run)
    with pytest.raises(KeyboardInterrupt):
        write_from(workers, DENSE, tmp_path / "x.csv")
    assert os.listdir(tmp_path) == []


def test_rows_do_not_pass_through_the_driver(workers, tmp_path, monkeypatch):
    monkeypatch.delattr(Blocked, "blocks")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_equal(read(write_from(workers, DENSE, "x.npy")), DENSE)


def test_pipes_and_lists(store, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(read, pipe)
        write_from(store, DENSE, pipe, format="npy")
        np.testing.assert_equal(received.result(), DENSE)
    write_value(ListValue((Blocked.of(store, DENSE),)), str(tmp_path / "x"), Options(), 1)
    np.testing.assert_equal(read(tmp_path / "x").items[0], DENSE)
