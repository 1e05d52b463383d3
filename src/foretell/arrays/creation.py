"""Where lazy arrays come from, and where their values go."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np

from foretell.arrays import trees
from foretell.arrays.array import DEFAULT_SETTINGS, Array, computed
from foretell.arrays.conversion import as_numpy, require_real, shared_term, term_of
from foretell.arrays.elementwise import cast
from foretell.arrays.evaluation import evaluate
from foretell.arrays.nodes import PARAMETER, Node, Parameter, node
from foretell.arrays.sites import here
from foretell.arrays.terms import Term, require_dimensions, unsupported
from foretell.errors import ScriptError, UsageError, suggestion
from foretell.ir.info import BOOLEAN, DOUBLE, INTEGER, Info, constant, matrix_info
from foretell.ops.operator import Operator
from foretell.settings import Settings


def asarray(a: Any, dtype: Any = None) -> Array:
    """A lazy array of the values of a NumPy, SciPy, pandas or Arrow object, or of nested lists.

    A float64 array in row or column order, or a CSR or CSC one, is not copied: a change to it
    before `compute` shows in the result. Anything else is converted here and now.
    """
    if isinstance(a, Array):
        return a if dtype is None else a.astype(dtype)
    term = term_of(a) if isinstance(a, list | tuple) else shared_term(as_numpy(a))
    return Array(term if dtype is None else cast(term, dtype))


def placeholder(shape: Any, dtype: Any = float, *, sparsity: float | None = None) -> Array:
    """An array with no values, to explain a computation on data that is not at hand.

    Args:
        sparsity: The share of cells that are not zero, for a sparse matrix.
    """
    lengths = tuple(map(_length, shape if isinstance(shape, tuple | list) else (shape,)))
    require_dimensions(len(lengths))
    require_real(dtype := np.dtype(dtype))
    if sparsity is not None and not 0 <= sparsity <= 1:
        raise here(UsageError(f"sparsity must be between 0 and 1, not {sparsity}"))
    is_sparse = len(lengths) == 2 and sparsity is not None and sparsity < 1
    rows, cols = (*lengths, 1, 1)[:2]
    info = matrix_info(rows, cols, density=sparsity if is_sparse else None, sparse=is_sparse)
    if not lengths:
        info = {"f": DOUBLE, "b": BOOLEAN}.get(dtype.kind, INTEGER)
    return Array(Term(Node(PARAMETER, (), Parameter(None, info)), lengths, dtype, sparse=is_sparse))


def _length(given: Any) -> int:
    is_whole = hasattr(given, "__index__") or (isinstance(given, float) and given.is_integer())
    if not is_whole or not 0 <= given < 2**63:
        raise here(UsageError(f"a length must be a whole number from 0 to 2^63, not {given!r}"))
    return int(given) if isinstance(given, float) else operator.index(given)


def read(path: str | os.PathLike[str], **options: Any) -> Array:
    """The matrix in a file. Only its size is looked at now.

    The formats and options, such as `header=True` or `sep=";"`, are those of DML's `read`.
    """
    from foretell.io.operators import READ, peek, sample

    operands = _operands(READ, [os.path.abspath(path)], {"data_type": "matrix", **options})
    infos = [constant(x) for x in operands]
    try:
        READ.infer(infos)
        info: Info = peek(*infos)
    except ScriptError as error:
        raise here(error) from None
    if not (os.path.exists(path) or info.shape):
        raise here(ScriptError(f"cannot read {os.fspath(path)}: there is no such file"))
    if not info.is_matrix:
        raise unsupported(f"a {info.kind.value} as an array")
    cols = info.cols.exact
    if cols is None and (sampled := sample(*infos)):
        cols = sampled.limit.cols.exact
    return Array(Term(node("read", *operands), (info.rows.exact, cols), sparse=info.sparse))


def write(
    array: Any, path: str | os.PathLike[str], *, settings: Settings | None = None, **options: Any
) -> None:
    """Compute an array into a file. The formats and options are those of DML's `write`."""
    from foretell.io.operators import WRITE

    operands = _operands(WRITE, [term_of(array).column(), os.fspath(path)], options)
    evaluate([node("write", *operands)], settings or DEFAULT_SETTINGS)


def _operands(operator: Operator, leading: list[Any], options: dict[str, Any]) -> list[Any]:
    names = [x.name for x in operator.parameters[len(leading) :]]
    for name, value in options.items():
        if name not in names:
            raise here(UsageError(f"{operator.name} has no option {name}{suggestion(name, names)}"))
        if not isinstance(value, str | int | float):
            raise here(UsageError(f"the option {name} must be a string, a number or a boolean"))
    return [*leading, *map(options.get, names)]


def compute(*arrays: Any, settings: Settings | None = None) -> tuple[Any, ...]:
    """The values of several arrays, from one plan that does their common work once.

    They may lie in tuples, lists and dicts. Whatever is not lazy comes back as it is.
    """
    layout, leaves = trees.flatten(arrays)
    values = iter(computed([term_of(x) for x in leaves if isinstance(x, Array)], settings))
    results = (next(values) if isinstance(x, Array) else x for x in leaves)
    together: tuple[Any, ...] = trees.rebuilt(layout, results)
    return together
