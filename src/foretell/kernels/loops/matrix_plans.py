"""Translates a dense CPlan to an array plan, so that back ends compile only one kind of plan."""

from __future__ import annotations

import math

from foretell.ir.info import Info, array_info, constant
from foretell.kernels.cplan import CONSTANT, INPUT, ArrayNode, ArrayPlan, CPlan, Layout
from foretell.kernels.loops.plans import shape_of
from foretell.kernels.shapes import role_of, shared_shapes
from foretell.ops.core.conversions import AS_ARRAY
from foretell.ops.core.elementwise import UFUNCS
from foretell.ops.core.expansion import expanded
from foretell.ops.operator import Operator

_DTYPE = "float64"


def array_plan(cplan: CPlan, rows: int) -> ArrayPlan:
    """The equivalent array plan, in which matrices have two dimensions and numbers have none.

    A row of a cell template is one element, so its matrices become columns.
    """
    builder, made = PlanBuilder(), list[_Array]()
    for at, node in enumerate(cplan.nodes):
        if node.op == INPUT:
            made.append(builder.operand(operand_shape(cplan, at, rows)))
        elif node.op == CONSTANT:
            made.append(builder.number(node.value))
        else:
            role = role_of(node)
            assert role is not None
            builder.forget_operators()  # so that each output is a node of its own
            made.append(expanded(role, builder, *[made[source] for source in node.inputs]))
    return ArrayPlan(tuple(builder.nodes), tuple([int(made[at]) for at in cplan.outputs]))


def operand_shape(cplan: CPlan, at: int, rows: int) -> tuple[int, ...]:
    node = cplan.nodes[at]
    if node.layout is Layout.SHARED:
        return min(shared_shapes(cplan, at))
    return (rows, node.width) if node.layout is Layout.ROWS else ()


class _Array(int):
    """The position of a node. Its type distinguishes it from an integer attribute."""


class PlanBuilder:
    """The CoreBuilder of an array plan."""

    def __init__(self) -> None:
        self.nodes: list[ArrayNode] = []
        self._known: dict[tuple[object, ...], _Array] = {}

    def add(self, node: ArrayNode) -> _Array:
        self.nodes.append(node)
        return _Array(len(self.nodes) - 1)

    def forget_operators(self) -> None:
        self._known = {key: at for key, at in self._known.items() if not self.nodes[at].inputs}

    def operand(self, shape: tuple[int, ...]) -> _Array:
        return self.add(ArrayNode(INPUT, array_info(shape, _DTYPE, packed=True)))

    def __call__(self, operator: Operator, *operands: _Array | str | float) -> _Array:
        key = operator.name, *[(type(x), repr(x)) for x in operands]
        if key not in self._known:
            given: list[int | Info] = [
                int(x) if isinstance(x, _Array) else constant(x) for x in operands
            ]
            info = operator.infer([self.nodes[x].info if isinstance(x, int) else x for x in given])
            self._known[key] = self.add(ArrayNode(operator.name, info, tuple(given)))
        return self._known[key]

    def number(self, value: float) -> _Array:
        if value == 0 and math.copysign(1, value) < 0:  # no Info holds it
            return self(UFUNCS["negative"], self.number(0.0))
        return self(AS_ARRAY, float(value), 0, _DTYPE)

    def count(self, array: _Array, axes: tuple[int, ...]) -> _Array:
        shape = shape_of(self.nodes[array].info)
        return self.number(math.prod(shape[axis] for axis in axes))
