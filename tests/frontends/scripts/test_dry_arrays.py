"""What a dry run says of NumPy's functions, against what they really do."""

import tracemalloc

import pytest

from tests.support.dry_runs import MB, dry, whole

pytestmark = pytest.mark.usefixtures("guarded")

OPERANDS = """
import numpy as np
rng = np.random.default_rng(0)
A = rng.random((1500, 1000))
F = rng.random((40, 300, 200), dtype=np.float32)
P = rng.normal(size=(500_000, 3))
v = rng.random(1_200_000)
K = rng.integers(10, size=1_200_000)
small = np.linspace(0, 1, 1000)
"""
ARITHMETIC = """
A + A; A * 2 + A; 1 - (A * A); -(A + 1); (A + 1) * (A + 2); (A + 1) ** 2; 2 * (A - small); A > 0.5
F * 2.0; F * float(v.max()); F * v.max(); F + K[:200]; K // 3; K / 3; ~(K > 3); abs(A); divmod(K, 3)
small[:, None] * small[:, None, None][:2]; small[:, None] + np.arange(2000); np.exp(A); A % 1
np.where(A > 0.5, A, 0); np.clip(A, 0, 0.5); np.maximum(A, small); np.add(A, 1, out=A); A.round(2)
A @ A.T[:, :900]; A.T @ A; F @ F[0].T; A @ small; np.outer(small, np.arange(1500.0)); v.dot(v)
A.sum(); A.sum(0); F.mean((1, 2)); P.max(1, keepdims=True); P.argmin(1); np.cumsum(A, 1); A.std(1)
np.linalg.norm(P, axis=1); np.einsum("ij,ij->i", P, P); np.median(A, axis=0); np.add.reduce(F)
"""
MOVEMENT = """
A.T; A[1:-1, ::2]; A[3]; A[3, 4]; A.reshape(-1); A.T.reshape(-1); A.ravel(); A.flatten(); A.copy()
A[:, None, :]; F.transpose(2, 0, 1); np.ascontiguousarray(A.T); np.asarray(A); np.array(A); A.real
A.astype(np.float32); A.astype(float, copy=False); np.broadcast_to(small, (5000, 1000)); A[::-1]
np.concatenate([A, A]); np.stack([v, v], 1); np.vstack([A, small]); np.split(A, 3); np.tile(v, 2)
np.roll(A, 1, 0); np.pad(A, 2); np.diff(v); v[K]; small[K]; P[K[:400_000]]; np.take(A, [1, 2], 1)
np.repeat(P, 2, 0); np.array([v, v]); np.column_stack([v, v]); np.moveaxis(F, 0, -1)
A.view(np.int64)
"""
OTHERS = """
np.ones((2000, 1000)); np.full(2_000_000, 3); np.zeros_like(F); np.arange(2_000_000); np.eye(1200)
np.linspace(0, 1, 1_500_000); np.arange(0, 1, 5e-7); np.meshgrid(small, np.arange(1500.0))
np.mgrid[0:1200, 0:1000]; np.random.rand(1200, 1001); rng.standard_normal((700, 2001))
np.indices((1000, 700))
np.sort(v); np.argsort(v); np.fft.rfft2(A); np.histogram(v, 20); np.bincount(K)
np.gradient(v); np.cross(P, P); np.interp(v, small, small); np.percentile(v, [5, 95]); np.triu(A)
np.unique(K); np.searchsorted(small, v); rng.permutation(1_500_000)
np.convolve(v, small[:5], "same")
"""


def described(value):
    if isinstance(value, tuple | list):
        return [described(x) for x in value]
    return tuple(value.shape), str(value.dtype)


@pytest.mark.slow
@pytest.mark.parametrize("listed", [ARITHMETIC, MOVEMENT, OTHERS], ids=["sums", "moves", "others"])
def test_shapes_dtypes_and_memory_are_numpys(listed):
    names, script, peaks = {}, OPERANDS, {}
    exec(OPERANDS, names)
    script += "def described(x):\n    return [*map(described, x)] if isinstance(x, tuple | list)"
    script += " else (tuple(x.shape), str(x.dtype))\nwrong = []\nA.sum()  # before\n"
    for expression in [x.strip() for line in listed.split("\n") for x in line.split(";") if x]:
        eval(expression, names)
        tracemalloc.start()
        value = eval(expression, names)
        peaks[expression] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        script += f"found = described({expression})\n"
        script += f"wrong += [({expression!r}, found)] * (found != {described(value)})\n"
    report = whole(script + "assert not wrong, wrong\n")
    held = report.line("A.sum()  # before")["peak_bytes"]
    said = {x: (report.line(f"found = described({x})")["peak_bytes"] or held) - held for x in peaks}
    # The resident size also has BLAS's buffers, and the modules that a function loads.
    off = {
        x: (said[x], y)
        for x, y in peaks.items()
        if not 0.8 * y - 3 * MB < said[x] < 1.2 * y + 14 * MB
    }
    assert not off


