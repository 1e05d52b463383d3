"""A reduction over all that a loop computes."""

from __future__ import annotations

from foretell import catalog
from foretell.backends.cpu.assembly import Assembly, Variable
from foretell.backends.cpu.element_math import VectorMath
from foretell.backends.cpu.lanes import Lanes, Mask
from foretell.errors import InternalError
from foretell.kernels.cplan import CNode
from foretell.kernels.partition import reduction_of
from foretell.ops.fusion_roles import Elementwise


class Total(Variable):
    """A running reduction, with a value for each lane, held in registers."""

    def __init__(self, code: Assembly, node: CNode, count: int) -> None:
        name, identity = reduction_of(node)
        role = catalog.operator(name).fusion
        if not isinstance(role, Elementwise):
            raise InternalError(f"{node.op} reduces with {name}, which is not elementwise")
        self._expression = role.expression
        self._identity = Lanes.constant(code, count, identity)
        super().__init__(self._identity.type, self._identity.register)

    @property
    def _value(self) -> Lanes:
        return Lanes(self._identity.code, self._identity.count, self.register)

    def _join(self, a: Lanes, b: Lanes) -> Lanes:
        joined: Lanes = self._expression(VectorMath(a.code, a.count), a, b)
        return joined

    def include(self, term: Lanes, wanted: Mask) -> None:
        self.register = self._join(wanted.select(term, self._identity), self._value).register

    def add_to(self, pointer: str) -> None:
        value = self._value
        while value.count > 1:
            value = self._join(*[value.shuffled(range(odd, value.count, 2)) for odd in (0, 1)])
        self._join(value, Lanes.load(value.code, 1, pointer)).store(pointer)
