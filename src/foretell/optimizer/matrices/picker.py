"""The hops of one block as matrices, and the conversions between those and arrays."""

from __future__ import annotations

from typing import NamedTuple

from foretell.ir.hops import Hop, literal
from foretell.ir.info import EXACT_INTEGERS, ElementType, Info, Scalar
from foretell.ir.spans import Origin, Span
from foretell.ops.core.conversions import AS_ARRAY, AS_MATRIX, AS_SCALAR, CAST
from foretell.ops.core.family import dims_of
from foretell.ops.roles import Role
from foretell.optimizer.roles import role_of
from foretell.optimizer.sizes.inference import make
from foretell.support.lazy import np

DOUBLES = ("float64", "bool")
"""The dtypes for which a matrix needs no rounding and no check."""
WIDE_INTEGERS = ("int64", "uint64")


class Form(NamedTuple):
    """An array as a matrix, or as a scalar if it has no dimensions."""

    hop: Hop
    is_row: bool = False
    """A vector is a row or a column, whichever arose, so that no transpose gets between kernels."""


def is_matrix_only(matrix: Info) -> bool:
    """Whether a matrix is sparse or federated, so that an array would densify or collect it."""
    return matrix.sparse or matrix.spread is not None


def rank_of(hop: Hop) -> int:
    return len(dims_of(hop.info))


def may_be_a_matrix(array: Info) -> bool:
    return array.dims is not None and len(array.dims) <= 2 and array.dtype[0] != "c"


def line_of(matrix: Hop, is_row: bool) -> Form:
    return Form(matrix.inputs[0], not is_row) if matrix.op == "t" else Form(matrix, is_row)


class Picker:
    """Maps a block's original hops to new ones, as arrays or as matrices."""

    def __init__(self, span: Span) -> None:
        self.span = span
        """The source position of the step that is being converted."""
        self.forms: dict[Hop, Form] = {}
        """The matrix form of each hop that was converted."""
        self.unchanged: dict[Hop, Hop] = {}
        self._converted: dict[Hop, Form] = {}

    def __call__(
        self, op: str, *operands: Hop | Scalar | None, origin: Origin | None = None
    ) -> Hop:
        inputs = tuple(x if isinstance(x, Hop) else literal(x, self.span) for x in operands)
        return make(op, inputs, origin or Origin(self.span))

    def is_matrix_only(self, hop: Hop) -> bool:
        return hop in self.forms and is_matrix_only(self.forms[hop].hop.info)

    def transposed(self, matrix: Hop) -> Hop:
        return matrix.inputs[0] if matrix.op == "t" else self("t", matrix)

    def plain(self, hop: Hop) -> Hop:
        """A hop's replacement, with the kind of value that it had: an array stays an array."""
        if hop not in self.unchanged:
            self.unchanged[hop] = self.array(self.forms[hop].hop, hop.info, Origin(hop.span))
        return self.unchanged[hop]

    def array(self, value: Hop, wanted: Info, origin: Origin) -> Hop:
        return self(AS_ARRAY.name, value, len(dims_of(wanted)), wanted.dtype, origin=origin)

    def form(self, hop: Hop) -> Form:
        if hop in self.forms:
            return self.forms[hop]
        if hop not in self._converted:
            self._converted[hop] = self._conversion(hop)
        return self._converted[hop]

    def matrix(self, hop: Hop, *, as_row: bool = False, rounds: bool = False) -> Hop:
        """A hop as a matrix, with a vector as a row or a column. No dimensions give a scalar."""
        value, is_row = self._rounded(hop) if rounds else self.form(hop)
        return self.transposed(value) if rank_of(hop) == 1 and is_row != as_row else value

    def _conversion(self, hop: Hop) -> Form:
        if not hop.info.dims:
            return Form(self._number(hop))
        role = role_of(hop)
        if role is Role.TRANSPOSE:  # so that X and X.T share one conversion
            return Form(self.transposed(self.form(hop.inputs[0]).hop))
        if role is Role.CAST and hop.info.dtype == "float64":
            given = hop.inputs[0].info
            if may_be_a_matrix(given) and given.dtype not in WIDE_INTEGERS:
                return self.form(hop.inputs[0])
        return Form(self(AS_MATRIX.name, self.plain(hop)))

    def _rounded(self, hop: Hop) -> Form:
        """A hop's form for a step that takes integers as floats, so that they may be rounded."""
        if hop.info.dtype not in WIDE_INTEGERS or hop in self.forms:
            return self.form(hop)
        if hop.op == AS_ARRAY.name and hop.inputs[0].info.element_type is ElementType.INT64:
            return Form(self("as.double", self.plain(hop.inputs[0])))
        floats = self(CAST.name, self.plain(hop), "float64")
        return Form(self(AS_MATRIX.name if hop.info.dims else AS_SCALAR.name, floats))

    def _number(self, hop: Hop) -> Hop:
        dtype = hop.info.dtype
        if hop.op == AS_ARRAY.name:
            given = self.plain(hop.inputs[0])
            if dtype == "float64":
                return (
                    given
                    if given.info.element_type is ElementType.FP64
                    else self("as.double", given)
                )
            if given.info.value is not None and abs(given.info.value) < EXACT_INTEGERS:
                with np.errstate(all="ignore"):
                    return literal(np.array(given.info.value).astype(dtype).item(), hop.span)
        if dtype in WIDE_INTEGERS:  # which a matrix refuses if it cannot hold them
            return self("as.scalar", self(AS_MATRIX.name, self.plain(hop)))
        return self(AS_SCALAR.name, self.plain(hop))
