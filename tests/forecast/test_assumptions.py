import gzip

import numpy as np
import pytest

from foretell import Settings, UsageError
from foretell.cost.machine import Machine
from foretell.forecast.assumptions import Assumption, parse_assumption
from foretell.forecast.program import forecast
from foretell.io.options import Options
from foretell.io.sampling import sample_file
from foretell.ir.info import Kind
from tests.support.scripts import compiled

X = "X = rand(rows=1250000, cols=100)\n"
OPEN_LOOP = X + "while (sum(X) > 1) X = X / 2"
OPEN_SIZE = X + "T = table(cumsum(X[, 1]), cumsum(X[, 2]))\nprint(sum(exp(T)))"
BRANCH = X + "for (i in 1:100) {\n if (time() > i) print(sum(X * i))\n}"


def foreseen(text, *assumed, learned=False):
    given = [parse_assumption(x)._replace(learned=learned) for x in assumed]
    settings = Settings(threads=2)
    return forecast(compiled(text, settings=settings), settings, Machine(2), given)


def runs(result, line):
    return sum(time.runs for place, time in result.times.items() if place.line == line)


def notes(listed):
    return " | ".join(text for _, text in listed)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("14:trips=200", (None, 14, None, "trips", 200)),
        ("lib/a.dml:3:taken=0.25", ("lib/a.dml", 3, None, "taken", 0.25)),
        ("X:rows=1e6", (None, None, "X", "rows", 10**6)),
    ],
)
def test_forms(text, fields):
    assert parse_assumption(text) == Assumption(*fields)


@pytest.mark.parametrize(
    "text", ["", "trips=3", "3:trip=3", "3:trips=-1", "3:rows=1.5", "3:taken=2", "X:cols=nan"]
)
def test_wrong_forms(text):
    with pytest.raises(UsageError):
        parse_assumption(text)


def test_an_unknown_names_the_flag_that_settles_it():
    assert "--assume 2:trips=N" in notes(foreseen(OPEN_LOOP).unknowns)
    assert "--assume 2:rows=N --assume 2:cols=N" in notes(foreseen(OPEN_SIZE).unknowns)


def test_iterations():
    result = foreseen(OPEN_LOOP, "2:trips=500")
    assert runs(result, 2) == 500
    assert result.seconds > 10
    assert "500 iterations, as given" in notes(result.assumptions)


@pytest.mark.parametrize("place", ["2", "T", "<script>:2"])
def test_a_size_settles_the_forecast_and_not_the_bound(place):
    result = foreseen(OPEN_SIZE, f"{place}:rows=300", f"{place}:cols=200")
    assert result.seconds is not None
    assert result.peak_bytes_bound is None
    assert (300, 200) in [x.info.shape for step in result.instructions for x in step.results]


def test_a_branch_gives_a_range_until_its_share_is_known():
    open_ended, rare = foreseen(BRANCH), foreseen(BRANCH, "3:taken=0.1")
    assert open_ended.seconds_low < rare.seconds_low < rare.seconds_high < open_ended.seconds
    assert rare.seconds_high <= 2 * rare.seconds_low


def test_a_branch_on_the_counter_needs_no_assumption():
    result = foreseen(X + "for (i in 1:1000) {\n if (i %% 50 == 0)\n print(sum(X * i))\n}")
    assert runs(result, 4) == 20
    assert not result.assumptions


def test_only_a_learned_assumption_may_match_nothing():
    with pytest.raises(UsageError, match="1:trips=5 matches no loop; there is one at line 2"):
        foreseen(OPEN_LOOP, "1:trips=5")
    assert foreseen(OPEN_LOOP, "1:trips=5", learned=True).seconds is None


def test_what_was_learned_yields_to_what_is_certain():
    result = foreseen(X + "for (i in 1:7)\nprint(sum(X * i))", "2:trips=5", learned=True)
    assert runs(result, 3) == 7


