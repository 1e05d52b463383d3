"""NumPy code on a GPU or the emulator, held against NumPy."""

from functools import partial

import numpy as np
import pytest

import foretell as ft
from tests.backends.cuda.devices import Gpu
from tests.backends.nests.test_generated import some_program, updated
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore")

CHANCE = np.random.default_rng(2)
CUBE = CHANCE.standard_normal((6, 20, 20)).astype("float32")
PICKS = np.array([3, -1, 0, 3])


def definite(x):
    return x @ x.mT + 1e2 * np.eye(20, dtype=x.dtype)


def softmax(x):
    scaled = np.exp(x - x.max(-1, keepdims=True))
    return scaled / scaled.sum(-1, keepdims=True)


ON_THE_GPU = {
    "attention": lambda x: softmax(x @ x.mT / 4) @ x,
    "stencil": lambda x: np.roll(x, 1, 0) + np.roll(x, -1, 2) - 2 * x,
    "views": lambda x: np.broadcast_to(x.mT[1:, None, ::-2], (5, 3, 10, 20)).reshape(15, 2, -1) + 1,
    "update": lambda x: updated(x * 2, (slice(1, None, 2), 3), x[0, 0]),
    "join": lambda x: np.concatenate([x, -x], 1),
    "gather": lambda x: x[:, PICKS] * x[PICKS, :1, :1].sum(),
    "positions": lambda x: x.argmax(1) + x.argmin(),
    "long running sum": lambda x: np.cumsum((x > 0).astype("int64").reshape(1, 1, -1), 2),
    "product of integers": lambda x: (x > 0).astype("int8") @ (x < 1).astype("int8"),
    "float16": lambda x: np.sqrt(abs(x.astype("float16"))).max(0),
    "sort": lambda x: np.sort(x.mT, 1) + np.argsort(x, 0, stable=True),
    "fft": lambda x: np.fft.ifftn(np.fft.fftn(x, (8, 5), (2, 0)), axes=(1,), norm="ortho"),
    "real fft": lambda x: np.fft.irfftn(np.fft.rfftn(x, axes=(2, 1)) * 1j, (7, 19), (0, 1)),
    "solve": lambda x: np.linalg.solve(definite(x), x[:1]),
    "inverse": lambda x: np.linalg.inv(definite(x + 0j)),
    "cholesky": lambda x: np.linalg.cholesky(definite(x)),
    "determinants": lambda x: np.linalg.slogdet(x)[1] + np.linalg.det(x[:, :3, :3]),
    "spectra": lambda x: np.linalg.eigvalsh(x) + np.linalg.svdvals(x),
}


def forced(fusion):
    return ft.Settings(gpu="force", fusion=fusion, verify=True)


def test_each_form_runs_there_and_gives_what_numpy_gives(device, outcomes):
    def check(name, fusion):
        outcomes.clear()
        actual = ON_THE_GPU[name](ft.asarray(CUBE)).compute(settings=forced(fusion))
        assert {has_run for _, has_run in outcomes} == {True}, (name, outcomes)
        expected = ON_THE_GPU[name](CUBE)
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=name, strict=True)

    device.check(partial(check, x, fusion) for x in ON_THE_GPU for fusion in ("never", "always"))


def descent(x, w):
    def iteration(at, w):
        return w - x.T @ np.tanh(x @ w - x[:, :1] * x[at, 0]) / 500

    return ft.fori_loop(0, 5, iteration, w)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_loop_stays_there_and_sees_inputs_that_changed(dtype, device, outcomes):
    def check(settings):
        x, w = np.array(CUBE.reshape(-1, 6), dtype), np.ones((6, 3), dtype)
        there, here = ft.jit(descent, gpu="force", **settings), ft.jit(descent, optimize=False)
        for _ in range(3):
            x *= 1.5
            np.testing.assert_allclose(there(x, w), here(x, w), 1e-4, strict=True)

    device.check(
        partial(check, x) for x in ({"fusion": "always"}, {"fusion": "never"}, {"reuse": True})
    )
    assert outcomes
    assert [name for name, has_run in outcomes if not has_run] == []


@pytest.mark.slow
def test_generated_programs_give_what_numpy_gives(device, outcomes):
    def check(seed, program, inputs, story):
        settings = forced("never" if seed % 4 == 3 else "always")
        *actual, _ = ft.compute(*program(*map(ft.asarray, inputs)), 0, settings=settings)
        for found, wanted in zip(actual, program(*inputs), strict=True):
            np.testing.assert_array_equal(found, wanted, f"seed {seed}\n{story}", strict=True)

    count = 200 if isinstance(device, Gpu) else 32
    device.check(partial(check, seed, *some_program(seed)) for seed in seeds(count))
    assert np.mean([has_run for _, has_run in outcomes]) > 0.9


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("fusion", ["never", "always"])
@pytest.mark.parametrize(
    "failing",
    [
        lambda x, picks: x[:, :, picks * 7] + 1,
        lambda x, picks: (x > 0) * 2 ** picks[:, None, None, None],
        lambda x, _: np.linalg.inv(x * 0),
        lambda x, _: np.linalg.cholesky(x),
    ],
)
def test_errors_are_those_of_the_cpu(failing, fusion, outcomes):
    errors = []
    for settings in (ft.Settings(fusion=fusion), forced(fusion)):
        with pytest.raises(ft.ScriptError) as error:
            failing(ft.asarray(CUBE), ft.asarray(PICKS)).compute(settings=settings)
        errors.append((error.type, str(error.value)))
    assert errors[0] == errors[1]
    assert not all(has_run for _, has_run in outcomes)


@pytest.mark.usefixtures("device")
def test_what_has_no_code_there_runs_on_the_cpu(outcomes):
    def program(x):
        return np.linalg.eigh(np.sqrt(x + 0j))[1] * 2

    actual = program(ft.asarray(CUBE)).compute(settings=forced("never"))
    np.testing.assert_array_equal(actual, program(CUBE), strict=True)
    assert {name for name, has_run in outcomes if not has_run} == {"np.sqrt", "np.linalg.eigh"}