def test_arrays_die_with_their_last_reference():
    report = whole("""
        import numpy as np
        def smooth(u):
            return (u[1:] + u[:-1]) / 2
        u = np.ones(10**10)
        corner = u[:5]
        del u
        w = smooth(np.ones(10**9))
        del corner
        x = np.ones(5 * 10**9)
    """)
    assert report.peak == pytest.approx(96e9, rel=0.01)
    assert (report.alive("corner")["bytes"], report.alive("corner")["line"]) == (80e9, 4)
    assert report.line("x =")["peak_bytes"] == pytest.approx(48e9, rel=0.01)


def test_pages_that_are_never_written_take_no_memory():
    script = "import numpy as np\nout = np.zeros((10**5, 10**5))\nout[:{}] = 1\nprint(out.sum())"
    assert whole(script.format(1000)).peak == pytest.approx(0.83e9, rel=0.05)


def test_a_mask_keeps_the_share_that_typical_values_give():
    script = "import numpy as np\nx = np.random.rand(10**9)\nm = x < 0.25\ny = x[m]\n"
    script += "x[m] = np.random.rand(m.sum())\nz = y + x[np.nonzero(m)[0]]\n"
    report = whole(script)
    assert report.line("y =")["bytes"] == pytest.approx(2e9, rel=0.15)
    assert "--assume 4:rows=N" in report.assumed
    script = script.partition("x[m] =")[0]
    assert whole(script, assume=["y:rows=1e6"]).line("y =")["bytes"] == 8e6


def test_a_branch_on_elements_is_assumed():
    script = """
        import numpy as np
        x = np.random.rand(10**8)
        assert np.allclose(x.sum(), 1)
        if np.isnan(x).any() or x.min() < 1:
            raise ValueError
        for _ in range(10):
            if x.mean() > 5:
                x = x / 2
    """
    assert "--assume 7:taken=SHARE" in whole(script).assumed
    assert whole(script, assume=["7:taken=0.3"]).line("x = x / 2")["runs"] == 3


def test_a_small_array_that_takes_absent_values_is_no_longer_trusted():
    report = whole("""
        import numpy as np
        x, errors = np.random.rand(10**8), np.zeros(20)
        for step in range(20):
            errors[step] = np.abs(x - x).max()
            if errors[step] < 1e-9:
                break
    """)
    assert report.line("errors[step] =")["runs"] == 20


def test_shapes_that_do_not_fit_are_the_scripts_error():
    report = dry("import numpy as np\nx = np.ones((10**5, 10**4))\ny = x + x.T\n")
    assert (report.stop["line"], report.stop["is_scripts_error"]) == (3, True)
    assert "ValueError" in report.stop["message"]
    assert (report.seconds, report.peak) == (None, None)


def test_numbers_that_are_not_there_go_wherever_numbers_do():
    whole("""
        import csv, json, logging, math, pickle, sys, numpy as np, pandas as pd
        x = np.random.rand(10**8)
        mean, count, counts = float(x.mean()), int((x > 0.5).sum()), np.bincount(x > 0.5)
        json.dump({"mean": mean, "all": [count, round(mean, 2), counts.tolist()]}, sys.stdout)
        print(f"{mean:.3f} {count:,d} {x.max()}", "%.2f" % mean, "%d %g" % (count, mean), x, x[:3])
        csv.writer(open("out.csv", "w")).writerow([mean, count])
        logging.warning("%s", math.sqrt(max(mean, 0.1, abs(x[5]))))
        pickle.dump({"x": x}, open("out.pickle", "wb"))
        pd.DataFrame([{"mean": mean, "top": x.max().item()}]).to_csv("out.csv")
        history = [x.std() for _ in range(3)]
        assert np.array(history).shape == (3,) and np.mean(history) < sum(history)
        assert isinstance(x, np.ndarray) and isinstance(mean, float) and np.isscalar(mean)
    """)
