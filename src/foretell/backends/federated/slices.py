"""Routes that cut federated matrices and stack them. Whole pieces are shared, and not copied."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from foretell import catalog
from foretell.backends.federated.privacy import PrivacyError, SiteOperand, labels_of
from foretell.backends.federated.runner import Runner, by_rows, spread_of, transposed_if
from foretell.backends.federated.site_steps import (
    NoFormError,
    SiteStep,
)
from foretell.ir.info import INTEGER, NOTHING, Info, constant, matrix_info
from foretell.ir.sizes import Size
from foretell.ir.spread import Share, Spread
from foretell.ops.partition import Partition


def stacked(run: Runner, operands: Sequence[Any]) -> Any:
    spreads = [spread_of(run, x) for x in operands]
    if any(x.by_columns for x in spreads):
        raise NoFormError
    info = catalog.operator("rbind").infer([run.info(x) for x in operands])
    shares = tuple(share for x in spreads for share in x.shares)
    pairs = zip(operands, spreads, strict=True)
    pieces = [(x, at) for x, spread in pairs for at in range(len(spread.shares))]
    return run.regrouped(info._replace(spread=Spread(shares)), pieces)


def indexed(run: Runner, matrix: Any, *ranges: Any) -> Any:
    spread = spread_of(run, matrix)
    ranges = tuple(
        run.here("as.scalar", run.collected(x)) if run.info(x).is_matrix else x for x in ranges
    )
    catalog.operator("<index>").infer([run.info(x) for x in (matrix, *ranges)])
    if spread.by_columns:
        matrix, ranges = run.transposed(matrix), (*ranges[2:], *ranges[:2])
    first, last = (run.info(x) for x in ranges[:2])
    if not first.is_absent:
        last = first if last.is_absent else last
        if first.value is None or last.value is None:
            matrix = _some_rows(run, matrix, spread.by_columns, last is first)
        else:
            matrix = _rows(run, matrix, int(first.value) - 1, int(last.value))
    if not run.info(ranges[2]).is_absent:
        (matrix,) = by_rows(run, "<index>", [matrix, None, None, *ranges[2:]])
    return transposed_if(run, matrix, spread.by_columns)


def _some_rows(run: Runner, matrix: Any, by_columns: bool, is_one: bool) -> Any:
    """A slice whose rows a plan does not know. It assumes the first rows of the first site.

    Protected rows may be taken only as whole pieces, so it assumes those if the size fits.
    """
    info, spread, expected = run.info(matrix), spread_of(run, matrix), run.expected or NOTHING
    size = 1 if is_one else (expected.cols if by_columns else expected.rows).exact
    if size is None:
        return run.regrouped(info._replace(rows=info.rows.or_fewer()), [])
    ends = [0, *accumulate(x.size for x in spread.shares)]
    if not spread.is_public and (starts := [x for x in ends if x + size in ends]):
        return _rows(run, matrix, starts[0], starts[0] + size)
    tallest = spread.shares[0]._replace(size=max(size + 1, spread.size))
    whole = run.regrouped(info._replace(spread=Spread((tallest,))), [])
    return _rows(run, whole, 0, size)


def _rows(run: Runner, matrix: Any, start: int, stop: int) -> Any:
    info, parts, top = run.info(matrix), [], 0
    for at, share in enumerate(spread_of(run, matrix).shares):
        low, high = max(start - top, 0), min(stop - top, share.size)
        top += share.size
        if low < high:
            part = run.regrouped(_piece_info(info, share), [(matrix, at)])
            parts.append(part if high - low == share.size else _cut(run, part, share, low, high))
    if not parts:
        raise NoFormError
    return stacked(run, parts)


def _cut(run: Runner, part: Any, share: Share, low: int, high: int) -> Any:
    info = run.info(part)
    ranges = [SiteOperand(x) for x in (constant(low + 1), constant(high), NOTHING, NOTHING)]
    try:
        (label,) = labels_of("<index>", [SiteOperand(info, share.label), *ranges])
    except PrivacyError as error:
        raise error.at(share.site) from None
    result = _piece_info(info, Share(share.site, high - low, label))
    site_step = SiteStep("<index>", Partition((True, *[False] * 4)), (share,), (result,))
    return run.mapped(site_step, [part, low + 1, high, None, None])[0]


def _piece_info(whole: Info, share: Share) -> Info:
    piece = matrix_info(Size.of(share.size), whole.cols, density=whole.density, sparse=whole.sparse)
    return piece._replace(spread=Spread((share,)))


def element(run: Runner, matrix: Any, row: Any, col: Any) -> Any:
    return run.here("as.scalar", run.collected(indexed(run, matrix, row, None, col, None)))


def sliced(run: Runner, matrix: Any, *ranges: Any) -> Any:
    """NumPy's slice, whose ends count from 0, or back from the end."""
    infos = catalog.operator("<slice>").admit([run.info(x) for x in (matrix, *ranges)])
    whole, start, stop, stride, axis = infos
    if not (stride.is_absent or stride.value == 1) or axis.value is None:
        return by_rows(run, "<slice>", [matrix, *ranges])[0]
    size = (whole.cols if axis.value else whole.rows).exact
    ends: tuple[Any, Any] = INTEGER, INTEGER  # only in a plan
    if size is not None and all(x.is_absent or x.value is not None for x in (start, stop)):
        if not (part := range(size)[start.value : stop.value]):
            raise NoFormError
        ends = part.start + 1, part.stop
    return indexed(run, matrix, *((None, None, *ends) if axis.value else (*ends, None, None)))
