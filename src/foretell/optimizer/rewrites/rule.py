"""The form of a rule, and what it may ask and build."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import ModuleType
from typing import NamedTuple

from foretell.ir.hops import Hop, literal
from foretell.ir.info import Scalar
from foretell.ir.spans import Origin
from foretell.optimizer.sizes.inference import make

CLEARLY_CHEAPER = 0.8
"""The share of the old cost that a rewrite by cost must stay below."""


class Match(NamedTuple):
    """The hop that a rule is asked to replace."""

    hop: Hop
    is_shared: Callable[[Hop], bool]
    """Whether a hop has more than one consumer, and so is computed in any case."""
    is_pinned: Callable[[Hop], bool]
    """Whether a hop's elements must come from its one result, and not be computed separately."""
    seconds: Callable[[Hop], float]
    """The seconds of one hop, without its inputs."""
    checked: Callable[[Check, Hop], Hop]
    """Attaches a check to a new hop, and returns the hop. If the check fails, the original runs."""

    def __call__(
        self, op: str, *operands: Hop | Scalar | None, origin: Origin | None = None
    ) -> Hop:
        """A new hop at this place in the source."""
        inputs = tuple(x if isinstance(x, Hop) else literal(x, self.hop.span) for x in operands)
        return make(op, inputs, origin or Origin(self.hop.span))

    def transposed(self, matrix: Hop) -> Hop:
        return matrix.inputs[0] if is_transpose(matrix) else self("t", matrix)

    def all_of(self, conditions: Sequence[Hop]) -> Hop:
        return reduce(partial(self.__call__, "&"), conditions or [literal(True, self.hop.span)])


Check = Callable[[Match, Hop], Hop]
"""Builds the condition under which a hop's value can be trusted."""
Replacement = Callable[..., Hop | None]


class Rule(NamedTuple):
    name: str
    roots: tuple[str, ...]
    """The operators that it may replace."""
    apply: Replacement
    """Takes a Match and then the hop's inputs. None means that the precondition does not hold."""
    gives: str
    """What the rule produces, in words for a reader who knows no DML."""
    reassociates: bool = False
    """It may change rounding, or where NaN and Inf end up, so `--strict-math` turns it off."""
    by_cost: bool = False
    """It is tried only on known shapes with elements, and kept only if it is clearly cheaper."""
    checked: bool = False
    """It could lose accuracy, so it calls `Match.checked`, and a fallback runs without it."""
    for_kernels: bool = False
    """Its result gains only as a kernel, so `--fusion never` turns it off."""


def rule(
    name: str,
    *roots: str,
    gives: str,
    reassociates: bool = False,
    by_cost: bool = False,
    checked: bool = False,
    for_kernels: bool = False,
) -> Callable[[Replacement], Rule]:
    return lambda apply: Rule(
        name, roots, apply, gives, reassociates, by_cost, checked, for_kernels
    )


def rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    """The modules' rules, in the order of their definitions, in which they are also tried."""
    return tuple(x for module in modules for x in vars(module).values() if isinstance(x, Rule))


def is_transpose(hop: Hop) -> bool:
    return hop.op == "t" and hop.inputs[0].info.is_matrix


def is_product(hop: Hop) -> bool:
    """Whether a hop is a product of known shapes, so that no error can still name its factors."""
    sized = hop.op == "%*%" and all(x.info.shape for x in (hop, *hop.inputs))
    return sized and not _scales_sparse(*hop.inputs) and not _scales_sparse(*hop.inputs[::-1])


def _scales_sparse(scale: Hop, matrix: Hop) -> bool:
    """As in diag(1 / rowSums(S)) %*% S, where Inf must meet only the zeros that are not stored."""
    info = scale.info
    one_a_row = (
        info.sparse and info.rows == info.cols and info.stored_elements <= info.max_rows + 0.5
    )
    return matrix.info.sparse and (scale.op == "diag" or one_a_row)
