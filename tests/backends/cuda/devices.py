"""The devices that tests run on: a real GPU, and a stand-in for CuPy that runs kernels on the CPU.

The stand-in has NumPy's functions in place of CuPy's. It compiles our CUDA C with `emulator.h`,
and launches it with the grid and the arguments that a GPU would get. Its arrays start as rubbish
and end at a page that cannot be touched.
"""

import ctypes
import math
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import scipy.sparse as sp

from foretell.backends.cuda import compiling, library
from tests.backends.nests.test_generated import fenced

COMPILER = shutil.which("g++") if sys.platform == "linux" else None
_HEADER = Path(__file__).with_name("emulator.h")
_OPTIONS = "-std=c++17 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -w"
_ASSEMBLY = re.compile(r'asm\("cvt[^"]*" : "=\w"\((.+?)\) : "\w"\((.+?)\)\);')
_HEAD = re.compile(r'extern "C" __global__ void (?:__launch_bounds__\(\w+\) )?(\w+)\(([^)]*)\)')


class DeviceArray(np.ndarray):
    def get(self, out=None):
        if out is None:
            return np.array(self)
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self
        return out

    def set(self, array):
        assert (array.shape, array.dtype) == (self.shape, self.dtype)
        self[...] = array


class DeviceSparse:
    def __init__(self, parts, shape=None):
        self._elements = sp.csr_array(parts, shape=shape)
        self.shape, self.nnz = self._elements.shape, self._elements.nnz

    T = property(lambda self: DeviceSparse(self._elements.T))

    def __matmul__(self, other):
        return _on_device(self._elements @ np.asarray(other))

    def toarray(self):
        return _on_device(self._elements.toarray())

    def get(self):
        return self._elements.copy()


def _on_device(result):
    if isinstance(result, tuple):
        return tuple(map(_on_device, result))
    return np.asarray(result).view(DeviceArray)


def _like(module, names):
    """CuPy's functions refuse the arrays of this process."""

    def function(name):
        def call(*arguments, **options):
            flat = [y for x in arguments for y in (x if isinstance(x, list | tuple) else [x])]
            assert not any(type(x) is np.ndarray for x in flat), name
            return _on_device(getattr(module, name)(*arguments, **options))

        return call

    return {name: function(name) for name in names.split()}


def _empty(shape, dtype="float64"):
    elements = fenced(math.prod(shape) * np.dtype(dtype).itemsize, at_end=True)
    elements[...] = 0x41
    return elements.view(dtype).reshape(shape).view(DeviceArray)


class Gpu:
    """The real one."""

    def check(self, cases):
        for case in cases:
            case()


class Emulator:
    def __init__(self, folder):
        self._folder, self._is_rehearsing = folder, False
        self._kernels = {}
        """By source: its library and its function, or None before it is compiled."""

    def check(self, cases):
        """A rehearsal, in which kernels do nothing, finds those to compile in one go."""
        self._is_rehearsing = True
        for case in (cases := list(cases)):
            with suppress(Exception), np.errstate(all="ignore"):
                case()
        self._is_rehearsing = False
        for case in cases:
            case()

    @contextmanager
    def installed(self):
        cuda = MagicMock(using_allocator=nullcontext, Module=self._module)
        cuda.memory.OutOfMemoryError = MemoryError
        cuda.compiler.compile_using_nvrtc = lambda text, *_, **__: (text.encode(), {})
        cuda.runtime.getDevice = lambda: 0
        cuda.nvrtc.getVersion, cuda.Device().compute_capability = lambda: (13, 0), "emulated"
        cuda.get_elapsed_time.return_value, cuda.MemoryPool().used_bytes.return_value = 1.0, 1
        cupy = SimpleNamespace(
            **_like(np, "arange broadcast_to concatenate cumsum diag full isfinite matmul zeros"),
            **_like(np, "sort"),
            argsort=lambda x, axis: x.argsort(axis, stable=True),
            linalg=SimpleNamespace(
                **_like(np.linalg, "cholesky det eigvalsh inv slogdet solve svd")
            ),
            fft=SimpleNamespace(**_like(np.fft, "fft ifft rfft irfft")),
            __version__="emulated",
            ndarray=DeviceArray,
            empty=_empty,
            cuda=cuda,
            get_default_memory_pool=lambda: SimpleNamespace(get_limit=lambda: 0),
        )
        cupyx = SimpleNamespace(errstate=lambda **_: nullcontext(), csr_matrix=DeviceSparse)
        with pytest.MonkeyPatch.context() as patch:
            for lazy, stand_in in ((library.cp, cupy), (library.cpx, cupyx), (library.cpsp, cupyx)):
                for name, value in vars(stand_in).items():
                    patch.setitem(vars(lazy), name, value)
            patch.setattr(library, "why_unusable", lambda: None)
            patch.setattr("foretell.cost.gpu.present_gpu", lambda: None)
            patch.setattr(compiling, "_compiled", compiling._compiled.__wrapped__)
            patch.setattr(compiling.object_cache, "_private_folder", lambda: None)
            yield self

    def _module(self):
        texts = []

        def get_function(name):
            source = texts[0].decode().removeprefix(compiling.prelude())
            assert _HEAD.search(source)[1] == name
            self._kernels.setdefault(source, None)
            return lambda *launch: self._is_rehearsing or self._launch(source, *launch)

        return SimpleNamespace(load=texts.append, get_function=get_function)

    def _launch(self, source, grid, block, arguments):
        if self._kernels[source] is None:
            self._compile([x for x, found in self._kernels.items() if found is None])
        held = []
        for kind, value in zip(_parameter_types(source), arguments, strict=True):
            if "*" in kind:
                assert type(value) is DeviceArray, kind
                value = np.uintp(value.ctypes.data)
            else:
                assert isinstance(value, np.generic)
                assert value.dtype.name == kind
            held.append(np.array(value))
        addresses = (ctypes.c_void_p * len(held))(*[x.ctypes.data for x in held])
        launch, kernel = self._kernels[source]
        assert launch(kernel, addresses, *grid, *block), f"threads waited apart in\n{source}"

    def _compile(self, sources):
        parts = [f'#include "{_HEADER}"', _ASSEMBLY.sub(r"convert(\1, \2);", compiling.prelude())]
        for number, source in enumerate(sources):
            name = _HEAD.search(source)[1]
            given = [f"*({x}*)all[{at}]" for at, x in enumerate(_parameter_types(source))]
            parts.append(source.replace(f" {name}(", f" {name}{number}(", 1))
            parts.append(f'extern "C" void call{number}(void** all) {{')
            parts.append(f"{name}{number}({', '.join(given)}); }}")
        path = self._folder / f"{len(self._kernels)}.so"
        argv = [COMPILER, *_OPTIONS.split(), "-o", path, "-x", "c++", "-"]
        done = subprocess.run(argv, input="\n".join(parts), text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[:3000]
        loaded = ctypes.CDLL(str(path))
        loaded.launch.restype = ctypes.c_bool
        for number, source in enumerate(sources):
            self._kernels[source] = loaded.launch, getattr(loaded, f"call{number}")


def _parameter_types(source):
    return [x.strip().rpartition(" ")[0] for x in _HEAD.search(source)[2].split(",")]
