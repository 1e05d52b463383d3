"""Turns a finished trace into a version: guards, a plan, and the conversions around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.errors import ResourceError, ScriptError
from foretell.execution.prepared import Prepared
from foretell.frontends.arrays.conversion import is_stored_by_column, to_numpy
from foretell.frontends.arrays.evaluation import executable_for
from foretell.frontends.arrays.graph import Graph, general_info
from foretell.frontends.arrays.nodes import as_scalar, opened
from foretell.frontends.arrays.terms import FLOAT, INT
from foretell.frontends.exchange import to_value, unshared, valid_sparse
from foretell.frontends.python.gain import (
    Failures,
    NoGain,
    exchanging_seconds,
    looping_seconds,
    prepared_for,
    prepared_if_quicker,
)
from foretell.frontends.python.guards import DECLINED, Guards, Version
from foretell.frontends.python.results import Output, Results
from foretell.frontends.python.stand_ins import TracedArray
from foretell.frontends.python.tracer import Tracer
from foretell.frontends.python.updates import can_be_written, is_same_view
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.values import ArrayValue, Value, is_dense
from foretell.runtime.buffers import Loan
from foretell.settings import DEFAULT_SETTINGS, Settings, uses_cluster


class CompiledTrace:
    """A trace's plan. It keeps the arrays that the function made, but none of its arguments."""

    def __init__(self, prepared: Prepared, constants: Sequence[Value]) -> None:
        self.prepared, self.constants = prepared, constants
        self.changed: list[int | None] = []
        """For each of the first results, the input whose final value it is, if any."""
        self.works_in_place = False

    def through_the_executor(self, *given: Value) -> list[Value] | None:
        """Runs the plan. Returns None if it fails, so that NumPy gives its own result or error.

        The final value of an argument that was updated in place is None.
        """
        inputs = [*map(_as_value, given), *self.constants]
        lent = {at: x for at, x in enumerate(self.changed) if x is not None and self.works_in_place}
        values = (
            [Loan(given[at]) if at in lent.values() else x for at, x in enumerate(inputs)]
            if lent
            else inputs
        )
        try:
            outputs = [*self.prepared.without_native_code(*values)]
        except ScriptError as error:
            if lent or isinstance(error, ResourceError):
                raise
            return None
        for at, source in lent.items():
            if type(outputs[at]) is ArrayValue and is_same_view(outputs[at].array, given[source]):
                outputs[at] = None
        return [*map(_own_if_empty, unshared(outputs, inputs))]


def _own_if_empty(value: Value) -> Value:
    """Copies an empty array, which shares no memory but may be the very object that went in."""
    if type(value) is ArrayValue:
        return value if value.array.size else ArrayValue(value.array.copy())
    return value.copy() if is_dense(value) and not value.size else value


def _as_value(given: Any) -> Value:
    """Wraps a view of an array, so that the runtime never overwrites the original."""
    return ArrayValue(given.view()) if type(given) is np.ndarray else given


class Candidate:
    """The inputs and outputs of a finished trace's plan, before it is compiled."""

    def __init__(self, trace: Tracer, result: Any, settings: Settings) -> None:
        with opened(trace.scope):
            results = Results(trace, result)
            checks = [x for x in [trace.checks._foretell_term] if x.constant is None]
            conditions = [as_scalar(x.node) for x in (*trace.conditions, *checks)]
        trace.require_distinct_objects()
        roots = [*[x.node for x in results.outputs], *conditions]
        graph = Graph(trace.completed(roots))
        if (
            graph.watches
            or graph.is_federated
            or not set(graph.parameters) <= {*trace.arrays, *trace.numbers}
        ):
            trace.stop("it uses a lazy array that a plan cannot keep")
        arrays = {x: trace.arrays[x] for x in graph.parameters if x in trace.arrays}
        numbers = {x: trace.numbers[x] for x in graph.parameters if x in trace.numbers}
        is_dense = all(isinstance(x.value, np.ndarray) for x in arrays.values())
        is_in_place = is_dense and not (trace.can_fail or conditions or results.may_decline)
        is_in_place = is_in_place and not (
            settings.reuse or settings.lineage or uses_cluster(settings)
        )
        self._trace, self._settings, self.graph, self.results = trace, settings, graph, results
        self.arrays, self.numbers, self.conditions = arrays, numbers, conditions
        self.is_in_place = is_in_place

    def prepared(self, name: str, *, at_once: bool) -> Prepared:
        """Compiles the plan, or raises NoGain."""
        trace, settings, graph, arrays = self._trace, self._settings, self.graph, self.arrays
        if not graph.roots:
            raise NoGain
        leaves = {x: x.payload.info for x in (*arrays, *self.numbers)}
        leaves |= {x: general_info(value) for x, value in graph.values.items()}
        executable, infos = executable_for(graph, [*leaves], name, settings), [*leaves.values()]
        if trace.is_whole_function and (settings != DEFAULT_SETTINGS or trace.uses_foretell):
            return prepared_for(executable, infos, at_once=at_once)
        copied = [] if self.is_in_place else [x.value for x in self.results.changed]
        given = [x.value for x in arrays.values()]
        seconds = exchanging_seconds(executable.machine, given, copied)
        seconds -= looping_seconds(executable.machine, trace.terms_without_blas)
        return prepared_if_quicker(
            executable,
            infos,
            seconds,
            at_once=at_once,
            is_a_part=not trace.is_whole_function,
            given=given,
        )


