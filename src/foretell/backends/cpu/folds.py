"""Reductions in generated code."""

from __future__ import annotations

from collections.abc import Sequence

from foretell import catalog
from foretell.backends.cpu.assembly import Assembly, Variable
from foretell.backends.cpu.cell_math import VectorMath
from foretell.backends.cpu.lanes import Lanes
from foretell.errors import InternalError
from foretell.kernels.cplan import CNode
from foretell.kernels.partition import fold_of
from foretell.ops.fusion_roles import Cell

Term = Sequence[Lanes]
"""What a node folds in: the operand of a Reduce, or the two factors of a Product."""


def value_of(term: Term) -> Lanes:
    return term[0] if len(term) == 1 else term[0] * term[1]


class Fold:
    def __init__(self, code: Assembly, node: CNode) -> None:
        name, self._identity = fold_of(node)
        role = catalog.operator(name).fusion
        if not isinstance(role, Cell):
            raise InternalError(f"{node.op} folds with {name}, which is not cellwise")
        self._code = code
        self._expression = role.expression

    def identity(self, count: int) -> Lanes:
        return Lanes.constant(self._code, count, self._identity)

    def join(self, a: Lanes, b: Lanes) -> Lanes:
        joined: Lanes = self._expression(VectorMath(self._code, a.count), a, b)
        return joined

    def include(self, total: Lanes, term: Term) -> Lanes:
        if len(term) == 2 and term[0].count == total.count:
            return term[0].multiply_add(term[1], total)
        return self.join(value_of(term).padded(total.count, self._identity), total)

    def of_terms(self, terms: Sequence[Term]) -> Lanes:
        total = value_of(terms[0])
        for term in terms[1:]:
            total = self.include(total, term)
        return total

    def into_memory(self, pointer: str, value: Lanes) -> None:
        self.join(value, Lanes.load(self._code, value.count, pointer)).store_back(pointer)

    def accumulator(self, count: int) -> Accumulator:
        return Accumulator(self, self.identity(count))

    def across_lanes(self, vectors: Sequence[Lanes]) -> Lanes:
        """One lane for each vector, by joining neighbours until no more are left.

        The order does not depend on how many vectors there are, so equal rows give equal bits.
        Their number and length are powers of two.
        """
        wanted = len(vectors)
        while len(vectors) > 1:
            vectors = [self._halved(*vectors[at : at + 2]) for at in range(0, len(vectors), 2)]
            if vectors[0].count * len(vectors) == wanted:
                return Lanes.concatenated(vectors)
        result = vectors[0]
        while result.count > wanted:
            result = self._halved(result)
        return result

    def whole(self, vector: Lanes) -> Lanes:
        """One lane, by joining halves. That takes fewer shuffles than joining neighbours."""
        while (half := vector.count // 2) > 0:
            vector = self.join(vector.first(half), vector.shuffled(range(half, 2 * half)))
        return vector

    def _halved(self, first: Lanes, second: Lanes | None = None) -> Lanes:
        count = first.count * (1 if second is None else 2)
        return self.join(*[first.shuffled(range(odd, count, 2), second) for odd in (0, 1)])


class Accumulator(Variable):
    """A fold in progress, lane by lane, in registers."""

    def __init__(self, fold: Fold, start: Lanes) -> None:
        super().__init__(start.type, start.register)
        self._fold = fold
        self._start = start

    @property
    def value(self) -> Lanes:
        return Lanes(self._start.code, self._start.count, self.register)

    def include(self, term: Term) -> None:
        self.register = self._fold.include(self.value, term).register
