"""A file gives the same elements, warnings and errors in blocks as in memory."""

import gzip
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse as sp

from foretell.errors import ScriptError
from foretell.io.format_table import FORMATS, format_named
from tests.io.blocks import assert_reads_alike, on_disk, outcome, read_into
from tests.io.files import saved, write
from tests.io.test_damaged_input import MATRIX
from tests.support.damage import damaged_bytes, search

NAMES = [x.name for x in FORMATS if x.defines("read_blocks")]
DENSE = np.random.default_rng(0).integers(-2, 5, (41, 5)) / 4
DENSE[3, 1], DENSE[7, 2], DENSE[20:30] = np.nan, np.inf, 0
SPARSE = sp.random_array((900, 300), density=0.001, format="csr", rng=1)
LINES = [f"{x},{x}.5" for x in range(40)]
MM = "%%MatrixMarket matrix coordinate real "
TEXTS = {
    "title": ("\ufeffA title\r\n\r\na,b\r\n" + "\r\n".join(LINES), {}),
    "old mac": ("\r".join(LINES) + "\r", {}),
    "utf-16": ("\n".join(LINES).encode("utf-16"), {"encoding": "utf-16"}),
    "totals": ("\n".join([*LINES, "Total,5", ""]), {}),
    "columns": ("".join(f'{x},"a\n\nb"\n' for x in LINES), {"columns": [2, 1]}),
    "skip": ("\n".join(LINES), {"skip": 25}),
    "guesses": ("\n".join([*LINES, "1,", *LINES, "# note", "NA,2", *LINES, ",2"]), {}),
    "two faults": ("\n".join([*LINES, *LINES, "1,x", *LINES, "1,2,3"]), {}),
    "one column": ("1\n\n2\n" * 9, {"rows": 27, "format": "csv"}),
    "claims": ("\n".join(LINES), {"rows": 41}),
    "count": ("\n".join(LINES), {"nnz": 5}),
    "repeat": ("".join(f"{x} 2 3\n" for x in [*range(1, 30), 25]), {"format": "text"}),
    "added": (MM + "general\n9 2 11\n" + "".join(f"{x} 2 3\n" for x in "12345678987"), {}),
    "both halves": (MM + "symmetric\n9 9 4\n9 1 1\n2 2 1\n3 3 1\n1 9 1\n", {}),
    "labels": ("# note\n" + "1\n" * 9 + "2 7:1 3:2\n\n" * 9 + "3 9:1\n", {"format": "libsvm"}),
}


