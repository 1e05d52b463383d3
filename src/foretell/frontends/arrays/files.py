"""Lazy arrays from files, and into them."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import numpy as np

from foretell.errors import ScriptError, UsageError, suggestion
from foretell.frontends.arrays.array import Array, computed
from foretell.frontends.arrays.conversion import require_exact, term_of
from foretell.frontends.arrays.creation import asarray
from foretell.frontends.arrays.evaluation import evaluate
from foretell.frontends.arrays.nodes import node
from foretell.frontends.arrays.operands import watch_file
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import FLOAT, Term, unsupported
from foretell.io import paths
from foretell.io.destination import Replacement
from foretell.io.format_table import format_to_write
from foretell.io.formats.npy_array import ArrayHeader, array_header
from foretell.io.metadata import lineage_path
from foretell.io.operators import READ, WRITE, peek, sample, stored_format
from foretell.io.options import Options
from foretell.io.source import Source
from foretell.ir.info import Info, constant
from foretell.ops.operator import Operator
from foretell.ops.values import list_info
from foretell.settings import Settings, configured


def read(path: str | os.PathLike[str], **options: Any) -> Array:
    """The matrix in a file. It is read when a result needs it.

    The formats and options, such as `header=True` or `sep=";"`, are those of DML's `read`. A .npy
    file keeps its dimensions and dtype, and any other gives two dimensions of float64. A .mtd file
    with no data beside it is enough for `explain`.
    """
    path = os.fspath(path)
    operands = _operands(READ, [paths.absolute(path)], {"data_type": "matrix", **options})
    infos = [list_info((*map(constant, x),)) if _is_list(x) else constant(x) for x in operands]
    try:
        READ.infer(infos)
        info: Info = peek(*infos)
    except ScriptError as error:
        raise here(error) from None
    if not (paths.exists(path) or info.shape):
        raise here(ScriptError(f"cannot read {path}: there is no such file"))
    if not info.is_matrix:
        raise unsupported(f"a {info.kind.value} as an array")
    cols = info.cols.exact
    if cols is None and (sampled := sample(*infos)):
        cols = sampled.limit.cols.exact
    reading = node("read", *[node("<list>", None, *x) if _is_list(x) else x for x in operands])
    reading.payload = watch_file(operands[0])
    matrix = Array(Term(reading, (info.rows.exact, cols), sparse=info.sparse))
    is_npy = paths.is_file(path) and stored_format(*infos) == "npy"
    return _as_stored(operands[0], matrix) if is_npy else matrix


def write(
    array: Any, path: str | os.PathLike[str], *, settings: Settings | None = None, **options: Any
) -> None:
    """Compute an array into a file. The formats and options are those of DML's `write`.

    A .npy file keeps the dimensions and the dtype. In any other, a vector is a column.
    """
    if not isinstance(path, str | os.PathLike):
        raise here(UsageError("the array comes first, and then the path: ft.write(array, path)"))
    settings, path = configured(settings, {}), os.fspath(path)
    term = term_of(asarray(array))
    operands = _operands(WRITE, [term.column(), path], options)
    is_file = os.path.isfile(path) or not os.path.exists(path)
    is_npy = format_to_write(options.get("format"), path).name == "npy"
    if is_npy and is_file and not path.endswith(".gz") and (term.ndim, term.dtype) != (2, FLOAT):
        _save_npy(computed([term._replace(sparse=False)], settings)[0], path)
        if settings.lineage:
            Array(term).lineage(settings=settings).save(lineage_path(path))
    else:
        evaluate([node("write", *operands)], settings)


def _operands(operator: Operator, leading: list[Any], options: dict[str, Any]) -> list[Any]:
    names = [x.name for x in operator.parameters[len(leading) :]]
    for name, value in options.items():
        if name not in names:
            raise here(UsageError(f"{operator.name} has no option {name}{suggestion(name, names)}"))
        entries = value if operator is READ and _is_list(value) else [value]
        if not all(isinstance(x, str | int | float) for x in entries):
            kinds = "a string, a number or a boolean, or a list of them"
            raise here(UsageError(f"the option {name} must be {kinds}"))
    return [*leading, *map(options.get, names)]


def _is_list(option: Any) -> bool:
    return isinstance(option, list | tuple | range)


def _npy_header(path: str) -> ArrayHeader:
    source = Source(path, Options())
    with source.only_part.open() as stream:
        return array_header(source, stream)


def _as_stored(path: str, matrix: Array) -> Array:
    """With the dimensions and the dtype of a .npy file."""
    shape, _, dtype = _npy_header(path)
    if dtype.kind in "iu" and dtype.itemsize == FLOAT.itemsize and 0 not in shape:
        with suppress(ValueError, OSError):  # a compressed or remote file cannot be mapped
            cells = np.load(path, mmap_mode="r")
            require_exact(max(-int(cells.min()), int(cells.max())))
    if not shape:
        return matrix[0, 0].astype(dtype.newbyteorder("="))
    dtype = dtype.newbyteorder("=") if dtype.itemsize <= FLOAT.itemsize else FLOAT
    return Array(Term(matrix._foretell_term.node, shape, dtype))


def _save_npy(array: Any, path: str) -> None:
    try:
        with Replacement(path) as replacement:
            with open(replacement.draft, "xb") as stream:
                np.save(stream, array)
            replacement.commit(None)
    except OSError as error:
        raise here(ScriptError(f"cannot write {path}: {error.strerror or error}")) from None
