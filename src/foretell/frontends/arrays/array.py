"""The lazy array that users hold."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from math import prod
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from foretell.errors import ShapeError, UnsupportedError, UsageError
from foretell.frontends.arrays import evaluation, indexing, layouts, matrix_classes, protocols
from foretell.frontends.arrays.conversion import input_term, to_numpy
from foretell.frontends.arrays.elementwise import converted
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.index_keys import Key, parse_key, with_two_axes
from foretell.frontends.arrays.methods import NumPyMethods
from foretell.frontends.arrays.nodes import as_matrix
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import INT, Term, shape_text
from foretell.frontends.arrays.typed import result_node
from foretell.frontends.arrays.views import Holder
from foretell.settings import DEFAULT_SETTINGS, Settings, configured

if TYPE_CHECKING:
    from foretell.lineage.history import LineageItem
    from foretell.reports.plan import Plan

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
"""The supported versions of the Python array API standard."""
DEVICE = "cpu"
"""The device of all results, wherever a plan does the work."""
_DLPACK_CPU = 1


def require_device(device: Any) -> None:
    if device not in (None, DEVICE):
        raise ValueError(
            f"the only device is {DEVICE!r}, not {device!r}; "
            "use the settings gpu= or cluster= to compute elsewhere"
        )


class Array(Holder, NumPyMethods):
    """An array that is computed only when its value is needed.

    It works with NumPy's operators and functions. Make one with `asarray`, `read` or `placeholder`.
    """

    __slots__ = ()
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    def _foretell_at_sites(self) -> Any:
        """The value as an input of DML if it is federated, so that its rows stay at the sites."""
        graph = Graph([(term := self._foretell_term).node])
        if graph.is_federated and term.shape and evaluation.is_computable(graph):
            return evaluation.kept_value(as_matrix(term.node), DEFAULT_SETTINGS)
        return None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._term.dtype

    @property
    def ndim(self) -> int:
        return self._term.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        """A length that depends on data is computed, or is a lazy integer if there is no data."""
        term = self._foretell_term
        if None not in term.shape:
            return term.shape
        lengths = [Term(term.length(axis), (), INT, weak=True) for axis in range(term.ndim)]
        lazy = not evaluation.is_computable(Graph([term.node]))
        return tuple(
            known if known is not None else Array(x) if lazy else int(Array(x))
            for known, x in zip(term.shape, lengths, strict=True)
        )

    @property
    def size(self) -> Any:
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        """The bytes of the result as a dense array."""
        return self.size * self.itemsize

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
        pilot: Array | None = None,
        time_limit: float | None = None,
        settings: Settings | None = None,
        **changes: Any,
    ) -> Plan:
        """Say what `compute` would do. The arguments are those of `Program.explain`, but `pilot`
        is the array that the same code gives for smaller data."""
        if pilot is not None and not isinstance(pilot, Array):
            raise here(UsageError(evaluation.WRONG_PILOT))
        return evaluation.explain_after_pilot(
            None if pilot is None else Graph([result_node(pilot._foretell_term)]),
            time_limit,
            Graph([result_node(self._foretell_term)]),
            configured(settings, changes),
            level,
            analyze=analyze,
            assume=assume,
            learn_from=learn_from,
        )

    def lineage(self, *, settings: Settings | None = None, **changes: Any) -> LineageItem:
        """How `compute` gets the value, back to the files and arrays that it starts from."""
        from foretell.frontends.arrays.lineage import lineage_of

        return lineage_of(self._foretell_term, configured(settings, changes))

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        term = self._foretell_term
        if not copy and term.shape and term.dtype == dtype:
            return self
        return _copied(converted(term, dtype), term, "K")

    def copy(self, order: str = "C") -> Array:
        return _copied(term := self._foretell_term, term, order)

    def toarray(self) -> Array:
        """The same values, to come back from `compute` as a NumPy array."""
        term = self._foretell_term._replace(sparse=False, is_matrix_class=False)
        return Array(term._replace(strides=layouts.packed(term.shape, None)))

    def item(self) -> Any:
        return self._dense().item()

    def tolist(self) -> Any:
        return self._dense().tolist()

    def __getitem__(self, index: Any) -> Array:
        term = self._foretell_term
        key = _key(term, index)
        picked = indexing.select(term, key)
        is_array = picked.shape or index is ... or (type(index) is tuple and _has_dots(index))
        if not (is_array and key.is_basic) or term.sparse:
            if picked.is_matrix_class and picked.ndim == 1:
                raise matrix_classes.refused("an index that gives one dimension")
            return Array(picked)
        return self._view(
            picked, lambda x: indexing.select(x, key), lambda x, y: indexing.assign(x, key, y)
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        term = self._foretell_term
        self._overwrite(indexing.assign(term, _key(term, index), value))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(Array, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return protocols.call_function(Array, function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if protocols.is_probed_by_scipy():
            return np.array(None, dtype)
        return np.asarray(self._dense(), dtype)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(f"foretell lacks version {api_version!r} of the array API standard")
        return import_module("foretell.array_api")

    @property
    def device(self) -> str:
        return DEVICE

    def to_device(self, device: Any, /, *, stream: Any = None) -> Array:
        require_device(device)
        return self

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Computes the array, and exports the result."""
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        given: dict[str, Any] = {name: x for name, x in options.items() if x is not None}
        return np.asarray(self._dense()).__dlpack__(**given)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def _dense(self) -> Any:
        return computed([self._foretell_term._replace(sparse=False)])[0]

    def __len__(self) -> int:
        if not self.ndim:
            raise here(UnsupportedError("len() of an array with no dimensions"))
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        if any(length not in (1, None) for length in self._term.shape):
            raise here(ShapeError("the truth of an array is ambiguous; use .any() or .all()"))
        return bool(self._dense())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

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
        return self.copy("K")

    def __deepcopy__(self, _: object) -> Array:
        return self.copy("K")

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the value, as this process's code positions mean nothing in another."""
        return _restored, (self.compute(), self._term.is_matrix_class)

    def __repr__(self) -> str:
        term = self._term
        sparse = ", sparse" * term.sparse
        return f"<foretell.Array shape={shape_text(term.shape)}, dtype={term.dtype}{sparse}>"


def _restored(value: Any, is_matrix_class: bool) -> Array:
    return Array(input_term(value)._replace(is_matrix_class=is_matrix_class))


def _copied(term: Term, original: Term, order: str) -> Array:
    strides = layouts.following(term.shape, [original]) if order == "K" else None
    if order in ("C", "F"):
        strides = layouts.packed(term.shape, order)
    return Array(term._replace(strides=strides, is_matrix_class=original.is_matrix_class))


def _has_dots(index: tuple[Any, ...]) -> bool:
    return type(...) in map(type, index)


def _key(term: Term, index: Any) -> Key:
    key = parse_key(term, index)
    return with_two_axes(key) if term.is_matrix_class else key


def computed(terms: list[Term], settings: Settings | None = None) -> list[Any]:
    values = evaluation.evaluate([*map(result_node, terms)], settings or DEFAULT_SETTINGS)
    return [to_numpy(x, t.ndim, t.dtype, t.sparse) for x, t in zip(values, terms, strict=True)]
