"""Loops and branches inside a plan. Their Python functions run once, to be traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from foretell.errors import NoValueError, ShapeError, UnsupportedError
from foretell.frontends.arrays import layouts, numbers, trees
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.creation import compute
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.evaluation import is_computable
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.missing_values import tracing
from foretell.frontends.arrays.nodes import (
    ABSTRACT,
    AS_ARRAY,
    CARRIED,
    CONTROL,
    OUTCOME,
    Control,
    Node,
    Scope,
    Subgraph,
    as_scalar,
    in_a_scope,
    node,
    opened,
)
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    INT,
    Affine,
    Term,
    differ,
    promoted,
    shape_text,
)
from foretell.frontends.arrays.typed import call, result_node, typed
from foretell.ops.core.elementwise import UFUNCS
from foretell.ops.core.shapes import RESHAPE

_CONJUNCTIONS = UFUNCS["logical_and"].name, UFUNCS["bitwise_and"].name


class InPython(Enum):
    """When Python runs a loop in place of a plan."""

    NEVER = "never"
    IF_NEEDED = "if needed"
    """While Python runs a jitted function. Its arrays are then NumPy's, so a loop's body cannot
    index them with a state that has no value."""
    ALWAYS = "always"
    """While Python runs a jitted function whose plan has failed on these values."""


LOOPS_IN_PYTHON = ContextVar("loops_in_python", default=InPython.NEVER)


class _Trace(NamedTuple):
    scope: Scope
    layout: trees.Layout
    terms: list[Term]


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Any], Any], init: Any) -> Any:
    """`for i in range(lower, upper): state = body(i, state)`, as part of the plan.

    The state is an array, a number, or tuples, lists and dicts of them, and keeps its shapes.
    """
    with _planning() as may_plan:
        if may_plan:
            return _planned_for(_integer(lower), _integer(upper), body, init)
    state = _values(init)
    for index in range(lower, upper):
        state = _values(body(index, state))
    return state


@contextmanager
def _planning() -> Iterator[bool]:
    """Yields whether to plan the loop. Python runs it if the `with` block does not return."""
    mode = InPython.NEVER if in_a_scope() else LOOPS_IN_PYTHON.get()
    with nullcontext() if mode is InPython.NEVER else suppress(NoValueError):
        yield mode is not InPython.ALWAYS


def _values(state: Any) -> Any:
    """The state computed into new arrays, as a body may assign into its state."""
    layout, leaves = trees.flatten(compute(state)[0])
    return trees.rebuilt(layout, (x.copy() if isinstance(x, np.ndarray) else x for x in leaves))


def _planned_for(first: Term, stop: Term, body: Callable[[Any, Any], Any], init: Any) -> Any:
    counter = Node(CARRIED)
    limits = first.bounds[0], max(first.bounds[0], stop.bounds[1] - 1)
    index = Term(counter, (), INT, weak=True, limits=limits, affine=Affine(counter, 1, 0))
    layout, firsts, state, trace = _settled(lambda x: body(Array(index), x), init, "fori_loop")
    bounds = as_scalar(first.node), as_scalar(apply(np.subtract, stop, 1).node), term_of(1).node
    control = Control("for", (counter, *[x.node for x in state]), (_region(trace, state),))
    return _outcomes(control, (*bounds, *firsts), layout, state)


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any) -> Any:
    """`while cond(state): state = body(state)`, as part of the plan.

    The state is as in `fori_loop`. A forecast takes the number of iterations from a part of the
    condition such as `(i < 100) & ...`.
    """
    with _planning() as may_plan:
        if may_plan:
            return _planned_while(cond, body, init)
    state = _values(init)
    while cond(state):
        state = _values(body(state))
    return state


def _planned_while(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any) -> Any:
    layout, firsts, state, trace = _settled(body, init, "while_loop")
    test = _traced(lambda: Array(_condition(cond(trees.rebuilt(layout, map(Array, state))))))
    regions = Subgraph(test.scope, (test.terms[0].node,)), _region(trace, state)
    return _outcomes(Control("while", tuple(x.node for x in state), regions), firsts, layout, state)


def cond(pred: Any, true: Callable[..., Any], false: Callable[..., Any], *operands: Any) -> Any:
    """`true(*operands) if pred else false(*operands)`, as part of the plan. Only one is run."""
    condition = _condition(pred)
    then = _traced(lambda: true(*_copies(operands)))
    otherwise = _traced(lambda: trees.like(then.layout, false(*_copies(operands))))
    _require_alike(then.layout, then.terms, otherwise, "the branches of cond must give")
    joined = [_joined(a, b) for a, b in zip(then.terms, otherwise.terms, strict=True)]
    control = Control("if", (), (_region(then, joined), _region(otherwise, joined)))
    return _outcomes(control, (condition.node,), then.layout, joined)


def _copies(tree: Any) -> Any:
    """Copies the arrays, so that one branch cannot change an operand for the other."""
    layout, leaves = trees.flatten(tree)
    return trees.rebuilt(layout, (x.copy() if isinstance(x, Array) else x for x in leaves))


def _traced(function: Callable[[], Any]) -> _Trace:
    with tracing(scope := Scope()):
        layout, leaves = trees.flatten(function())
        return _Trace(scope, layout, [term_of(x) for x in leaves])


def _settled(
    body: Callable[[Any], Any], init: Any, name: str
) -> tuple[trees.Layout, list[Node], list[Term], _Trace]:
    """Traces until the state's types hold for every iteration, as `0` may turn into a float."""
    layout, leaves = trees.flatten(init)
    firsts = [term_of(x) for x in leaves]
    state = [_joined(x, x) for x in firsts]
    while True:
        trace = _traced(lambda: trees.like(layout, body(trees.rebuilt(layout, map(Array, state)))))  # noqa: B023
        _require_alike(layout, state, trace, f"the body of {name} must take and give")
        joined = [_joined(a, b) for a, b in zip(state, trace.terms, strict=True)]
        if [*map(_type_of, joined)] == [*map(_type_of, state)]:
            return layout, [_as(x, y) for x, y in zip(firsts, state, strict=True)], state, trace
        trace.scope.is_open, state = False, joined


