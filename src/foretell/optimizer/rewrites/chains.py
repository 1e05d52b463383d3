"""The cheapest order for a chain of products, by dynamic programming."""

from __future__ import annotations

from typing import NamedTuple

from foretell.ir.hops import Hop
from foretell.ir.spans import Origin
from foretell.optimizer.rewrites.accuracy import keeps_digits
from foretell.optimizer.rewrites.rule import CLEARLY_CHEAPER, Match, is_product, is_transpose, rule

_MOST_FACTORS = 12


class _Ordered(Origin):
    """Marks this rule's products. To order each again would be exponential in a long chain."""

    __slots__ = ()


class _Order(NamedTuple):
    """The best way to multiply some neighbouring factors."""

    seconds: float
    sample: Hop
    """A hop with the info of their product."""
    cut: int = 0
    """The last factor on the left of the outermost product."""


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
    best = _orders(here, factors)
    # The engine would try every other rule on each product of an order that is no better.
    if best[0, len(factors) - 1].seconds >= CLEARLY_CHEAPER * sum(map(here.seconds, products)):
        return None

    def built(first: int, last: int) -> Hop:
        if first == last:
            return factors[first]
        cut = best[first, last].cut
        halves = built(first, cut), built(cut + 1, last)
        return here.checked(keeps_digits, here("%*%", *halves, origin=_Ordered(here.hop.span)))

    return built(0, len(factors) - 1)


def _orders(here: Match, factors: list[Hop]) -> dict[tuple[int, int], _Order]:
    """For each range of factors, by its first and its last."""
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


def _chain(here: Match) -> tuple[list[Hop], list[Hop]]:
    """The factors, and the products that join them. One that is needed elsewhere is a factor."""
    factors: list[Hop] = []
    products = [here.hop]
    pending = list(here.hop.inputs[::-1])
    while pending:
        hop = pending.pop()
        inner = hop.inputs[0] if is_transpose(hop) else hop
        room = len(factors) + len(pending) + 2 <= _MOST_FACTORS
        if not (room and is_product(inner)) or here.is_shared(hop) or here.is_shared(inner):
            factors.append(hop)
        else:
            products.append(inner)
            pending += hop.inputs[::-1] if inner is hop else map(here.transposed, inner.inputs)
    return factors, products
