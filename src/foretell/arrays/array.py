"""The lazy array that users hold."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foretell.arrays import cutting, evaluation, indexing, protocols
from foretell.arrays.conversion import to_numpy
from foretell.arrays.elementwise import cast
from foretell.arrays.graph import Graph
from foretell.arrays.index_keys import parse_key
from foretell.arrays.methods import NumPyMethods
from foretell.arrays.sites import here
from foretell.arrays.terms import INT, Term, shape_text
from foretell.errors import ShapeError, UnsupportedError
from foretell.settings import DEFAULT_SETTINGS, Settings, configured

if TYPE_CHECKING:
    from foretell.api.plan import Plan


class View(NamedTuple):
    base: Array
    read: Callable[[Term], Term]
    write: Callable[[Term, Term], Term]
    """Takes the base and the view's new value, and gives the base's."""


class Array(NumPyMethods):
    """An array of up to two dimensions that is computed only when its value is needed.

    It works with NumPy's operators and functions. Make one with `asarray`, `read` or `placeholder`.
    """

    __slots__ = ("_derived_from", "_term", "_view")
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, term: Term, view: View | None = None) -> None:
        self._view = view
        self._derived_from = view and view.base._foretell_term
        self._hold(term)
        cutting.limit_history(term.node, DEFAULT_SETTINGS)

    def _hold(self, term: Term) -> None:
        self._term = term
        term.node.holders += 1
        term.node.is_array = True

    def __del__(self) -> None:
        if hasattr(self, "_term"):
            self._term.node.holders -= 1

    @property
    def _foretell_term(self) -> Term:
        if self._view and (base := self._view.base._foretell_term) is not self._derived_from:
            self._derived_from = base
            self._replace_term(self._view.read(base))
        return self._term

    def _replace_term(self, term: Term) -> None:
        self._term.node.holders -= 1
        self._hold(term)
        cutting.limit_history(term.node, DEFAULT_SETTINGS)

    def _overwrite(self, term: Term) -> None:
        """As in NumPy, the array that this one is a view of changes too."""
        if self._view is None:
            self._replace_term(term._replace(by_column=self._term.by_column))
        else:
            base = self._view.base
            base._overwrite(self._view.write(base._foretell_term, term))

    @property
    def dtype(self) -> np.dtype[Any]:
        """What NumPy would give. The arithmetic itself is in float64."""
        return self._term.dtype

    @property
    def ndim(self) -> int:
        return self._term.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        """A length that depends on data is computed, or if there is no data, is a lazy integer."""
        term = self._foretell_term
        if None not in term.shape:
            return term.shape
        lengths = [Term(term.length(axis), (), INT, weak=True) for axis in range(term.ndim)]
        lazy = evaluation.lacks_values(Graph([term.node]))
        return tuple(
            known if known is not None else Array(x) if lazy else int(Array(x))
            for known, x in zip(term.shape, lengths, strict=True)
        )

    @property
    def size(self) -> Any:
        return prod(self.shape)

    def compute(self, *, settings: Settings | None = None, **changes: Any) -> Any:
        """The value, as a new NumPy array or scalar, or as a SciPy array if it is sparse."""
        return computed([self._foretell_term], configured(settings, changes))[0]

    def explain(
        self,
        level: str = "plan",
        *,
        analyze: bool = False,
        assume: Iterable[str] = (),
        learn_from: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        **changes: Any,
    ) -> Plan:
        """Say what `compute` would do. The arguments are those of `Program.explain`."""
        return evaluation.explain(
            Graph([self._foretell_term.node]),
            configured(settings, changes),
            level,
            analyze=analyze,
            assume=assume,
            learn_from=learn_from,
        )

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        return Array(cast(self._foretell_term, dtype))

    def copy(self, order: str = "C") -> Array:
        return Array(self._foretell_term._replace(by_column=order == "F"))

    def toarray(self) -> Array:
        """The same values, to come back from `compute` as a NumPy array."""
        return Array(self._foretell_term._replace(sparse=False))

    def item(self) -> Any:
        return np.asarray(self).item()

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __getitem__(self, index: Any) -> Array:
        term = self._foretell_term
        key = parse_key(term, index)
        picked = indexing.select(term, key)
        if not (key.is_basic and picked.shape):
            return Array(picked)
        return Array(
            picked,
            View(self, lambda x: indexing.select(x, key), lambda x, y: indexing.assign(x, key, y)),
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        term = self._foretell_term
        self._overwrite(indexing.assign(term, parse_key(term, index), value))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return protocols.call_function(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if protocols.is_probed_by_scipy():
            return np.array(None, dtype)
        return np.asarray(self.toarray().compute(), dtype)

    def __len__(self) -> int:
        if not self.ndim:
            raise here(UnsupportedError("len() of an array with no dimensions"))
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        if any(length not in (1, None) for length in self._term.shape):
            raise here(ShapeError("the truth of an array is ambiguous; use .any() or .all()"))
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise here(UnsupportedError("only an integer with no dimensions can be an index"))
        return int(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

    def __format__(self, specification: str) -> str:
        return format(self.compute(), specification) if specification else repr(self)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, _: object) -> Array:
        return self.copy()

    def __repr__(self) -> str:
        term = self._term
        sparse = ", sparse" * term.sparse
        return f"<foretell.Array shape={shape_text(term.shape)}, dtype={term.dtype}{sparse}>"


def computed(terms: list[Term], settings: Settings | None = None) -> list[Any]:
    values = evaluation.evaluate([x.node for x in terms], settings or DEFAULT_SETTINGS)
    return [to_numpy(x, t.ndim, t.dtype, t.sparse) for x, t in zip(values, terms, strict=True)]
