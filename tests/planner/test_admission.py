import numpy as np
import pytest

import foretell as ft
from foretell.cost.machine import Machine
from foretell.planner.admission import admit
from tests.support.placed import planned

SQUARE = "X = rand(rows=12000, cols=12000)\n"
X = "X = rand(rows=1250000, cols=100)\n"


def admitted(text, gigabytes):
    machine = Machine(2, memory=gigabytes * 1e9)
    return admit(planned(text, machine), machine) is None


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (
            SQUARE + "print(max(inv(X)))",
            2,
            "`inv` cannot be streamed: its input and result must fit",
        ),
        (SQUARE + "for (i in 1:3) {\nprint(max(cholesky(X + i)))\n}", 3, "`cholesky` cannot"),
        ("print(max(rand(rows=2, cols=1e8)))", 1, "one row or a value that every block"),
    ],
)
def test_what_fits_neither_whole_nor_in_blocks_is_refused(text, line, cause):
    with pytest.raises(ft.ScriptError, match=r"at least \d.\d GB.*budget is 1.0 GB") as refusal:
        admitted(text, 1)
    assert refusal.value.location.line == line
    assert cause in refusal.value.message
    assert admitted(text, 8)


@pytest.mark.parametrize(
    "text",
    [
        X + "Y = rand(rows=1250000, cols=100)\nprint(sum(X * Y))",
        X + "print(sum(cbind(X, X) ^ 3))",
        SQUARE + "if (time() < 0) print(max(inv(X)))",
        X + "print(toString(removeEmpty(target=X, margin='rows')))\nprint(sum(X))",
        "print(toString(matrix(0, 1e10, 1)))",
        "print(toString(rand(rows=1e5, cols=1e5, sparsity=1 / time())))",
    ],
)
def test_what_streams_or_might_fit_is_let_through(text):
    assert admitted(text, 1.1)


def test_the_refusal_comes_before_any_output(capsys):
    with pytest.raises(ft.ScriptError, match="cannot be streamed"):
        ft.compile("print('start')\n" + SQUARE + "print(max(inv(X)))", memory="1GB").run()
    assert not capsys.readouterr().out


def test_a_size_that_only_the_run_knows_is_checked_then():
    text = "n = as.integer(sum(N))\nprint(max(rand(rows=2, cols=n)))"
    with pytest.raises(
        ft.ScriptError, match=r"needs 16\.0 GB.*cannot be streamed within"
    ) as refusal:
        ft.compile(text, inputs={"N": np.full((1, 1), 1e9)}, memory="1GB").run()
    assert refusal.value.location.line == 2
