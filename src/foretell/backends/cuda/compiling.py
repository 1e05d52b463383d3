"""Compiles CUDA C with NVRTC, and keeps the machine code on disk.

CuPy's `RawModule` would add `-ftz=true`, under which float32 loses its subnormal numbers.
"""

from __future__ import annotations

from functools import cache, lru_cache
from importlib.resources import files

from foretell.backends import object_cache
from foretell.backends.cuda.library import DeviceValue, cp

OPTIONS = ("--std=c++17", "--fmad=false")
"""Arithmetic is rounded as it is written, so that `a * b - a * b` is zero, as on the CPU."""

_MOST_KERNELS = 1024


@cache
def prelude() -> str:
    return files(__package__).joinpath("prelude.cuh").read_text()


def compiled(source: str, name: str) -> DeviceValue:
    """The compiled kernel for the current device. It takes a grid, a block and arguments."""
    return _compiled(source, name, cp.cuda.runtime.getDevice())


@lru_cache(_MOST_KERNELS)
def _compiled(source: str, name: str, device: int) -> DeviceValue:
    text = f"{prelude()}\n{source}"
    toolchain = (
        cp.__version__,
        cp.cuda.nvrtc.getVersion(),
        cp.cuda.Device(device).compute_capability,
    )
    module = cp.cuda.Module()
    module.load(
        object_cache.fetch(
            f"{toolchain} {OPTIONS}\n{text}",
            lambda: cp.cuda.compiler.compile_using_nvrtc(text, OPTIONS, cache_in_memory=True)[0],
        )
    )
    return module.get_function(name)
