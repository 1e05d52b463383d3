"""The cheapest order for a chain of products, by dynamic programming."""

from __future__ import annotations

from typing import NamedTuple

from foretell.ir.hops import Hop
from foretell.ir.spans import Origin
from foretell.optimizer.rewrites.accuracy import keeps_digits
from foretell.optimizer.rewrites.rule import CLEARLY_CHEAPER, Site, is_product, is_transpose, rule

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
def chain_order(site: Site, left: Hop, right: Hop) -> Hop | None:
    """Each candidate is a real hop, so its cost and density come from the product's own rules."""
    factors, products = _chain(site)
    if len(factors) < 3 or isinstance(site.hop.origin, _Ordered):
        return None
    best = _orders(site, factors)
    # The engine would try every other rule on each product of an order that is no better.
    if best[0, len(factors) - 1].seconds >= CLEARLY_CHEAPER * sum(map(site.seconds, products)):
        return None

    def built(first: int, last: int) -> Hop:
        if first == last:
            return factors[first]
        cut = best[first, last].cut
        halves = built(first, cut), built(cut + 1, last)
        return site.checked(keeps_digits, site("%*%", *halves, origin=_Ordered(site.hop.span)))

    return built(0, len(factors) - 1)


def _orders(site: Site, factors: list[Hop]) -> dict[tuple[int, int], _Order]:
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
                    product = site("%*%", a.sample, b.sample)
                    priced[key] = _Order(site.seconds(product), product)
                step = priced[key]
                options.append(_Order(a.seconds + b.seconds + step.seconds, step.sample, cut))
            best[first, last] = min(options, key=lambda option: option.seconds)
    return best


def _chain(site: Site) -> tuple[list[Hop], list[Hop]]:
    """The factors, and the products that join them. One that is needed elsewhere is a factor."""
    factors: list[Hop] = []
    products = [site.hop]
    pending = list(site.hop.inputs[::-1])
    while pending:
        hop = pending.pop()
        inner = hop.inputs[0] if is_transpose(hop) else hop
        room = len(factors) + len(pending) + 2 <= _MOST_FACTORS
        if not (room and is_product(inner)) or site.is_shared(hop) or site.is_shared(inner):
            factors.append(hop)
        else:
            products.append(inner)
            pending += hop.inputs[::-1] if inner is hop else map(site.transposed, inner.inputs)
    return factors, products
