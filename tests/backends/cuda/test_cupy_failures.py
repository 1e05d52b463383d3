"""What foretell makes of CuPy's versions, limits and errors, tried on a stand-in for CuPy."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cuda import engine, library, on_device
from foretell.backends.cuda.library import why_unusable
from tests.support.gpus import needs_gpu

LIBRARIES = "cupy_backends.cuda.libs"
REFUSALS = [
    (f"{LIBRARIES}.cublas", "CUBLASError", RuntimeError),
    (f"{LIBRARIES}.cusolver", "CUSOLVERError", RuntimeError),
    (f"{LIBRARIES}.cusparse", "CuSparseError", RuntimeError),
    ("cupy.cuda.cufft", "CuFFTError", RuntimeError),
]
FAILURES = [
    (f"{LIBRARIES}.nvrtc", "NVRTCError", RuntimeError),
    ("cupy.cuda.compiler", "CompileException", Exception),
    ("cupy_backends.cuda.api.runtime", "CUDARuntimeError", RuntimeError),
    ("cupy_backends.cuda.api.driver", "CUDADriverError", RuntimeError),
    ("builtins", "ImportError", ImportError),
]


def raising(module, name, base):
    return MagicMock(side_effect=type(name, (base,), {"__module__": module})("its\nreason"))


@pytest.fixture
def cupy(monkeypatch):
    stand_in = MagicMock(__version__="14.1.0")
    stand_in.cuda.Device().compute_capability = "75"
    stand_in.cuda.nvrtc.getSupportedArchs.return_value = 75, 80, 120
    stand_in.cuda.memory.OutOfMemoryError = MemoryError
    stand_in.cuda.using_allocator = nullcontext
    stand_in.get_default_memory_pool().get_limit.return_value = 0
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setattr(library, "why_unusable", why_unusable.__wrapped__)
    for module in (engine, on_device):
        monkeypatch.setattr(module, "cp", stand_in)
    return stand_in


def run_on_gpu():
    program = ft.compile("R = X %*% X", inputs={"X": np.eye(3) * 2}, outputs=["R"], gpu="force")
    return program.run()["R"]


@pytest.mark.parametrize("version", ["13.6.0", "14.0.1", "14.0.0rc1"])
def test_a_cupy_that_gives_wrong_products_is_refused(version, cupy):
    cupy.__version__ = version
    with pytest.raises(ft.ScriptError, match=rf"CuPy {version} .* install 14\.1 or later"):
        library.require_gpu()


def test_a_card_that_the_compiler_has_dropped_is_refused(cupy):
    cupy.cuda.Device().compute_capability = "70"
    with pytest.raises(ft.ScriptError, match=r"compute capability 7\.0, .* needs 7\.5"):
        library.require_gpu()


@pytest.mark.parametrize(
    ("version", "card"), [("14.1.0", "75"), ("14.10.1", "120"), ("15.0.0a1", "90")]
)
def test_newer_ones_are_accepted(version, card, cupy):
    cupy.__version__, cupy.cuda.Device().compute_capability = version, card
    assert library.why_unusable() is None


@pytest.mark.parametrize(
    ("ours", "cupys", "limit"),
    [(None, 0, 0), (None, 5000, 5000), (9000, 0, 9000), (9000, 5000, 5000), (3000, 5000, 3000)],
)
def test_the_lower_limit_on_memory_holds(ours, cupys, limit, cupy):
    cupy.get_default_memory_pool().get_limit.return_value = cupys
    engine.Engine(ft.Settings(gpu=True, gpu_memory=ours))
    cupy.cuda.MemoryPool().set_limit.assert_called_once_with(size=limit)


@pytest.fixture
def each_form_raises(cupy, monkeypatch):
    def arrange(*error):
        form = raising(*error)
        monkeypatch.setattr("foretell.cost.gpu.present_gpu", lambda: None)
        monkeypatch.setattr(engine, "form_for", lambda *_, **__: form)
        return form

    return arrange


@pytest.mark.parametrize("error", REFUSALS, ids=lambda x: x[1])
def test_the_cpu_runs_what_a_library_refuses(error, each_form_raises):
    form = each_form_raises(*error)
    np.testing.assert_array_equal(run_on_gpu(), np.eye(3) * 4)
    assert form.called


@pytest.mark.parametrize("error", FAILURES, ids=lambda x: x[1])
def test_any_other_failure_is_an_error_with_its_reason(error, each_form_raises):
    each_form_raises(*error)
    with pytest.raises(ft.ScriptError, match="the GPU failed: its reason"):
        run_on_gpu()


def test_a_fault_that_shows_only_later_is_one_too(cupy):
    cupy.ndarray = SimpleNamespace
    cupy.cuda.get_current_stream = failing = raising(*FAILURES[2])
    result = on_device.OnDevice(
        there=SimpleNamespace(shape=(2, 2), dtype="float64", flags=MagicMock(), get=failing)
    )
    for wait in (result.collected, engine.Engine(ft.Settings(gpu=True)).wait):
        with pytest.raises(ft.ScriptError, match="the GPU failed: its reason"):
            wait()


@needs_gpu
@pytest.mark.parametrize(("module", "name", "base"), REFUSALS + FAILURES)
def test_the_stand_ins_errors_are_cupys(module, name, base):
    real = getattr(pytest.importorskip(module), name)
    assert real.__module__ == module
    assert issubclass(real, base)
