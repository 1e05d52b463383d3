import warnings
from random import Random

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
        ("x = np.stack([y[m].max(), x[m].min(), x[x > 0].min(), n[m].max()])", True),
        ("n = n.astype('u1')[m].min(keepdims=True)", True),
        ("x = y[m].std() + (y[m] - y[m].mean()).var(ddof=1)", True),
        ("x[m] *= y[m]; n[m] += 1", True),
        ("x = y[:, :3]; x[m[:, 0]] -= x[m[:, 0]].mean(0)", True),
        ("x = y.reshape(30, 10, 4)[m[:, :10]].max(0, keepdims=True)", True),
        ("x = (y.reshape(30, 10, 4)[m[:, :10]] * y[0, :4]).sum()", True),
        ("x = np.tile(y, (20, 1)); x[x < 0] = 0", True),
        ("x = np.tile(y, (60, 1)).reshape(-1, 3); x[x[:, 0] < 0] = [1, 2, 3]", True),
        ("x = np.exp(y[m]).max()", False),
        ("x = y[:, :3][m[:, 0]].sum(1)", False),
        ("x = (y[:, :1][m[:, 0]] * y[:, 1][m[:, 0]]).sum()", False),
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


def test_the_extreme_of_nothing_is_an_error():
    y = ft.asarray(Y)
    with pytest.raises(ValueError, match="zero-size array"):
        y[y > 9].max().compute()


_STEPS = [
    "x[{m}] = {e}", "x[{m}] += {e}", "x[{m}] = 2", "r = r + np.sum({e})", "r = r + len(y[{m}])",
    "r = r + y[{m}].max(0).sum()", "r = r + np.std({e}, 0).sum()", "r = r + x[{m}].min()",
]  # fmt: skip
_VALUES = [
    "y[{m}]",
    "(x[{m}] * y[{m}])",
    "(y[{m}] - y[{m}].mean(0))",
    "np.abs(y[{m}] - y[-1].min())",
]


@pytest.mark.parametrize("seed", range(30))
def test_generated_work_under_masks_agrees_with_numpy(seed):
    pick, numbers = Random(seed).choice, np.random.default_rng(seed)
    shape, dtype = pick([(50,), (20, 3), (6, 5, 4)]), pick(["f8", "f4"])
    masks = ["y > 0", "x < y", "y > 2.5", *["y[..., 0] > 0"] * (len(shape) > 1)]
    lines = [pick(_STEPS).replace("{e}", pick(_VALUES)).format(m=pick(masks)) for _ in range(3)]
    head, scope = pick(["if True", "for _ in range(2)"]), {"np": np}
    exec(f"def f(x, y):\n r = y.max()\n {head}: {'; '.join(lines)}\n return r", scope)
    given = numbers.normal(size=(2, *shape)).astype(dtype)
    jitted = ft.jit(scope["f"], fusion=pick(["always", "auto"]), verify=True)
    outcomes = []
    for function in (jitted, scope["f"]):
        x, y = map(np.copy, given)
        with warnings.catch_warnings(action="ignore"):
            try:
                outcomes.append([function(x, y), *x.flat])
            except ValueError:
                outcomes.append([*x.flat])
    np.testing.assert_allclose(*outcomes, 1e-4, 1e-4)
