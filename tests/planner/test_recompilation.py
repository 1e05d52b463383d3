import pytest

import foretell as ft
from foretell.planner import recompiler
from tests.support.scripts import FUSED, OPTIMIZED, printed_with

FILTERED = "X = removeEmpty(target=matrix(1, 600, 500), margin='rows')\n"


@pytest.fixture
def plans(monkeypatch):
    made = []
    lower = recompiler.lower

    def recording(*arguments, **options):
        made.append(lower(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(recompiler, "lower", recording)
    return made


def test_a_hot_loop_is_planned_once_with_the_real_sizes(plans):
    text = FILTERED + "s = 0.0\nfor (i in 1:20) s = s + sum(X * i)\nprint(s)"
    assert printed_with(FUSED, text) == ["6.3E7"]
    (plan,) = plans
    assert plan.instructions[0].fusion is not None


def test_known_sizes_need_no_recompilation(plans):
    printed_with(FUSED, "X = matrix(1, 600, 500)\nfor (i in 1:3) print(sum(X * i))")
    assert not plans


def test_a_scalar_that_sets_a_size_is_part_of_the_key(plans):
    text = "for (i in 1:4) { n = i %% 2 + 1; while (FALSE) {}; print(sum(matrix(1, n, 3) * i)) }"
    assert printed_with(FUSED, text) == ["6.0", "6.0", "18.0", "12.0"]
    assert len(plans) == 2


@pytest.mark.parametrize(
    "statement",
    [
        "X[i:(i + 1), ] = X[1:2, ] * 2",
        "X = X + X[i, ]",
        "X = X + rand(rows=nrow(X), cols=1, seed=i)",
    ],
)
def test_a_scalar_that_sets_no_size_is_not_part_of_the_key(plans, statement):
    printed_with(FUSED, FILTERED + f"for (i in 1:20) {statement}\nprint(sum(X))")
    assert len(plans) == 2  # the loop's body, and the sum


def test_a_loop_that_runs_longer_than_guessed_gets_its_kernel(plans):
    text = """
    X = matrix(1, 300, 300)
    s = 0.0
    while (s < $goal) { s = s + sum(abs(X - s) * X > -1); print("trip") }"""
    printed_with(ft.Settings(), text, args={"goal": 10 * 90_000})
    assert not plans
    printed_with(ft.Settings(), text, args={"goal": 5_000 * 90_000})
    assert any(instruction.fusion for instruction in plans[-1].instructions)
    assert len(plans) < 5


def test_sizes_that_keep_changing_are_not_chased(plans):
    text = "X = matrix(1, 300, 1)\nfor (i in 1:500) X = rbind(X, as.matrix(i))\nprint(nrow(X))"
    assert printed_with(OPTIMIZED, text) == ["800"]
    assert len(plans) < 10
