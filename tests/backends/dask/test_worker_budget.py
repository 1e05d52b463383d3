"""A file four times --memory gives the answer from memory, with each process within it."""

import sys
from subprocess import PIPE

import numpy as np
import psutil
import pytest

from tests.runtime.test_budget import KMEANS, RIDGE

BUDGET = 400_000_000


def peak_bytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(x.split()[1]) * 1024 for x in status if x.startswith("VmHWM"))


def by_numpy(elements):
    gram = elements.T @ elements
    weights = np.linalg.solve(gram[1:, 1:] + 0.1 * np.eye(len(gram) - 1), gram[1:, 0])
    residuals = elements @ np.append(-1, weights)
    centres = elements[:5]
    for _ in range(3):
        distances = (centres**2).sum(axis=1) - elements @ (2 * centres.T)
        members = distances <= distances.min(axis=1, keepdims=True)
        centres = members.T.astype(float) @ elements / members.sum(axis=0)[:, None]
    return [weights.sum(), residuals @ residuals, centres.sum()]


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.npy"
    elements = np.lib.format.open_memmap(path, "w+", shape=(4 * BUDGET // 800, 100))
    np.random.default_rng(0).random(out=elements)
    del elements
    yield path
    path.unlink()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ridge_and_kmeans_stay_within_the_budget(data, spawn, tmp_path):
    script = tmp_path / "job.dml"
    expected = by_numpy(np.load(data, mmap_mode="r"))
    # It lingers, so that the peaks can be read while the processes live.
    script.write_text(RIDGE + KMEANS + "while (time() > 0) { }")
    flags = ["--exec", "distributed", "--workers", 2, "--memory", BUDGET]
    driver = spawn("-u", "-m", "foretell", "run", script, f"data={data}", *flags, stdout=PIPE)
    printed = [float(driver.stdout.readline()) for _ in expected]
    processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    peaks = [peak_bytes(x) for x in processes]
    print("peaks of the driver, the scheduler and the workers:", peaks)
    assert printed == pytest.approx(expected, rel=1e-8)
    assert len(peaks) == 4
    assert max(peaks) <= BUDGET
