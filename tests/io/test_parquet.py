"""Parquet as pandas, Dask, Spark and Arrow write it."""

import inspect
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from foretell.errors import ResourceError, ScriptError
from foretell.io.format_table import format_named
from foretell.io.options import Options
from foretell.io.reading import read_value
from foretell.io.sink import Sink
from foretell.io.source import Source
from foretell.ops.frame_schema import ColumnNotes, notes_of, with_notes
from tests.io.blocks import assert_reads_alike, on_disk
from tests.io.files import peek_at, read, saved, write
from tests.support.operators import run

NUMBERS = pd.DataFrame({"id": [7, 5, 9], "year": [1, 1, 2], "a": [0.5, 1.5, 2.5]})


def folder_of(path, *tables):
    path.mkdir()
    for at, table in enumerate(tables):
        pq.write_table(table, path / f"part-{at}.parquet")
    return path


@pytest.mark.parametrize("index", ["id", ["id", "year"]])
def test_an_index_is_no_data_unless_it_is_asked_for(tmp_path, index):
    indexed = NUMBERS.set_index(index)
    indexed.to_parquet(path := tmp_path / "x.parquet")
    np.testing.assert_equal(read(path), indexed.to_numpy())
    np.testing.assert_equal(read(path, columns=["a", "id"]), NUMBERS[["a", "id"]].to_numpy())


def test_the_index_of_dask_is_no_data(tmp_path):
    import dask.dataframe as dd

    dd.from_pandas(NUMBERS, npartitions=2).to_parquet(tmp_path / "x", compute=False).compute(
        scheduler="sync"
    )
    np.testing.assert_equal(read(tmp_path / "x"), NUMBERS.to_numpy())


@pytest.mark.parametrize("stored", [pa.decimal128(12, 9), pa.decimal256(50, 30)])
def test_decimals_become_the_nearest_doubles(tmp_path, stored):
    texts = [f"{x / 100:.2f}" for x in range(-300, 300)] + ["0.000000007"]
    column = pa.array([*map(Decimal, texts), None], stored)
    pq.write_table(pa.table({"price": column}), path := tmp_path / "x.parquet")
    np.testing.assert_equal(read(path)[:, 0], [*map(float, texts), np.nan])
    assert read(path, data_type="frame")["price"].to_pylist() == [*map(float, texts), None]


def test_partitions_are_the_last_columns(tmp_path):
    towns = ["St Ives/West", None, "007", "007"]
    table = pa.table({"year": [9, 9, 10, 10], "town": towns, "size": [1.5, 2.5, 3.5, 4.5]})
    pq.write_to_dataset(table, path := tmp_path / "x", ["year", "town"])
    saved(path / "_SUCCESS", "")
    assert read(path).equals(table.select(["size", "year", "town"]))
    np.testing.assert_equal(read(path, columns="year")[:, 0], [9, 9, 10, 10])
    assert assert_reads_alike(on_disk(), path, columns=["year", "size"])[0] == (4, 2)
    assert peek_at(path).shape == (4, 3)


def test_other_formats_do_not_lose_their_partitions_unseen(tmp_path):
    (tmp_path / "year=1").mkdir()
    saved(tmp_path / "year=1" / "part-0.csv", "1,2\n")
    with pytest.raises(ScriptError, match="only Parquet is read from folders named COLUMN=VALUE"):
        read(tmp_path)


def test_parts_may_differ_in_nullability_order_and_kind_of_number(tmp_path):
    required = pa.schema([pa.field("a", pa.int32(), nullable=False), ("b", pa.float64())])
    path = folder_of(
        tmp_path / "x",
        pa.table({"other": pa.array([], pa.string())}),
        pa.table({"a": [1], "b": [2.0]}, required),
        pa.table({"b": [None], "a": [3.5]}),
    )
    np.testing.assert_equal(read(path), [[1, 2], [3.5, np.nan]])
    assert read(path, data_type="frame").to_pydict() == {"a": [1, 3.5], "b": [2, None]}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"a": [3]}, 'has a column "b"'),
        ({"a": [3], "b": [4], "c": [5]}, 'has a column "c"'),
        ({"a": [3], "b": ["x"]}, 'hold int64 and string in column "b"'),
    ],
)
def test_parts_that_differ_are_read_by_what_they_share(tmp_path, second, message):
    path = folder_of(tmp_path / "x", pa.table({"a": [1], "b": [2]}), pa.table(second))
    with pytest.raises(ScriptError, match=f"{message}; pass columns="):
        read(path)
    np.testing.assert_equal(read(path, columns="a"), [[1], [3]])


