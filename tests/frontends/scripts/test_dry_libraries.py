"""Files, and calls that foretell has no rule for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from foretell.settings import Settings
from tests.support.dry_runs import MB, dry, whole, write

pytestmark = pytest.mark.usefixtures("guarded")


def test_binary_files_are_sized_by_their_headers():
    np.lib.format.open_memmap("big.npy", "w+", np.float32, (100_000, 20_000))  # it takes no disk
    np.savez("both.npz", x=np.zeros((1500, 1000)), n=7)
    report = whole("""
        import numpy as np
        x = np.load("big.npy")
        assert (x.shape, x.dtype) == ((100_000, 20_000), np.float32)
        del x
        mapped = np.load("big.npy", mmap_mode="r")
        print(mapped[:1000].sum())
        raw = np.memmap("big.npy", dtype=np.uint8, mode="r")
        assert len(np.fromfile("big.npy", np.float64, count=10**7)) == 10**7 < len(raw)
        with np.load("both.npz") as both:
            assert (both["x"].shape, int(both["n"])) == ((1500, 1000), 7)
        np.save("out", np.ones((10**5, 10**3)))
        assert np.load("out.npy").shape == (10**5, 10**3)
        scratch = np.memmap("scratch.dat", np.float32, "w+", shape=(10**6, 10**4))
        scratch[0] = 1
        scratch.flush()
    """)
    assert report.peak == pytest.approx(8e9, rel=0.02)
    assert report.line("print(mapped")["peak_bytes"] < 2e8
    assert sorted(x.name for x in Path().iterdir()) == ["big.npy", "both.npz", "job.py"]


def test_a_list_of_snapshots_is_named_at_the_peak_and_saved_in_pieces():
    report = whole("""
        import numpy as np
        history = [np.ones((8000, 8000)) for _ in range(30)]
        np.savez("out.npz", history=np.array(history))
    """)
    assert report.peak == pytest.approx(2 * 30 * 512e6, rel=0.01)
    assert report.alive("history[...]")["copies"] == 30


@pytest.mark.slow
def test_tables_are_sized_by_a_sample():
    rows = "".join(f"{k % 7},town {k % 30},{k * 0.37:10.2f}\n" for k in range(1000))
    Path("t.csv").write_text("group,town,size\n" + rows * 1500)
    pd.read_csv("t.csv").assign(size=np.random.rand(1_500_000)).to_parquet("t.parquet")
    report = whole("""
        import numpy as np, pandas as pd
        table = pd.read_csv("t.csv")
        assert abs(len(table) - 1.5e6) < 2e4 and [*table.columns] == ["group", "town", "size"]
        table["double"] = table["size"] * 2
        table.loc[table.group > 3, "flag"] = 1.0
        assert table.shape[1] == 5 and isinstance(table, pd.DataFrame)
        means = table.groupby("town")["size"].mean()
        assert len(means) == 30 and len([name for name, _ in table.groupby("group")]) == 7
        values = table[["size", "double"]].to_numpy()
        assert values.shape == (len(table), 2)
        sizes = np.loadtxt("t.csv", delimiter=",", skiprows=1, usecols=2)
        assert abs(len(sizes) - 1.5e6) < 2e4
        assert len(pd.read_parquet("t.parquet")) == 1_500_000
        table.to_csv("out.csv")
        total = 0
        for chunk in pd.read_csv("t.csv", chunksize=10_000):
            total += chunk["size"].sum()
        for line in open("t.csv"):
            fields = line.split(",")
    """)
    assert report.line("table = ")["basis"] == "extrapolated"
    assert report.line("total +=")["runs"] == pytest.approx(150, rel=0.3)
    assert report.line("fields =")["runs"] == pytest.approx(1.5e6, rel=0.02)
    assert not Path("out.csv").exists()


@pytest.mark.slow
def test_a_fitted_model_has_attributes_of_the_full_size():
    report = whole("""
        import numpy as np
        from sklearn.cluster import KMeans
        from sklearn.model_selection import train_test_split
        from sklearn.preprocessing import StandardScaler
        X, y = np.random.rand(10**8, 20), np.random.randint(3, size=10**8)
        train, test, labels, _ = train_test_split(X, y, test_size=0.25)
        assert len(train) == len(labels) and abs(len(train) - 7.5e7) < 1e5
        scaled = StandardScaler().fit_transform(train)
        model = KMeans(4, n_init=1, max_iter=3).fit(scaled)
        assert (model.labels_.shape, model.cluster_centers_.shape) == ((len(train),), (4, 20))
        assert model.predict(test).shape == (len(test),)
    """)
    assert report.line("scaled =")["bytes"] == pytest.approx(12e9, rel=0.01)


def test_small_operands_may_make_something_too_large():
    report = whole("""
        import numpy as np, scipy.linalg, scipy.sparse as sp
        from scipy.spatial.distance import cdist
        points = np.random.rand(50_000, 3)
        apart = cdist(points, points)
        assert apart.shape == (50_000, 50_000)
        assert scipy.linalg.cholesky(apart).shape == apart.shape
        line = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(20_000, 20_000))
        grid = sp.kron(line, sp.identity(20_000)).tocsr()
        assert (grid @ np.ones(4 * 10**8)).shape == (4 * 10**8,)
    """)
    assert report.line("apart =")["bytes"] == 20e9
    assert report.line("grid =")["bytes"] > 1.2e9 * 12


def test_a_call_that_fails_on_stand_ins_stops_the_run():
    report = dry("""
        import numpy as np
        from scipy.optimize import minimize
        x = np.ones(10**7)
        minimize(lambda y: y.reshape(10**7 // 2, 2).sum(), x)
    """)
    assert (report.stop["line"], report.stop["is_scripts_error"]) == (4, False)
    assert "minimize fails on smaller operands" in report.stop["message"]
    assert report.line("x =")["bytes"] == 8e7


def test_a_function_under_jit_is_forecast_as_compiled():
    script = """
        import numpy as np, foretell as ft
        def square(x):
            return x * x
        {}
        def energy(x, y):
            return np.sum(square(x - y) + square(x + y))
        x = np.ones(10**9)
        for _ in range(5):
            total = energy(x, x)
    """
    plain, compiled = (whole(script.format(x)) for x in ("", "@ft.jit"))
    assert compiled.line("total =")["basis"] == "compiled"
    assert compiled.seconds < plain.seconds / 2
    assert (plain.peak, compiled.peak) == pytest.approx((32e9, 8.1e9), rel=0.02)


@pytest.mark.parametrize(
    "work",
    [
        "with multiprocessing.Pool(2) as pool: found = pool.map(task, range(1000))",
        "found = [*futures.ProcessPoolExecutor(max_workers=2).map(task, range(1000))]",
        "found = joblib.Parallel(n_jobs=2)(joblib.delayed(task)(x) for x in range(1000))",
    ],
)
def test_the_tasks_of_a_pool_run_side_by_side(work):
    report = whole(
        f"""
        import joblib, multiprocessing, time, numpy as np
        from concurrent import futures
        def task(seed):
            time.sleep(1)
            return np.ones(10**9).sum()
        {work}
        assert len(found) == 1000
        """,
        settings=Settings(threads=8),
        time_limit=4,
    )
    assert report.line("time.sleep")["seconds"] == pytest.approx(500, rel=0.01)
    assert report.peak == pytest.approx(16e9, rel=0.01)


def test_hdf5_files_and_plots_take_arrays_with_no_elements():
    report = whole("""
        import h5py, numpy as np, matplotlib.pyplot as plt
        u = np.ones((30_000, 30_000))
        with h5py.File("out.h5", "w") as file:
            file.create_dataset("u", data=u)
            file["v"], file.attrs["mean"] = u, u.mean()
            file.create_dataset("steps", (3, *u.shape), "f4")[0] = u
        with h5py.File("out.h5") as file:
            part = file["v"][:10_000]
        plt.colorbar(plt.imshow(u, vmax=100))
        plt.plot(np.arange(30_000), u.sum(0))
        plt.savefig("u.png", dpi=50)
        plt.show()
    """)
    assert report.line("part =")["bytes"] == 2.4e9
    assert report.line('file.create_dataset("u')["seconds"] > 1
    assert "plotting a large array" in report.assumed
    assert [x.name for x in Path().iterdir()] == ["job.py"]


def test_a_sparse_matrix_from_triplets_holds_them_all():
    report = whole("""
        import numpy as np, scipy.sparse as sp
        n = 10**8
        rows, cols = np.random.randint(0, n, 10 * n), np.random.randint(0, n, 10 * n)
        A = sp.csr_matrix((np.ones(10 * n), (rows, cols)), shape=(n, n))
        assert (A @ np.ones(n)).shape == (n,)
    """)
    assert report.line("A =")["bytes"] == pytest.approx(12.4e9, rel=0.1)


@pytest.mark.slow
def test_a_callback_finds_its_own_arrays_shrunk():
    whole("""
        import numpy as np
        from scipy.integrate import solve_ivp
        n = 10**7
        rates = np.random.rand(n)
        found = solve_ivp(lambda t, y: -rates * y.reshape(n), (0, 1), np.ones(n), t_eval=[0.5, 1])
        assert found.y.shape == (n, 2) and rates.shape == (n,)
    """)


@pytest.mark.slow
def test_a_call_on_stand_ins_may_write_its_operand():
    report = whole("""
        import numpy as np
        stars = np.zeros(10**9, [("mass", "f4"), ("kind", "S4")])
        stars["kind"] = np.where(np.random.rand(10**9) < 0.5, b"red", b"blue")
        red = stars[stars["kind"] == b"red"]
        counts = np.zeros(10**9)
        np.add.at(counts, np.random.randint(10**9, size=10**9), 1)
    """)
    assert report.line("red =")["bytes"] == pytest.approx(4e9, rel=0.2)
    assert report.alive("counts")["bytes"] == 8e9


def test_a_slow_call_on_real_operands_is_interrupted_and_extrapolated(monkeypatch):
    write(
        """
        def smooth(x, sweeps):
            for _ in range(sweeps):
                x = x + x[::-1].copy()
            return x
        """,
        "site-packages/filters.py",
    )
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()), prepend=":")
    script = "import filters, numpy as np\nassert len(filters.smooth(np.zeros(10**5), 10**7)) > 1"
    report = whole(script, time_limit=8)
    assert (report.line("assert")["basis"], report.seconds > 60) == ("extrapolated", True)


def test_grids_of_floats_have_their_full_length():
    whole("""
        import numpy as np
        assert np.arange(0, 1, 1e-9).shape == np.arange(1e9).shape == (10**9,)
        assert np.arange(0, 1e9, dtype=np.float32).dtype == np.float32
        assert np.mgrid[0:1:20_000j, 0:3:1e-4].shape == (2, 20_000, 30_000)
        assert np.r_[0:1:1e9j].shape == np.ogrid[0:1:1e9j].shape == (10**9,)
    """)


@pytest.mark.slow
def test_the_number_of_close_pairs_is_a_stated_estimate():
    script = """
        import numpy as np
        from scipy.spatial import cKDTree, distance
        points = np.random.uniform(0, 100, (2 * 10**6, 3))
        pairs = cKDTree(points).query_pairs(1.0, output_type="ndarray")
        assert len(distance.pdist(points)) == 10**6 * (2 * 10**6 - 1)
    """
    report = whole(script)
    expected = (2e6) ** 2 / 2 * (4 / 3 * np.pi) / 100**3
    assert report.line("pairs =")["bytes"] == pytest.approx(16 * expected, rel=0.3)
    assert "--assume 4:rows=N" in report.assumed
    assert "line 5" not in report.assumed
    assert whole(script, assume=["4:rows=1e9"]).line("pairs =")["bytes"] == 16e9


def test_labels_agree_with_their_number():
    whole("""
        import numpy as np
        from scipy import ndimage
        labels, count = ndimage.label(np.random.rand(20_000, 20_000) > 0.9)
        assert len(np.bincount(labels.ravel())) == count + 1 > 10**7
    """)


@pytest.mark.slow
def test_filtered_tables_and_their_arrays_keep_the_same_rows():
    whole("""
        import numpy as np, pandas as pd
        table = pd.DataFrame(np.random.rand(10**8, 3), columns=[*"xyz"])
        table["site"] = np.random.randint(7, size=10**8)
        table = table[table.z > 0.2]
        means = table.groupby("site")[["x", "y"]].transform("mean")
        X = table[["x", "y"]].to_numpy() - means.to_numpy()
        keep = X[:, 0] > 0
        assert len(X[keep]) == len(table.y[keep]) == len(table.loc[keep, ["z"]])
    """)


def test_sparse_matrices_are_named_at_the_peak():
    report = whole("""
        import numpy as np, scipy.sparse as sp
        A = sp.identity(500_000, format="csr")
        B = (2 * sp.identity(10**8, format="csr")).tocsr()
        x = np.ones(10**9)
    """)
    assert report.alive("B")["bytes"] == pytest.approx(1.6e9, rel=0.1)
    assert (report.alive("A")["bytes"], report.alive("A")["line"]) == (pytest.approx(8e6, 0.01), 2)
    assert report.alive("x")["bytes"] == 8e9


def test_freed_real_arrays_do_not_stay_in_the_peak():
    report = whole("""
        import numpy as np
        small = np.ones(1_000_000)
        np.ones(10**7).sum()
        for size in range(10**7, 10**7 + 8):
            parts = [small + at for at in range(5)]
            kept = small[:20_000].copy()
            del parts
            np.cumprod(np.random.rand(size))
        np.ones(10**8).sum()
    """)
    assert report.peak == pytest.approx(8e8 + 50 * MB, abs=50 * MB)


def test_a_class_whose_module_is_no_string_is_handled():
    write(
        """
        class Function:  # as in some versions of Cython
            __module__ = property(lambda self: "compiled")

            def __call__(self, x):
                return x + 1

        plus_one = Function()
        """,
        "site-packages/compiled.py",
    )
    report = whole("""
        import sys; sys.path.append("site-packages")
        import compiled, numpy as np
        y = compiled.plus_one(np.zeros(10**9))
    """)
    assert report.alive("y")["bytes"] == 8e9
