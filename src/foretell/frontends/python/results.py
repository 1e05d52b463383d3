"""Generated code that builds a traced function's result from the outputs of its plan."""

from __future__ import annotations

from collections import Counter, OrderedDict
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import is_stored_by_column
from foretell.frontends.arrays.functions.axes import permuted
from foretell.frontends.arrays.nodes import Node
from foretell.frontends.arrays.terms import INT, Term
from foretell.frontends.arrays.typed import call, result_node
from foretell.frontends.python.capture.joins import tag_of
from foretell.frontends.python.capture.lists import GrowingList, growing_list_in
from foretell.frontends.python.capture.mixed_classes import classes_of, require_bound
from foretell.frontends.python.guards import DECLINED
from foretell.frontends.python.numbers import PYTHON_KINDS
from foretell.frontends.python.stand_ins import TracedArray, arrays_in, is_named_tuple, record_of
from foretell.frontends.python.trace import IMMUTABLE, Trace, is_sparse_class, order_of
from foretell.ops.core.conversions import PACKED


class Output(NamedTuple):
    variable: str
    node: Node
    ndim: int
    dtype: np.dtype[Any]
    sparse: bool


class Results:
    """The lines that rebuild the result, preserving the identity of objects, and views."""

    def __init__(self, trace: Trace, result: Any) -> None:
        self._trace = trace
        self.outputs: list[Output] = []
        self.lines: list[str] = []
        """These run once the outputs are NumPy values."""
        self._variables: dict[int, str] = {}
        self._sharers = Counter(x.owner for x in set(arrays_in(result)))
        self.changed = trace.changed_arrays()
        """The arguments that the function changes. Their final values are the first outputs."""
        for at, array in enumerate(self.changed):
            term = array.lazy._foretell_term
            term = permuted(term, (1, 0)) if is_stored_by_column(array.value) else term
            self.outputs.append(Output(f"r{at}", term.node, term.ndim, term.dtype, False))
        returned = self._source_of(result)
        self.may_decline = any(map(is_sparse_class, [x.kind for x in arrays_in(result)]))
        for at, array in enumerate(self.changed):
            target = f"{array.variable}{'.T' * is_stored_by_column(array.value)}"
            self.lines.append(f"if r{at} is not None: {target}[...] = r{at}")
        self.lines.append(f"return {returned}")

    def _source_of(self, value: Any) -> str:
        trace, record = self._trace, record_of(value)
        if isinstance(value, (*IMMUTABLE, type)):
            return trace.guards.constant(value)
        if type(record) is TracedArray:
            return self._array(record)
        if (growing := growing_list_in(value)) is not None:
            if id(growing) not in self._variables:
                self._assign(growing, self._list(growing))
            return self._variables[id(growing)]
        if variable := getattr(record, "variable", trace.variables_of_copies.get(id(value))):
            return str(variable)
        if id(value) not in self._variables:
            self._assign(value, self._container(value))
        return self._variables[id(value)]

    def _assign(self, value: Any, expression: str) -> None:
        self._variables[id(value)] = variable = f"t{len(self._variables)}"
        self.lines.append(f"{variable} = {expression}")

    def _list(self, growing: GrowingList) -> str:
        items, columns = growing.rows()
        if items.shape:
            self._trace.stop("only Python can tell which of a list's arrays are the same")
        names = [f"r{len(self.outputs) + at}" for at in range(len(columns))]
        self.outputs += [
            Output(x, result_node(y), 1, y.dtype, False)
            for x, y in zip(names, columns, strict=True)
        ]
        return f"{self._constant(_items)}({self._constant(items.kinds)}, {', '.join(names)})"

    def _container(self, value: Any) -> str:
        kind = type(value)
        if kind in (dict, OrderedDict):
            pairs = "".join(
                f"{self._source_of(k)}: {self._source_of(x)}, " for k, x in value.items()
            )
            return f"{{{pairs}}}" if kind is dict else f"{self._constant(kind)}({{{pairs}}})"
        if not (kind in (list, tuple, slice) or is_named_tuple(kind)):
            self._trace.stop("its result is an object that only Python can make")
        entries = (value.start, value.stop, value.step) if kind is slice else value
        listed = "".join(f"{self._source_of(x)}, " for x in entries)
        forms: dict[type, str] = {list: f"[{listed}]", tuple: f"({listed})"}
        return forms.get(kind) or f"{self._constant(kind)}({listed})"

    def _constant(self, value: Any) -> str:
        return self._trace.guards.constant(value)

    def _array(self, array: TracedArray) -> str:
        if array.value is not None:
            return str(array.variable)
        if id(array) not in self._variables:
            owner = array.owner
            self._require_known_memory(owner)
            is_shared = owner.value is not None or self._sharers[owner] > 1
            # A small view of an array that is not otherwise visible may be computed by itself.
            is_view = array.origin and (is_shared or 2 * array.elements >= owner.elements)
            self._assign(array, self._view(array) if is_view else self._new(array))
        return self._variables[id(array)]

    def _require_known_memory(self, owner: TracedArray) -> None:
        others = [x for x in (*self._sharers, *self._trace.arrays.values()) if x is not owner]
        if owner.value is None and any(
            id(x.lazy) in (owner.lazy._possible_aliases or ()) for x in others
        ):
            self._trace.stop("a loop or a branch decides whether its result shares memory")

    def _view(self, array: TracedArray) -> str:
        """Code that repeats the call which made the view, on the real array."""
        assert array.origin is not None
        (function, args, kwargs), position = array.origin
        arguments = [*map(self._source_of, args), f"**{self._container(dict(kwargs))}"]
        picks = "".join(f"[{at}]" for at in position)
        return f"{self._constant(function)}({', '.join(arguments)}){picks}"

    def _require_pattern(self, array: TracedArray, variable: str, by_column: bool) -> None:
        """Declines unless a sparse result stores the same elements as SciPy's, in the same order,
        as code may read `.data`. A plan stores no zeros, and sorts the rest."""
        source = array.pattern
        if source is None or source.value.format != ("csc" if by_column else "csr"):
            self._trace.stop("only SciPy can tell which elements the result stores")
        is_same = (
            f"{variable}.nnz == {source.variable}.nnz and {source.variable}.has_canonical_format"
        )
        self.lines.append(f"if not ({is_same}): return {self._constant(DECLINED)}")

    def _sparse(self, array: TracedArray, term: Term, variable: str) -> tuple[Node | None, str]:
        by_column = array.kind.__name__.startswith("csc")
        if not self._trace.uses_foretell:
            self._require_pattern(array, variable, by_column)
        return (permuted(term, (1, 0)) if by_column else term).node, variable + ".T" * by_column

    def _new(self, array: TracedArray) -> str:
        term, kind = array.lazy._foretell_term, array.kind
        is_sparse = is_sparse_class(kind)
        variable = f"r{len(self.outputs)}"
        node, value = (self._sparse if is_sparse else _laid_out)(array, term, variable)
        if node is None:
            self._trace.stop("only NumPy can tell how it lays out the result")
        self.outputs.append(
            Output(variable, node, term.ndim, term.dtype, is_sparse and term.ndim == 2)
        )
        if array.kinds:
            return self._of_its_class(array, value)
        if kind is (np.ndarray if term.shape else term.dtype.type) or kind is np.memmap:
            return value
        if issubclass(kind, np.ndarray):
            return f"{self._constant(np.asarray)}({value}).view({self._constant(kind)})"
        return f"{self._constant(kind)}({value})"

    def _of_its_class(self, array: TracedArray, value: str) -> str:
        assert array.tag is not None
        require_bound(self._trace, array)
        if array.lazy.ndim:
            return value
        self.outputs.append(Output(tag := f"r{len(self.outputs)}", array.tag.node, 0, INT, False))
        kind = f"{self._constant({tag_of(x): x for x in classes_of(array)})}[{tag}]"
        self.lines.append(f"{value} = {self._constant(_converted)}({value}, {kind})")
        return value


def _converted(wide: Any, kind: type) -> Any:
    return kind(wide if issubclass(kind, complex | np.complexfloating) else wide.real)


def _items(kinds: frozenset[type], values: Any, tags: Any = None) -> list[Any]:
    if tags is None:
        return values.tolist() if kinds <= {*PYTHON_KINDS} else [*values]
    classes = {tag_of(x): x for x in kinds}
    return [_converted(x, classes[tag]) for x, tag in zip(values, tags.tolist(), strict=True)]


def _laid_out(array: TracedArray, term: Term, variable: str) -> tuple[Node | None, str]:
    """A result in NumPy's layout: the plan puts the slowest axis first, and NumPy undoes that."""
    if not term.shape:
        return term.node, variable
    order = [*range(term.ndim)]
    if (name := order_of(array)) == "F":
        order.reverse()
    elif name is None:
        if (long_axes := layouts.axis_order(term)) is None:
            return None, variable
        order = [at for at in order if at not in long_axes] + long_axes
    back = tuple(np.argsort(order).tolist())
    value = variable if order == sorted(order) else f"{variable}.transpose({back})"
    return call(PACKED, permuted(term, order)).node, value