@pytest.mark.parametrize("odd", [[[1], [2]], [{"x": 1}, None], [b"\xff", b""]])
def test_an_unreadable_column_can_be_left_out(tmp_path, odd):
    pq.write_table(pa.table({"a": [1, 2], "odd": odd, "b": [3, 4]}), path := tmp_path / "x")
    with pytest.raises(ScriptError, match=r'cannot hold column "odd".*columns='):
        read(path)
    np.testing.assert_equal(read(path, columns=[3, "a", 3]), [[3, 1, 3], [4, 2, 4]])


def test_repeated_names_and_notes_come_back(tmp_path):
    notes = [ColumnNotes(2, "x"), ColumnNotes(), ColumnNotes()]
    frame = with_notes(pa.table([["x"], [1], [2.5]], ["a", "b", "a"]), notes)
    found = read(path := write(frame, tmp_path / "x.parquet"))
    assert found.equals(frame)
    assert [*map(notes_of, found.schema)] == notes
    assert read(path, columns=3).to_pydict() == {"a": [2.5]}


@pytest.mark.parametrize("rows", [0, 2500])
@pytest.mark.parametrize("name", ["parquet", "binary"])
def test_a_frame_is_written_and_read_in_blocks(tmp_path, name, rows):
    towns = pa.array([f"town {x % 3}" * 10 for x in range(rows)], pa.string())
    frame, module = pa.table({"town": towns, "n": np.arange(rows)}), format_named(name).module
    with open(path := str(tmp_path / "x"), "wb") as stream:
        blocks = (frame.slice(x, 700) for x in range(0, rows or 1, 700))
        module.write_frame_blocks(blocks, Sink(path, stream, Options(), 1))
    tasks = module.frame_tasks(Source(path, Options()), 30_000)
    tables = [pickle.loads(pickle.dumps(task))() for task in tasks]
    assert pa.concat_tables(tables).equals(frame)
    assert max(map(len, tables)) <= (400 if name == "parquet" else 1000)


def test_columns_that_cannot_be_decoded_together_are_decoded_in_turn(tmp_path):
    elements = np.random.default_rng(0).random((5000, 40))
    pd.DataFrame(elements).to_parquet(path := tmp_path / "x.parquet", row_group_size=3000)
    for store in (None, on_disk()):
        found = read_value(str(path), Options(), print, 1, store, room=1e6)
        np.testing.assert_equal(found.collected() if store else found, elements)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (
            pa.table({"a": pa.DictionaryArray.from_arrays([0] * 10**4, ["x" * 10**4])}),
            {"store_schema": False},
            "the whole frame needs about 100 MB",
        ),
        (
            pa.table({"a": np.zeros(10**6)}),
            {"use_dictionary": False, "data_page_size": 2**30, "max_rows_per_page": 2**30},
            'a page of column "a" needs about 24 MB',
        ),
        (pa.table({"a": np.zeros(8000)}), {"row_group_size": 1}, "its columns and row groups"),
    ],
)
def test_what_would_unpack_past_the_budget_is_refused(tmp_path, table, options, message):
    known = inspect.signature(pq.write_table).parameters  # older Arrow has no max_rows_per_page
    options = {name: x for name, x in options.items() if name in known}
    pq.write_table(table, path := str(tmp_path / "x.parquet"), **options)
    with pytest.raises(ResourceError, match=message):
        read_value(path, Options(), print, 1, room=16e6)


def test_a_spec_that_names_the_index_is_told_how_to_read_it(tmp_path):
    NUMBERS.set_index("id").to_parquet(path := tmp_path / "x.parquet")
    frame = read(path, data_type="frame")
    with pytest.raises(ScriptError, match=r"no such column.* index .* read's columns"):
        run("transformencode", frame, "{recode: [id]}")