def version_of(
    trace: Tracer, result: Any, name: str, settings: Settings, *, at_once: bool
) -> Version:
    """The trace's version. With `at_once`, a small plan becomes native code now and not later."""
    candidate = Candidate(trace, result, settings)
    results, arrays, numbers = candidate.results, candidate.arrays, candidate.numbers
    plan = CompiledTrace(
        candidate.prepared(name, at_once=at_once), [*candidate.graph.values.values()]
    )
    plan.changed = [
        next((at for at, x in enumerate(arrays.values()) if x is y), None) for y in results.changed
    ]
    plan.works_in_place = candidate.is_in_place

    guards = trace.guards
    body = _writing_guards(guards, results.changed, [*arrays.values()])
    body += [
        x for at, array in enumerate(arrays.values()) for x in _stored(guards, array, f"x{at}")
    ]
    given = [f"x{at}" for at in range(len(arrays))]
    for number in numbers.values():
        is_float = isinstance(number.value, float | np.floating)
        given.append(f"{'float' if is_float else 'int'}({number.variable})")
    body += _call(guards, plan, given, results.outputs, len(candidate.conditions))
    return guards.finish([*body, *results.lines])


def _writing_guards(
    guards: Guards, changed: Sequence[TracedArray], read: Sequence[TracedArray]
) -> list[str]:
    """Lines that leave a call to NumPy if its changed arguments are read-only or overlap others."""
    others = [
        str(x.variable) + ("" if isinstance(x.value, np.ndarray) else ".data")
        for x in read
        if x not in changed and hasattr(x.value, "data")
    ]
    lists = f"[{', '.join(str(x.variable) for x in changed)}], [{', '.join(others)}]"
    test = f"if not {guards.constant(can_be_written)}({lists}): return {guards.constant(DECLINED)}"
    return [test] * bool(changed)


def _stored(guards: Guards, array: TracedArray, target: str) -> list[str]:
    """Lines that give `target` the array in the form that the plan takes."""
    value, source, lines = array.value, str(array.variable), []
    declined, is_dense_array = guards.constant(DECLINED), isinstance(value, np.ndarray)
    turned = ".T" * is_stored_by_column(value)
    if is_dense_array:
        if type(value) is not np.ndarray:
            source = f"{source}.view({guards.constant(np.ndarray)})"
        flags, source = guards.attribute(str(array.variable), "flags"), source + turned
        return [f"{target} = {source} if {flags}.aligned else {source}.copy('K')"]
    if value.format != "csr" or value.dtype != FLOAT:
        lines.append(f"{guards.constant(valid_sparse)}('the array', {source})")
    if value.dtype.kind in "iu" and value.dtype.itemsize == INT.itemsize:
        most, least = (f"{source}.tocsr().data.{x}(initial=0)" for x in ("max", "min"))
        lines.append(
            f"if {most} > {EXACT_INTEGERS} or {least} < {-EXACT_INTEGERS}: return {declined}"
        )
    source += f"{turned}.tocsr()"  # tocsr adds duplicates in their own dtype
    return [*lines, f"{target} = {guards.constant(to_value)}('the array', {source})"]


def _call(
    guards: Guards, plan: CompiledTrace, given: list[str], outputs: list[Output], conditions: int
) -> list[str]:
    declined, convert = guards.constant(DECLINED), guards.constant(to_numpy)
    natively, generally = [], []
    for at, (variable, node, ndim, dtype, sparse) in enumerate(outputs):
        value = f"outputs[{at}]"
        general = f"{convert}({value}, {ndim}, {guards.constant(dtype)}, {sparse})"
        general = (
            f"{value} if {value} is None else {general}" if at < len(plan.changed) else general
        )
        native = f"{guards.constant(dtype.type)}({value})" if node.typed is None else value
        native = general if sparse else native + "[()]" * (node.typed is not None and not ndim)
        natively.append(f" {variable} = {native}")
        generally.append(f" {variable} = {general}")
    constants = [x.array if type(x) is ArrayValue else x for x in plan.constants]
    inputs = ", ".join([*given, *map(guards.constant, constants)])
    fails = f"not all(outputs[{len(outputs)}:{len(outputs) + conditions}])"
    failures = guards.constant(Failures())
    giving_up = f"{failures}.note(); return {declined}"
    counts = not plan.works_in_place
    return [
        *[f"if {failures}.in_a_row and {failures}.skips(): return {declined}"] * counts,
        f"native = {guards.constant(plan.prepared)}.native",
        f"outputs = native and native({inputs})",
        "if outputs:",
        *natively,
        " pass",
        "else:",
        f" outputs = {guards.constant(plan.through_the_executor)}({', '.join(given)})",
        f" if outputs is None: {giving_up}",
        *generally,
        *[f"if {fails}: {giving_up}"] * bool(conditions),
        *[f"{failures}.in_a_row = 0"] * counts,
    ]
