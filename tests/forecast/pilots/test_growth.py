import pytest

from foretell.forecast.external import Place
from foretell.forecast.pilots.arguments import Numbers, second_sizes
from foretell.forecast.pilots.growth import (
    extrapolated_amount,
    extrapolated_count,
    extrapolated_seconds,
)
from foretell.forecast.pilots.line_times import line_times
from foretell.forecast.pilots.profile import Profile, Work

LINE = Place("s.dml", 1)


@pytest.mark.parametrize(
    ("grown", "small", "large", "full"),
    [
        (extrapolated_count, 12, 12, 12),
        (extrapolated_count, 13, 12, 12.5),
        (extrapolated_count, 100, 205, 1025),
        (extrapolated_count, 100, 400, 10_000),
        (extrapolated_amount, 1100, 1200, 2000),
        (extrapolated_amount, 100, 400, 10_000),
        (extrapolated_seconds, 1.0, 1.05, 1.05),
        (extrapolated_seconds, 1.0, 2.2, 11),
        (extrapolated_seconds, 1.0, 7.5, 7.5 * 125),
        (extrapolated_seconds, 0.001, 0.005, 0.025),
    ],
)
def test_a_figure_at_a_tenth_and_a_fifth_of_the_size(grown, small, large, full):
    assert grown([(0.1, small), (0.2, large)]) == pytest.approx(full, rel=0.01)


def test_a_few_more_iterations_are_mostly_chance():
    assert 11 < extrapolated_count([(0.001, 10), (0.002, 11)]) < 15


def test_arguments_move_together_and_stay_whole():
    numbers = Numbers({"n": 10**6, "k": 100, "tol": 0.5, "f": "a"}, {"n": 100, "k": 1, "f": "b"})
    assert numbers.size == 1e-4
    assert numbers.at(0.01) == ({"n": 10_000, "k": 10}, 0.01)


def test_the_second_size_is_larger_only_if_that_is_cheap():
    assert next(second_sizes(0.001, 0.1, 60, 1e6, 1e9)) == 0.008
    assert next(second_sizes(0.001, 30.0, 60, 1e6, 1e9)) == 0.0005
    assert next(second_sizes(0.001, 0.1, 60, 5e8, 1e9)) == 0.0005
    assert next(second_sizes(0.4, 0.1, 60, 1e6, 1e9)) == 0.2


def timed(first, second, small=None, full=None):
    profiles = [Profile(0.1, lines={LINE: first}), Profile(0.2, lines={LINE: second})]
    return line_times(profiles, {LINE: small or Work()}, {LINE: full or Work()}, 1.0)[LINE]


def test_a_line_that_is_slower_than_its_forecast_stays_so():
    found = timed(Work(1, 1, 1e8), Work(1, 2, 2e8), Work(1, 1, 2e8), Work(1, 7, 1e9))
    assert (found.seconds, found.is_extrapolated) == (pytest.approx(14, rel=0.15), False)


def test_the_cost_of_calls_does_not_grow_with_their_operands():
    calls = 100_000
    small, full = Work(calls, 0.01, 2e6), Work(calls, 0.05, 1e7)
    found = timed(Work(calls, 1, 1e6), Work(calls, 1, 2e6), small, full)
    assert found.seconds == pytest.approx(1.04, rel=0.02)


def test_a_line_that_the_plan_misses_grows_as_it_did():
    found = timed(Work(10, 1, 1e8), Work(20, 4, 4e8))
    assert found == (pytest.approx(100, rel=0.01), pytest.approx(100), True)
