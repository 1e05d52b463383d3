"""Files that SystemDS wrote, each of which must read to its formula."""

from pathlib import Path

import numpy as np
import pytest

from tests.io.files import read, read_with_warnings
from tests.support.operators import as_dense

SAMPLES = Path(__file__).parents[3] / "shared" / "formats"

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the samples are not here")


def formula(rows, cols, element):
    return element(*np.ogrid[1 : rows + 1, 1 : cols + 1]) + np.zeros((rows, cols))


def at_multiples(rows, cols, steps, offset):
    matrix, k = np.zeros((rows, cols)), np.arange(1, 4)
    matrix[steps[0] * k - 1, steps[1] * k - 1] = k + offset
    return matrix


def dense():
    return formula(4, 3, lambda i, j: i + j / 4)


def sparse():
    return formula(20, 30, lambda i, j: (100 * i + j) * ((i + j) % 10 == 0))


def counting(rows, cols):
    return lambda: formula(rows, cols, lambda i, j: 10 * i + j)


MATRICES = {
    "dense": dense,
    "dense_header": dense,
    "sparse": sparse,
    "sparse_blank": sparse,
    "ultra": lambda: at_multiples(100, 50, (30, 7), 0.5),
    "ultra_col": lambda: at_multiples(100, 50, (30, 7), 0.5).sum(axis=1, keepdims=True),
    "empty": lambda: np.zeros((5, 4)),
    "tall": counting(1200, 3),
    "wide": counting(3, 1200),
    "grid": lambda: at_multiples(2500, 2500, (800, 800), 0),
    "special": lambda: np.array([[np.nan, np.inf, -np.inf, 1e-5], [1e7, 1 / 3, 0, -2]]),
    "parts": counting(1200, 2),
    "local_parts": counting(1200, 2),
}
SCALARS = {
    "scalar_int": 7,
    "scalar_double": 2.5,
    "scalar_bool": True,
    "scalar_string": "two words",
}
OTHERS = {"frame", "frame_input", "list_plain", "list_named"}

FILES = [x for x in sorted(SAMPLES.glob("*")) if x.suffix not in (".mtd", ".md", ".dml")]


def test_no_sample_is_left_out():
    assert {file.stem for file in FILES} == {*MATRICES, *SCALARS, *OTHERS}


@pytest.mark.parametrize("name", [file.name for file in FILES if file.stem in MATRICES])
def test_matrix(name):
    expected = MATRICES[Path(name).stem]()
    np.testing.assert_array_equal(as_dense(read(SAMPLES / name)), expected, strict=True)


@pytest.mark.parametrize("name", SCALARS)
def test_scalar(name):
    assert repr(read(SAMPLES / name)) == repr(SCALARS[name])


@pytest.mark.parametrize("name", ["frame.csv", "frame.bin", "frame.ijv", "frame_input.csv"])
def test_frame(name):
    described = {"data_type": "frame", "header": True, "schema": "STRING,INT64,FP64,BOOLEAN"}
    frame = read(SAMPLES / name, **(described if name == "frame_input.csv" else {}))
    rows = [list(row.values()) for row in frame.to_pylist()]
    assert repr(rows) == repr([[f"n{i}", 10 * i, i / 4, i % 2 == 0] for i in range(1, 5)])
    names = "C1 C2 C3 C4" if name == "frame.ijv" else "name count ratio even"
    assert frame.column_names == names.split()


def test_lists():
    plain = read(SAMPLES / "list_plain")
    named, _ = read_with_warnings(SAMPLES / "list_named")
    assert (plain.names, plain.items[1:]) == (None, (7, "two words"))
    assert (named.names, named.items[0]) == (("rate", "weights"), 2.5)
    np.testing.assert_array_equal(plain.items[0], dense())
    np.testing.assert_array_equal(named.items[1], dense())
