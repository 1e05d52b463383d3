"""What a variable holds where paths meet: at the end of a branch, or at the head of a loop.

A number may have a different class on each path, as after `total = 0` and a loop that adds floats.
It is then held in a dtype that is wide enough for all, beside a *tag* that gives the class.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import broadcast_to, cast
from foretell.frontends.arrays.nodes import Node
from foretell.frontends.arrays.terms import INT, Shape, Strides, Term
from foretell.frontends.arrays.typed import integer, result_node, typed
from foretell.frontends.arrays.views import Holder
from foretell.frontends.python.numbers import KIND_OF, PYTHON_KINDS, as_python, either
from foretell.frontends.python.risks import HUGE
from foretell.frontends.python.stand_ins import (
    StandIn,
    TracedArray,
    TracedNumber,
    Unknown,
    record_of,
)
from foretell.frontends.python.trace import Trace, is_numeric, order_of


class Unbound:
    """The class of a variable that has no value."""


UNBOUND = Unbound()
_tags: dict[type, int] = {}


def tag_of(kind: type) -> int:
    return _tags.setdefault(kind, len(_tags))


class CannotJoinError(Exception):
    """The message says how the variable's values differ between the paths."""


@dataclass(frozen=True)
class Type:
    kinds: frozenset[type]
    shape: Shape = ()
    dtype: Any = None
    """None if the variable is certain to be unbound."""
    strides: Strides = ()
    order: str | None = None

    @property
    def kind(self) -> type:
        """The class whose arithmetic matches the dtype."""
        if self.shape:
            return np.ndarray
        own: type = self.dtype.type
        return own if own in self.kinds else KIND_OF.get(self.dtype, own)

    @property
    def is_number(self) -> bool:
        """Whether the value is a scalar of the IR, and not an array."""
        return self.kind in (bool, int, float)


@dataclass(frozen=True)
class PathValue:
    """A number or an array, as it is at the end of one path."""

    type: Type
    term: Term | None = None
    tag: Term | None = None
    owner: Holder | None = None
    """The owner of an array's memory."""


@dataclass(frozen=True)
class Fixed:
    """Any other value. It must be the same on all paths."""

    value: Any


Path = PathValue | Fixed | tuple["Path", ...]
Types = Type | None | tuple["Types", ...]
"""None is the type of a Fixed."""
_NO_VALUE = Type(frozenset({Unbound}))
UNKNOWN = Type(frozenset({Unknown}))
"""In `explain`, the type of a variable that on some path holds what only Python could give."""


def path_of(trace: Trace, value: Any) -> Path:
    record = record_of(value)
    if value is UNBOUND:
        return PathValue(_NO_VALUE)
    if type(record) is Unknown:
        return PathValue(UNKNOWN)
    if type(value) is tuple:
        return tuple([path_of(trace, x) for x in value])
    if type(record) is TracedNumber:
        return _number(trace.parameter(record)._term, type(record.value))
    if type(value) in PYTHON_KINDS or (isinstance(value, np.generic) and is_numeric(value.dtype)):
        trace.can_fail |= type(value) is int and abs(value) > HUGE
        return _number(term_of(value), type(value))
    if type(record) is not TracedArray or (record.kind is np.ndarray) != bool(record.lazy.ndim):
        return Fixed(value)
    term, kinds = record.lazy._foretell_term, record.kinds or frozenset({record.kind})
    if not term.shape:
        return PathValue(Type(kinds, (), term.dtype), term, record.tag)
    found = Type(kinds, term.shape, term.dtype, term.strides, order_of(record))
    return PathValue(found, term, record.tag, record.lazy._memory)


def _number(term: Term, kind: type) -> PathValue:
    return PathValue(Type(frozenset({kind}), (), term.dtype), term)


def types_of(path: Path) -> Types:
    if isinstance(path, tuple):
        return tuple(map(types_of, path))
    return path.type if isinstance(path, PathValue) else None


def leaves_of(path: Path) -> Iterator[PathValue]:
    if isinstance(path, tuple):
        for part in path:
            yield from leaves_of(part)
    elif isinstance(path, PathValue):
        yield path


def joined(a: Types, b: Types) -> Types:
    if UNKNOWN in (a, b):
        return UNKNOWN
    a, b = (b, a) if b == _NO_VALUE else (a, b)
    if isinstance(b, tuple):
        parts = (a,) * len(b) if a == _NO_VALUE else a
        if not isinstance(parts, tuple) or len(parts) != len(b):
            raise CannotJoinError("is not always a tuple of one length")
        return tuple(map(joined, parts, b))
    if a is None and b is None:
        return None
    if not (isinstance(a, Type) and isinstance(b, Type)):
        raise CannotJoinError("is not always a number or an array")
    kinds = a.kinds | b.kinds
    if a == _NO_VALUE:
        return replace(b, kinds=kinds)
    if not a.shape and not b.shape:
        dtype = np.result_type(a.dtype, b.dtype)
        if dtype.kind == "f" and {a.dtype.kind, b.dtype.kind} == {"i", "u"}:
            raise CannotJoinError("is signed on one path and uint64 on another")
        return Type(kinds, (), dtype)
    if len(a.shape) != len(b.shape) or a.dtype != b.dtype:
        raise CannotJoinError("changes its dtype or its number of dimensions")
    shape = tuple([x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)])
    is_alike = a.strides == b.strides and a.shape == b.shape
    strides = a.strides if is_alike else layouts.packed(shape, None)
    return Type(kinds, shape, a.dtype, strides, a.order if a.order == b.order else None)


