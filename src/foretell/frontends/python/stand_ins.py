"""Stand-ins: what a traced function gets in place of arrays, varying numbers and other objects.

A stand-in passes every operation on it to the tracer, so the function cannot reach the real object.
Stand-ins never outlive their trace.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.terms import Term


class Call(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


@dataclass(eq=False, slots=True)
class TracedArray:
    """An array, or a scalar that depends on one."""

    lazy: Array
    kind: type[Any]
    """The class that the value would have without `jit`."""
    variable: str | None = None
    """For an array from outside the function, its name in the generated code."""
    value: Any = None
    base: TracedArray | None = None
    """The array that this is a view of."""
    origin: tuple[Call, tuple[int, ...]] | None = None
    """The call that made the view, and the view's position in that call's result."""
    order: str | None = None
    """NumPy's memory order, "C" or "F", where the lazy array does not know it."""
    pattern: TracedArray | None = None
    """For a sparse array, the input whose stored elements it would have in SciPy."""
    kinds: frozenset[type] = frozenset()
    """All the classes that the value may have, if that depends on a branch or a loop."""
    tag: Term | None = None
    """An integer that says at run time which of `kinds` the value has."""
    lengths: tuple[Hashable, ...] | None = None
    """The symbolic lengths from `steps.lengths`, if some are known only at run time."""

    @property
    def elements(self) -> int:
        """The number of elements. A length that depends on data counts as 1."""
        return math.prod(side or 1 for side in self.lazy._term.shape)

    @property
    def depth(self) -> int:
        """The number of views between the owner and this array."""
        return 0 if self.base is None else self.base.depth + 1

    @property
    def owner(self) -> TracedArray:
        array = self
        while array.base is not None:
            array = array.base
        return array


@dataclass(eq=False, slots=True)
class TracedNumber:
    """A number that changes between calls. The generated code repeats the arithmetic on it."""

    value: Any
    variable: str


@dataclass(eq=False, slots=True)
class TracedObject:
    """Any other object: a module, a function, a class or an instance."""

    value: Any
    variable: str | None
    """None for an instance that the function made."""
    is_constant: bool = False
    """The guards test the object's identity."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """What the function assigned. The real object is never changed."""


class Simulated:
    """The value of a TracedObject that imitates an object of the class `kind`."""

    kind: type

    def __len__(self) -> int:
        raise TypeError("only a plan can tell")

    def __eq__(self, other: object) -> bool:
        raise TypeError("only a plan can tell")

    __hash__ = None  # type: ignore[assignment]


class Unknown:
    """In `explain`, the result of a step that only running it could give."""


Record = TracedArray | TracedNumber | TracedObject | Unknown


class Wrapper:
    """A callable that wraps `_function`, which a trace follows in its place."""

    _function: Callable[..., Any]


class Handler(Protocol):
    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any: ...
    def attribute(self, target: StandIn, name: str) -> Any: ...
    def call(self, callee: StandIn, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any: ...


class StandIn:
    __slots__ = ("_handler", "_record")
    __array_ufunc__ = None  # so that NumPy's scalars defer in `scalar * stand_in`

    def __init__(self, handler: Handler, record: Record) -> None:
        object.__setattr__(self, "_handler", handler)
        object.__setattr__(self, "_record", record)

    def __getattribute__(self, name: str) -> Any:
        return StandIn if name == "__class__" else _handler(self).attribute(self, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _handler(self).call(self, args, kwargs)


def _handler(stand_in: StandIn) -> Handler:
    handler: Handler = object.__getattribute__(stand_in, "_handler")
    return handler


def record_of(value: Any) -> Any:
    """A stand-in's record, or None for any other value."""
    return object.__getattribute__(value, "_record") if type(value) is StandIn else None


def enter_context(manager: Any) -> Any:
    return manager.__enter__()


def exit_context(manager: Any, *error: Any) -> Any:
    return manager.__exit__(*error)


_ARITHMETIC = (
    "add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and",
    "or", "xor",
)  # fmt: skip
_OTHER_OPERATORS = (
    "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem", "setitem",
    "delitem", "contains", "index",
)  # fmt: skip
_BINARY = {name: getattr(operator, f"__{name}__") for name in _ARITHMETIC} | {"divmod": divmod}
WITHOUT_ASSIGNMENT = {getattr(operator, f"__i{name}__"): _BINARY[name] for name in _ARITHMETIC}
"""From `+=` to `+`, and so on."""
_SPECIAL_METHODS: dict[str, Callable[..., Any]] = {
    **_BINARY,
    **{x.__name__: x for x in WITHOUT_ASSIGNMENT},
    **{name: getattr(operator, name) for name in _OTHER_OPERATORS},
    **{x.__name__: x for x in (len, iter, next, hash, repr, format, round, setattr, delattr)},
    **{x.__name__: x for x in (bool, int, float, complex, str)},
    **{x.__name__: x for x in (math.floor, math.ceil, math.trunc)},
    "enter": enter_context,
    "exit": exit_context,
}


def _forward(name: str, operation: Callable[..., Any]) -> None:
    def method(self: StandIn, *others: Any) -> Any:
        return _handler(self).operate(operation, self, *others)

    def reflected(self: StandIn, other: Any) -> Any:
        return _handler(self).operate(operation, other, self)

    setattr(StandIn, f"__{name}__", method)
    if name in _BINARY:
        setattr(StandIn, f"__r{name}__", reflected)


for _name, _operation in _SPECIAL_METHODS.items():
    _forward(_name, _operation)


def is_named_tuple(kind: type) -> bool:
    """Whether a class is a named tuple with no methods of its own, whose code would run unseen."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    methods = {name for name, x in vars(kind).items() if callable(x) or hasattr(x, "__get__")}
    return methods - {*kind._fields} <= _NAMES_IN_A_NAMED_TUPLE


_NAMES_IN_A_NAMED_TUPLE = {*vars(Call)} - {*Call._fields}


def leaves(tree: Any) -> Iterator[Any]:
    """Everything inside nested lists, tuples, dicts and slices."""
    if type(tree) is slice:
        tree = tree.start, tree.stop, tree.step
    elif isinstance(tree, dict):
        tree = [*tree.values()]
    if isinstance(tree, list | tuple):
        for entry in tree:
            yield from leaves(entry)
    else:
        yield tree


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """A copy of nested lists, tuples, dicts and slices, with `change` applied to each leaf."""
    kind = type(tree)
    if kind is slice:
        return slice(*map(change, (tree.start, tree.stop, tree.step)))
    if isinstance(tree, dict):
        return kind({key: mapped(change, x) for key, x in tree.items()})
    if isinstance(tree, list | tuple):
        entries = [mapped(change, x) for x in tree]
        return kind(*entries) if hasattr(kind, "_fields") else kind(entries)
    return change(tree)


def records_in(tree: Any) -> list[Any]:
    return [record_of(x) for x in leaves(tree) if type(x) is StandIn]


def arrays_in(tree: Any) -> list[TracedArray]:
    return [x for x in records_in(tree) if type(x) is TracedArray]
