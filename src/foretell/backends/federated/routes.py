"""Any operator on federated operands, in terms of steps on rows.

A route runs on values or, for a plan, on their infos, so the two cannot differ. A split by columns
is the split by rows of the transpose, which costs nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foretell import catalog
from foretell.backends.federated.runner import Runner, by_rows, spread_of, transposed_if
from foretell.backends.federated.site_steps import (
    NoFormError,
    lead_among,
)
from foretell.backends.federated.slices import element, indexed, sliced, stacked
from foretell.backends.federated.work import Work, role_of
from foretell.kernels.cplan import CONSTANT, INPUT, CPlan
from foretell.ops.fusion_roles import Elementwise, Product
from foretell.ops.partition import by_aligned_rows

_MIRRORS = {"rbind": "cbind", "cbind": "rbind", "<dense>": "<dense>"}
"""The operator to run on a transpose, besides those that `Operator.mirror` names."""
_IN_PLACE_FORMS = {"<view>": "<index>", "<surround>": "<assign>"}
_SPREADS = {"var": ("mean", "sum"), "colVars": ("colMeans", "colSums")}
_ROOTS = {"sd": "var", "colSds": "colVars"}


def results(run: Runner, work: Work, operands: Sequence[Any]) -> list[Any]:
    """Runs an operator or a kernel on federated operands. May raise NoFormError or PrivacyError."""
    if not isinstance(work, CPlan):
        return [applied(run, _IN_PLACE_FORMS.get(work, work), *operands)]
    return by_rows(run, work, operands)


def unfused(run: Runner, cplan: CPlan, operands: Sequence[Any]) -> list[Any]:
    """Runs a kernel by its operators, if it was planned before its operands' split was known."""
    unread, values = iter(operands), list[Any]()
    for node in cplan.nodes:
        if node.op in (INPUT, CONSTANT):
            values.append(next(unread) if node.op == INPUT else node.value)
        else:
            values.append(applied(run, node.op, *[values[at] for at in node.inputs]))
    return [values[at] for at in cplan.outputs]


def applied(run: Runner, name: str, *operands: Any) -> Any:
    infos = [run.info(x) for x in operands]
    lead = lead_among(infos)
    if lead is None:
        return run.here(name, *operands)
    if name in _FROM_EITHER_SIDE:
        return _FROM_EITHER_SIDE[name](run, *operands)
    if isinstance(role := role_of(name), Product):
        return _product(run, name, role, operands, lead)
    if spread_of(run, operands[lead]).by_columns:
        return _mirrored(run, name, operands)
    if name == "rbind":
        return stacked(run, operands)
    if name in _ROOTS:
        return applied(run, "sqrt", applied(run, _ROOTS[name], *operands))
    if name in _SPREADS:
        return _variance(run, *_SPREADS[name], *operands)
    return by_rows(run, name, operands)[0]


def _mirrored(run: Runner, name: str, operands: Sequence[Any]) -> Any:
    operator = catalog.operator(name)
    if name == "<assign>":
        operands = [*operands[:2], *operands[4:], *operands[2:4]]
    elif mirror := _MIRRORS.get(name, operator.mirror):
        name = mirror
    elif not (isinstance(operator.fusion, Elementwise) or operator.partition is by_aligned_rows):
        raise NoFormError
    if name in ("rowVars", "rowSds") and not spread_of(run, operands[0]).is_public:
        # The privacy rule knows only the plain reductions along a row.
        variance = _variance(run, "rowMeans", "rowSums", run.transposed(operands[0]))
        return run.transposed(applied(run, "sqrt", variance) if name == "rowSds" else variance)
    return transposed_if(run, applied(run, name, *[transposed_if(run, x) for x in operands]))


def _product(run: Runner, name: str, role: Product, operands: Sequence[Any], lead: int) -> Any:
    if name == "<gram>":
        return by_rows(run, name, operands)[0]
    (left, right), (left_flag, right_flag) = operands, role
    is_cut_by_rows = spread_of(run, operands[lead]).by_columns == role[lead]
    if is_cut_by_rows == (lead == 1):  # along the axis that the product sums over
        factors = transposed_if(run, left, not left_flag), transposed_if(run, right, right_flag)
        return by_rows(run, "t%*%", factors)[0]
    if lead == 0:
        factors = transposed_if(run, left, left_flag), transposed_if(run, right, right_flag)
        return by_rows(run, "%*%", factors)[0]
    factors = transposed_if(run, right, not right_flag), transposed_if(run, left, not left_flag)
    return run.transposed(by_rows(run, "%*%", factors)[0])


def _variance(run: Runner, mean: str, total: str, matrix: Any) -> Any:
    """As in memory, the mean comes first, so that no large sums cancel."""
    info = run.info(matrix)
    rows, cols = spread_of(run, matrix).size, info.cols.exact or 1
    length = float({"sum": rows * cols, "colSums": rows, "rowSums": cols}[total])
    deviations = applied(run, "-", matrix, applied(run, mean, matrix))
    squares = applied(run, "<square>", deviations)
    drift, squares = applied(run, total, deviations), applied(run, total, squares)
    excess = applied(run, "*", drift, applied(run, "/", drift, length))
    spread = applied(run, "pmax", applied(run, "-", squares, excess), 0.0)
    return applied(run, "/", spread, max(length - 1, 1.0))


def _grouped(run: Runner, target: Any, groups: Any, *options: Any) -> Any:
    fn, weights, count, _ = (run.info(x) for x in options)
    if fn.value not in ("sum", "count") or not weights.is_absent or count.is_absent:
        raise NoFormError
    return by_rows(run, f"<group {fn.value}>", [target, groups, options[2]])[0]


def _unchanged(run: Runner, matrix: Any, *_: Any) -> Any:
    spread_of(run, matrix)
    return matrix


_FROM_EITHER_SIDE: dict[str, Callable[..., Any]] = {
    "t": lambda run, matrix: run.transposed(matrix),
    "<index>": indexed,
    "<cell>": element,
    "<slice>": sliced,
    "aggregate": _grouped,
    **dict.fromkeys(("as.matrix", "<outer>", "compress", "decompress"), _unchanged),
}
