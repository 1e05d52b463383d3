"""`np.matrix` and SciPy's matrix classes, which are always 2-D, and whose `*` and `**` are matrix
products.

A result has a matrix class whenever it would in NumPy and SciPy. This rule is applied to the result
of each call from the user's code, so no implementation has to know of it. An operation that would
behave differently from NumPy's or SciPy's is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays.terms import Term, unsupported

_INSTEAD = "pass np.asarray(M) or scipy.sparse.csr_array(M) in its place"

REDUCTIONS = frozenset(
    (np.sum, np.prod, np.mean, np.var, np.std, np.min, np.amin, np.max, np.amax, np.any, np.all)
) | {np.argmin, np.argmax}
"""Along an axis, these act as with `keepdims`."""
_KEEPING = REDUCTIONS | {
    np.dot,
    np.transpose,
    np.reshape,
    np.cumsum,
    np.clip,
    np.round,
    np.linalg.inv,
}
_DROPPING = frozenset((np.ravel, np.diag, np.where, np.nonzero, np.linalg.norm, np.copy))


def is_matrix_class(value: Any) -> bool:
    """Whether a term, a lazy array or any other value has a matrix class."""
    term = getattr(value, "_term", value)
    return term.is_matrix_class if type(term) is Term else hasattr(type(value), "getH")


def _is_sparse(value: Any) -> bool:
    term = getattr(value, "_term", value)
    return term.sparse if type(term) is Term else hasattr(value, "tocsr")


def with_matrix_class(function: Any, operands: Sequence[Any], result: Term) -> Term:
    """Gives the right class to the result of a call with an operand of a matrix class."""
    if not result.shape or _gives_an_array(function, operands):
        return result._replace(is_matrix_class=False)
    keeps = function in _KEEPING or isinstance(function, np.ufunc) or function is np.linalg.solve
    if result.ndim != 2 or not keeps:
        raise refused(f"this {function.__name__}")
    return result._replace(is_matrix_class=True)


def _gives_an_array(function: Any, operands: Sequence[Any]) -> bool:
    if function in (np.matmul, np.dot):  # a sparse matrix by a dense array
        dense = [x for x in operands[:2] if not _is_sparse(x) and getattr(x, "ndim", None) != 0]
        return len(dense) == 1 and any(map(_is_sparse, operands)) and not is_matrix_class(dense[0])
    if function is np.linalg.solve:
        return not is_matrix_class(operands[1])
    return function in _DROPPING or (function is np.diagonal and _is_sparse(operands[0]))


def refused(what: str, instead: str = _INSTEAD) -> Exception:
    return unsupported(f"{what} on values from np.matrix or SciPy's matrix classes", instead)
