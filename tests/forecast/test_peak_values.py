import pytest

from tests.support.forecasts import forecast_of

START = "X = rand(rows=100000, cols=100, seed=1)\n"


def alive(text, **settings):
    arrays = forecast_of(START + text, **settings).alive_at_peak
    return [(x.name, x.shape, x.place.line) for x in arrays if x.bytes > 1e6]


def test_the_largest_come_first_with_their_names_and_lines():
    assert alive("Y = cbind(X, X)\nprint(sum(rev(Y)) + sum(Y) + sum(X))", optimize=False) == [
        ("Y", (100000, 200), 2),
        (None, (100000, 200), 3),
        ("X", (100000, 100), 1),
    ]


def test_an_assignment_to_elements_keeps_the_name():
    assert alive("for (i in 1:9) X[i, 1] = 0\nY = rev(X)\nprint(X)\nprint(Y)") == [
        ("X", (100000, 100), 1),
        ("Y", (100000, 100), 3),
    ]


def test_scratch_space_is_an_entry_and_all_add_up_to_the_peak():
    forecast = forecast_of("A = rand(rows=9000, cols=9000, seed=1)\nprint(sum(inv(A)))")
    assert "scratch space" in [x.name for x in forecast.alive_at_peak]
    total = sum(x.bytes for x in forecast.alive_at_peak)
    assert total == pytest.approx(forecast.peak_bytes, rel=0.1)
    assert forecast.peak_bytes < forecast.peak_bytes_high <= forecast.peak_bytes_bound
