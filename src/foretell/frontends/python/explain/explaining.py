"""`explain` of a jitted function. It traces as a call does, and if that is refused, traces again
past the steps that are left to Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, GeneratorType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foretell.errors import ForetellError, ResourceError, UsageError
from foretell.frontends.arrays import evaluation
from foretell.frontends.arrays.conversion import is_stored_by_column
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.missing_values import no_value
from foretell.frontends.arrays.nodes import CARRIED, Node, opened
from foretell.frontends.arrays.outline import Outline
from foretell.frontends.arrays.positions import current_position, here
from foretell.frontends.arrays.typed import result_node
from foretell.frontends.exchange import to_value
from foretell.frontends.python.capture.lists import growing_list_in
from foretell.frontends.python.explain.part_gains import gains_of
from foretell.frontends.python.explain.past_python import ENDS, Attempts, PastPythonTracer
from foretell.frontends.python.explain.watching import ExplainTracer, Findings, Reason
from foretell.frontends.python.gain import FEW_CALLS, NoGain
from foretell.frontends.python.hints import Retrace
from foretell.frontends.python.plans import Candidate
from foretell.frontends.python.source import splitting
from foretell.frontends.python.stand_ins import (
    TracedArray,
    TracedObject,
    Wrapper,
    arrays_in,
    leaves,
    record_of,
)
from foretell.frontends.python.trace import NEEDS_A_VALUE, TOO_LONG, Refusal
from foretell.ops.values import ArrayValue
from foretell.reports.calibrating import calibrate_once
from foretell.reports.summary.jit_call import JitCall, PythonStep, UncapturedLoop
from foretell.runtime.buffers import Loan
from foretell.settings import Settings

if TYPE_CHECKING:
    from foretell.reports.plan import Plan

_NO_GAIN = "a plan would not be quicker, so NumPy runs all of the function"
_NO_PART_GAINS = "a plan would not be quicker for any part, so NumPy runs all of them"
_NOT_SPLIT = "the function cannot be split into parts, so NumPy runs all of it"


class Request(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    name: str
    settings: Settings
    level: str
    options: dict[str, Any]
    """The options of `Program.explain`."""


def explain(request: Request) -> Plan:
    python, asked_at = _python_function(request.function), current_position()
    findings = Findings((python.__code__, 0) if python else asked_at, asked_at)
    calibrate_once(request.settings)
    whole = _as_one_plan(request, findings)
    if not isinstance(whole, Reason):
        return whole
    attempts = Attempts(findings.start, findings.asked_at, shortens_lists=whole.text == TOO_LONG)
    attempts.unrolled = {
        x for x in findings.refusals if not findings.hints.may_try(x, captured=False)
    }
    while True:
        trace = PastPythonTracer(attempts)
        try:
            return _in_parts(request, trace, whole, findings.steps)
        except Retrace:
            trace.start_again()
        finally:
            trace.release()


def _as_one_plan(request: Request, findings: Findings) -> Plan | Reason:
    """The report if a call would run as one plan, or else the reason why not."""
    while True:
        trace = ExplainTracer(findings)
        try:
            try:
                result = trace.run(request.function, request.args, request.kwargs)
                if trace.was_refused or trace.has_lazy_arguments:
                    return Reason(findings.start, "")
                candidate = Candidate(trace, result, request.settings)
                call = _chosen(request, candidate)
            except (Retrace, Refusal, Exception) as error:
                if trace.should_retrace(error):
                    continue
                return Reason(trace.position_of(error), str(error) * isinstance(error, Refusal))
            return _whole(request, trace, candidate, result, call)
        finally:
            trace.release()


def _chosen(request: Request, candidate: Candidate) -> JitCall:
    try:
        prepared = candidate.prepared(request.name, at_once=True)
    except ResourceError:  # the forecast shows where
        return JitCall(calls=FEW_CALLS)
    except NoGain:
        return JitCall(why_no_plan=_NO_GAIN)
    return JitCall(calls=prepared.expected_calls, is_native=prepared.native is not None)


def _whole(
    request: Request, trace: ExplainTracer, candidate: Candidate, result: Any, call: JitCall
) -> Plan:
    outline, graph = Outline(trace.findings.start, trace.names), candidate.graph
    steps = trace.findings.steps + trace.steps
    call = call._replace(traced_steps=steps, loops=_followed_loops(trace, outline))
    with opened(trace.scope):
        graph = graph if graph.roots else Graph([*map(_result_node, arrays_in(result))])
    _require_work(request, graph.roots)
    trace.place(graph)
    lends = candidate.is_in_place or call.is_all_in_numpy
    return _reported(request, trace, graph, outline, call, lends=lends)


def _in_parts(request: Request, trace: PastPythonTracer, refusal: Reason, steps: int) -> Plan:
    python, start = _python_function(request.function), trace.findings.start
    with opened(trace.scope):
        graph = Graph(_roots(request, trace))
    trace.place(graph)
    if refusal.text and not (trace.left or trace.python_loops):
        trace.left[refusal] = False
    is_whole = not (trace.left or trace.python_loops)
    is_split = is_whole or bool(python and splitting.split(python.__code__, python.__globals__))
    _require_work(request, [*graph.roots, *trace.left])
    outline = Outline(
        start, trace.names, python_scopes=trace.scopes_in_python, borders=sorted(trace.borders)
    )
    of = outline.spans.of
    if trace.steered_at and evaluation.is_run(request.level, request.options):
        message = "cannot measure a `while` loop that contains this step, which runs in Python"
        raise UsageError(message, of(trace.steered_at).location())
    loops = [
        UncapturedLoop(of(at), True, _of_a_loop(x.text), of(x.called_at))
        for at, x in trace.python_loops.items()
    ]
    call = JitCall(
        traced_steps=steps + trace.steps,
        python_steps=[PythonStep(of(x.called_at), x.text, y) for x, y in trace.left.items()],
        why_no_plan="" if is_split else _NOT_SPLIT,
        loops=[*loops, *_followed_loops(trace, outline)],
        assumptions=[(of(x.called_at), x.text) for x in trace.assumptions],
        listed_bytes=trace.listed_bytes,
    )
    if is_split and not is_whole:
        whole, infos = evaluation.outlined(graph, request.name, request.settings, outline)
        calls, in_numpy = gains_of(whole, infos)
        if calls:
            outline.in_numpy, call = in_numpy, call._replace(calls=calls, in_numpy=in_numpy)
        elif in_numpy:
            call = call._replace(why_no_plan=_NO_PART_GAINS)
    lends = not trace.can_fail or call.is_all_in_numpy
    return _reported(request, trace, graph, outline, call, lends=lends)


def _require_work(request: Request, work: Sequence[object]) -> None:
    if not work:
        raise here(UsageError(f"there is nothing to explain, as {request.name} returns no array"))


def _followed_loops(trace: ExplainTracer, outline: Outline) -> list[UncapturedLoop]:
    of = outline.spans.of
    return [
        UncapturedLoop(
            of(x.called_at),
            x.is_pythons,
            _of_a_loop(x.why.text),
            of(x.why.called_at),
            x.runs,
            x.runs * x.iterations,
        )
        for x in trace.followed
    ]


def _of_a_loop(reason: str) -> str:
    return "Python needs the value of a counter or an array" if reason == NEEDS_A_VALUE else reason


def _reported(
    request: Request,
    trace: ExplainTracer,
    graph: Graph,
    outline: Outline,
    call: JitCall,
    *,
    lends: bool,
) -> Plan:
    """Builds the report. With `lends`, the changed arguments are updated in place."""
    is_run = evaluation.is_run(request.level, request.options)
    if is_run and not trace.placeholders.isdisjoint(graph.parameters):
        raise no_value(None)
    changing = trace.changed_arrays()
    changed = [x for x in graph.parameters if trace.arrays.get(x) in changing]
    names = evaluation.input_names([*graph.values, *graph.parameters])
    listed = [names[x] for x in changed]
    call = call._replace(lent=listed) if lends else call._replace(copied=listed)
    values = {
        x: partial(_copy_to_lend if lends and x in changed else _stored, array.value)
        for x, array in trace.arrays.items()
    }
    return evaluation.explain(
        graph,
        request.settings,
        request.level,
        request.name,
        values,
        outline,
        call,
        **request.options,
    )


def _roots(request: Request, trace: PastPythonTracer) -> list[Node]:
    try:
        result = trace.run(request.function, request.args, request.kwargs)
    except Refusal:
        result = None
    except Exception as error:
        called_at = trace.position_of(error)
        trace.leave_captured_code(Reason(called_at, str(error)))
        if isinstance(error, ForetellError) or not trace.left:
            raise
        result, text = (
            None,
            f"it fails without the results of earlier lines ({type(error).__name__})",
        )
        trace.left[Reason(called_at, text + ENDS)] = True
    arrays = arrays_in(result)
    if isinstance(result, GeneratorType):
        trace.give_up("it is a generator")
    for leaf in leaves(result):
        is_new = type(record := record_of(leaf)) is TracedObject and record.variable is None
        if is_new and growing_list_in(leaf) is None:
            trace.refuse("its result is an object that only Python can make")
    roots = [_result_node(x) for x in arrays]
    roots += [x for x in trace.handed_over if not x.uses]
    if trace.left:  # Python may use any of them
        terms = [x.lazy._term for x in arrays_in(trace.lazy_arrays()) if x.base is None]
        unused = [x.node for x in terms if not x.node.uses and x.node.op != CARRIED]
        roots += [x for x in unused if x.scope is trace.scope]
    roots += [x.lazy._foretell_term.node for x in trace.changed_arrays()]
    roots += [x.node for x in [trace.checks._foretell_term] if x.constant is None]
    return trace.completed([*dict.fromkeys(roots)])


def _copy_to_lend(array: Any) -> Loan:
    return Loan(np.array(array.T if is_stored_by_column(array) else array, order="C"))


def _result_node(array: TracedArray) -> Node:
    """The node for a result. A view of an argument is not copied."""
    made_at = array.lazy._term.node.called_at
    term = array.lazy._foretell_term  # a view is derived again here, if its owner has changed
    term.node.called_at = term.node.called_at and (made_at or term.node.called_at)
    return term.node if array.owner.value is not None else result_node(term)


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
