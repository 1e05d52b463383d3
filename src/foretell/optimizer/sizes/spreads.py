"""Tracks federated matrices, and rejects the rewrites and kernels that sites cannot run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from foretell import catalog
from foretell.backends.federated.runner import generalized
from foretell.backends.federated.simulation import Outcome, simulated
from foretell.backends.federated.work import Work
from foretell.ir.hops import Hop
from foretell.ir.info import Info, Kind
from foretell.ir.spread import Spread
from foretell.kernels.cplan import CPlan


def with_spread(info: Info, op: str, inputs: Sequence[Hop]) -> Info:
    """Adds where the result lies, for an operator that has a federated operand."""
    if catalog.operator(op).reads_no_elements(inputs[0].info.kind, len(inputs)):
        return info
    if info.kind is Kind.RESULTS:
        return info._replace(
            items=info.items and tuple(x._replace(spread=None) for x in info.items)
        )
    results = _outcome(op, inputs, info).results if info.is_matrix else ()
    return info._replace(spread=results[0].spread if results else None, uniform=False)


def may_replace(old: Hop, new: Hop, added: Iterable[Hop]) -> bool:
    """Whether the sites can run each of the `added` hops, and the result lies as it did."""
    return _are_alike(old.info.spread, new.info.spread) and all(
        _outcome(hop.op, hop.inputs, hop.info).results
        for hop in added
        if any(x.info.spread for x in hop.inputs)
    )


def may_fuse(cplan: CPlan, operands: Sequence[Hop], outputs: Sequence[Hop]) -> bool:
    """Whether the sites can run the kernel, with results that lie as they would without it."""
    results = _outcome(cplan, operands, None).results
    pairs = zip(results, outputs, strict=False)
    return bool(results) and all(_are_alike(x.spread, y.info.spread) for x, y in pairs)


def _outcome(work: Work, operands: Sequence[Hop], expected: Info | None) -> Outcome:
    return simulated(work, tuple(generalized(work, x.info) for x in operands), expected)


def _are_alike(first: Spread | None, second: Spread | None) -> bool:
    if first is None or second is None:
        return first is second
    pairs = zip(first.shares, second.shares, strict=False)
    return first.lies_like(second) and all(x.label[:3] == y.label[:3] for x, y in pairs)
