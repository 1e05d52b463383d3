import io
import struct

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from foretell.errors import ScriptError
from foretell.io.format_table import FORMATS
from foretell.ops.number_text import format_double
from foretell.ops.values import ListValue, is_sparse
from tests.io.files import read, read_with_warnings, saved, write
from tests.support.operators import assert_same, matrix

NAMES = [entry.name for entry in FORMATS]
SMALL = matrix([[1.5, 0, -2], [0, 0, 0], [0, 1e-9, 4]])
ONE_ELEMENT = {"format": "csr", "shape": [1, 1], "data": [1], "indptr": [0, 1]}
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def npy_bytes(array, save=np.save):
    save(stream := io.BytesIO(), array)
    return stream.getvalue()


def npz_bytes(**arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("format_name", NAMES)
@pytest.mark.parametrize(
    "value",
    [
        SMALL,
        matrix([[np.nan, np.inf, -np.inf, 5e-324, 1.7976931348623157e308, 1 / 3]]),
        matrix([[0], [2], [0]]),
        np.zeros((2, 3)),
        np.zeros((0, 3)),
    ],
    ids=["small", "special", "column", "zeros", "no rows"],
)
def test_round_trip(tmp_path, format_name, value):
    for name in ("x", "x.gz"):
        assert_same(read(write(value, tmp_path / name, format=format_name, sparse=True)), value, 0)


@pytest.mark.parametrize("format_name", NAMES)
def test_round_trip_of_a_sparse_matrix(tmp_path, format_name):
    value = sp.random_array((1100, 300), density=0.01, rng=0, format="csr")
    found = read(write(value, tmp_path / "x", format=format_name))
    assert is_sparse(found)
    assert_same(found, value, 0)


@pytest.mark.parametrize("density", [0.001, 0.1, 1])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_binary_blocks_of_each_kind(tmp_path, density, store):
    value = sp.random_array((250, 201), density=density, rng=1).toarray()
    path = write(store(value), tmp_path / "x.bin", rows_in_block=100)
    assert_same(read(path), value, 0)
    (tmp_path / "x.bin.mtd").unlink()
    assert_same(read(path), value, 0)


def test_binary_sync_markers_are_checked(tmp_path):
    path = write(np.ones((2000, 20)), tmp_path / "x.bin")
    content = path.read_bytes()
    marker = struct.pack(">i", -1) + content[110:126]
    assert marker in content
    with pytest.raises(ScriptError, match="sync marker"):
        read(saved(path, content.replace(marker, marker[:4] + bytes(16))))


@pytest.mark.usefixtures("either_size")
def test_doubles_are_spelled_as_print_spells_them(tmp_path):
    bits = np.random.default_rng(0).integers(0, 2**64, 2000, np.uint64).view(np.float64)
    tens = np.array([float(f"1e{power}") for power in range(-323, 309)])
    values = np.concatenate([bits, tens, np.nextafter(tens, 0), -tens / 8, [9999999, 123000000]])
    values = values[np.isfinite(values) & (values != 0)]
    lines = write(values.reshape(-1, 1), tmp_path / "x.csv").read_text().split()
    assert lines == [format_double(value) for value in values.tolist()]


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "1 1 1.0\n1 3 2.5\n"),
        ({"format": "csv"}, "1.0,0,2.5\n0,0,0\n"),
        ({"format": "csv", "header": True, "sep": ";", "sparse": True}, "C1;C2;C3\n1.0;;2.5\n;;\n"),
        ({"format": "mm"}, BANNER + "2 3 2\n1 1 1.0\n1 3 2.5\n"),
        ({"format": "libsvm"}, "2.5 1:1.0\n0.0\n"),
        ({"format": "libsvm", "sep": ":", "indSep": "::"}, "2.5:1::1.0\n0.0\n"),
    ],
)
def test_text_layouts(tmp_path, options, expected):
    value = matrix([[1, -0.0, 2.5], [0, 0, -0.0]])
    assert write(value, tmp_path / "x", **options).read_text() == expected
    assert_same(read(tmp_path / "x"), value)


@pytest.mark.parametrize("format_name", ["csv", "libsvm", *[x.name for x in FORMATS if x.magic]])
def test_the_content_tells_the_format(tmp_path, format_name):
    path = write(SMALL, tmp_path / "x", format=format_name)
    (tmp_path / "x.mtd").unlink(missing_ok=True)
    assert_same(read(path), SMALL)


@pytest.mark.parametrize("store", [np.asarray, sp.coo_array])
@pytest.mark.parametrize(
    "value", [SMALL, SMALL + SMALL.T, SMALL - SMALL.T, np.arange(6).reshape(2, 3)]
)
def test_matrix_market_from_scipy(tmp_path, store, value):
    scipy.io.mmwrite(tmp_path / "x.mtx", store(value))
    assert_same(read(tmp_path / "x.mtx"), matrix(value))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (npy_bytes(np.asfortranarray(SMALL).astype(">f8")), {}, SMALL),
        (npy_bytes(np.arange(2, dtype=np.int8)), {}, [[0], [1]]),
        (npy_bytes(np.array(True)), {}, [[1]]),
        (npy_bytes(SMALL, np.savez_compressed), {}, SMALL),
        *[
            (npy_bytes(store(SMALL), sp.save_npz), {}, SMALL)
            for store in (sp.csr_matrix, sp.csc_array, sp.coo_array)
        ],
        ("2\t1  5\r\n\n1 2 0\n", {"rows": 2, "cols": 2}, [[0, 0], [5, 0]]),
        (BANNER + "% note\n\n1 2 1\n1 2 3 ", {"format": "text"}, [[0, 3]]),
        ("+1 2:.5 # note\n-1\n", {}, [[0, 0.5, 1], [0, 0, -1]]),
        ("1,1:2,2:3\n", {"cols": 3}, [[2, 3, 0, 1]]),
    ],
)
def test_files_from_elsewhere(tmp_path, content, options, expected):
    assert_same(read(saved(tmp_path / "x", content), **options), matrix(expected))


