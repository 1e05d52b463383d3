"""Reads lazy arrays from files, and writes them to files."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from foretell.errors import ScriptError, UnsupportedError, UsageError, suggestion
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.creation import asarray
from foretell.frontends.arrays.evaluation import evaluate
from foretell.frontends.arrays.nodes import as_matrix, node, typed_as
from foretell.frontends.arrays.operands import watch_file
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import FLOAT, Shape, Term, unsupported
from foretell.frontends.arrays.typed import typed
from foretell.io import paths
from foretell.io.format_table import format_to_write
from foretell.io.formats.npy_array import ArrayHeader, array_header, is_matrix
from foretell.io.operators import READ, WRITE, peek, sample, stored_format
from foretell.io.options import AS_ARRAY, Options
from foretell.io.source import Source
from foretell.io.writing import only_matrices
from foretell.ir.info import Info, Kind, array_info, constant
from foretell.ops.operator import Operator
from foretell.ops.values import list_info
from foretell.settings import Settings, configured

_PANDAS_OPTIONS = {
    "delimiter": "sep",
    "index_col": "labels",
    "na_values": "naStrings",
    "skipfooter": "footer",
    "skiprows": "skip",
    "usecols": "columns",
}


def read(path: str | os.PathLike[str], **options: Any) -> Array:
    """The array in a file. It is read when a result needs it.

    The formats and options, such as `header=True` or `sep=";"`, are those of DML's `read`. A .npy
    file keeps its dimensions and dtype, and any other gives two dimensions of float64. A .mtd file
    with no data beside it is enough for `explain`.
    """
    path = os.fspath(path)
    operands = _operands(READ, [paths.absolute(path)], {"data_type": "matrix", **options})
    header = _npy_header(operands[0], stored_format(*_infos(operands)))
    if header is not None and not is_matrix(header):
        operands = _operands(READ, operands[:1], {"data_type": AS_ARRAY, **options})
    infos = _infos(operands)
    try:
        READ.infer(infos)
        info: Info = peek(*infos)
    except ScriptError as error:
        raise here(error) from None
    if not (paths.exists(path) or info.shape):
        raise here(ScriptError(f"cannot read {path}: there is no such file"))
    if info.is_frame:
        message = "an array cannot hold a frame; pick the numeric columns with columns=[...]"
        raise here(UnsupportedError(f"{message}, or read it with pandas or DML"))
    if not (info.is_matrix or info.is_array):
        raise unsupported(f"a {info.kind.value} as an array")
    cols = info.cols.exact
    if cols is None and (sampled := sample(*infos)):
        cols = sampled.limit.cols.exact
    reading = node("read", *[node("<list>", None, *x) if _is_list(x) else x for x in operands])
    reading.payload = watch_file(operands[0])
    if header is None:
        shape: Shape = info.rows.exact, cols
        return Array(Term(typed_as(reading, 2, FLOAT), shape, sparse=info.sparse))
    shape, dtype = header.shape, np.dtype(info.dtype or FLOAT)
    if not info.is_array:
        whole = Array(Term(typed_as(reading, len(shape) or 1, FLOAT), shape or (1,)))
        return whole if shape else whole[0]
    reading.typed = len(shape), dtype
    strides = layouts.packed(shape, "F" if header.is_column_major else "C")
    return Array(Term(reading, shape, dtype, strides=strides))


def _infos(operands: list[Any]) -> list[Info]:
    return [list_info((*map(constant, x),)) if _is_list(x) else constant(x) for x in operands]


def write(
    array: Any, path: str | os.PathLike[str], *, settings: Settings | None = None, **options: Any
) -> None:
    """Compute an array into a file. The formats and options are those of DML's `write`.

    A .npy file keeps the dimensions and the dtype. Any other holds float64 in two dimensions,
    where a vector is a column.
    """
    if not isinstance(path, str | os.PathLike):
        raise here(UsageError("the array comes first, and then the path: ft.write(array, path)"))
    settings, path = configured(settings, {}), os.fspath(path)
    term = term_of(asarray(array))
    operands = _operands(WRITE, [None, path], options)[1:]
    try:
        file_format = format_to_write(str(options.get("format", "")).lower(), path)
    except ScriptError as error:
        raise here(error) from None
    if file_format.defines("write_array") and (term.ndim, term.dtype) != (2, FLOAT):
        value = typed(term).node
    elif term.ndim <= 2 and term.dtype.kind != "c":
        value = as_matrix(term.node)
    else:
        info = array_info(term.shape, term.dtype.name)
        raise here(UnsupportedError(only_matrices(path, file_format, info)))
    evaluate([node("write", value, *operands)], settings)


def _operands(operator: Operator, leading: list[Any], options: dict[str, Any]) -> list[Any]:
    names = [x.name for x in operator.parameters[len(leading) :]]
    for name, value in options.items():
        if name not in names:
            hint = suggestion(_PANDAS_OPTIONS.get(name, name), names)
            raise here(UsageError(f"{operator.name} has no option {name}{hint}"))
        entries = value if operator is READ and _is_list(value) else [value]
        if not all(isinstance(x, str | int | float) for x in entries):
            kinds = "a string, a number or a boolean, or a list of them"
            raise here(UsageError(f"the option {name} must be {kinds}"))
    return [*leading, *map(options.get, names)]


def _is_list(option: Any) -> bool:
    return isinstance(option, list | tuple | range)


def _npy_header(path: str, stated_format: str | None) -> ArrayHeader | None:
    """The header of a .npy file, or None for any other file."""
    if not paths.is_file(path) or stated_format != "npy":
        return None
    source = Source(path, Options(kind=Kind.ARRAY))
    try:
        with source.only_part.open() as stream:
            return array_header(source, stream)
    except ScriptError as error:
        raise here(error) from None
    except OSError as error:
        raise here(ScriptError(f"cannot read {path}: {error.strerror or error}")) from None
