"""Calls the inner loop of a ufunc from generated code, which gives NumPy's own results."""

from __future__ import annotations

import ctypes
from collections.abc import Container, Iterable, Sequence

from foretell.backends.cpu.assembly import WORD_BYTES, Assembly
from foretell.backends.cpu.nests.memory import Iteration, advanced, load, store
from foretell.backends.cpu.nests.vectors import Numbers, Vector, chosen, from_parts
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.nest import UnfitError
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.support.lazy import np, special

Signature = tuple[str, ...]
"""A function's name, the dtypes of its operands, and that of its result."""

_BUFFER_BYTES = 64 * 16 + 64
_MOST_ARRAYS = 4


class _Ufunc(ctypes.Structure):
    """How `PyUFuncObject` begins, in NumPy's C API."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    )


def addresses_of(signature: Signature) -> tuple[int, int]:
    """The addresses of a ufunc's inner loop, and of the data that it takes."""
    name, *dtypes = signature
    ufunc = FUNCTIONS[name].ufunc
    if not isinstance(ufunc, np.ufunc):
        raise UnfitError
    fields = _Ufunc.from_address(id(ufunc))
    if (fields.nin, fields.nargs, fields.ntypes) != (ufunc.nin, ufunc.nargs, ufunc.ntypes):
        raise UnfitError
    for at, letters in enumerate(ufunc.types):
        is_wanted = [np.dtype(x).name for x in letters.replace("->", "")] == dtypes
        if is_wanted and fields.functions and fields.functions[at]:
            return fields.functions[at], fields.data[at] if fields.data else 0
    raise UnfitError


def may_raise(signatures: Iterable[Signature]) -> bool:
    """Whether SciPy is set to report errors, which its loops would do where Python cannot see."""
    if not any(FUNCTIONS[name].is_special for name, *_ in signatures):
        return False
    return any(how != "ignore" for error, how in special.geterr().items() if error != "memory")


class NumpyLoops:
    """The NumPy loops that one kernel calls. Their addresses are in a table, not in the code."""

    def __init__(self, code: Assembly, table: str) -> None:
        """Must be called in the entry block."""
        self._code = code
        self._table = table
        self._buffers = code.value(f"alloca [{_MOST_ARRAYS * _BUFFER_BYTES} x i8], align 64")
        self._words = code.value(f"alloca [{2 * _MOST_ARRAYS + 1} x i64]")
        self.signatures: dict[Signature, int] = {}

    def call(
        self, function: str, operands: Sequence[Numbers], dtype: str, fixed: Container[int] = ()
    ) -> Numbers:
        """Calls a loop. The operands at `fixed` are passed as scalars, for NumPy's fast paths."""
        code, dtypes = self._code, (*[x.dtype for x in operands], dtype)
        number = self.signatures.setdefault((function, *dtypes), len(self.signatures))
        iteration = Iteration(code, operands[0].count)
        # NumPy takes a slower path for buffers that are adjacent.
        buffers = [advanced(code, self._buffers, at * _BUFFER_BYTES) for at in range(len(dtypes))]
        for operand, buffer in zip(operands, buffers, strict=False):
            store(iteration, [operand], buffer)
        steps = [0 if at in fixed else DTYPE_BYTES[x] for at, x in enumerate(dtypes)]
        words = [f"ptr {x}" for x in buffers] + [f"i64 {x}" for x in steps]
        places = [advanced(code, self._words, at * WORD_BYTES) for at in range(len(words) + 1)]
        for word, place in zip([*words, f"i64 {iteration.lanes}"], places, strict=True):
            code.do(f"store {word}, ptr {place}")
        entry = [advanced(code, self._table, (2 * number + at) * WORD_BYTES) for at in range(2)]
        loop, data = (code.value(f"load ptr, ptr {x}") for x in entry)
        arguments = places[0], places[-1], places[len(dtypes)], data
        code.do(f"call void {loop}({', '.join(f'ptr {x}' for x in arguments)})")
        return load(iteration, dtype, buffers[-1])

    def unless(self, valid: Vector, quick: Numbers, function: str, *operands: Numbers) -> Numbers:
        """`quick` in the lanes where it is `valid`, and NumPy's result in the others."""
        code = self._code
        is_done = valid.all()
        before, (slowly, end) = code.block, code.labels(f"{function}.numpy", f"{function}.end")
        code.branch(is_done, end, slowly)
        code.start_block(slowly)
        slow = chosen(valid, quick, self.call(function, operands, quick.dtype))
        code.jump(end)
        code.start_block(end)
        joined = [
            a.derive(f"phi {a.type} [{a.register}, %{before}], [{b.register}, %{slowly}]")
            for a, b in zip(quick.parts, slow.parts, strict=True)
        ]
        return from_parts(joined)
