"""The memo table of the placement pass: each hop's candidates, their costs, and why they lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from foretell.reports.units import duration
from foretell.reports.views.parts import HopView
from foretell.runtime.placement import Home


def is_federated(hop: HopView) -> bool:
    return any(x.backend == Home.SITES.value for x in hop.candidates)


def candidate_lines(hop: HopView) -> Iterator[str]:
    names = [" ".join(filter(None, (x.backend, x.strategy, *x.outputs))) for x in hop.candidates]
    for name, x in zip(names, hop.candidates, strict=True):
        costs = f"compute {duration(x.compute_seconds)}, transfer {duration(x.transfer_seconds)}"
        verdict = "chosen" if x.rejection is None else f"rejected: {x.rejection}"
        yield f"{name:<{max(map(len, names))}}  {costs}; {verdict}"


def memo_header(hops: Iterable[HopView]) -> str:
    return f"# Number of HOPs in Memo = {sum(bool(x.candidates) for x in hops)}"