def _type_of(term: Term) -> object:
    return term.is_number, term[1:]


def _joined(a: Term, b: Term) -> Term:
    shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
    weak, sparse = a.weak and b.weak, a.sparse and b.sparse
    joined = Term(Node(CARRIED), shape, promoted(a, b), sparse=sparse, weak=weak)
    if not (a.is_number and b.is_number and numbers.stay_numbers(joined.dtype)):
        joined.node.typed = joined.ndim, joined.dtype
    is_matrix_class = a.is_matrix_class or b.is_matrix_class
    return joined._replace(strides=layouts.packed(shape, None), is_matrix_class=is_matrix_class)


def _as(term: Term, wanted: Term) -> Node:
    term = cast(term, wanted.dtype)
    return as_scalar(term.node) if wanted.is_number else result_node(typed(term))


def _region(trace: _Trace, wanted: Sequence[Term]) -> Subgraph:
    with opened(trace.scope):
        return Subgraph(trace.scope, tuple(map(_as, trace.terms, wanted)))


def _outcomes(
    control: Control, inputs: Sequence[Node], layout: trees.Layout, types: Sequence[Term]
) -> Any:
    made = Node(CONTROL, tuple(inputs), control)
    for region in control.regions:
        region.scope.is_open = False
    made.depth = max(made.depth, 1) if is_computable(Graph([made])) else ABSTRACT
    terms = [x._replace(node=Node(OUTCOME, (made,), at)) for at, x in enumerate(types)]
    for term, wanted in zip(terms, types, strict=True):
        term.node.typed = wanted.node.typed
    return trees.rebuilt(layout, map(Array, terms))


def _require_alike(layout: trees.Layout, terms: Sequence[Term], other: _Trace, rule: str) -> None:
    pairs = zip(terms, other.terms, strict=False)
    if layout == other.layout and not any(_differ(a, b) for a, b in pairs):
        return
    shown = [
        str(trees.rebuilt(x, map(_described, y))).replace("'", "")
        for x, y in ((layout, terms), (other.layout, other.terms))
    ]
    raise here(ShapeError(f"{rule} the same shapes, not {shown[0]} and {shown[1]}"))


def _differ(a: Term, b: Term) -> bool:
    return a.ndim != b.ndim or any(map(differ, a.shape, b.shape))


def _condition(value: Any) -> Term:
    term = term_of(value)
    if any(length != 1 for length in term.shape):
        shape = shape_text(term.shape)
        raise here(ShapeError(f"a condition must be one value, not {shape}; use .any() or .all()"))
    if term.is_number:
        return term
    truth = cast(term, BOOL)
    return Term(_truth((call(RESHAPE, truth) if term.shape else truth).node), (), BOOL)


def _truth(boolean: Node) -> Node:
    """The condition as a conjunction of scalars, where a forecast may find an iteration limit."""
    inputs = boolean.inputs
    if inputs and boolean.op in _CONJUNCTIONS and all(x.typed == (0, BOOL) for x in inputs):
        return node("&", *map(_truth, inputs))
    return inputs[0] if inputs and boolean.op == AS_ARRAY else as_scalar(boolean)


def _integer(value: Any) -> Term:
    term = term_of(value)
    if term.shape or term.dtype.kind not in "iu":
        raise here(UnsupportedError("the bounds of fori_loop must be integers"))
    return cast(term, INT)


def _described(term: Term) -> str:
    return f"array{shape_text(term.shape)}" if term.shape else "a number"
