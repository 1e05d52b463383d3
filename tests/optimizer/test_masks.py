import numpy as np
import pytest

import foretell as ft

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 30, 40))
X[3, :9] = np.nan
WHOLE = RNG.integers(-3, 4, (30, 40))


@pytest.mark.parametrize(
    ("text", "fires"),
    [
        ("x[m] = np.sqrt(y[m]) * 2 + x[m]", True),
        ("n[m] = x[m] > 0", True),
        ("x = y[m].mean() + (x[m] > 0).sum() + (n[m] > 5).any()", True),
        ("x = x[x > 0].sum()", True),
        ("x[m] = 0", False),
        ("x[m] = y[m][::-1]", False),
        ("x[m] = y[y > 0].sum() + np.cumsum(y[m])", True),
        ("n[n > 0] = 2 ** n[n > 0]", False),
        ("x = y[m].max()", False),
        ("x = x[m[:, 0]].sum()", False),
    ],
)
def test_work_under_a_mask_keeps_its_value(text, fires):
    def results(made):
        scope = {"np": np, "x": made(X), "y": made(Y), "n": made(WHOLE)}
        exec(f"m = y > 0; {text}", scope)
        return scope["x"], scope["n"]

    lazy = results(lambda x: ft.asarray(x).copy())
    for actual, expected in zip(ft.compute(*lazy), results(np.copy), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-12, strict=True)
    assert ("with no gather" in str(ft.explain(*lazy))) == fires
