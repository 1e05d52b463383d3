"""Checks the axes, dtypes and keys in a trace, which operators on arrays otherwise trust."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from foretell import catalog
from foretell.api.replay_inputs import Inputs
from foretell.errors import ScriptError
from foretell.io.operators import peek
from foretell.ir.hops import LITERAL
from foretell.ir.info import DTYPE_BYTES, UNKNOWN, Info, constant
from foretell.lineage.items import Items, opcode_of
from foretell.lineage.patches import ARRAY, READ
from foretell.ops.core import family, keys
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.ops.core.family import axes_in
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.ops.values import Value, describe


def require_sound_attributes(items: Items, order: Sequence[int], inputs: Inputs) -> None:
    nodes = items.nodes
    operators = {x: catalog.find_operator(x) for x in {nodes[x].op for x in order}}
    if not any(x and _takes_arrays(x) for x in operators.values()):
        return
    infos: dict[int, Info] = {}
    for number in order:
        node, operands = nodes[number], [infos[x] for x in items.inputs[number]]
        if node.op in (LITERAL, ARRAY):
            infos[number] = describe(node.value if node.op == LITERAL else inputs.arrays[number])
        elif node.op == READ:
            infos[number] = peek(constant(inputs.paths[number]), *operands[1:-1])
        elif operator := operators[node.op]:
            if _takes_arrays(operator) and (name := _unsound(operator, operands)):
                raise ScriptError(f"the trace is damaged: {opcode_of(node.op)} has wrong {name}")
            try:
                infos[number] = operator.infer(operands)
            except ScriptError:  # the run reports it, with its place
                infos[number] = UNKNOWN


def _takes_arrays(operator: Operator) -> bool:
    return bool(operator.role) or any(x.accepts is family.ARRAY for x in operator.parameters)


def _unsound(operator: Operator, operands: Sequence[Info]) -> str | None:
    """A description of the invalid attribute, or None."""
    arrays = [x for x in operands if x.dims is not None]
    rank = len(arrays[0].dims or ()) if arrays else None
    for at, operand in enumerate(operands):
        name = operator.parameter_at(at).name
        if name in _ATTRIBUTES and not _ATTRIBUTES[name](operand.value, rank):
            return f"{name}: {operand.value!r:.40}"
        if name == "pattern" and not keys.is_valid(operand.value, operands[at + 1 :], rank):
            return f"entries for the key {operand.value!r:.40}"
    is_partial = operator.role is Role.TRANSPOSE and rank not in (
        None,
        len(axes_in(operands[1].value)),
    )
    if is_partial:
        return f"axes: {operands[1].value!r:.40}"
    if operator.role in _OF_ONE_DTYPE and len({x.dtype for x in arrays}) > 1:
        return "dtypes"
    if operator.role is Role.CONVERSION and not _converts(*operands):
        return "dimensions"
    return None


def _converts(given: Info, rank: Info | None = None, *_: Info) -> bool:
    if rank is None:
        return len(given.dims or ()) <= 2 and not given.dtype.startswith("complex")
    return rank.value == 0 if given.is_scalar else rank.value in (0, 1, 2)[given.is_matrix :]


def _is_axis(axis: Value, rank: int | None) -> bool:
    return type(axis) is int and axis >= 0 and (rank is None or axis < rank)


def _are_axes(text: Value, rank: int | None) -> bool:
    if type(text) is not str or not re.fullmatch(r"(\d\d?(,\d\d?)*)?", text, re.ASCII):
        return False
    axes = axes_in(text)
    return len({*axes}) == len(axes) and all(_is_axis(x, rank) for x in axes)


_OF_ONE_DTYPE = (Role.MATMUL, Role.CONCATENATE)
_ATTRIBUTES: dict[str, Callable[[Value, int | None], bool]] = {
    "dtype": lambda name, _: name in DTYPE_BYTES,
    "function": lambda name, _: name in FUNCTIONS and FUNCTIONS[name].arity == 2,
    "ufunc": lambda name, _: name in FUNCTIONS,
    "ranks": lambda text, _: bool(re.fullmatch(r"-?\d{1,18}(,-?\d{1,18})*", str(text), re.ASCII)),
    "axis": _is_axis,
    "axes": _are_axes,
    "keepdims": lambda flag, _: type(flag) is bool,
}