def require_same_objects(a: Path, b: Path) -> None:
    if isinstance(a, tuple) and isinstance(b, tuple):
        for pair in zip(a, b, strict=True):
            require_same_objects(*pair)
    elif isinstance(a, Fixed) and isinstance(b, Fixed):
        is_equal_text = type(a.value) is type(b.value) is str and a.value == b.value
        if a.value is not b.value and not is_equal_text:
            raise CannotJoinError("holds different objects that are not numbers or arrays")


def nodes_of(path: Path, types: Types) -> list[Node]:
    """The nodes that the IR's variables get on this path."""
    if isinstance(types, tuple):
        parts = path if isinstance(path, tuple) else (path,) * len(types)
        return [x for pair in zip(parts, types, strict=True) for x in nodes_of(*pair)]
    return [x.node for x in terms_of(path, types)]


def terms_of(path: Path, wanted: Type | None) -> list[Term]:
    """The value on a path, and its tag if it needs one."""
    if wanted is None or wanted.dtype is None:
        return []
    assert isinstance(path, PathValue)
    return [_value_of(path, wanted), *[_tag_of(path)] * (len(wanted.kinds) > 1)]


def _value_of(path: PathValue, wanted: Type) -> Term:
    term = path.term or term_of(wanted.dtype.type(0))
    if wanted.shape:
        if not term.shape:
            term = broadcast_to(term, [integer(x or 1) for x in wanted.shape])
        return term._replace(node=result_node(term))
    if wanted.is_number:
        return as_python(cast(term._replace(weak=False), wanted.dtype))
    return typed(cast(term._replace(weak=False), wanted.dtype))


def _tag_of(path: PathValue) -> Term:
    return path.tag or term_of(tag_of(*path.type.kinds))


def count_of(types: Types) -> int:
    """The number of nodes that values of these types need."""
    if isinstance(types, tuple):
        return sum(map(count_of, types))
    return 0 if types is None or types.dtype is None else 1 + (len(types.kinds) > 1)


def rebuilt(trace: Trace, types: Types, nodes: Iterator[Node], like: Path, actual: Types) -> Any:
    """Builds a value from new nodes, one for each of `nodes_of`. `like` supplies the Fixed parts.
    The value is known to have the `actual` types, which may be narrower."""
    if isinstance(types, tuple):
        paths = like if isinstance(like, tuple) else (like,) * len(types)
        fewer = actual if isinstance(actual, tuple) else types
        triples = zip(types, paths, fewer, strict=True)
        return tuple([rebuilt(trace, x, nodes, path, y) for x, path, y in triples])
    if types is None:
        assert isinstance(like, Fixed)
        return like.value
    if types.dtype is None:
        return trace.unknown() if types == UNKNOWN else UNBOUND
    value, tag = next(nodes), Term(next(nodes), (), INT) if len(types.kinds) > 1 else None
    value.typed = None if types.is_number else (len(types.shape), types.dtype)
    assert isinstance(actual, Type)
    term = Term(value, types.shape, types.dtype)
    return stand_in_for(trace, actual if actual.dtype is not None else types, term, tag)


def stand_in_for(trace: Trace, wanted: Type, term: Term, tag: Term | None) -> StandIn:
    if wanted.shape:
        term = term._replace(shape=wanted.shape, strides=wanted.strides)
    else:
        term = cast(term, wanted.dtype)
        term = as_python(term) if wanted.kind in PYTHON_KINDS else term
    made = trace.traced(Array(term), wanted.kind)
    record = record_of(made)
    record.order, trace.has_joined = wanted.order, True
    if len(wanted.kinds) > 1:
        record.kinds, record.tag = wanted.kinds, tag
    return made


def chosen(trace: Trace, holds: Term, yes: PathValue, no: PathValue) -> StandIn:
    """One of two numbers, which are both computed."""
    wanted = joined(yes.type, no.type)
    assert isinstance(wanted, Type)
    term = either(holds, _value_of(yes, wanted), _value_of(no, wanted))
    tag = either(holds, _tag_of(yes), _tag_of(no)) if len(wanted.kinds) > 1 else None
    return stand_in_for(trace, wanted, term, tag)


def owners_of(path: Path, types: Types) -> list[Holder | None]:
    """The owner, or None, for each leaf of the types."""
    if isinstance(types, tuple):
        parts = path if isinstance(path, tuple) else (path,) * len(types)
        return [x for pair in zip(parts, types, strict=True) for x in owners_of(*pair)]
    return [path.owner if isinstance(path, PathValue) else None]
