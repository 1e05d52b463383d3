"""Moments and order statistics of a vector. Weights act as repeat counts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from foretell.ir.info import DOUBLE, ELEMENT_BYTES, Info, matrix_info
from foretell.ops.claims import claim
from foretell.ops.fusion_roles import Axis
from foretell.ops.matrices import reductions
from foretell.ops.matrices.aggregate_family import reduction_cost, sorting_cost
from foretell.ops.matrices.observations import refuse_elements, require_paired, require_vector
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, NUMBER, NUMERIC, WHOLE, OperandError, Parameter
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix, Value, is_scalar
from foretell.ops.work import CostRule, Work
from foretell.support.lazy import np

_COPIES_TO_RANK_WITH_WEIGHTS = 6
_COPIES_OF_A_RANK = 4
_X = Parameter("x", MATRIX)
_WEIGHTS = Parameter("weights", MATRIX, None)
_WEIGHTS_IN_THE_MIDDLE = {3: ("x", "weights", "p")}
# A probability that was summed up in steps may pass 1 by a rounding error.
_LARGEST_PROBABILITY = 1 + 1e-12


def _vectors_rule(name: str) -> Callable[..., Info]:
    def rule(x: Info, *others: Info) -> Info:
        require_vector(name, x, 0)
        for position, other in enumerate(others, 1):
            require_paired(name, x, other, position)
        return DOUBLE

    return rule


# Moments


class Weighting:
    def __init__(self, weights: Matrix | None, x: Matrix) -> None:
        self._weights = None if weights is None else dense(weights).ravel()
        self.total = float(math.prod(x.shape) if self._weights is None else self._weights.sum())

    def sum(self, elements: Any) -> float:
        if self._weights is not None:
            # An element that is repeated zero times does not count, even if it is NaN.
            elements = np.where(self._weights == 0, 0.0, elements * self._weights)
        return float(elements.sum())

    def mean(self, elements: Any) -> float:
        return self.sum(elements) / (self.total or math.nan) + 0.0

    def centred(self, vector: Matrix) -> Any:
        elements = dense(vector).ravel()
        deviations = elements - self.mean(elements)
        deviations -= self.mean(deviations)  # the rounding error of the first mean
        return deviations


def _moments_cost(flops: float, copies: float) -> CostRule:
    def cost(result: Info, *operands: Info) -> Work:
        x, weighted = operands[0], operands[-1].is_matrix
        vectors = copies + 2.125 * weighted + sum(operand.sparse for operand in operands)
        steps = x.elements * flops * (3 if weighted else 1)
        return Work(steps, steps * ELEMENT_BYTES, vectors * x.elements * ELEMENT_BYTES)

    return cost


def _moment_rule(x: Info, order: Info, weights: Info) -> Info:
    if order.value not in (None, 2, 3, 4):
        raise OperandError("moment needs an order of 2, 3 or 4, but got {1}")
    return _vectors_rule("moment")(x, order, weights)


def _moment(x: Matrix, order: int, weights: Matrix | None) -> float:
    weighting = Weighting(weights, x)
    deviations = weighting.centred(x)
    powers = deviations * deviations
    for _ in range(order - 2):
        powers *= deviations
    return weighting.mean(powers)


def _covariance(x: Matrix, y: Matrix, weights: Matrix | None) -> float:
    weighting = Weighting(weights, x)
    if weighting.total == 0:
        return math.nan
    products = weighting.centred(x)
    products *= weighting.centred(y)
    return weighting.sum(products) / (weighting.total - 1 or 1) + 0.0


WEIGHTED_MEAN = Operator(
    name="<weighted mean>",
    internal=True,
    parameters=(_X, Parameter("weights", MATRIX)),
    rule=_vectors_rule("a weighted mean"),
    kernel=lambda x, weights: Weighting(weights, x).mean(dense(x).ravel()),
    cost=_moments_cost(2, copies=0),
    shown_as=("t(cm)", "cm"),
)
MOMENT = Operator(
    name="moment",
    aliases=("centralMoment",),
    parameters=(_X, Parameter("order", WHOLE), _WEIGHTS),
    forms={3: ("x", "weights", "order")},
    rule=_moment_rule,
    kernel=_moment,
    cost=_moments_cost(7, copies=2),
    shown_as=("b(cm)", "cm"),
)
COVARIANCE = Operator(
    name="cov",
    parameters=(_X, Parameter("y", MATRIX), _WEIGHTS),
    rule=_vectors_rule("cov"),
    kernel=_covariance,
    cost=_moments_cost(10, copies=2),
    shown_as=("b(cov)", "cov"),
)


# Order statistics


class _Ranking:
    """The elements of a vector in ascending order, with NaN last."""

    def __init__(self, owner: str, x: Matrix, weights: Matrix | None, weights_at: int) -> None:
        elements = dense(x).ravel()
        self._last_ranks = None
        if weights is None:
            self._values, self.count = np.sort(elements), float(len(elements))
            return
        counts = dense(weights)
        usable = (counts >= 0) & (counts < math.inf) & (counts == np.floor(counts))
        need = f"{owner} needs weights that are whole numbers of 0 or more"
        refuse_elements(need, counts, ~usable, weights_at)
        order = np.argsort(elements)
        self._values, self._last_ranks = elements[order], np.cumsum(counts.ravel()[order])
        self.count = float(counts.sum())

    def _positions(self, ranks: Any) -> Any:
        ranks = np.clip(ranks, 1, self.count)
        if self._last_ranks is None:
            return ranks.astype(np.intp) - 1
        return np.searchsorted(self._last_ranks, ranks)

    def at(self, ranks: Any) -> Any:
        """The values of the given ranks, which count from 1."""
        if self.count == 0:
            return np.full(np.shape(ranks), math.nan)
        return self._values[self._positions(ranks)]

    def quantile(self, p: float) -> float:
        rank = math.ceil(p * self.count)
        lower, upper = self.at(np.array([rank, rank + 1.0])).tolist()
        return float(lower if self.count % 2 or lower == upper else lower / 2 + upper / 2) + 0.0

    def middle_half_mean(self) -> float:
        if self.count == 0:
            return math.nan
        low, high = self.count / 4, 3 * self.count / 4
        first, last = self._positions(np.array([math.floor(low) + 1, math.ceil(high)]))
        inside = slice(first, last + 1)
        ends = np.arange(first, last + 1) + 1.0
        if self._last_ranks is not None:
            ends = self._last_ranks[inside]
        shares = np.diff(np.minimum(ends, high), prepend=low)
        return float((shares * self._values[inside]).sum(where=shares > 0)) / (high - low) + 0.0


def _ranking_cost(result: Info, x: Info, *others: Info) -> Work:
    weighted = others[-1].is_matrix
    copies = (_COPIES_TO_RANK_WITH_WEIGHTS if weighted else 3.5) + x.sparse + others[-1].sparse
    work = sorting_cost(copies)(result, x._replace(sparse=False), *others)
    usual = work.scratch if weighted or x.sparse else x.bytes
    flops, ranks = work.flops * (4 if weighted else 1), _COPIES_OF_A_RANK * result.bytes
    return work._replace(flops=flops, scratch=usual, rare_scratch=work.scratch - usual + ranks)


def _quantile_rule(x: Info, p: Info, weights: Info) -> Info:
    require_vector("quantile", x, 0)
    require_paired("quantile", x, weights, 2)
    if p.value is not None and not 0 <= p.value <= _LARGEST_PROBABILITY:
        raise OperandError("quantile needs a probability from 0 to 1, but got {1}")
    return matrix_info(p.rows, p.cols) if p.is_matrix else DOUBLE if p.is_scalar else p


def _quantile(x: Matrix, p: Value, weights: Matrix | None) -> Value:
    ranking = _Ranking("quantile", x, weights, 2)
    if is_scalar(p):
        return ranking.quantile(p)
    # Unlike a scalar probability, a matrix of them never averages two values.
    p = dense(p)
    usable = (p >= 0) & (p <= _LARGEST_PROBABILITY)
    refuse_elements("quantile needs probabilities from 0 to 1", p, ~usable, 1)
    return ranking.at(np.ceil(p * ranking.count))


def _inter_quantile_rule(x: Info, p: Info, weights: Info) -> Info:
    _vectors_rule("interQuantile")(x, p, weights)
    if p.value is not None and not 0 <= p.value <= 0.5:
        raise OperandError("interQuantile needs a probability from 0 to 0.5, but got {1}")
    return matrix_info(x.rows.times(x.cols).or_fewer() if weights.is_absent else None, 1)


def _inter_quantile(x: Matrix, p: float, weights: Matrix | None) -> Value:
    """The sorted values after the rank of quantile p, up to that of quantile 1 - p."""
    if weights is not None:  # the result's size is then unknown to the guard
        claim(_COPIES_TO_RANK_WITH_WEIGHTS * ELEMENT_BYTES * math.prod(x.shape))
    ranking = _Ranking("interQuantile", x, weights, 2)
    below, last = math.ceil(p * ranking.count), math.ceil((1 - p) * ranking.count)
    claim(_COPIES_OF_A_RANK * ELEMENT_BYTES * (last - below))
    return ranking.at(np.arange(below, last) + 1.0)[:, None]


QUANTILE = Operator(
    name="quantile",
    parameters=(_X, Parameter("p", NUMERIC), _WEIGHTS),
    forms=_WEIGHTS_IN_THE_MIDDLE,
    rule=_quantile_rule,
    kernel=_quantile,
    cost=_ranking_cost,
    shown_as=("b(quantile)", "qpick"),
)
MEDIAN = Operator(
    name="median",
    parameters=(_X, _WEIGHTS),
    rule=_vectors_rule("median"),
    kernel=lambda x, weights: _Ranking("median", x, weights, 1).quantile(0.5),
    cost=_ranking_cost,
    shown_as=("u(median)", "qpick"),
)
INTER_QUARTILE_MEAN = Operator(
    name="interQuartileMean",
    parameters=(_X, _WEIGHTS),
    rule=_vectors_rule("interQuartileMean"),
    kernel=lambda x, weights: _Ranking("interQuartileMean", x, weights, 1).middle_half_mean(),
    cost=_ranking_cost,
    shown_as=("u(iqm)", "qpick"),
)
INTER_QUANTILE = Operator(
    name="interQuantile",
    parameters=(_X, Parameter("p", NUMBER), _WEIGHTS),
    forms=_WEIGHTS_IN_THE_MIDDLE,
    rule=_inter_quantile_rule,
    kernel=_inter_quantile,
    cost=_ranking_cost,
    sized_by_data=True,
    shown_as=("b(interquantile)", "qpick"),
)


def _range(x: Matrix) -> Dense:
    reducers = (reductions.LEAST, reductions.GREATEST)
    return np.column_stack([reductions.reduce_lines(reducer, x, Axis.ALL) for reducer in reducers])


RANGE = Operator(
    name="range",
    parameters=(_X,),
    rule=lambda x: matrix_info(1, 2),
    kernel=_range,
    cost=reduction_cost(2),
    shown_as=("ua(rangeRC)", "uarange"),
)
