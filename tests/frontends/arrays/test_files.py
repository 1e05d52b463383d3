import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import foretell as ft
from foretell.io.format_table import FORMATS

X = np.array([[1.5, 0], [0, -2], [3, 4]])


@pytest.mark.parametrize("extension", [x.extensions[0] for x in FORMATS])
def test_a_matrix_survives_each_format(tmp_path, extension):
    ft.write(ft.asarray(X) * 2, path := tmp_path / f"x{extension}")
    np.testing.assert_array_equal(np.asarray(ft.read(path)), X * 2)


def test_metadata_alone_is_explained(tmp_path):
    stated = {"data_type": "matrix", "format": "csv", "rows": 10**7, "cols": 50}
    (tmp_path / "x.csv.mtd").write_text(json.dumps(stated))
    total = (ft.read(tmp_path / "x.csv") * 2)[0, 0]
    assert total.explain().peak_bytes > 4e9
    with pytest.raises(ft.ScriptError, match=r"x\.csv"):
        total.compute()


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (pd.DataFrame({"a": pd.array([1, None]), "b": [True, False]}), [[1, 1], [np.nan, 0]]),
        (pd.Series([1, 2], dtype="Int64"), [1, 2]),
        (pa.table({"a": [1, None], "b": [0.5, 2]}), [[1, 0.5], [np.nan, 2]]),
        (pa.chunked_array([[True], [None]]), [1, np.nan]),
    ],
)
def test_tables_become_arrays(table, expected):
    np.testing.assert_array_equal(ft.asarray(table).compute(), np.array(expected), strict=True)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_a_text_column_is_named(make):
    with pytest.raises(ft.UnsupportedError, match='the column "city"'):
        ft.asarray(make({"size": [1], "city": ["Graz"]}))


def test_a_file_that_changed_after_it_was_read_is_an_error(tmp_path):
    path = tmp_path / "x.csv"
    ft.write(np.ones((3, 2)), path)
    raised = ft.read(path) + 1
    ft.write(raised, path)
    with pytest.raises(ft.UsageError, match=r"x\.csv has changed since ft\.read"):
        raised.compute()
    assert ft.read(path).tolist() == [[2, 2]] * 3


def test_a_path_in_the_wrong_place_is_set_right():
    with pytest.raises(ft.UsageError, match=r"ft\.write\(array, path\)"):
        ft.write("x.csv", np.ones(2))
    with pytest.raises(ft.UsageError, match=r"ft\.compile\(script\)"):
        ft.explain("fit.dml")


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
def test_a_file_larger_than_the_budget_is_streamed_each_time(tmp_path, dtype):
    elements = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", dtype, (600_000, 50))
    elements[::1000] = 2
    elements.flush()
    X = ft.read(tmp_path / "x.npy")
    for _ in range(2):
        gradient = (X.T @ (X @ np.ones(50))).compute(memory="110MB", threads=1)
        assert gradient.tolist() == [600 * 2 * 100] * 50


@pytest.mark.parametrize(("execution", "is_cached"), [("hybrid", True), ("streamed", False)])
def test_a_file_is_not_cached_if_the_settings_ask_for_blocks(tmp_path, execution, is_cached):
    np.save(tmp_path / "x.npy", np.ones((6, 3, 2), "f4"))
    X = ft.read(tmp_path / "x.npy")
    for _ in range(3):
        assert X.sum().compute(execution=execution) == 36
    assert ("format='npy'" not in str(X.sum().explain(level="runtime"))) == is_cached


@pytest.mark.parametrize(
    ("options", "message"),
    [({"usecols": ["b"]}, "did you mean columns"), ({"data_type": "frame"}, "numeric columns")],
)
def test_a_table_that_is_read_as_in_pandas_is_set_right(tmp_path, options, message):
    (tmp_path / "x.csv").write_text("a,b\nx,1\ny,2\n")
    with pytest.raises(ft.UsageError, match=message):
        ft.read(tmp_path / "x.csv", **options)


def test_an_error_in_code_with_no_source_shows_no_empty_line():
    with pytest.raises(ft.ScriptError) as caught:
        eval("ft.read('absent.csv')")
    assert str(caught.value).splitlines()[1:] == []