def test_runs_add_up_over_inlined_copies():
    text = "f = function(matrix[double] A) return (double s) {\ns = sum(A)\n}\n" + X
    assert runs(foreseen(text + "print(f(X) + f(X + 1) + f(X + 2))"), 2) == 3


def test_a_matrix_that_grows_evenly_is_followed():
    text = "A = rand(rows=1e5, cols=1)\nfor (i in 1:999) A = cbind(A, A[, i] + 1)\nprint(sum(A))"
    result = foreseen(text)
    assert result.peak_bytes == pytest.approx(1.6e9, rel=0.1)
    assert 1.6e9 < result.peak_bytes_bound < 2e9
    doubled = foreseen("A = rand()\nfor (i in 1:27) A = rbind(A, A)\nprint(sum(A))")
    assert doubled.peak_bytes == pytest.approx(1.5 * 8 * 2**27, rel=0.1)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_sampled_file_gets_the_plan_that_will_run(tmp_path, name):
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wt") as file:
        np.savetxt(file, np.random.default_rng(0).random((9000, 12)), "%.6g", ",")
    text = f'A = read("{tmp_path / name}")\nfor (i in 1:9000) print(sum(exp(A * i) * A))'
    result = foreseen(text)
    rows, cols = result.instructions[0].results[0].info.shape
    assert (rows, cols) == (pytest.approx(9000, rel=0.03), 12)
    assert result.kernels == 1
    assert "sample" in notes(result.assumptions)
    assert (result.peak_bytes_bound is None) == name.endswith("gz")


def test_an_overwrite_of_a_shared_matrix_is_a_copy():
    alone = foreseen(X + "while (FALSE) {}\nX[1, 1] = 0\nprint(sum(X))")
    shared = foreseen(X + "Y = X\nwhile (FALSE) {}\nX[1, 1] = 0\nprint(sum(X * Y))")
    assert shared.peak_bytes - alone.peak_bytes == pytest.approx(1e9, rel=0.1)
    assert shared.peak_span.line == 4


def test_zeros_take_no_memory_until_they_are_written():
    result = foreseen("Z = matrix(0, 1e8, 1)\nwhile (FALSE) {}\nprint(toString(Z))")
    assert result.peak_bytes < 1e8 < 8e8 < result.peak_bytes_bound


@pytest.mark.parametrize("top", ["", "A title\n", "sep=;\n"])
def test_a_sampled_frame_has_the_columns_that_a_read_finds(tmp_path, top):
    (tmp_path / "a.csv").write_text(top + 'a;"b;c";15\n' * 9)
    result = foreseen(f'print(toString(read("{tmp_path / "a.csv"}", data_type="frame")))')
    assert result.instructions[0].results[0].info.max_cols == 3


@pytest.mark.parametrize("assumed", ["X:cols=300", "2:cols=300"])
def test_the_width_of_an_encoding_can_be_given(assumed):
    text = """F = as.frame(cumsum(rand(rows=1e6, cols=2)))
    [X, M] = transformencode(target=F, spec="{dummycode: [C1]}")
    print(max(X))"""
    assert foreseen(text).seconds is None
    result = foreseen(text, assumed)
    assert result.seconds > 0
    assert result.peak_bytes < 1e9  # as it is sparse


def test_a_frame_is_as_large_as_a_sample_of_its_text_suggests(tmp_path):
    path = tmp_path / "notes.csv"
    peaks = []
    for length in (10, 510):
        path.write_text(f"{'x' * length},y\n" * 20_000)
        text = f'F = read("{path}", data_type="frame", header=FALSE)\nprint(F)'
        peaks.append(foreseen(text).peak_bytes)
    assert peaks[1] - peaks[0] == pytest.approx(500 * 20_000, rel=0.1)


def test_line_breaks_in_quotes_are_not_counted_as_rows(tmp_path):
    (path := tmp_path / "notes.csv").write_text('"called twice,\nno answer",4\nsold,5\n' * 20_000)
    expected = sample_file(str(path), Options(kind=Kind.FRAME, header=False)).expected
    assert expected.rows.high == pytest.approx(40_000, rel=0.01)
