"""Hops: the immutable nodes of an operator DAG."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Final

from foretell.ir.info import UNKNOWN, Info, Scalar, constant
from foretell.ir.spans import Origin, Span

# Hops that are not operators, and what each keeps in `Hop.payload`.
LITERAL = "<literal>"  # its value; None for an argument that was left out
VARIABLE = "<variable>"  # the name of a variable, read as it was when the block began
DEFINED = "<defined>"  # the name of a variable that may or may not have a value
FUSED = "<fused>"  # a `kernels.cplan.Fusion`
# An operator's payload is None, or an Info that its result is promised to have.
LEAVES = (LITERAL, VARIABLE, DEFINED)


class Hop:
    """One operation. Hops compare by identity, so two `print` calls stay two."""

    __slots__ = ("info", "inputs", "op", "origin", "payload")

    def __init__(
        self,
        op: str,
        inputs: tuple[Hop, ...],
        origin: Origin,
        info: Info = UNKNOWN,
        payload: Any = None,
    ) -> None:
        self.op: Final = op
        self.inputs: Final = inputs
        self.origin: Final = origin
        self.info: Final = info
        self.payload: Final = payload

    @property
    def span(self) -> Span:
        return self.origin.span

    def with_inputs(self, inputs: tuple[Hop, ...]) -> Hop:
        """The same operation on inputs that have the same values."""
        if inputs == self.inputs:
            return self
        return Hop(self.op, inputs, self.origin, self.info, self.payload)

    def __repr__(self) -> str:
        return f"<Hop {self.op} {self.info} at line {self.span.line}>"


def literal(value: Scalar | None, span: Span) -> Hop:
    return Hop(LITERAL, (), Origin(span), constant(value), value)


def walk(roots: Iterable[Hop]) -> list[Hop]:
    """Each hop once, after its inputs, in the order in which the roots need them."""
    order: list[Hop] = []
    seen: set[Hop] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(root.inputs))]
        while stack:
            hop, pending = stack[-1]
            for operand in pending:
                if operand not in seen:
                    seen.add(operand)
                    stack.append((operand, iter(operand.inputs)))
                    break
            else:
                order.append(hop)
                stack.pop()
    return order


def rebuild(order: Iterable[Hop], change: Callable[[Hop], Hop]) -> dict[Hop, Hop]:
    """Map each hop of a walk to `change` of it, once its inputs have been replaced likewise."""
    replaced: dict[Hop, Hop] = {}
    for hop in order:
        replaced[hop] = change(hop.with_inputs(tuple([replaced[x] for x in hop.inputs])))
    return replaced
