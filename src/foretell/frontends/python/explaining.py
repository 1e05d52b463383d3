"""`explain` of a jitted function. The trace goes on past what is left to Python, and lists it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import prod
from traceback import walk_stack, walk_tb
from types import FrameType, FunctionType, GeneratorType, MethodType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from foretell.errors import ForetellError, UsageError
from foretell.frontends.arrays import evaluation
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import is_stored_by_column, term_of
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.functions.axes import rearranged
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import Node, current_scope, node, opened, standing_for
from foretell.frontends.arrays.positions import CodePosition, current_position, here
from foretell.frontends.arrays.terms import FLOAT, INT, Term
from foretell.frontends.arrays.typed import delivered
from foretell.frontends.exchange import to_value
from foretell.frontends.python import splitting
from foretell.frontends.python.calls import is_installed, is_quick, name_of
from foretell.frontends.python.lessons import Again, Lessons
from foretell.frontends.python.stand_ins import (
    Call,
    StandIn,
    TracedArray,
    TracedObject,
    Wrapper,
    arrays_in,
    leaves,
    record_of,
)
from foretell.frontends.python.trace import NEEDS_A_VALUE, Refusal
from foretell.frontends.python.tracer import Tracer
from foretell.ops.values import ArrayValue
from foretell.settings import Settings

if TYPE_CHECKING:
    from foretell.reports.plan import Plan

_SIZE_POSITIONS = {
    **dict.fromkeys(("random", "random_sample", "standard_normal"), 0),
    **dict.fromkeys(("normal", "uniform", "integers", "randint"), 2),
}
"""Where each of NumPy's common ways to draw numbers takes its `size`."""
_ENDS = ", and the forecast ends here"
_GENERATORS = (np.random.Generator, np.random.RandomState)


class _NotCaptured(BaseException):
    pass


class _Explainer(Tracer):
    is_explaining = True

    def __init__(self, start: CodePosition, lessons: Lessons) -> None:
        super().__init__(None, lessons, is_whole_function=True)
        self.left: dict[tuple[CodePosition, str], bool] = {}
        """The steps that Python runs, each with its reason, and whether its time is unknown."""
        self.handed_over: list[Node] = []
        self._start = start
        self._made_before: set[TracedArray] = set()
        """The arrays that a plan must have finished, as Python has run a step since."""
        self._in_this_part: list[StandIn] = []

    def refuse(self, reason: str, called_at: CodePosition | None = None) -> None:
        self._leave_captured_code(reason)
        self.left.setdefault((called_at or self._position(), reason), False)
        self._end_part()

    def traced(self, lazy: Array, kind: type | None = None) -> StandIn:
        if self.is_new(lazy):
            self._in_this_part.append(super().traced(lazy, kind))
        return super().traced(lazy, kind)

    def _end_part(self) -> None:
        self._made_before.update(arrays_in(self._in_this_part))
        self._in_this_part.clear()

    def use(self, array: TracedArray) -> None:
        """No plan reaches across a step of Python's, so what was made before it is in memory."""
        owner = array.owner
        if owner in self._made_before and current_scope() is self.scope:
            self._made_before.remove(owner)
            if (term := owner.lazy._term).shape and term.node.called_at:
                kept = node("<collected>", term.node)
                kept.called_at, kept.typed = term.node.called_at, term.node.typed
                owner.lazy._replace_term(term._replace(node=kept))

    def give_up(self, reason: str, operands: Any = (), *, takes_time: bool = True) -> Any:
        self._leave_captured_code(reason)
        self.handed_over += [x.lazy._foretell_term.node for x in arrays_in(operands)]
        if reason or takes_time:
            key = self._position(), reason or "it uses the result of such a step"
            self.left[key] = self.left.get(key, False) or takes_time
        self._end_part()
        return self.unknown()

    def _leave_captured_code(self, reason: str) -> None:
        """Another trace then follows it as Python would run it."""
        if self.regions or self.is_outdated or (reason == NEEDS_A_VALUE and self.ended_loops):
            raise _NotCaptured(reason)

    def stop(self, reason: str, *, is_final: bool = False) -> NoReturn:
        self._leave_captured_code(reason)
        self.left.pop((self._position(), reason), None)
        self.left[self._position(), reason + _ENDS] = True
        raise Refusal(reason)

    def _position(self) -> CodePosition:
        return self.own_position(walk_stack(sys._getframe()))

    def own_position(self, stack: Iterable[tuple[FrameType, int]]) -> CodePosition:
        """The innermost line of the user's own, or else where the function begins."""
        for frame, _ in stack:
            if frame.f_code is Tracer.run.__code__:
                break
            is_traced = frame.f_builtins is not vars(builtins)
            if is_traced and (is_installed(self._start[0]) or not is_installed(frame.f_code)):
                return frame.f_code, frame.f_lasti
        return self._start

    def call_unknown(self, call: Call) -> Any:
        function, operands = call.function, (call.args, call.kwargs)
        if function in (np.random.default_rng, np.random.RandomState):
            self.refuse("it makes a random generator")
            return self.constant(function(0))
        if (drawn := self._drawn(call)) is not None:
            self.refuse("it draws random numbers")
            return drawn
        is_slow = not (is_quick(function) or function is np.random.seed)
        return self.give_up(f"it calls {name_of(function)}", operands, takes_time=is_slow)

    def _drawn(self, call: Call) -> Any:
        """An array of that shape and dtype, which takes about as long. Nothing is drawn."""
        function, args, kwargs = call
        if not isinstance(getattr(function, "__self__", None), _GENERATORS):
            return None
        name = function.__name__
        if name in ("rand", "randn"):
            size = tuple(args)
        elif name in _SIZE_POSITIONS and "out" not in kwargs:
            size = kwargs.get("size", (*args, None, None, None)[_SIZE_POSITIONS[name]])
        else:
            return None
        shape = () if size is None else tuple(size) if isinstance(size, tuple | list) else (size,)
        is_plain = all(isinstance(x, int | np.integer) for x in shape)
        if not is_plain or any(x.lazy.ndim for x in arrays_in((args, kwargs))):
            return None
        rows, cols = int(shape[0]) if shape else 1, int(prod(shape[1:]))
        cells = node(
            "rand", rows, cols, 0.0, 1.0, 1.0, "normal" if "n" in name[-6:] else "uniform", 1, 1.0
        )
        term = rearranged(
            Term(standing_for(cells, 2, FLOAT), (rows, cols)), [term_of(int(x)) for x in shape]
        )
        dtype = kwargs.get("dtype", INT if "int" in name else FLOAT)
        dtype = dtype if record_of(dtype) is None else record_of(dtype).value
        self.unsettled.add(cells)
        return self.traced(Array(cast(term, dtype)))