@pytest.mark.parametrize(
    ("name", "content", "expected", "warning"),
    [
        ("x.ijv", "2 1 5\n", [[0], [5]], "from its largest indexes"),
        ("x.mtx", BANNER + "1 1 2\n1 1 2\n1 1 3\n", [[5]], "are summed"),
    ],
)
def test_guesses_are_reported(tmp_path, name, content, expected, warning):
    value, (text,) = read_with_warnings(saved(tmp_path / name, content))
    assert_same(value, matrix(expected))
    assert warning in text


def test_an_empty_list_of_elements_is_reported(tmp_path):
    value, (text,) = read_with_warnings(path := saved(tmp_path / "x.ijv", ""), rows=1, cols=2)
    assert "the file is empty" in text
    assert value.tolist() == read(path, rows=1, cols=2, nnz=0).tolist() == [[0, 0]]


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x", "1 1 5\n2 2 6\n", 'pass format="text" or format="csv"'),
        ("x", b"\x89HDF\r\n", "HDF5"),
        ("x.ijv", "1 1 5\n" * 30 + "\n2 2\n", "line 32: expected 3 numbers .* found 2"),
        ("x.mtx", "note\n" + BANNER + "3 3 1\n1 1 2\n", 'expected format "mm"'),
        ("x.ijv", "1 1 5\n0 2 6\n", 'line 2: expected a row number from 1 up, found "0"'),
        ("x.ijv", "1 1.5 5\n", "expected a column number"),
        ("x.ijv", "1 1 5\n1 1 6\n", "row 1, column 1 is given more than once"),
        ("x.mtx", BANNER + "3 3 3\n1 1 2.5\n", "line 2: the header promises 3 entries, found 1"),
        ("x.mtx", BANNER + "3 3 1\n1 1 2.5e", 'line 3: expected a number, found "2.5e"'),
        ("x.mtx", BANNER + "3 3 1\n1 1 1,5\n", 'found "1,5"'),
        ("x.mtx", BANNER + "3 3 1\n1 4 1\n", "expected a column number from 1 to 3"),
        ("x.mtx", BANNER + f"{10**14} {10**14} 0\n", "this machine has"),
        ("x.mtx", BANNER.replace("real", "complex") + "1 1 0\n", "line 1: expected"),
        ("x.mtx", BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "lists both"),
        ("x.svm", "1 1:2\n1 2: 3\n", "line 2: expected `label index:value"),
        ("x.svm", "1 1:2 3\n", "expected `label index:value"),
        ("x.svm", "1:2 3:4\n", "expected `label index:value"),
        ("x.svm", "1 -1:2\n", "expected a feature number from 0"),
        ("x.npy", npy_bytes(SMALL)[:-8], "in 72 bytes, found 64"),
        ("x.npy", npy_bytes(SMALL).replace(b"3), }" + b" " * 14, b"9" * 15 + b"), }"), "GB"),
        ("x.npy", npy_bytes(np.array([{}], object)), "found one of object"),
        ("x.npy", npy_bytes(np.zeros((1, 1, 1))), "two dimensions"),
        ("x.npy", "1,2\n", 'expected format "npy"'),
        ("x.npz", npz_bytes(a=SMALL, b=SMALL), "a.npy, b.npy"),
        ("x.npz", npz_bytes(**ONE_ELEMENT, indices=[5]), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_faults(tmp_path, name, content, message):
    with pytest.raises(ScriptError, match=message):
        read_with_warnings(saved(tmp_path / name, content))


@pytest.mark.parametrize("value", [7, -(2**63), 2.5, 3.0, np.inf, True, "", " two\nlines é"])
def test_scalars(tmp_path, value):
    assert repr(read(write(value, tmp_path / "x", format="csv"))) == repr(value)


def test_a_scalar_without_metadata(tmp_path):
    path = saved(tmp_path / "x", "7\n")
    assert repr(read(path, data_type="scalar")) == "7.0"
    assert repr(read(path, data_type="scalar", value_type="int")) == "7"
    with pytest.raises(ScriptError, match='expected true or false, found "7"'):
        read(path, data_type="scalar", value_type="boolean")


@pytest.mark.parametrize("format_name", ["text", "csv", "binary", "npy"])
def test_lists(tmp_path, format_name):
    inner = ListValue(tuple(range(12)))
    value = ListValue((SMALL, "2.5", inner, ListValue(())), ("z_1", "b", "inner", "none"))
    found = read(write(value, tmp_path / "x", format=format_name))
    assert (found.names, found.items[1]) == (value.names, "2.5")
    assert_same(found.items[0], SMALL)
    assert (found.items[2].items, found.items[2].names) == (inner.items, None)
    (tmp_path / "x" / "1_b").unlink()
    with pytest.raises(ScriptError, match="says 4 entries, found 3"):
        read(tmp_path / "x")
