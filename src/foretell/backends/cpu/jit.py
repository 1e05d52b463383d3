"""From LLVM IR to a function that Python can call. Only this module knows llvmlite."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from foretell.backends import object_cache
from foretell.backends.cpu.assembly import LIBM_PREFIX, Source
from foretell.errors import InternalError
from foretell.support.forks import new_awaited_lock

NativeFunction = Callable[[bytes, int], None]
"""Takes two pointers and releases the GIL. Its machine code lives as long as it does."""

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_CODEGEN_LEVEL = 2

# LLVM turns these intrinsics into calls on a CPU that has no instruction for them.
_ROUNDINGS = ("floor", "ceil", "trunc", "rint", "fma")
_IMPLIED_FUNCTIONS = (*_ROUNDINGS, *[f"{name}f" for name in _ROUNDINGS], "memcpy")

# A target machine serves one thread at a time, and a child must not inherit it half used.
_compiling = new_awaited_lock()


def vector_width() -> int:
    """The number of doubles in one of this CPU's vector registers."""
    with _compiling:
        features = _host_features().split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def compile_function(source: Source, name: str, prototype: Any = _KERNEL) -> NativeFunction:
    """`prototype` is a ctypes function type."""
    with _compiling:
        for function in _IMPLIED_FUNCTIONS:
            _link(function, function)
        for function in source.libm_functions:
            _link(LIBM_PREFIX + function, function)
        key = "\n".join([*_toolchain(), source.text])
        return _load(object_cache.fetch(key, lambda: _object_code(source.text)), name, prototype)


def _toolchain() -> list[str]:
    """All that object code depends on, besides its IR."""
    llvm = _llvm()
    versions = f"{llvm.llvm_version_info} {sys.modules['llvmlite'].__version__} {_CODEGEN_LEVEL}"
    return [versions, llvm.get_process_triple(), llvm.get_host_cpu_name(), _host_features()]


def _object_code(text: str) -> bytes:
    # The IR is already in SSA form and vectorised, so LLVM's optimizer would only cost time.
    llvm, machine = _llvm(), _host_machine()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


def _load(object_code: bytes, name: str, prototype: Any) -> NativeFunction:
    llvm = _llvm()
    # An engine for each kernel lets its code be freed. An engine owns its target machine.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target().create_target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    address = engine.get_function_address(name)
    if not address:
        raise InternalError(f"the compiled code has no function {name}")
    function: NativeFunction = prototype(address)
    vars(function)["engine"] = engine
    return function


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _target() -> Any:
    return _llvm().Target.from_triple(_llvm().get_process_triple())


@cache
def _host_features() -> str:
    try:
        return str(_llvm().get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every system
        return ""


@cache
def _host_machine() -> Any:
    return _target().create_target_machine(
        cpu=_llvm().get_host_cpu_name(), features=_host_features(), opt=_CODEGEN_LEVEL, jit=True
    )


@cache
def _link(symbol: str, function: str) -> None:
    """LLVM ends the process at a symbol that it cannot resolve, so each is resolved here first."""
    try:
        pointer = getattr(_libm(), function)
    except AttributeError:
        raise InternalError(f"the C math library has no function {function}") from None
    _llvm().add_symbol(symbol, ctypes.cast(pointer, ctypes.c_void_p).value)


@cache
def _libm() -> ctypes.CDLL:
    process = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    if hasattr(process, "tanh"):
        return process
    from ctypes.util import find_library

    return ctypes.CDLL(find_library("m"))
