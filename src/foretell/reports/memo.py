"""The memo table of the placement pass: each hop's candidates, their costs, and why they lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from foretell.plan.instructions import Instruction
from foretell.plan.placement import Home
from foretell.reports.units import duration
from foretell.reports.views import CandidateView, HopView

_OUTPUTS = {Home.LOCAL: "LOUT", Home.SITES: "FOUT"}


def candidate_views(instruction: Instruction) -> tuple[CandidateView, ...]:
    return tuple(
        CandidateView(
            backend=x.site.value,
            strategy=x.strategy,
            outputs=output_names(x.homes),
            compute_seconds=x.compute_seconds,
            transfer_seconds=x.transfer_seconds,
            rejection=x.rejection,
        )
        for x in (instruction.placement.candidates if instruction.placement else ())
    )


def output_names(homes: Iterable[Home]) -> tuple[str, ...]:
    return tuple(_OUTPUTS.get(home, home.value) for home in homes)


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
