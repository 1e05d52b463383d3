"""Finds the values that have a history. Scalars that depend on no matrix are recorded by value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock, Call, all_blocks
from foretell.ir.hops import LEAVES, LITERAL, VARIABLE, Hop
from foretell.ir.info import ANY_SCALAR, NOTHING
from foretell.ir.program import Program
from foretell.ops.operator import Effect

_BY_VALUE = frozenset({"lineage", "<lineage>", "<seed>", "time"})
_KEEPING_SCALARS = frozenset({"<declared>", "<widen>"})
_STEERING = ("_pred", "_bound")

Variable = tuple[str | None, str]
"""A variable's function key, which is None in the main program, and its name."""


def traced_hops(block: BasicBlock, variables: Collection[str]) -> set[Hop]:
    traced: set[Hop] = set()
    for hop in block.hops:
        if hop.op == VARIABLE and hop.payload in variables:
            traced.add(hop)
        elif hop.op not in LEAVES and not _is_kept_by_value(hop.op):
            absent = tuple(x.op == LITERAL and x.payload is None for x in hop.inputs)
            if not traced.isdisjoint(hop.inputs) or not _gives_scalar(hop.op, absent):
                traced.add(hop)
    return traced


def _is_kept_by_value(op: str) -> bool:
    return op in _BY_VALUE or catalog.operator(op).gives_length


@cache
def _gives_scalar(op: str, absent: tuple[bool, ...]) -> bool:
    """Whether an operator gives a scalar from scalars, and depends on nothing else."""
    operator = catalog.operator(op)
    if op in _KEEPING_SCALARS or operator.effect is not Effect.NONE:
        return op in _KEEPING_SCALARS
    if operator.role is not None:  # it takes or makes an array
        return False
    try:
        return operator.infer([NOTHING if x else ANY_SCALAR for x in absent]).is_scalar
    except ScriptError:
        return False


def traced_variables(program: Program, inputs: Iterable[str]) -> dict[str | None, set[str]]:
    """Each function's traced variables. A name counts if any of its values has a history."""
    followers: defaultdict[Variable, list[Variable]] = defaultdict(list)
    readers: defaultdict[Variable, list[BasicBlock]] = defaultdict(list)
    pending: list[Variable] = [(None, name) for name in inputs]
    for key, function in ((None, program.main), *program.functions.items()):
        for block in all_blocks(function.body):
            if isinstance(block, BasicBlock):
                pending += [(key, x) for x in _tainted_by(block, ())]
                for name in block.usage.reads:
                    readers[key, name].append(block)
            elif isinstance(block, Call):
                callee = program.functions[block.function]
                passed = (
                    *zip(block.arguments, callee.parameters, strict=True),
                    *zip(block.results, callee.results, strict=False),
                )
                for outer, inner in passed:  # both sides must agree on whether an item is passed
                    followers[key, outer].append((block.function, inner))
                    followers[block.function, inner].append((key, outer))
    traced: dict[str | None, set[str]] = {key: set() for key in (None, *program.functions)}
    while pending:
        fresh = {x for x in pending if x[1] not in traced[x[0]]}
        for key, name in fresh:
            traced[key].add(name)
        blocks = {(x[0], block) for x in fresh for block in readers[x]}
        pending = [y for x in fresh for y in followers[x]]
        pending += [(key, x) for key, block in blocks for x in _tainted_by(block, traced[key])]
    return traced


def _tainted_by(block: BasicBlock, variables: Collection[str]) -> list[str]:
    traced = traced_hops(block, variables)
    return [x for x, hop in block.assigned.items() if hop in traced and not x.startswith(_STEERING)]
