"""`lineage`, and the operators with which a program records its lineage items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from foretell.ir.info import INTEGER, NOTHING, STRING, UNKNOWN, Info, results_info
from foretell.ops.language.lists import first_result, unpacks_list
from foretell.ops.operator import Effect, Operator
from foretell.ops.parameters import ANY, LIST, WHOLE, Parameter
from foretell.ops.values import ListValue, Value
from foretell.ops.work import no_work

OUTPUTS_OF_A_STEP = 2**20
"""The items for one step's outputs are consecutive, and start at a multiple of this."""


class Traced(Protocol):
    """What these operators need of a run, in addition to a Context."""

    @property
    def lineage(self) -> Any:
        """A `runtime.lineage.RunLineage`."""

    def call_with_items(
        self, scope: str, name: str, arguments: ListValue, items: Sequence[int]
    ) -> Sequence[Value]:
        """Like `Context.call`, but also returns the lineage item of the results."""


def _on_the_run(name: str, result: Info, effect: Effect = Effect.NONE) -> Operator:
    """An operator that calls the RunLineage method of the same name."""
    method = name.replace(" ", "_")

    def kernel(context: Traced, *operands: Value) -> Value:
        return getattr(context.lineage, method)(*operands)

    return _operator(f"<lineage {name}>", lambda *_: result, kernel, effect=effect)


def _operator(name: str, rule: Callable[..., Info], kernel: Any, **details: Any) -> Operator:
    opcode = name.strip("<>").replace(" ", "_")
    return Operator(
        name=name,
        internal=True,
        parameters=(Parameter("x", ANY, None),),
        variadic=True,
        rule=rule,
        kernel=kernel,
        cost=no_work,
        self_checking=True,
        needs_context=True,
        ignores_elements=name != "<lineage of value>",
        shown_as=(f"m({opcode})", opcode),
        **details,
    )


STEP = _on_the_run("step", INTEGER)
OF_VALUE = _on_the_run("of value", STRING)
OF_FILE = _on_the_run("of file", STRING, Effect.OBSERVES)
PATH = _on_the_run("path", STRING)
TEXT = _on_the_run("text", STRING)
DATA = _on_the_run("data", STRING)
SAVE = _on_the_run("save", NOTHING, Effect.ACTS)
LINK = _on_the_run("link", INTEGER, Effect.OBSERVES)
ITERATION = _on_the_run("iteration", NOTHING, Effect.ACTS)
CHAINED = _on_the_run("chained", INTEGER, Effect.ACTS)


def _traced_eval(
    context: Traced, name: str, arguments: ListValue, scope: str, item: int, gives_first: bool
) -> tuple[Value, int]:
    derived = context.lineage.recorder.derived
    if unpacks_list(arguments):
        arguments, item = arguments.items[0], derived(ENTRY.name, item, 0)
    items = [derived(ENTRY.name, item, at) for at in range(len(arguments.items))]
    results, item = context.call_with_items(scope, name, arguments, items)
    return (first_result(results), derived(FIRST.name, item)) if gives_first else (results, item)


EVAL = _operator(
    "<traced eval>",
    lambda *_: results_info(UNKNOWN, INTEGER),
    _traced_eval,
    results=2,
    effect=Effect.ACTS,
    runs_program=True,
    sized_by_data=True,
    is_barrier=True,
)
ENTRY = Operator(
    name="<entry>",
    internal=True,
    parameters=(Parameter("x", LIST), Parameter("position", WHOLE)),
    rule=lambda *_: UNKNOWN,
    kernel=lambda entries, position: entries.items[position],
    cost=no_work,
    shown_as=("rix(entry)", "entry"),
)
FIRST = Operator(
    name="<first result>",
    internal=True,
    parameters=(Parameter("x", LIST),),
    rule=lambda _: UNKNOWN,
    kernel=first_result,
    cost=no_work,
    shown_as=("u(evalresult)", "evalresult"),
)
# The tracing pass replaces it, so its kernel never runs.
LINEAGE = Operator(
    name="lineage",
    parameters=(Parameter("x"),),
    rule=lambda _: STRING,
    kernel=lambda *_: "",
    cost=no_work,
    needs_context=True,
)
LINEAGE_AS_DATA = LINEAGE.replace(name="<lineage>", internal=True)
"""Gives the trace in the format of a `.lineage` file."""