def in_five_blocks(store, matrix):
    store.capacity = store.capacity._replace(block_rows=matrix.shape[0] // 5 + 1)


@pytest.mark.slow
@pytest.mark.parametrize("matrix", [DENSE, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", NAMES)
def test_each_format(store, tmp_path, name, matrix):
    edge = 4 if matrix is DENSE else 70
    in_five_blocks(store, matrix)
    path = write(matrix, tmp_path / "x", format=name, rows_in_block=edge, description="with .mtd")
    assert assert_reads_alike(store, path)[0] == matrix.shape
    assert read_into(store, path).info.sparse == (
        matrix is SPARSE and not format_named(name).is_plain
    )


@pytest.mark.parametrize("name", NAMES)
def test_each_format_gzipped(store, tmp_path, name):
    path = write(DENSE, tmp_path / "x.gz", format=name)
    assert assert_reads_alike(store, path)[0] == DENSE.shape


@pytest.mark.parametrize("case", TEXTS)
def test_awkward_text(store, tmp_path, case):
    text, options = TEXTS[case]
    found = assert_reads_alike(store, saved(tmp_path / "x", text), **options)
    assert isinstance(found, str) == (case in ("two faults", "claims", "repeat", "both halves"))


@pytest.mark.usefixtures("either_size")
def test_a_folder_of_parts(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "a\n" + "1\n\n2\n" * 30
    os.mkdir("x")
    for at, content in enumerate([text, gzip.compress(text.encode()), "", "a\n", text]):
        saved(tmp_path / "x" / f"part-{at}", content)
    assert assert_reads_alike(store, "x", format="csv", header=True, rows=270)[0] == (270, 1)


def test_entries_in_any_order(store, tmp_path):
    path = write(DENSE, tmp_path / "x.ijv")
    lines = path.read_text().splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    (tmp_path / "x.ijv.mtd").write_text(json.dumps({"rows": len(DENSE), "cols": DENSE.shape[1]}))
    np.testing.assert_equal(read_into(store, saved(path, "".join(lines))).collected(), DENSE)


@pytest.mark.parametrize("kind", [np.asarray, sp.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_matrix_market(store, tmp_path, kind, symmetry):
    half = np.arange(49.0).reshape(7, 7)
    matrix = {"general": half[:5], "symmetric": half + half.T}.get(symmetry, half - half.T)
    scipy.io.mmwrite(tmp_path / "x.mtx", kind(matrix), symmetry=symmetry)
    np.testing.assert_equal(read_into(store, tmp_path / "x.mtx").collected(), matrix)


@pytest.mark.parametrize(("dtype", "order"), [("?", "C"), (">i2", "F"), ("f4", "F"), (">f8", "C")])
def test_arrays_of_any_type_and_order(store, tmp_path, dtype, order):
    array = np.arange(60).reshape(20, 3).astype(dtype, order)
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", array)
    for name in ("x.npy", "x.npz"):
        np.testing.assert_equal(read_into(store, tmp_path / name).collected(), array)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_scipy_layouts(store, tmp_path, layout):
    in_five_blocks(store, SPARSE)
    sp.save_npz(tmp_path / "x.npz", SPARSE.asformat(layout))
    assert assert_reads_alike(store, tmp_path / "x.npz")[0] == SPARSE.shape


@pytest.mark.parametrize("height", [1, 13])
def test_row_groups(store, tmp_path, height):
    table = pa.table({"a": [1, None, 3] * 10, "b": [True, False, None] * 10, "c": [None, 0.5] * 15})
    pyarrow.parquet.write_table(table, tmp_path / "x.parquet", row_group_size=height)
    assert assert_reads_alike(store, tmp_path / "x.parquet")[0] == (30, 3)


@pytest.mark.parametrize("name", NAMES)
def test_damaged_files(store, tmp_path, name):
    """Of several faults, either reader may meet another first."""
    path = write(MATRIX, tmp_path / "x", format=name, rows_in_block=4)
    content = path.read_bytes()

    def trial(chance):
        path.write_bytes(damaged_bytes(content, chance))
        expected, found = outcome(None, path), outcome(store, path)
        assert found == expected or (type(found), type(expected)) == (str, str)

    search(trial, 3 if store.is_remote else 30, name)


def test_a_pipe_is_read_whole(store, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(saved, pipe, "1,2\n")
        assert read_into(store, pipe, format="csv").tolist() == [[1, 2]]


def test_a_file_that_is_read_in_place_outlasts_a_write(tmp_path):
    matrix = read_into(on_disk(), write(DENSE, tmp_path / "x.npy"))
    write(DENSE + 1, tmp_path / "x.npy")
    np.testing.assert_equal(matrix.collected(), DENSE)


def test_a_change_under_a_matrix_is_an_error(store, tmp_path):
    matrix = read_into(store, write(DENSE, tmp_path / "x.npy"))
    np.save(tmp_path / "x.npy", DENSE[:1])
    with pytest.raises(ScriptError, match="the file changed while its rows were still needed"):
        matrix.collected()


def test_a_worker_says_which_file_it_lacks(workers, tmp_path):
    matrix = read_into(workers, write(DENSE, tmp_path / "x.npy"))
    os.remove(tmp_path / "x.npy")
    with pytest.raises(ScriptError, match=f"a worker cannot read {tmp_path}/x.npy: No such file"):
        matrix.collected()
