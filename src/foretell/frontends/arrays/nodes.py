"""Nodes: operations that are recorded but not yet computed.

A node is cheaper than a hop, which is made only when no cached plan has the same structure.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple
from weakref import ref

from foretell.errors import UsageError
from foretell.frontends.arrays.positions import CodePosition, current_position, here
from foretell.ir.hops import LITERAL
from foretell.ir.info import Info, Scalar
from foretell.ops.values import Value, is_array

# Nodes that are not operators, and what each keeps in `Node.payload`. LITERAL is one too.
NUMBER = "<soft number>"  # a constant, until the same structure recurs with another value
DATA = "<data>"  # a Watch or None; the node has a value
PARAMETER = "<parameter>"  # a Parameter
CARRIED = "<carried>"  # None; a loop sets the value
CONTROL = "<control>"  # a Control
OUTCOME = "<outcome>"  # the position of one of a Control's results
AS_ARRAY = "<as array>"
_PLACELESS = frozenset((LITERAL, NUMBER, DATA))
_VALUELESS = frozenset((PARAMETER, CARRIED))

ABSTRACT = -1
"""The depth of a node that depends on something with no value."""


class Scope:
    """The body of a loop or a branch, while its Python function runs."""

    is_open = True

    def __init__(self) -> None:
        outer = _scope.get()
        self.depth: int = outer.depth + 1 if outer else 1
        self.adopt: Callable[[Any], None] | None = outer.adopt if outer else None
        """If the body may change outer arrays, this is called with each one that it reads."""
        self.outdated: list[ref[Any]] = outer.outdated if outer else []
        """The NumPy arrays that `a += x` would have changed, had `x` had a value."""


class Parameter(NamedTuple):
    """A placeholder, or an input of a function that is being traced."""

    name: str | None
    info: Info


class Subgraph(NamedTuple):
    scope: Scope
    results: tuple[Node, ...]


class Control(NamedTuple):
    """A loop or a branch. Its node's inputs are the bounds or condition, then initial values."""

    keyword: str
    carried: tuple[Node, ...]
    """The loop-carried variables. A `for` loop's counter comes first."""
    regions: tuple[Subgraph, ...]
    """A body; a test and a body; or two branches."""


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
current_scope, make_current = _scope.get, _scope.set
next_serial = count().__next__


class Node:
    __slots__ = (
        "called_at", "depth", "holders", "inputs", "is_converted", "op", "payload", "scope",
        "serial", "typed", "uses", "value", "was_computed", "was_held",
    )  # fmt: skip

    def __init__(self, op: str, inputs: tuple[Node, ...] = (), payload: Any = None) -> None:
        self.op = op
        self.inputs = inputs
        self.payload = payload
        self.serial = next_serial()
        """Increases in the order in which nodes are created."""
        self.value: Value | None = None
        self.called_at: CodePosition | None = None
        self.scope: Scope | None = None
        if op not in _PLACELESS:
            self.called_at, self.scope = current_position(), _scope.get()
        self.holders = 0
        """The number of live arrays that hold this node, which the user may use again."""
        self.was_held = False
        """An array has held this node, so NumPy would have stored its value and it may be kept."""
        self.uses = 0
        self.was_computed = False
        """The node has been part of a computation."""
        self.typed: tuple[int, Any] | None = None
        """The rank and dtype of the array. None for a scalar, or if no term holds the node."""
        self.is_converted = False
        """The node gives a scalar or a matrix, which must be converted to that array."""
        deepest, is_abstract = -1, op in _VALUELESS
        for operand in inputs:
            if operand.scope is not None and not operand.scope.is_open:
                raise here(UsageError(_ESCAPED))
            operand.uses += 1
            if operand.depth == ABSTRACT:
                is_abstract = True
            elif operand.depth > deepest:
                deepest = operand.depth
        self.depth: int = ABSTRACT if is_abstract else deepest + 1

    def keep(self, value: Value) -> None:
        """Stores the value and drops the history. Other threads read `inputs` before `value`."""
        self.value = value
        if self.op != "read":  # a read's inputs are only its path and options
            self.inputs, self.payload = (), None
        self.depth = 0


_ESCAPED = "this array was made inside a loop's body or a branch; return it from there to use it"


def node(op: str, *operands: Node | Scalar | None) -> Node:
    """An operator of the IR, given all its operands. Plain values are fixed in the plan."""
    return Node(op, tuple([x if type(x) is Node else _literal(x) for x in operands]))


@lru_cache(maxsize=1024, typed=True)
def _literal(value: Any) -> Node:
    return Node(LITERAL, (), value)


def typed_as(source: Node, rank: int, dtype: Any) -> Node:
    """Marks a new node that gives a number or a (sparse or federated) matrix as being an array."""
    source.typed, source.is_converted = (rank, dtype), True
    return source


def as_scalar(value: Node) -> Node:
    return value if value.typed is None else node("<as scalar>", value)


def as_matrix(value: Node) -> Node:
    """Converts a node for a step that takes only matrices. A vector becomes a column."""
    return node("as.matrix" if value.typed is None else "<as matrix>", value)


def number(value: float) -> Node:
    """A value that may differ from one iteration of a Python loop to the next."""
    return Node(NUMBER, (), value)


def data(value: Value) -> Node:
    made = Node(DATA)
    made.value = value
    if is_array(value):
        made.typed = value.array.ndim, value.array.dtype
    return made


@contextmanager
def opened(scope: Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def in_a_scope() -> bool:
    return _scope.get() is not None
