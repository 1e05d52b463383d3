"""What one hop costs, for passes that choose between ways to compute a value."""

from __future__ import annotations

from foretell import catalog
from foretell.cost.estimates import operator_estimate
from foretell.cost.machine import Machine
from foretell.ir.hops import Hop


def work_seconds(machine: Machine, hop: Hop) -> float:
    """A hop's seconds, with transposes free, since most of them end up as flags of products."""
    return 0.0 if hop.op == "t" else alone_seconds(machine, hop)


def alone_seconds(machine: Machine, hop: Hop) -> float:
    """A hop's seconds without the overhead of a call, which a kernel or a native loop may avoid."""
    values = [hop.info, *[operand.info for operand in hop.inputs]]
    if not hop.inputs or not any(x.has_elements for x in values):
        return 0.0
    if not all(info.is_bounded for info in values):
        return float("inf")
    instant = machine._replace(matrix_call_seconds=0.0, checked_call_seconds=0.0)
    seconds = operator_estimate(instant, catalog.operator(hop.op), hop.info, values[1:]).seconds
    pairs = (hop.inputs, hop.inputs[::-1]) if hop.op == "%*%" else ()
    symmetric = any(a.op == "t" and a.inputs[0] is b for a, b in pairs)
    return seconds / 2 if symmetric else seconds
