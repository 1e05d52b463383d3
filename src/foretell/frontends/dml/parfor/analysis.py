"""Decides what a parfor merges, whether it must run in order, and whether it is an error."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import chain, combinations_with_replacement, product

from foretell.errors import ScriptError
from foretell.frontends.dml import syntax
from foretell.frontends.dml.parfor.accesses import Accesses
from foretell.frontends.dml.parfor.overlap import Access, Iterations, Overlap, overlap
from foretell.frontends.dml.parfor.polynomials import Interval, interval_of
from foretell.ir.blocks import For, Parallelism, Usage
from foretell.ir.info import Scalar
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.optimizer.liveness import with_liveness

_MOST_ACCESSES = 200
_WAYS_OUT = "; use for, or add check=0 if that cannot happen"


def parallelism(
    loop: syntax.For, body: Usage, assigned_before: Collection[str], arguments: Mapping[str, Scalar]
) -> Parallelism:
    """How a parfor may run. A certain dependency is an error, and a possible one forces order."""
    checked = _whole_option(loop, "check", arguments) != 0
    accesses = Accesses(loop)
    iterations = _iterations(loop)
    merged, summed, doubts = [], [], []
    changed = sorted(accesses.changing - {loop.counter.name})
    shared = [name for name in changed if name in assigned_before]
    replaced = [name for name in shared if name not in body.reads]
    for name in (name for name in shared if name in body.reads):
        reads, writes, additions = (
            accesses.reads[name],
            accesses.writes[name],
            accesses.additions[name],
        )
        if additions and not reads and not writes:
            summed.append(name)
        elif additions or not writes or not all(write.axes for write in writes):
            whole = next(
                chain(additions, (write.span for write in writes if not write.axes)), loop.span
            )
            doubts.append(f"{_quoted(whole)} changes {name} for later iterations")
            if not additions and name in accesses.set_in_inner_loops:
                replaced.append(name)  # the inner loop may well set it before any read
            elif checked:
                hint = f"; use for, or {name} += ... to sum a matrix that the loop does not read"
                raise ScriptError(
                    f"parfor iterations are not independent: {doubts[-1]}{hint}",
                    loop.span.location(),
                )
        else:
            merged.append(name)
            doubts += _conflicts(loop, writes, reads, iterations) if checked else []
    for name in changed if checked else ():
        if name in body.reads and name not in shared and name not in accesses.set_in_inner_loops:
            doubts.append(f"{name} may keep its value from an earlier iteration")
    return Parallelism(
        tuple(merged),
        tuple(summed),
        replaced=tuple(replaced),
        checked=checked,
        in_order_because=doubts[0] if doubts else None,
        most_workers=_whole_option(loop, "par", arguments),
    )


def check_outputs(program: Program) -> None:
    """Rejects a variable that each iteration replaces, if it is used after the loop."""
    for block in with_liveness(program).blocks():
        if isinstance(block, For) and block.parallel and block.parallel.checked:
            for name in sorted(block.outputs.intersection(block.parallel.replaced)):
                message = f"each parfor iteration replaces {name}, which is used after the loop"
                hint = f"; use for, or give each iteration its own elements of {name}"
                raise ScriptError(message + hint, block.span.location())


def _conflicts(
    loop: syntax.For, writes: list[Access], reads: list[Access], iterations: Iterations
) -> list[str]:
    if len(writes) + len(reads) > _MOST_ACCESSES:
        return [f"{writes[0].span.text()} is one of too many accesses to compare"]
    pairs = [(*pair, "writes") for pair in combinations_with_replacement(writes, 2)]
    pairs += [(*pair, "reads") for pair in product(writes, reads)]
    doubts = []
    for write, other, verb in pairs:
        verdict = overlap(write, other, iterations)
        if verdict is not Overlap.NEVER:
            certain = verdict is Overlap.CERTAIN
            writes_to = "writes" if certain else "may write"
            shared = f"an element that another iteration {verb} as {_quoted(other.span)}"
            doubts.append(f"{_quoted(write.span)} {writes_to} {shared}")
            if certain:
                message = f"parfor iterations are not independent: {doubts[-1]}{_WAYS_OUT}"
                raise ScriptError(message, loop.span.location())
    return doubts


def _quoted(span: Span) -> str:
    return f"{span.text()} (line {span.line})"


def _iterations(loop: syntax.For) -> Iterations:
    first, last, *steps = [interval_of(bound, {}, ()) for bound in loop.bounds]
    step = steps[0] if steps else Interval.point(1)
    iterations = None
    if first and last and step and step.low.constant:
        distance = (last.low - first.low).constant
        iterations = None if distance is None else abs(distance // step.low.constant) + 1
    return Iterations(loop.counter.name, first, step.low if step else None, iterations)


def _whole_option(loop: syntax.For, name: str, arguments: Mapping[str, Scalar]) -> int | None:
    option = (loop.options or {}).get(name)
    value = option.value if isinstance(option, syntax.Literal) else None
    if isinstance(option, syntax.Argument):
        value = arguments.get(option.name)
    return value if isinstance(value, int) else None
