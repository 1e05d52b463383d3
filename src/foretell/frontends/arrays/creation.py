"""The public functions that create, compute and explain lazy arrays."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from foretell.errors import UnsupportedError, UsageError
from foretell.frontends import tables
from foretell.frontends.arrays import evaluation, trees
from foretell.frontends.arrays.array import Array, computed
from foretell.frontends.arrays.conversion import input_term, require_numeric, term_of
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import PARAMETER, Node, Parameter, typed_as
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import Term
from foretell.frontends.arrays.typed import result_node
from foretell.ir.info import BOOLEAN, DOUBLE, INTEGER, array_info, matrix_info
from foretell.settings import Settings, configured

if TYPE_CHECKING:
    from foretell.reports.plan import Plan


def asarray(a: Any, dtype: Any = None) -> Array:
    """A lazy array of the values of a NumPy, SciPy, pandas or Arrow object, or of nested lists.

    A contiguous float64 vector or matrix, or a CSR or CSC one, is not copied: a change to it before
    `compute` shows in the result. Any other array counts with its current values, and if it is
    large it must not change until then. A table's columns must be numeric, and its missing values
    become NaN.
    """
    if isinstance(a, Array):
        return a if dtype is None else a.astype(dtype, copy=False)
    if type(a) is not np.ndarray and tables.is_tabular(a):
        try:
            a = tables.to_elements("the table", a)
        except UnsupportedError as error:
            raise here(error) from None
    array = Array(term_of(a) if isinstance(a, (list, tuple)) else input_term(a))
    return array if dtype is None else array.astype(dtype, copy=False)


def placeholder(shape: Any, dtype: Any = float, *, sparsity: float | None = None) -> Array:
    """An array with no values, to explain a computation on data that is not at hand.

    Args:
        sparsity: The share of elements that are not zero, for a sparse matrix.
    """
    lengths = tuple(map(_length, shape if isinstance(shape, tuple | list) else (shape,)))
    if isinstance(dtype, Real):
        raise here(UsageError(f"a shape is one argument, as in placeholder(({shape}, {dtype}))"))
    dtype = require_numeric(dtype)
    if sparsity is not None and not (isinstance(sparsity, Real) and 0 <= float(sparsity) <= 1):
        raise here(UsageError(f"sparsity must be between 0 and 1, not {sparsity!r}"))
    is_sparse = len(lengths) == 2 and sparsity is not None and sparsity < 1
    if is_sparse and dtype.kind != "c":
        info = matrix_info(*lengths, density=sparsity, sparse=True)
        made = typed_as(Node(PARAMETER, (), Parameter(None, info)), 2, dtype)
        return Array(Term(made, lengths, dtype, sparse=True))
    if not lengths and dtype.kind != "c":
        info = {"f": DOUBLE, "b": BOOLEAN}.get(dtype.kind, INTEGER)
        return Array(Term(Node(PARAMETER, (), Parameter(None, info)), (), dtype))
    made = Node(PARAMETER, (), Parameter(None, array_info(lengths, dtype.name, packed=True)))
    made.typed = len(lengths), dtype
    return Array(Term(made, lengths, dtype))


def _length(given: Any) -> int:
    is_whole = hasattr(given, "__index__") or (isinstance(given, float) and given.is_integer())
    if not is_whole or not 0 <= given < 2**63:
        raise here(UsageError(f"a length must be a whole number from 0 to 2^63, not {given!r}"))
    return int(given) if isinstance(given, float) else operator.index(given)


def compute(*arrays: Any, settings: Settings | None = None, **changes: Any) -> tuple[Any, ...]:
    """The values of several arrays, from one plan that does their common work once.

    They may lie in tuples, lists and dicts. Whatever is not lazy comes back as it is. The
    fields of `settings` are keywords too, as in `threads=1`.
    """
    settings = configured(settings, changes)
    layout, leaves = trees.flatten(arrays)
    values = iter(computed([term_of(x) for x in leaves if isinstance(x, Array)], settings))
    results = (next(values) if isinstance(x, Array) else x for x in leaves)
    together: tuple[Any, ...] = trees.rebuilt(layout, results)
    return together


def explain(
    *arrays: Any,
    level: str = "plan",
    analyze: bool = False,
    assume: Iterable[str] = (),
    learn_from: str | os.PathLike[str] | None = None,
    pilot: Any = None,
    time_limit: float | None = None,
    settings: Settings | None = None,
    **changes: Any,
) -> Plan:
    """Say what `compute` would do for these arrays. The options are those of `Program.explain`,
    but `pilot` has the arrays that the same code gives for smaller data."""
    if any(map(callable, arrays)):
        ways = "ft.explain_call(function, arguments), or for a jitted one its own .explain"
        raise here(UsageError(f"to explain a function, write {ways}"))
    if any(isinstance(x, str | os.PathLike) for x in arrays):
        ways = "ft.compile(script).explain() for DML, or run `foretell explain SCRIPT.py`"
        raise here(UsageError(f"to explain a script, write {ways}"))
    roots = [result_node(term_of(x)) for x in trees.flatten(arrays)[1] if isinstance(x, Array)]
    options: dict[str, Any] = {"analyze": analyze, "assume": assume, "learn_from": learn_from}
    small = [result_node(term_of(x)) for x in trees.flatten([pilot])[1] if isinstance(x, Array)]
    if pilot is not None and not small:
        raise here(UsageError(evaluation.WRONG_PILOT))
    return evaluation.explain_after_pilot(
        Graph(small) if small else None,
        time_limit,
        Graph(roots),
        configured(settings, changes),
        level,
        **options,
    )
