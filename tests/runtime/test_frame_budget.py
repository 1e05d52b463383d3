"""Frames larger than the budget are streamed or refused, as measured from outside."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from tests.support.processes import foretell

BUDGET = 300_000_000
ROWS = 600_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table of 250 MB, nearly all of it text. Its shape alone suggests 14 MB."""
    folder, numbers = tmp_path_factory.mktemp("tables"), np.arange(ROWS)
    notes = pa.array([f"note {x} " + "x" * 400 for x in range(100)]).take(numbers % 100)
    customers = pa.array([f"customer number {x}" for x in range(ROWS)])
    table = pa.table({"note": notes, "customer": customers, "amount": numbers % 7})
    pyarrow.parquet.write_table(table, folder / "t.parquet", row_group_size=50_000)
    pyarrow.csv.write_csv(table, folder / "t.csv")
    described = {"data_type": "frame", "format": "csv", "header": True, "rows": ROWS, "cols": 3}
    (folder / "t.csv.mtd").write_text(json.dumps(described))
    yield folder
    for file in folder.iterdir():
        file.unlink()


def run(folder, name, text):
    (folder / "job.dml").write_text(f'F = read("{name}")\n{text}')
    done = foretell("run", "job.dml", "--memory", BUDGET, cwd=folder)
    assert done.peak_bytes <= BUDGET
    return done


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.parquet"])
def test_a_frame_that_the_plan_took_for_small_is_streamed(folder, name):
    text = f"""
    F = removeEmpty(target=F, margin="rows", select=as.matrix(F[, "amount"] != 0))
    write(F, "out.{name}")
    [X, M] = transformencode(target=F, spec="{{dummycode: [note], hash: [customer], K: 9}}")
    print(sum(X[, 1:100]))
    print(sum(X[, 102]))
    """
    amounts = np.arange(ROWS) % 7
    assert run(folder, name, text).numbers == [np.count_nonzero(amounts), amounts.sum()]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("print(order(target=F, by=2))", "cannot be streamed"),
        ('[X, M] = transformencode(target=F, spec="{recode: [note, customer]}")', "customer"),
    ],
)
def test_what_cannot_fit_is_refused(folder, text, cause):
    done = run(folder, "t.parquet", text + "\nprint(sum(X))" * ("X" in text))
    assert done.status != 0
    assert "out of memory" in done.errors
    assert cause in done.errors


def bound_and_peak(folder, text):
    (folder / "job.dml").write_text(text)
    plan = foretell("explain", "job.dml", "--format", "json", cwd=folder)
    done = foretell("run", "job.dml", cwd=folder)
    assert done.status == 0, done.errors
    return json.loads("".join(plan.printed))["forecast"]["peak_bytes_bound"], done.peak_bytes


@pytest.mark.parametrize(
    "source",
    ['read("n.parquet", data_type="frame")', "as.frame(rand(rows=4e5, cols=2, seed=1))"],
)
@pytest.mark.slow
def test_a_frame_with_a_limit_on_its_text_has_a_true_bound(tmp_path, source):
    table = pa.table(dict(zip("ab", np.random.default_rng(0).random((2, 400_000)), strict=True)))
    pyarrow.parquet.write_table(table, tmp_path / "n.parquet")
    text = f"""F = {source}
    [X, M] = transformencode(target=rbind(F, F), spec="{{ids: true, recode: [1]}}")
    print(max(X))"""
    bound, peak = bound_and_peak(tmp_path, text)
    assert peak <= bound


def test_text_of_unknown_length_has_no_bound(tmp_path):
    text = 'print(map(as.frame(seq(1, 9)), "x -> x.repeat(9)"))'
    assert bound_and_peak(tmp_path, text)[0] is None
