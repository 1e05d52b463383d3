"""Asks the lazy arrays for the results of a NumPy call, and for the operators that it needs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from foretell import catalog
from foretell.forecast.numpy_calls import NumpyStep
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import require_numeric
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import NUMBER, PARAMETER, Node, Parameter
from foretell.frontends.arrays.terms import PACKED, Term
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.ir.hops import LITERAL
from foretell.ir.info import Info, array_info, constant
from foretell.ops.roles import VIEWING, Role
from foretell.ops.values import describe

_FREE = (*VIEWING, Role.SAME, Role.CONVERSION)


def lazy_array(spec: ArraySpec) -> Array:
    dtype = require_numeric(spec.dtype)
    info = array_info(spec.shape, dtype.name, packed=spec.strides == PACKED)
    node = Node(PARAMETER, (), Parameter(None, info))
    node.typed = len(spec.shape), dtype
    return Array(Term(node, spec.shape, dtype, strides=spec.strides))


def spec_of(array: Array, open_length: int | None) -> ArraySpec | None:
    """Returns a lazy array's spec. `open_length` replaces a length that depends on the data."""
    term = array._foretell_term
    if None in term.shape and (open_length is None or term.shape.count(None) > 1):
        return None
    shape = tuple(open_length or 0 if x is None else x for x in term.shape)
    return ArraySpec(shape, np.dtype(term.dtype), term.strides)


def steps_for(terms: Sequence[Term], open_length: int | None) -> list[NumpyStep]:
    """Lists the operators that compute the terms, except views and operators on scalars."""
    infos: dict[Node, Info] = {}
    steps = []
    graph = Graph([x.node for x in terms])
    for node in graph.order:
        if node.op == PARAMETER:
            infos[node] = node.payload.info
        elif node in graph.values:
            infos[node] = describe(graph.values[node])
        elif node.op in (LITERAL, NUMBER):
            infos[node] = (
                array_info((), node.typed[1].name) if node.typed else constant(node.payload)
            )
        else:
            operator = catalog.operator(node.op)
            operands = [infos[graph.aliases.get(x, x)] for x in node.inputs]
            infos[node] = result = _settled(operator.infer(operands), open_length)
            is_large = any(x.is_array and x.elements > 1 for x in (result, *operands))
            if is_large and operator.role not in _FREE and node.op != "<result>":
                steps.append(NumpyStep(operator, result, operands))
    return steps


def _settled(info: Info, open_length: int | None) -> Info:
    if info.dims is None or info.lengths is not None or open_length is None:
        return info
    lengths = [open_length if x.exact is None else x for x in info.dims]
    return array_info(lengths, info.dtype, packed=info.packed)
