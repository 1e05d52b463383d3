"""Files of four times --memory are read and written within it."""

import gzip
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.processes import foretell

BUDGET = 200_000_000
ROWS, COLS = 1_000_000, 100


def run(tmp_path, text):
    (tmp_path / "job.dml").write_text(text)
    done = foretell("run", "job.dml", "--memory", BUDGET, cwd=tmp_path)
    assert done.status == 0, done.errors
    assert done.peak_bytes <= BUDGET
    return done.numbers


@pytest.mark.slow
def test_a_csv_file_with_no_metadata(tmp_path):
    elements = np.random.default_rng(0).integers(0, 10, (1000, COLS))
    text = "".join(",".join(map(str, row)) + "\n" for row in elements.tolist())
    (path := tmp_path / "x.csv").write_text(text * (ROWS // len(elements)))
    printed = run(tmp_path, 'X = read("x.csv")\nprint(nrow(X))\nprint(sum(X ^ 2))')
    path.unlink()
    assert printed == [ROWS, (elements**2).sum() * ROWS / len(elements)]


@pytest.mark.parametrize(
    ("piece", "repeats", "options", "message"),
    [
        (b"1,", 160, "", "longer than the limit of 128 MiB"),
        (b"1\n", 600, "", "over 500 times its size"),
        (b"1,", 20, ', data_type="frame"', "a frame may have 1,000,000 columns"),
        (b"1,", 20, ", columns=[1]", "splitting lines this long needs"),
    ],
)
@pytest.mark.slow
def test_a_small_file_that_unpacks_vastly_is_refused(tmp_path, piece, repeats, options, message):
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(piece * 2**19) * repeats)
    (tmp_path / "job.dml").write_text(f'print(nrow(read("x.csv.gz"{options})))')
    done = foretell("run", "job.dml", "--memory", "300MB", cwd=tmp_path)
    assert done.status == 1
    assert re.search(message, done.errors)
    assert done.peak_bytes <= 300e6


@pytest.mark.slow
def test_a_wide_frame(tmp_path):
    (tmp_path / "x.csv").write_text(("word," * 99_999 + "last\n") * 10)
    (tmp_path / "job.dml").write_text('print(ncol(read("x.csv", data_type="frame")))')
    done = foretell("run", "job.dml", "--memory", "300MB", cwd=tmp_path)
    assert done.numbers == [100_000]
    assert done.peak_bytes <= 300e6
    refused = foretell("run", "job.dml", "--memory", "160MB", cwd=tmp_path)
    assert "out of memory" in refused.errors
    assert refused.peak_bytes <= 160e6


@pytest.mark.slow
def test_a_large_write(tmp_path):
    text = f'X = rand(rows={ROWS}, cols={COLS}, seed=1)\nwrite(X, "x.npy")\nprint(sum(X))'
    printed = run(tmp_path, text)
    written = np.load(tmp_path / "x.npy", mmap_mode="r").sum()
    (tmp_path / "x.npy").unlink()
    assert printed == [pytest.approx(written, rel=1e-10)]


def test_a_text_file_is_written_and_read_back(tmp_path):
    text = """X = rand(rows=40000, cols=100, seed=1)\nwrite(X, "x.csv", format="csv")
print(sum(exp(X) - exp(read("x.csv"))))"""
    assert run(tmp_path, text) == [0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_distinct", "options"),
    [
        (False, {}),
        (True, {}),
        (False, {"use_dictionary": False}),
        (False, {"use_dictionary": False, "column_encoding": {"t": "DELTA_BYTE_ARRAY"}}),
    ],
)
def test_long_text_in_a_few_rows_of_a_parquet_group(tmp_path, is_distinct, options):
    remarks = [f"{at * is_distinct}" + "long remark " * 250 for at in range(40_000)]
    texts = ["ok", None] * 450_000 + remarks
    table = pa.table({"v": np.arange(len(texts)), "t": texts})
    pq.write_table(table, tmp_path / "x.parquet", **options)
    text = 'F = read("x.parquet", data_type="frame")\nprint(sum(as.matrix(F[, 1])))'
    (tmp_path / "job.dml").write_text(text)
    done = foretell("run", "job.dml", "--memory", "250MB", cwd=tmp_path)
    assert done.numbers == [sum(range(len(texts)))], done.errors
    assert done.peak_bytes <= 250e6


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_late_parquet_page_that_does_not_fit_is_refused(tmp_path, version):
    table = pa.table({"t": ["ok"] * 500_000 + ["x" * 100_000] * 1500})
    pq.write_table(table, tmp_path / "x.parquet", use_dictionary=False, data_page_version=version)
    (tmp_path / "job.dml").write_text('write(read("x.parquet", data_type="frame"), "x.csv")')
    done = foretell("run", "job.dml", "--memory", "250MB", cwd=tmp_path)
    assert 'a page of column "t"' in done.errors
    assert done.peak_bytes <= 250e6
