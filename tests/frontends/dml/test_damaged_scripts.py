"""Whatever a script holds, it is forecast, or refused with a place."""

import contextlib

import numpy as np
import pytest

import foretell as ft
from foretell.frontends.dml.sources import decode_source
from foretell.ops.language.java_format import java_format
from tests.support.damage import damaged_bytes, damaged_text, search
from tests.support.operators import run
from tests.support.scripts import OPTIMIZED, failure

SCRIPTS = [
    """
f = function(matrix[double] X, int k = 2) return (double s, list[unknown] L) {
  s = sum(X[1:k, ] %*% t(X)) ; L = list(a=1, b="two")
}
X = matrix("1 2 3 4", rows=2, cols=2)
parfor (i in 1:2, check=1) { X[i, 1] = -i ^ 2 }
while (sum(X) < 10 & !FALSE) X += 1
if (exists(X)) { [s, L] = f(X=X) } else print("%d", ifdef($n, 3))
""",
    """
X = rand(rows=40, cols=3, sparsity=0.5, seed=1)
R = matrix(0, 8, 3)
parfor (b in seq(1, 4, 1)) {
  first = (b - 1) * 2 + 1
  R[first:(b * 2), ] = exp(X[1:2, ]) / colSums(X)
}
for (j in 3:1) R[, j] = cumsum(R[, j]) %% 2
print(toString(solve(t(R) %*% R + diag(seq(1, 3)), t(R[1, ]))) + j)
""",
    """
twice = function(double x = 1) return (double y) { y = 2 * x }
F = frame(data=["a", 1, "b", 2], rows=2, cols=2, schema=["STRING", "FP64"])
[X, M] = transformencode(target=F, spec="{ids: true, recode: [1]}")
L = append(list(X, 2.5), eval("twice", list(x=3)))
print(as.scalar(L[2]) + twice() + nrow(map(F, "x -> x.trim()")))
""",
]
STRAYS = [*"()[]{},;:=+-*/^<>!&|$#'\"\\\n\0é.", "%*%", "::", "function", "TRUE", "'a'", "list()"]


def assert_forecast_or_refused(text):
    try:
        report = str(ft.compile(text + "\n", settings=OPTIMIZED).explain())
    except ft.ScriptError as error:
        place = error.location
    else:
        assert "at peak" in report or "unknown" in report
        return
    assert place is not None


@pytest.mark.parametrize("script", SCRIPTS, ids=["functions", "loops", "frames"])
def test_damaged_scripts(script):
    def trial(chance):
        by_byte = decode_source("", damaged_bytes(script.encode(), chance)).text
        assert_forecast_or_refused(
            chance.choice([by_byte, *[damaged_text(script, chance, STRAYS)] * 3])
        )

    ft.compile(script)
    search(trial, 40)


def test_damaged_formats_and_formulas():
    """The small languages in the strings of `print` and `einsum`."""
    square = np.arange(4.0).reshape(2, 2)

    def trial(chance):
        template = damaged_text(" ".join("%,08.2f|%-5s|%2$d|%#x|%.3e|%g|%c%%"), chance, "(+$bn")
        values = chance.choices([1e308, -0.0, 5e-324, np.nan, -(2**63), 7, True, "x"], k=7)
        with contextlib.suppress(ft.ScriptError):
            java_format(template.replace(" ", ""), values)
        formula = damaged_text("i j , j k -> i k", chance, "lI.").replace(" ", "")
        with contextlib.suppress(ft.ScriptError):
            found = run("einsum", formula, square, square)
            expected = np.einsum("".join(formula.split()), square, square)
            assert np.ravel(found).tolist() == expected.ravel().tolist()

    search(trial, 100)


def test_an_argument_that_is_not_utf8_cannot_enter_a_frame():
    assert "not UTF-8" in failure("print(toString(as.frame($1)))", args=["a\udcff"]).message


@pytest.mark.parametrize(
    "call",
    [
        "table(x, x, 1e308, 2)",
        'aggregate(target=x, groups=x, fn="sum", ngroups=1e308)',
        "max_pool(x, input_shape=[1,1e308,2,2], pool_size=[1,1], stride=[1,1], padding=[0,0])",
    ],
)
def test_a_size_near_the_largest_double(call):
    assert "than can be addressed" in failure(f"x = seq(1, 4)\nprint(sum({call}))").message