def explain(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    settings: Settings,
    level: str,
    name: str,
    **options: Any,
) -> Plan:
    """`options` are those of `Program.explain`."""
    python = _python_function(function)
    start, lessons = (python.__code__, 0) if python else current_position(), Lessons()
    while True:
        trace = _Explainer(start, lessons)
        try:
            return _explained(trace, function, args, kwargs, settings, level, name, options)
        except (Again, _NotCaptured) as failure:
            if not trace.tries_otherwise(failure):
                lessons.rewrites = False
        finally:
            trace.release()


def _explained(
    trace: _Explainer,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    settings: Settings,
    level: str,
    name: str,
    options: dict[str, Any],
) -> Plan:
    python = _python_function(function)
    with opened(trace.scope):
        roots = _roots(trace, function, args, kwargs)
        if trace.left and not (python and splitting.split(python.__code__, python.__globals__)):
            trace.refuse("the function cannot be split into parts, so NumPy runs all of it")
            settings = settings.replace(optimize=False)
    if not (roots or trace.left):
        raise here(UsageError(f"there is nothing to explain, as {name} returns no array"))
    left = [evaluation.PythonStep(*step, is_unknown) for step, is_unknown in trace.left.items()]
    values = {x: partial(_stored, array.value) for x, array in trace.arrays.items()}
    return evaluation.explain(Graph(roots), settings, level, name, values, left, **options)


def _roots(trace: _Explainer, function: Any, args: Sequence[Any], kwargs: Any) -> list[Node]:
    try:
        result = trace.run(function, args, kwargs)
    except Refusal:
        result = None
    except Exception as error:
        trace._leave_captured_code(str(error))
        if isinstance(error, ForetellError) or not trace.left:
            raise
        result, called_at = None, trace.own_position(reversed([*walk_tb(error.__traceback__)]))
        trace.left[
            called_at, f"it fails without the values before it ({type(error).__name__}){_ENDS}"
        ] = True
    arrays = arrays_in(result)
    if isinstance(result, GeneratorType):
        trace.give_up("it is a generator")
    for leaf in leaves(result):
        if type(record := record_of(leaf)) is TracedObject and record.variable is None:
            trace.refuse("its result is an object that only Python can make")
    roots = [_result_node(x) for x in arrays]
    roots += [x for x in trace.handed_over if not x.uses]
    if trace.left:  # Python may use any of them
        terms = [x.lazy._term for x in arrays_in(trace.lazy_arrays()) if x.base is None]
        roots += [x.node for x in terms if not x.node.uses and x.node.scope is trace.scope]
    roots += [x.lazy._foretell_term.node for x in trace.changed_arrays()]
    return trace.completed([*dict.fromkeys(roots)])


def _result_node(array: TracedArray) -> Node:
    """A view of an argument comes back as a view."""
    made_at = array.lazy._term.node.called_at
    term = array.lazy._foretell_term  # a view is derived again here, if its owner has changed
    term.node.called_at = term.node.called_at and (made_at or term.node.called_at)
    return term.node if array.owner.value is not None else delivered(term)


def _stored(array: Any) -> Any:
    array = array.T if is_stored_by_column(array) else array
    if isinstance(array, np.ndarray):
        return ArrayValue(np.require(array, requirements=["A", "E"]).view())
    return to_value("the array", array)


def _python_function(function: Any) -> FunctionType | None:
    while type(function) is not FunctionType:
        if isinstance(function, partial):
            function = function.func
        elif isinstance(function, Wrapper):
            function = function._function
        elif type(function) is MethodType:
            function = function.__func__
        else:
            return None
    return function
