"""What has been asked for and not yet computed: operators of the IR, before they are hops.

A node is cheaper than a hop, which is made only when no cached plan has the same structure.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import ref

from foretell.errors import UnsupportedError, UsageError
from foretell.frontends.arrays.positions import CodePosition, current_position, here
from foretell.ir.hops import LITERAL
from foretell.ir.info import Info, Scalar
from foretell.ops.values import Value, is_array, is_federated

# Nodes that are not operators, and what each keeps in `Node.payload`. LITERAL is one too.
NUMBER = "<soft number>"  # a constant, until the same structure turns up with another
DATA = "<data>"  # a Watch, or nothing; it has a value
PARAMETER = "<parameter>"  # a Parameter
CARRIED = "<carried>"  # nothing; a loop sets it
CONTROL = "<control>"  # a Control
OUTCOME = "<outcome>"  # the position of one of a Control's results
_PLACELESS = frozenset((LITERAL, NUMBER, DATA))
_VALUELESS = frozenset((PARAMETER, CARRIED))

ABSTRACT = -1
"""The depth of a node that depends on something with no value."""


class Scope:
    """The body of a loop or a branch, while its Python function runs."""

    is_open = True

    def __init__(self, *, is_loop: bool = False) -> None:
        outer = _scope.get()
        self.repeats: bool = is_loop or bool(outer and outer.repeats)
        """It is a loop's, or lies inside one."""
        self.outdated: list[ref[Any]] = outer.outdated if outer else []
        """The NumPy arrays that `a += x` would have changed, had `x` had a value."""


class Parameter(NamedTuple):
    """A placeholder, or an input of a function that is being traced."""

    name: str | None
    info: Info


class Region(NamedTuple):
    scope: Scope
    results: tuple[Node, ...]


class Control(NamedTuple):
    """The inputs of its node are a loop's bounds or a condition, and then the first values."""

    keyword: str
    carried: tuple[Node, ...]
    """A `for` loop's counter comes first."""
    regions: tuple[Region, ...]
    """A body; a test and a body; or two branches."""


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
current_scope = _scope.get


class Node:
    __slots__ = (
        "at_sites", "called_at", "depth", "holders", "inputs", "is_array", "op", "payload", "scope",
        "seen", "typed", "uses", "value",
    )  # fmt: skip

    def __init__(self, op: str, inputs: tuple[Node, ...] = (), payload: Any = None) -> None:
        self.op = op
        self.inputs = inputs
        self.payload = payload
        self.value: Value | None = None
        self.called_at: CodePosition | None = None
        self.scope: Scope | None = None
        if op not in _PLACELESS:
            self.called_at, self.scope = current_position(), _scope.get()
        self.holders = 0
        """The number of arrays that stand for it, which the user may use again."""
        self.is_array = False
        """One has stood for it, so NumPy would have had it in memory."""
        self.uses = 0
        self.seen = False
        """It has been part of a computation."""
        self.typed: tuple[int, Any] | None = None
        """The rank and the dtype, if it gives an array of the IR and not a scalar or a matrix."""
        self.at_sites = op == "federated"
        """It follows from a federated matrix."""
        deepest, is_abstract = -1, op in _VALUELESS
        for operand in inputs:
            if operand.scope is not None and not operand.scope.is_open:
                raise here(UsageError(_ESCAPED))
            operand.uses += 1
            self.at_sites |= operand.at_sites
            if operand.depth == ABSTRACT:
                is_abstract = True
            elif operand.depth > deepest:
                deepest = operand.depth
        self.depth: int = ABSTRACT if is_abstract else deepest + 1

    def become(self, value: Value) -> None:
        """Forget the history. Other threads read `inputs` first, and `value` second."""
        self.value = value
        if self.op != "read":  # whose inputs are only its path and options
            self.inputs, self.payload = (), None
        self.depth = 0


_ESCAPED = "this array was made inside a loop's body or a branch; return it from there to use it"


def node(op: str, *operands: Node | Scalar | None) -> Node:
    """An operator on scalars and matrices, to which any array among its operands is converted."""
    return Node(op, tuple([untyped(x) if type(x) is Node else _literal(x) for x in operands]))


def node_of(op: str, *operands: Node | Scalar | None) -> Node:
    """An operator of the IR, given all its operands. Plain values are fixed in the plan."""
    return Node(op, tuple([x if type(x) is Node else _literal(x) for x in operands]))


def untyped(value: Node) -> Node:
    """As a scalar or a matrix, where a vector is a column."""
    if value.typed is None:
        return value
    rank, dtype = value.typed
    if rank > 2 or dtype.kind == "c":
        what = "complex numbers" if dtype.kind == "c" else f"arrays of {rank} dimensions"
        raise here(UnsupportedError(f"foretell does not support {what} here"))
    if rank == 2 and value.op == "np.transpose" and (inputs := value.inputs):
        converted = transposed(untyped(inputs[0]))  # so that X and X.T share one conversion
    else:
        converted = Node("<as matrix>" if rank else "<as scalar>", (value,))
    if value.op != CARRIED:
        converted.scope = value.scope  # once, and not in each trip of a loop
    return converted


def _literal(value: Any) -> Node:
    return _ABSENT if value is None else Node(LITERAL, (), value)


_ABSENT = Node(LITERAL)


def number(value: float) -> Node:
    """A value that may differ from one trip of a Python loop to the next."""
    return Node(NUMBER, (), value)


def data(value: Value) -> Node:
    made = Node(DATA)
    made.value, made.at_sites = value, is_federated(value)
    if is_array(value):
        made.typed = value.array.ndim, value.array.dtype
    return made


def transposed(matrix: Node) -> Node:
    inputs = matrix.inputs
    return inputs[0] if matrix.op == "t" and inputs else node("t", matrix)


@contextmanager
def opened(scope: Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def in_a_scope() -> bool:
    return _scope.get() is not None


def in_a_loop() -> bool:
    scope = _scope.get()
    return scope is not None and scope.repeats
