"""The cheapest order for a chain of products, by dynamic programming."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from foretell.ir.hops import Hop
from foretell.ir.spans import Origin
from foretell.optimizer.rewrites.accuracy import keeps_digits
from foretell.optimizer.rewrites.rule import CLEARLY_CHEAPER, Match, is_product, is_transpose, rule

_MOST_FACTORS = 12

_Identity = tuple[Hop, bool]
"""A matrix, and whether it is transposed."""


class _Ordered(Origin):
    """Marks this rule's products, as reordering each again would take exponential time."""

    __slots__ = ()


class _Order(NamedTuple):
    """The best way to multiply some neighbouring factors."""

    seconds: float
    sample: Hop
    """A hop with the info of their product."""
    cut: int = 0
    """The last factor on the left of the outermost product."""


class _Plan(NamedTuple):
    seconds: float
    factors: list[Hop]
    """A factor that occurs several times may be a product of the original factors."""
    orders: dict[tuple[int, int], _Order]


@rule(
    "chain-order",
    "%*%",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="the same products, in a cheaper order",
)
def chain_order(here: Match, left: Hop, right: Hop) -> Hop | None:
    """Each candidate is a real hop, so its cost and density come from the product's own rules."""
    factors, products = _chain(here)
    if len(factors) < 3 or isinstance(here.hop.origin, _Ordered):
        return None
    seconds, factors, orders = _best_plan(here, factors, products)
    # The engine would try every other rule on each product of an order that is no better.
    if seconds >= CLEARLY_CHEAPER * sum(map(here.seconds, products)):
        return None

    def built(first: int, last: int) -> Hop:
        if first == last:
            return factors[first]
        cut = orders[first, last].cut
        return _product(here, built(first, cut), built(cut + 1, last))

    return built(0, len(factors) - 1)


def _product(here: Match, left: Hop, right: Hop) -> Hop:
    return here.checked(keeps_digits, here("%*%", left, right, origin=_Ordered(here.hop.span)))


def _best_plan(here: Match, factors: list[Hop], products: set[Hop]) -> _Plan:
    """Pairs that recur are computed once, one pair after another for as long as that gains."""

    def plan_for(factors: list[Hop], spent: float) -> tuple[_Plan, float]:
        orders = _orders(here, factors)
        return _Plan(spent + orders[0, len(factors) - 1].seconds, factors, orders), spent

    at_hand = {tuple(map(_identity, x.inputs)): x for x in products}
    best, spent = plan_for(factors, 0.0)
    while True:
        options = [
            plan_for(shorter, spent + here.seconds(pair))
            for pair, shorter in _with_a_shared_pair(here, best.factors, at_hand)
        ]
        other, spent = min(options, key=lambda option: option[0].seconds, default=(best, spent))
        if other.seconds >= best.seconds:
            return best
        best = other


def _with_a_shared_pair(
    here: Match, factors: list[Hop], at_hand: Mapping[tuple[_Identity, ...], Hop]
) -> Iterator[tuple[Hop, list[Hop]]]:
    """Each product of two neighbours that occurs twice, plain or transposed, and the chain with it
    as one factor. A product that is `at_hand` needs no further check."""
    pairs: list[tuple[_Identity, ...]] = [*pairwise(map(_identity, factors))]
    for first, pair in enumerate(pairs):
        turned = tuple([(hop, not is_turned) for hop, is_turned in pair[::-1]])
        places = [first]
        for at, other in enumerate(pairs):
            places += [at] * (at > places[-1] + 1 and other in (pair, turned))
        if len(places) > 1 and not {pair, turned}.intersection(pairs[:first]):
            pair = turned if turned in at_hand else pair
            product = at_hand.get(pair) or _product(here, *factors[first : first + 2])
            shorter = [*factors]
            for at in reversed(places):
                shorter[at : at + 2] = [product if pairs[at] == pair else here("t", product)]
            yield product, shorter


def _identity(factor: Hop) -> _Identity:
    return (factor.inputs[0], True) if is_transpose(factor) else (factor, False)


def _orders(here: Match, factors: list[Hop]) -> dict[tuple[int, int], _Order]:
    """The best order for each range of factors, keyed by its first and last position."""
    best = {(at, at): _Order(0.0, factor) for at, factor in enumerate(factors)}
    priced: dict[object, _Order] = {}
    for length in range(1, len(factors)):
        for first in range(len(factors) - length):
            last, options = first + length, []
            for cut in range(first, last):
                a, b = best[first, cut], best[cut + 1, last]
                # Two plain factors may be t(X) and X, which their infos do not show.
                key = first if length == 1 else (a.sample.info, b.sample.info)
                if key not in priced:
                    product = here("%*%", a.sample, b.sample)
                    priced[key] = _Order(here.seconds(product), product)
                step = priced[key]
                options.append(_Order(a.seconds + b.seconds + step.seconds, step.sample, cut))
            best[first, last] = min(options, key=lambda option: option.seconds)
    return best


def _chain(here: Match) -> tuple[list[Hop], set[Hop]]:
    """The factors, and the products that join them. A product needed elsewhere is a factor."""
    factors: list[Hop] = []
    products = {here.hop}
    pending = list(here.hop.inputs[::-1])
    while pending:
        hop = pending.pop()
        inner = hop.inputs[0] if is_transpose(hop) else hop
        room = len(factors) + len(pending) + 2 <= _MOST_FACTORS
        if not (room and is_product(inner)) or here.is_shared(hop) or here.is_shared(inner):
            factors.append(hop)
        else:
            products.add(inner)
            pending += hop.inputs[::-1] if inner is hop else map(here.transposed, inner.inputs)
    return factors, products


def to_be_regrouped(hops: Sequence[Hop], consumers: Mapping[Hop, int]) -> set[Hop]:
    """Products such as t(Z) %*% Z in t(Z) %*% Z %*% v, which a thin factor will make needless. A
    rule that took one apart would hide the chain."""
    found = set()
    for hop in filter(is_product, hops):
        for inner, thin in zip(hop.inputs, (hop.info.max_cols, hop.info.max_rows), strict=True):
            if is_product(inner) and consumers[inner] == 1:
                depth, elements = inner.inputs[0].info.max_cols, inner.info.elements
                regrouped = thin * sum(x.info.elements for x in inner.inputs)
                found.update([inner] * (2 * regrouped < elements * (depth + thin)))
    return found
