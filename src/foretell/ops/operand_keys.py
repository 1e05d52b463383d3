"""A cache key for operands, so that a size rule need not check similar ones again."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.ops.values import Value, is_sparse
from foretell.support.lazy import np

_LONGEST_STRING = 1000


def operands_key(operands: Sequence[Value]) -> tuple[object, ...] | None:
    """All that a size rule can see of matrices and scalars, or None for any other operands."""
    key: list[object] = []
    for x in operands:
        kind = type(x)
        if kind is int or x is None:
            key.append(x)
        elif kind is float or kind is bool:
            key.append(repr(x))  # distinguishes 1 from 1.0 and True
        elif kind is str:
            if len(x) > _LONGEST_STRING:
                return None
            key.append((x,))
        elif kind is np.ndarray:
            key.append(x.shape)
        elif is_sparse(x):
            key.append((x.shape, x.nnz))
        else:
            return None
    return tuple(key)
