"""The `hops` level: the optimized DAG of each block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from foretell.reports.levels.lines import Line, inputs_first
from foretell.reports.levels.structure import block_lines
from foretell.reports.units import duration
from foretell.reports.views.blocks import total
from foretell.reports.views.parts import HopView, StatementBlockView, ValueView
from foretell.runtime.placement import Home

_MEBIBYTE = 2**20


def statement_block_lines(blocks: Sequence[StatementBlockView]) -> Iterator[Line]:
    return block_lines(blocks, lambda block: (y for x in block.hops for y in _with_memo(x)))


def hop_lines(roots: Iterable[HopView]) -> Iterator[Line]:
    return ((0, line) for hop in inputs_first(roots) for line in _with_memo(hop))


def _with_memo(hop: HopView) -> Iterator[str]:
    yield hop_line(hop)
    yield from (f"    {x}" for x in (candidate_lines(hop) if is_federated(hop) else ()))


def hop_line(hop: HopView) -> str:
    inputs = f" ({','.join(str(x.id) for x in hop.inputs)})" * bool(hop.inputs)
    parts = [hop.input_bytes, hop.scratch_bytes, hop.output_bytes]
    need = "?" if None in parts else mebibytes(total(parts))
    memory = f"[{','.join(map(mebibytes, parts))} -> {need}MB]"
    flow = f" [{','.join(hop.flow)}]" * bool(hop.flow)
    line = f"({hop.id}) {hop.op}{inputs} {_sizes(hop.value)} {memory}{flow}, {hop.backend}"
    if is_federated(hop):
        line += "".join(f" {y}" for x in hop.candidates if x.rejection is None for y in x.outputs)
    if hop.privacy:
        line += f" [{hop.privacy}]"
    if hop.op.startswith("TWrite"):
        return line  # variables change when their block ends, and not at any one line
    code = f": {hop.source.code}" * (not hop.op.startswith("TRead"))
    return f"{line}  # {hop.source}{code}"


def mebibytes(size: float | None) -> str:
    """A size in MiB, with two significant digits below 10, so that nothing is rounded to 0."""
    if size is None:
        return "-"
    size /= _MEBIBYTE
    return f"{size:.0f}" if size >= 10 or size == 0 else f"{max(size, 0.001):.2g}"


def _sizes(value: ValueView) -> str:
    """Rows, columns, tile edge and non-zeros; -1 where unknown or where it does not apply."""
    if value.data_type == "ARRAY":
        return f"[{value.description.removesuffix(' array')}]"
    if value.data_type == "SCALAR":
        return "[0,0,-1,-1]"
    sizes = (value.rows, value.cols, None, value.nnz)
    return f"[{','.join(str(-1 if size is None else size) for size in sizes)}]"


def is_federated(hop: HopView) -> bool:
    return any(x.backend == Home.SITES.value for x in hop.candidates)


def candidate_lines(hop: HopView) -> Iterator[str]:
    """A hop's candidates from the placement pass, with their costs and why they lost."""
    names = [" ".join(filter(None, (x.backend, x.strategy, *x.outputs))) for x in hop.candidates]
    for name, x in zip(names, hop.candidates, strict=True):
        costs = f"compute {duration(x.compute_seconds)}, transfer {duration(x.transfer_seconds)}"
        verdict = "chosen" if x.rejection is None else f"rejected: {x.rejection}"
        yield f"{name:<{max(map(len, names))}}  {costs}; {verdict}"


def memo_header(hops: Iterable[HopView]) -> str:
    return f"# Number of HOPs in Memo = {sum(bool(x.candidates) for x in hops)}"
