"""Refuses an aggregate of protected rows that rests on too few of them.

`privacy` decides what shapes can tell. This looks at the elements, so only a site can apply it.
Each operator that reduces rows has a check here, and one without a check is refused. A NaN or an
infinity may leave, so that a program can test its input: it shows no element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from foretell.backends.federated.privacy import PrivacyError, inner_axes
from foretell.backends.federated.work import role_of
from foretell.backends.federated.worker.columns import Columns, Mask, Vector, count_rows
from foretell.backends.federated.worker.contributions import Contributions
from foretell.backends.federated.worker.values import SiteValue
from foretell.ir.spread import Label
from foretell.ops.fusion_roles import Product, Reduce
from foretell.ops.matrices.reductions import GREATEST, LEAST, SUM
from foretell.ops.storage import dense
from foretell.ops.values import Value, is_matrix, is_sparse
from foretell.support.lazy import np, sp

_FEW_CONTRIBUTE = (
    "too few of its rows contribute to this result; a small group, "
    "a rare value or very uneven weights can cause that"
)
_FEW_DIFFER = "this would set a few of its rows apart from all the others"
_FEW_SHARE = "too few of its rows share this value, so it would reveal their data"
_EXTREMES = {x.elementwise: x for x in (LEAST, GREATEST)}
_EVERY_ROW = slice(None)


class _Aggregate(NamedTuple):
    name: str
    operands: Sequence[SiteValue]
    result: Value
    label: Label
    """The strictest label among the operands."""
    contributions: Contributions

    @property
    def reduced(self) -> Columns:
        return self.operands[0].columns(self.label.axis or 0)

    @property
    def is_one_number(self) -> bool:
        return not is_matrix(self.result) or tuple(self.result.shape) == (1, 1)

    def shown(self) -> tuple[Vector, Vector]:
        """The rows and the columns of the result's elements that are finite and not zero."""
        if is_sparse(self.result):
            entries = self.result.tocoo()
            is_finite = np.isfinite(entries.data)
            return entries.row[is_finite], entries.col[is_finite]
        elements = np.atleast_2d(self.result)
        rows, columns = np.nonzero(np.isfinite(elements) & (elements != 0))
        return rows, columns

    def shown_columns(self) -> Vector:
        """The operand's columns whose result is `shown`. Each has a result, or all share one."""
        return self.shown()[1 - (self.label.axis or 0)]


def require_enough_rows(name: str, operands: Sequence[SiteValue], result: Value) -> None:
    """Checks an operator that has made a public result from protected operands."""
    label = max((x.label for x in operands), key=lambda x: x.strictness)
    contributions = Contributions(
        label.min_rows, {source for x in operands for source in x.sources}
    )
    if cause := _check_of(name)(_Aggregate(name, operands, result, label, contributions)):
        raise PrivacyError(label, cause)


def _check_of(name: str) -> Callable[[_Aggregate], str | None]:
    match role_of(name):
        case Reduce(combine=combine):
            return _extreme if combine in _EXTREMES else _sum
        case Product():
            return _matrix_product
    return _CHECKS.get(
        name, lambda _: "the site cannot tell how many rows contribute to this result"
    )


def _sum(aggregate: _Aggregate) -> str | None:
    return _sum_of(aggregate, aggregate.reduced, aggregate.shown_columns())


def _sum_of(aggregate: _Aggregate, elements: Columns, columns: Vector) -> str | None:
    terms = elements.each_row(SUM) if aggregate.is_one_number else elements
    cause = _unevenness(aggregate.contributions, terms, columns)
    if cause == _FEW_DIFFER and aggregate.is_one_number:
        return None if _only_counts(aggregate.contributions, elements, terms) else cause
    return cause


def _only_counts(contributions: Contributions, elements: Columns, terms: Columns) -> bool:
    """Whether the sum is just a large count, as of right predictions, and so reveals no row."""
    if elements.are_zero_or_one(np.arange(elements.width)).all():
        return True
    first = np.arange(1)
    counted = terms.elements(_EVERY_ROW, first)
    return not (
        contributions.is_stored_but_for_few(terms, first)
        or contributions.is_even_but_for_few(Columns(counted[counted[:, 0] != 0]), first)
    )


def _unevenness(contributions: Contributions, terms: Columns, columns: Vector) -> str | None:
    if contributions.rests_on_few(terms, columns):
        return _FEW_CONTRIBUTE
    if contributions.is_even_but_for_few(terms, columns) or contributions.is_stored_but_for_few(
        terms, columns
    ):
        return _FEW_DIFFER
    return None


