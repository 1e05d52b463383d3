"""Making and unwrapping lists, taking one of several results, and calling a function by name."""

from __future__ import annotations

from foretell.ir.info import UNKNOWN, Info, Kind, results_info
from foretell.ir.sizes import ONE, Size
from foretell.ops.matrices import casts
from foretell.ops.operator import Context, Effect, Operator
from foretell.ops.parameters import ANY, LIST, TEXT, WHOLE, Accepts, OperandError, Parameter
from foretell.ops.values import ListValue, Value, list_info
from foretell.ops.work import no_work
from foretell.support.lazy import np


def _make_list(names: str | None, *items: Value) -> ListValue:
    return ListValue(items, None if names is None else tuple(names.split(",")))


MAKE_LIST = Operator(
    name="<list>",
    internal=True,
    parameters=(Parameter("names", TEXT, None), Parameter("entry", ANY, None)),
    variadic=True,
    rule=lambda names, *items: list_info(items),
    kernel=_make_list,
    ignores_elements=True,
    cost=no_work,
    self_checking=True,
    shown_as=("m(list)", "list"),
)


def _as_list_rule(value: Info) -> Info:
    if value.kind is Kind.LIST and value.items is not None:
        nested = len(value.items) == 1 and value.items[0].kind in (Kind.LIST, Kind.UNKNOWN)
        if not nested:
            return value
        return LIST.assumed if value.items[0].kind is Kind.UNKNOWN else value.items[0]
    return LIST.assumed if value.kind in (Kind.LIST, Kind.UNKNOWN) else list_info((value,))


def _as_list(value: Value) -> Value:
    if not isinstance(value, ListValue):
        return ListValue((value,))
    nested = len(value.items) == 1 and isinstance(value.items[0], ListValue)
    return value.items[0] if nested else value


AS_LIST = Operator(
    name="as.list",
    parameters=(Parameter("x"),),
    rule=_as_list_rule,
    kernel=_as_list,
    ignores_elements=True,
    cost=no_work,
    self_checking=True,
    shown_as=("u(castdtl)", "castdtl"),
)


def _remove_rule(entries: Info, position: Info) -> Info:
    length = entries.rows
    if position.value is not None and not Size(1, length.high).allows(position.value):
        raise OperandError("{0} has no entry {1} to remove")
    rest = Size(max(length.low - 1, 0), length.high and length.high - 1)
    return results_info(Info(Kind.LIST, rows=rest), Info(Kind.LIST, rows=ONE))


def _remove(entries: ListValue, position: int) -> tuple[ListValue, ListValue]:
    items, names, at = entries.items, entries.names, position - 1
    rest = ListValue((*items[:at], *items[position:]), names and (*names[:at], *names[position:]))
    return rest, ListValue(items[at:position], names and names[at:position])


def _remove_if_present(entries: Value, position: Value) -> Value:
    is_present = (
        type(entries) is ListValue and type(position) is int and 1 <= position <= len(entries.items)
    )
    return _remove(entries, position) if is_present else None


REMOVE = Operator(
    name="remove",
    parameters=(Parameter("x", LIST), Parameter("position", WHOLE)),
    results=2,
    rule=_remove_rule,
    kernel=_remove,
    shortcut=_remove_if_present,
    ignores_elements=True,
    cost=no_work,
)
RESULT = Operator(
    name="<result>",
    internal=True,
    parameters=(
        Parameter("x", Accepts("several results", frozenset({Kind.RESULTS}))),
        Parameter("position", WHOLE),
    ),
    rule=lambda results, position: results.items[position.value] if results.items else UNKNOWN,
    kernel=lambda results, position: results[position],
    cost=no_work,
    self_checking=True,
    shown_as=("u(result)", "result"),
)


def unpacks_list(arguments: ListValue) -> bool:
    """Whether `eval` unpacks its only argument, a list, into several arguments."""
    items = arguments.items
    return len(items) == 1 and isinstance(items[0], ListValue) and not arguments.names


def _eval_list(context: Context, name: str, arguments: ListValue, scope: str) -> Value:
    return context.call(scope, name, arguments.items[0] if unpacks_list(arguments) else arguments)


def _eval(context: Context, name: str, arguments: ListValue, scope: str) -> Value:
    return first_result(_eval_list(context, name, arguments, scope))


def first_result(results: ListValue) -> Value:
    """The result of `eval`. Numbers and frames become matrices, and no result an empty matrix."""
    first = results.items[0] if results.items else None
    if first is None:
        return np.zeros((0, 0))
    return first if isinstance(first, str | ListValue) else casts.AS_MATRIX.kernel(first)


EVAL, EVAL_LIST = (
    Operator(
        name=name,
        internal=True,
        parameters=(Parameter("function", TEXT), Parameter("x", LIST), Parameter("scope", TEXT)),
        rule=lambda *_: UNKNOWN,
        kernel=kernel,
        cost=no_work,
        effect=Effect.ACTS,
        needs_context=True,
        runs_program=True,
        sized_by_data=True,
        is_barrier=True,
        ignores_elements=True,
        shown_as=(f"m({name.strip('<>')})", name.strip("<>")),
    )
    for name, kernel in (("<eval>", _eval), ("<evalList>", _eval_list))
)
