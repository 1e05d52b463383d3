"""Computes a value again from its trace. A trace is data: only operators without effects run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from foretell import catalog
from foretell.api.replay_attributes import require_sound_attributes
from foretell.api.replay_inputs import NO_FINGERPRINT, Inputs, checked_inputs
from foretell.api.replay_plans import run_in_plans, span_of
from foretell.errors import ForetellError, InternalError, ScriptError, UsageError
from foretell.frontends.exchange import to_python
from foretell.frontends.tables import prefers_arrow
from foretell.ir.hops import LITERAL
from foretell.ir.spans import Origin
from foretell.lineage.history import LineageItem
from foretell.lineage.items import Items, opcode_of
from foretell.lineage.patches import ARRAY, READ
from foretell.ops.diagnosis import located
from foretell.ops.operator import BareContext, Effect, Kernel
from foretell.ops.values import Value, describe, is_array
from foretell.settings import Settings, configured
from foretell.support.lazy import np

_MOST_ITEMS_PLANNED = 20_000
"""A longer trace is mostly a loop of small steps, which takes longer to plan than to run."""


def replay(
    trace: LineageItem | str | os.PathLike[str],
    inputs: Mapping[str, Any] | Iterable[Any] = (),
    *,
    settings: Settings | None = None,
    **changes: Any,
) -> Any:
    """Compute a value again from its trace, and raise ScriptError if an input has changed.

    Up to two dimensions of float64 come back as a matrix, as from `Program.run`. Any other array
    keeps its shape and its dtype.

    Args:
        trace: What `Array.lineage` gave, or the path of a .lineage file or of the result beside it.
        inputs: The arrays that the trace starts from, which are recognised by their contents. A
            mapping has them by name, and may also give the new path of a file that has moved.
        settings: How to run. Its fields are keywords too, as in `threads=1`.
    """
    if not isinstance(trace, LineageItem | str | os.PathLike):
        raise UsageError(f"expected a LineageItem or a path, not {type(trace).__name__}")
    item = trace if isinstance(trace, LineageItem) else LineageItem.load(trace)
    given = checked_inputs(item, inputs)
    value = replayed(item, given, configured(settings, changes))
    is_arrow = prefers_arrow(inputs.values() if isinstance(inputs, Mapping) else ())
    value = to_python({"value": value}, given.arrays.values(), keep_arrow=is_arrow)["value"]
    return (value.array if value.shape else value.array[()]) if is_array(value) else value


def replayed(
    item: LineageItem, inputs: Inputs, settings: Settings, write: Sequence[Any] | None = None
) -> Value:
    """The item's value. Given the other operands of `write`, it goes to a file instead."""
    items = item._items
    order = items.ancestry([item._number])
    for number in order:
        _require_harmless(items, number)
    _require_single_values(items, order)
    settings = settings.replace(lineage=False)
    try:
        require_sound_attributes(items, order, inputs)
        if len(order) > _MOST_ITEMS_PLANNED:
            value = _step_by_step(items, order, inputs, settings)
            order, inputs = order[-1:], Inputs({order[-1]: value}, {})
        return run_in_plans(items, order, inputs, settings, write)
    except (
        InternalError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        if isinstance(error, ForetellError) and not isinstance(error, InternalError):
            raise
        # Internal operators trust their operands, which an edited trace may get wrong.
        raise ScriptError(
            "the trace is damaged: an operator has operands it cannot take"
        ) from error


def _require_harmless(items: Items, number: int) -> None:
    op = items.nodes[number].op
    if op in (LITERAL, ARRAY):
        return
    operator, count = catalog.find_operator(op), len(items.inputs[number]) - (op == READ)
    if operator is None:
        raise ScriptError(f"the trace has an operator {op!r:.40} that this release lacks")
    if op == "federated":
        raise ScriptError(NO_FINGERPRINT)
    if (operator.effect is not Effect.NONE and op != READ) or "lineage" in op:
        raise ScriptError(
            f"replay cannot run operators with side effects, and this trace has {opcode_of(op)}"
        )
    if count != len(operator.parameters) and not (operator.variadic and count):
        raise ScriptError(f"the trace is damaged: {opcode_of(op)} has {count} operands")


def _require_single_values(items: Items, order: Sequence[int]) -> None:
    if (last := items.nodes[order[-1]]).op == LITERAL and last.value is None:
        raise ScriptError("the trace is damaged: its result is an operand that was left out")
    # An operator with several results is read only through the node that picks one of them.
    read = [y for x in order for y in items.inputs[x][items.nodes[x].op == "<result>" :]]
    for op in {items.nodes[x].op for x in (*read, order[-1])} - {LITERAL, ARRAY}:
        if catalog.operator(op).results > 1:
            raise ScriptError(f"the trace is damaged: {opcode_of(op)} has several results")


def _step_by_step(items: Items, order: Sequence[int], inputs: Inputs, settings: Settings) -> Value:
    last_use = {x: number for number in order for x in items.inputs[number]}
    context, values = BareContext(settings), dict(inputs.arrays)
    kernels: dict[str, Kernel] = {}
    with np.errstate(all="ignore"):
        for number in order:
            node, sources = items.nodes[number], items.inputs[number]
            operands = [values[x] for x in sources]
            if node.op == LITERAL:
                values[number] = node.value
            elif node.op != ARRAY:
                if node.op == READ:
                    operands = [inputs.paths[number], *operands[1:-1]]
                if node.op not in kernels:
                    kernels[node.op] = catalog.operator(node.op).bind(context)
                try:
                    values[number] = kernels[node.op](*operands)
                except MemoryError:
                    raise ScriptError("out of memory", span_of(node).location()) from None
                except ScriptError as error:
                    raise located(
                        error, Origin(span_of(node)), [*map(describe, operands)]
                    ) from None
            for source in sources:
                if last_use[source] == number:
                    values.pop(source, None)
    return values[order[-1]]