def _product_of_elements(aggregate: _Aggregate) -> str | None:
    """Checks a product as a sum of logarithms."""
    factors, shown = aggregate.reduced, aggregate.shown_columns()
    if not shown.size:
        return None
    elements = factors.elements(
        _EVERY_ROW, np.arange(factors.width) if aggregate.is_one_number else shown
    )
    logarithms = Columns(np.log(abs(elements)) + np.pi * (elements < 0))
    return _sum_of(aggregate, logarithms, np.arange(len(shown)))


def _matrix_product(aggregate: _Aggregate) -> str | None:
    role = role_of(aggregate.name)
    assert isinstance(role, Product)
    factors = aggregate.operands[0], aggregate.operands[-1]
    left, right = (x.columns(axis) for x, axis in zip(factors, inner_axes(role), strict=True))
    i, j = aggregate.shown()
    if aggregate.is_one_number and i.size:
        terms = Columns(left.elements(_EVERY_ROW, i) * right.elements(_EVERY_ROW, j))
        return _sum_of(aggregate, terms, i)
    contributions = aggregate.contributions
    if contributions.product_rests_on_few(left, right, i, j):
        return _FEW_CONTRIBUTE
    return _unevenness(contributions, left, _finite(left, i)) or _unevenness(
        contributions, right, _finite(right, j)
    )


def _finite(factor: Columns, columns: Vector) -> Vector:
    columns = np.unique(columns)
    return columns[np.isfinite(factor.farthest_from(0.0)[columns])]


def _group_counts(aggregate: _Aggregate) -> str | None:
    return _uneven_groups(aggregate.contributions, _members(aggregate), aggregate.shown()[0])


def _group_sums(aggregate: _Aggregate) -> str | None:
    contributions, members, target = aggregate.contributions, _members(aggregate), aggregate.reduced
    i, j = aggregate.shown()
    if contributions.product_rests_on_few(members, target, i, j):
        return _FEW_CONTRIBUTE
    return _uneven_groups(contributions, members, i) or _unevenness(
        contributions, target, _finite(target, j)
    )


def _uneven_groups(contributions: Contributions, members: Columns, groups: Vector) -> str | None:
    sizes = np.bincount(members.matrix.indices, minlength=members.width)[groups]
    if (sizes < contributions.min_rows).any():
        return _FEW_CONTRIBUTE
    return _FEW_DIFFER if contributions.are_few(members.rows - sizes, members.rows).any() else None


def _members(aggregate: _Aggregate) -> Columns:
    """A 0/1 column for each group. A label beyond the last group leaves its row out."""
    labels, groups = dense(aggregate.operands[1].value).ravel(), aggregate.result.shape[0]
    is_member = labels < groups + 1
    indices, starts = labels[is_member].astype(np.intp) - 1, np.append(0, is_member.cumsum())
    return Columns(sp.csr_array((np.ones(len(indices)), indices, starts), (len(labels), groups)))


def _extreme(aggregate: _Aggregate) -> str | None:
    role = role_of(aggregate.name)
    assert isinstance(role, Reduce)
    elements = aggregate.reduced
    elements = elements.each_row(_EXTREMES[role.combine]) if aggregate.is_one_number else elements
    extremes = dense(aggregate.result).ravel()
    shown = np.flatnonzero(np.isfinite(extremes))
    enough = aggregate.label.min_rows
    counts = elements.count(lambda values, columns: values == extremes[columns], shown, enough)
    return _FEW_SHARE if (counts < enough).any() else None


def _search(aggregate: _Aggregate) -> str | None:
    elements, pattern = aggregate.reduced, aggregate.operands[1].value
    if not aggregate.result or not (is_matrix(pattern) or np.isfinite(pattern)):
        return None
    wanted, join = (dense(pattern), np.all) if is_matrix(pattern) else (pattern, np.any)

    def matches(rows: slice, _: Vector) -> Mask:
        return join(
            elements.elements(rows, np.arange(elements.width)) == wanted, axis=1, keepdims=True
        )

    enough = aggregate.label.min_rows
    return _FEW_SHARE if count_rows(matches, elements.rows, 1, enough)[0] < enough else None


_CHECKS = {
    "prod": _product_of_elements,
    "colProds": _product_of_elements,
    "contains": _search,
    "<group count>": _group_counts,
    "<group sum>": _group_sums,
}
"""The checks of operators that reduce rows and have no role in fusion."""
