import math
import signal
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu.loops import launch
from foretell.backends.cpu.loops.border import Border
from foretell.backends.cpu.loops.looping import LoopWriter
from tests.backends.loops.tiers import NATIVE

RNG = np.random.default_rng(1)


def natively(function, *arrays):
    """Its results under jit, and NumPy's."""
    calls, original = [], Border.finish
    with mock.patch.object(Border, "finish", lambda x: calls.append(x) or original(x)):
        actual = ft.jit(function, settings=NATIVE)(*[x.copy() for x in arrays])
    assert calls
    return actual, function(*[x.copy() for x in arrays])


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_a_median_filter_with_shorter_windows_at_its_edges(dtype):
    def smooth(image):
        out, least = np.zeros(image.shape), image.copy()
        for i in range(image.shape[0]):
            for j in range(1, image.shape[1]):
                window = image[max(i - 1, 0) : i + 2, j - 1 : j + 2]
                out[i, j], least[i, j] = np.median(window), np.sort(window, None)[1]
        return out, least

    image = RNG.integers(0, 255, (5, 6)).astype(dtype)
    if dtype != "uint8":
        image[1, 1], image[3, 3:], image[4, :3] = math.nan, math.inf, -0.0
    np.testing.assert_equal(*natively(smooth, image))


def test_library_calls_inside_a_native_loop():
    def steps(a, x):
        for i in range(20):
            values, vectors = np.linalg.eigh(a + i * np.eye(30))
            x = np.fft.irfft(np.fft.rfft(x[::-1]) / 2) + np.linalg.solve(a, x) / values[-1]
            x[i] += abs(vectors[0, -1]) + np.linalg.slogdet(a[:2, :2])[1]
        return x

    a = RNG.random((30, 30))
    np.testing.assert_allclose(*natively(steps, a @ a.T + np.eye(30), a[0]), 1e-9)


def test_a_library_call_that_fails_gives_its_own_error():
    def steps(a):
        for _ in range(9):
            a = a - np.eye(30) + 0 * np.linalg.cholesky(a)
        return a

    with pytest.raises(np.linalg.LinAlgError):
        natively(steps, 4.5 * np.eye(30))


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_do_not_change_the_bits(threads):
    def steps(a, x):
        for i in range(1, 12):
            a[1:-1, i:] = np.sin(a[2:, i:] + a[:-2, :-i]) + np.sum(a, axis=0)[i:] / 300
            x[i:] = np.tanh(a[:, i] @ a[:, i:]) + (a[i:] @ x).sum()
        return a, x

    a, x = RNG.random((300, 333)), RNG.random(333)
    one, many = (
        ft.jit(steps, settings=NATIVE.replace(threads=n))(a.copy(), x.copy()) for n in (1, threads)
    )
    np.testing.assert_equal(one, many)
    np.testing.assert_allclose(one[0], steps(a, x)[0], 1e-9)


@pytest.mark.parametrize(
    ("statement", "is_shared"),
    [
        ("a[i, : i + 1] += np.sort(b[i, :20])[j] * b[: i + 1, j]", True),
        ("a[j, i] = a[j + 1, i] + b[:, i] @ b[j]", True),
        ("a[i, j] = a[i - 1, j] + b[:, i] @ b[j]", False),
        ("a[i, j] = a[j, i] + b[:, i] @ b[j]", False),
        ("a[i : i + 2, j] = b[:, i] @ b[j]", False),
        ("a[i // 2, j] += b[:, i] @ b[j]", False),
        ("a[i, int(b[i, j])] += b[:, i] @ b[j]", False),
    ],
)
def test_threads_share_only_independent_iterations(statement, is_shared, tmp_path):
    text = f"def f(a, b):\n for i in range(1, 299):\n  for j in range(20):\n   {statement}\n"
    (path := tmp_path / "trips.py").write_text(text)
    exec(compile(text, path, "exec"), scope := {"np": np})
    a, b, counters, original = *RNG.random((2, 300, 300)), [], LoopWriter._shared

    def recording(writer, loop, *others):
        counters.append(loop.iterations.times)
        return original(writer, loop, *others)

    with mock.patch.object(LoopWriter, "_shared", recording):
        ft.jit(scope["f"], settings=NATIVE.replace(threads=3))(actual := a.copy(), b)
    scope["f"](a, b)
    np.testing.assert_allclose(actual, a, 1e-12)
    assert (298 in counters) == is_shared


def stencil(a, b):
    for _ in range(21):
        b[1:-1, 1:-1] = a[2:, 1:-1] + a[1:-1, :-2]
        a[1:] -= b[:-1]
        a, b = b, a


def triangle(a, b):
    for i in range(1, 700):
        row = a[i]
        row[i] -= a[i, :i] @ b[:i, i]
        for j in range(2):
            b[1:-1, i] = b[1:-1, i - 1] / 2 + j


@pytest.mark.parametrize("function", [stencil, triangle])
def test_large_arrays_are_updated_with_no_copy(function):
    given, expected, peaks, run = RNG.random((2, 700, 700)), [], [], launch.Launcher._run

    def measured(*arguments):
        tracemalloc.start()
        run(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1] + arguments[0]._native.home_bytes)
        tracemalloc.stop()

    function(*(expected := given.copy()))
    jitted = ft.jit(function, settings=NATIVE.replace(threads=1))
    with mock.patch.object(launch.Launcher, "_run", measured):
        jitted(*(actual := [x.copy() for x in given]))
    np.testing.assert_allclose(actual, expected, 1e-9)
    assert len(peaks) == 1
    assert peaks[0] < 2**16


def test_a_loop_whose_scratch_does_not_fit_runs_in_the_ordinary_way():
    def steps(a):
        for _ in range(21):
            a[1:-1] = a[2:] + a[:-2]

    steps(expected := (actual := RNG.random(2**19)).copy())
    with (
        mock.patch.object(launch, "has_room", return_value=False) as has_room,
        mock.patch.object(launch.Launcher, "_run") as run,
    ):
        ft.jit(steps, settings=NATIVE)(actual)
    np.testing.assert_array_equal(actual, expected)
    assert has_room.called
    assert not run.called


def shared_nests(a):
    for _ in range(10**9):
        a[1:] = np.sin(a[:-1])


def shared_iterations(a):
    for _ in range(10**9):
        for i in range(300):
            a[i] = np.sin(a[i]) + np.cos(a[i]).sum()


def library_calls(a):
    for _ in range(10**9):
        a[0] = np.sort(a[0])[::-1]


@pytest.mark.skipif(sys.platform == "win32", reason="sets a POSIX timer")
@pytest.mark.parametrize("function", [shared_nests, shared_iterations, library_calls])
def test_ctrl_c_reaches_loops_with_threads_and_calls(function):
    run = launch.Launcher._run

    def soon_interrupted(*arguments):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
        run(*arguments)

    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with (
            mock.patch.object(launch.Launcher, "_run", soon_interrupted),
            pytest.raises(KeyboardInterrupt),
        ):
            ft.jit(function, settings=NATIVE.replace(threads=2))(RNG.random((300, 300)))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
