"""Runs one instruction at the sites, in whichever way its real operands allow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from foretell import catalog
from foretell.backends.federated import routes, wire
from foretell.backends.federated.access import Access
from foretell.backends.federated.link import Link, PendingReply, Piece, Request, SiteError, replies
from foretell.backends.federated.matrix import Federated, opened, values_in
from foretell.backends.federated.privacy import PrivacyError
from foretell.backends.federated.runner import generalized
from foretell.backends.federated.simulation import refusal_to_collect, simulated
from foretell.backends.federated.site_steps import NoFormError, SiteStep, run_step
from foretell.backends.federated.work import Work, means_among, results_of
from foretell.ir.info import Info
from foretell.ir.spans import Span
from foretell.kernels.cplan import CPlan
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.operator import Context, Kernel
from foretell.ops.planning.federated import FEDERATED, given_federation
from foretell.ops.storage import dense
from foretell.ops.values import Elsewhere, Value, describe, is_dense, is_sparse
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home


class Engine:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._links: set[Link] = set()

    def finish(self, waits: bool) -> None:
        """Sends the deferred steps, or their errors would reach the next program."""
        links, self._links = self._links, set()
        asked = [x for link in links if (x := link.flush())]
        if waits and asked:
            replies(asked)

    def kernel_for(self, instruction: Instruction, operands: Sequence[Value]) -> Kernel | None:
        """A kernel, or None if the operands must be collected. Raises what a site would refuse."""
        if instruction.opcode == FEDERATED.name:
            return partial(self._open, instruction)
        work = instruction.fusion.on_matrices if instruction.fusion else instruction.opcode
        infos = tuple(generalized(work, _info_of(x)) for x in operands)
        placement = instruction.placement
        if placement and placement.runs_at is not Home.SITES and not refusal_to_collect(infos):
            return None
        outcome = simulated(work, infos)
        if outcome.results:
            return partial(self._run, instruction, work, routes.results)
        if isinstance(work, CPlan) and outcome.refusal:
            return partial(self._run, instruction, work, routes.unfused)
        results_of(work, [describe(x) for x in operands])  # the operator's own error comes first
        if outcome.refusal:
            raise outcome.refusal.at(outcome.refusal.site)
        return None

    def _open(self, instruction: Instruction, *operands: Value) -> Value:
        FEDERATED.admit([describe(x) for x in operands])
        matrix = opened(given_federation(*operands), Access.of(self._context.settings))
        return _placed(matrix, 0, instruction)

    def _run(self, instruction: Instruction, work: Work, route: Any, *operands: Value) -> Value:
        results_of(work, [describe(x) for x in operands])
        given = [_local_or_federated(x) for x in operands]
        self._links.update([y.link for x in given if isinstance(x, Federated) for y in x.pieces])
        try:
            results = route(_Run(self._context, instruction.origin.span), work, given)
        except NoFormError:  # for one operator in a fused kernel
            refusal = refusal_to_collect([describe(x) for x in operands], work)
            assert isinstance(refusal, PrivacyError)
            raise refusal from None
        placed = [_placed(x, at, instruction) for at, x in enumerate(results)]
        return tuple(placed) if instruction.fusion else placed[0]


def _local_or_federated(operand: Value) -> Value:
    is_away = isinstance(operand, Elsewhere) and not isinstance(operand, Federated)
    return operand.collected() if is_away else operand


def _placed(result: Value, position: int, instruction: Instruction) -> Value:
    placement = instruction.placement
    is_wanted = (
        placement and placement.runs_at is Home.SITES and placement.homes[position] is Home.LOCAL
    )
    is_free = isinstance(result, Federated) and result.spread.is_public
    return result.collected() if is_wanted and is_free else result


def _info_of(operand: Value) -> Info:
    info = describe(operand)
    if is_sparse(operand):
        return info._replace(uniform=not operand.nnz)
    if is_dense(operand) and operand.size > 1 and (first := operand[0, 0]) == operand[-1, -1]:
        return info._replace(uniform=bool((operand == first).all()))
    return info


class _Run:
    """A `Runner` on values."""

    expected: Info | None = None

    def __init__(self, context: Context, span: Span) -> None:
        self._context, self._span = context, span

    def info(self, operand: Value) -> Info:
        return _info_of(operand)

    def here(self, name: str, *operands: Value) -> Value:
        return catalog.operator(name).bind(self._context)(*operands)

    def transposed(self, matrix: Value) -> Value:
        if isinstance(matrix, Federated):
            return matrix.transposed()
        return TRANSPOSE.kernel(dense(matrix) if is_dense(matrix) else matrix)

    def collected(self, matrix: Value) -> Value:
        return matrix.collected() if isinstance(matrix, Federated) else matrix

    def regrouped(self, info: Info, pieces: Sequence[tuple[Federated, int]]) -> Federated:
        return Federated(info, [matrix.pieces[at] for matrix, at in pieces])

    def mapped(self, site_step: SiteStep, operands: Sequence[Value]) -> list[Value]:
        totals = [at for at, x in enumerate(site_step.results) if not x.spread]
        uniform = [_info_of(x).uniform for x in operands]
        asked, kept, top = list[PendingReply](), [], 0
        for position, share in enumerate(site_step.shares):
            pieces = [x.pieces[position] for x in operands if isinstance(x, Federated)]
            link, rows = _common_link(pieces), slice(top, top := top + share.size)
            body: wire.Body = []
            entries = [
                {"ref": x.pieces[position].name}
                if isinstance(x, Federated)
                else _sent(x[rows] if is_split else x, is_uniform, body)
                for x, is_split, is_uniform in zip(
                    operands, site_step.partition.split, uniform, strict=True
                )
            ]
            kept.append([Piece(link) if x.spread else None for x in site_step.results])
            names = [x.name if x else None for x in kept[-1]]
            json = run_step(site_step.work, entries, names, self._context.settings.strict_math)
            step = Request(json, body, None if totals else self._span)
            asked += filter(None, [link.ask(step) if totals else link.defer(step)])
        answers = replies(asked) if asked else []
        joined = self._joined(site_step, totals, answers) if totals else {}
        return [
            joined[at] if at in joined else Federated(info, [y for x in kept if (y := x[at])])
            for at, info in enumerate(site_step.results)
        ]

    def _joined(
        self, site_step: SiteStep, totals: Sequence[int], answers: Sequence[wire.Message]
    ) -> dict[int, Value]:
        """Combines partial results in site order, so who answers first cannot affect rounding."""
        expected = [site_step.results[at] for at in totals]
        parts = [
            values_in(x, y.site, expected) for x, y in zip(answers, site_step.shares, strict=True)
        ]
        rows, is_mean = sum(x.size for x in site_step.shares), means_among(site_step.work)
        joined = {}
        for at, terms in zip(totals, zip(*parts, strict=True), strict=True):
            if is_mean[at]:
                terms = tuple(
                    x * (y.size / rows) for x, y in zip(terms, site_step.shares, strict=True)
                )
            joined[at] = reduce(partial(self.here, site_step.partition.combine[at]), terms)
        return joined


def _common_link(pieces: Sequence[Piece]) -> Link:
    for piece in pieces:
        piece.link.require_open()
        if piece.link is not pieces[0].link:
            site = piece.link.site
            raise SiteError(f"these matrices were opened at {site} with different settings")
    return pieces[0].link


def _sent(operand: Value, is_uniform: bool, body: wire.Body) -> object:
    if is_uniform:
        return {"fill": [*map(int, operand.shape), float(operand[0, 0])]}
    return wire.encoded(operand, body)
