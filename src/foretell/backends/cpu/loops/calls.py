"""Operators that native code leaves to their reference kernels, such as a long sort or an FFT.

The code takes the GIL and calls Python with a row of words: whether the call succeeded, the
operands, and for each result an address and the lengths that Python fills in.
"""

from __future__ import annotations

import ctypes
import math
import struct
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.arrays import Array, pinned
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.sweeps import address_of, buffer, evaluated_if_0d, store
from foretell.ir.info import Info
from foretell.ops.operator import Kernel, Operator
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Value, is_array
from foretell.support.lazy import np

_NANOSECONDS_OF_A_CALL = 5000
_NANOSECONDS_FOR_AN_ELEMENT = 20
_Memory: Any = ctypes.c_char * (sys.maxsize // 2)
"""A ctypes type for all the memory that follows an address."""


class _Layout(NamedTuple):
    """An array's type. As an operand, it is passed as an address, lengths and strides."""

    dtype: str
    most: tuple[int, ...]
    is_matrix: bool


class _Constant(NamedTuple):
    value: Any


class Call(NamedTuple):
    operator: Operator
    operands: tuple[_Layout | _Constant | Type, ...]
    results: tuple[_Layout, ...]
    words: struct.Struct


def called(
    code: LoopCode, operator: Operator, operands: Sequence[Any], planned: Sequence[Info]
) -> list[Array]:
    if code.call_python is None or not all(x.axes is not None and x.is_bounded for x in planned):
        raise UnsupportedError
    words: list[tuple[str, Index]] = [("i64", 0)]
    forms = tuple([_passed(code, x, words) for x in operands])
    layouts = [
        _Layout(x.dtype or "float64", tuple([size.high or 0 for size in x.axes or ()]), x.is_matrix)
        for x in planned
    ]
    if any(x.bytes > code.room and not x.shape for x in planned):
        raise UnsupportedError
    results, firsts = [buffer(code, x.dtype, (*map(Extent.of, x.most),)) for x in layouts], []
    for result in results:
        firsts.append(len(words) + 1)
        words += [("ptr", address_of(code, result)), *[("i64", 0)] * len(result.shape)]
    packing = struct.Struct("".join("d" if kind == "double" else "q" for kind, _ in words))
    with code.at_entry():
        row = code.value(f"alloca [{len(words)} x i64]")
    for at, (kind, register) in enumerate(words):
        code.do(f"store {kind} {register}, ptr {code.advance(row, at)}")
    code.call_python(len(code.calls), row)
    code.calls.append(Call(operator, forms, tuple(layouts), packing))
    code.guard(code.value(f"icmp ne i64 0, {code.value(f'load i64, ptr {row}')}"))
    sizes = [math.prod(x.most) for x in (*forms, *layouts) if isinstance(x, _Layout)]
    code.work += _NANOSECONDS_OF_A_CALL + _NANOSECONDS_FOR_AN_ELEMENT * sum(sizes)

    def filled(result: Array, info: Info, first: int) -> Array:
        shape = [*result.shape]
        for axis, size in enumerate(info.axes or ()):
            if size.exact is None:
                length = code.value(f"load i64, ptr {code.advance(row, first + axis)}")
                shape[axis] = Extent(code.between(length, 0, shape[axis].most), shape[axis].most)
        return evaluated_if_0d(code, result._replace(shape=tuple(shape), is_matrix=info.is_matrix))

    return [*map(filled, results, planned, firsts)]


def _passed(code: LoopCode, operand: Any, words: list[tuple[str, Index]]) -> Any:
    if isinstance(operand, Number):
        if operand.is_constant:
            return _Constant(operand.samples[0])
        if operand.type is Type.EITHER:
            raise UnsupportedError
        is_real = operand.type is Type.DOUBLE
        words += [
            ("double", operand.register) if is_real else ("i64", numbers.integer(code, operand))
        ]
        return operand.type
    if not isinstance(operand, Array):
        return _Constant(operand)
    array = pinned(code, operand)
    if not (array.is_in_memory and all(code.is_at_most(0, x) for x in array.access.strides)):
        store(code, copy := buffer(code, array.dtype, array.shape), array)
        array = copy
    words.append(("ptr", address_of(code, array)))
    words += [("i64", x) for x in (*[extent.size for extent in array.shape], *array.access.strides)]
    return _Layout(array.dtype, tuple([extent.most for extent in array.shape]), operand.is_matrix)


def answer(calls: Sequence[Call], kernels: Sequence[Kernel], number: int, row: int) -> None:
    """Runs a kernel for native code. A failure becomes a side exit, so the executor reports it."""
    kernel, (_, forms, layouts, packing) = kernels[number], calls[number]
    words = (ctypes.c_int64 * (packing.size // 8)).from_address(row)
    unread = iter(packing.unpack_from(words)[1:])
    try:
        with np.errstate(all="ignore"):
            made = kernel(*[_operand(form, unread) for form in forms])
    except Exception:
        return
    at = len(words) - sum(1 + len(x.most) for x in layouts)
    for value, (dtype, most, _) in zip(made if len(layouts) > 1 else [made], layouts, strict=True):
        whole: Any = np.ndarray(most, dtype, _Memory.from_address(words[at]))
        whole[(*map(slice, value.shape), ...)] = value.array if is_array(value) else dense(value)
        words[at + 1 : at + 1 + len(most)] = value.shape
        at += 1 + len(most)
    words[0] = 1


def _operand(form: _Layout | _Constant | Type, words: Iterator[Any]) -> Value:
    if isinstance(form, _Constant):
        return form.value
    if isinstance(form, Type):
        return bool(next(words)) if form is Type.BOOLEAN else next(words)
    memory, rank = _Memory.from_address(next(words)), len(form.most)
    shape, strides = [*islice(words, rank)], [*islice(words, rank)]
    array: Any = np.ndarray(shape, form.dtype, memory, 0, strides)
    return np.ascontiguousarray(array) if form.is_matrix else ArrayValue(array)
