"""The pass that converts steps on arrays to operators on matrices.

Sparse storage, federated sites and the algebraic rewrites take only matrices. So a step on sparse
or federated data always becomes one, in float64 whatever its dtype. Dense steps do where they gain.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock, Statement
from foretell.ir.hops import VARIABLE, Hop
from foretell.ir.info import Info, matrix_info
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.core.conversions import AS_ARRAY, AS_MATRIX, AS_SCALAR, LENGTH
from foretell.ops.planning.matrix_forms import MATRIX_FORMS
from foretell.ops.roles import Role
from foretell.optimizer.matrices import arithmetic, gains, moving, patterns, regions
from foretell.optimizer.matrices.picker import (
    DOUBLES,
    Form,
    Picker,
    is_matrix_only,
    may_be_a_matrix,
    rank_of,
)
from foretell.optimizer.roles import role_of

_PASSING_ON = ("<provided>", "<collected>")


def _same(pick: Picker, hop: Hop) -> Form:
    return pick.form(hop.inputs[0])


_BY_ROLE: dict[Role | None, Callable[[Picker, Hop], Form | None]] = {
    Role.ELEMENTWISE: arithmetic.elementwise,
    Role.CAST: arithmetic.cast,
    Role.REDUCE: arithmetic.reduction,
    Role.SCAN: arithmetic.running_sum,
    Role.MATMUL: arithmetic.product,
    Role.TRANSPOSE: moving.transpose,
    Role.RESHAPE: moving.reshape,
    Role.BROADCAST: moving.broadcast,
    Role.CONCATENATE: moving.concatenation,
    Role.VIEW: moving.selection,
    Role.GATHER: moving.selection,
    Role.UPDATE: moving.assignment,
    Role.SCATTER: moving.assignment,
    Role.SAME: _same,
}


class _Held(NamedTuple):
    """A variable that holds a matrix or a scalar in place of an array."""

    array: Info
    matrix: Info
    is_row: bool


def with_matrices(program: Program, *, optimizes: bool, everywhere: bool) -> Program:
    """The program must have its infos, and needs new ones afterwards. A result that is sparse or
    federated stays a matrix. With `everywhere`, every step with an exact matrix form is
    converted."""
    selection = _Selection(program, optimizes, everywhere)
    while True:  # until the state of each loop has one form
        selection.is_settled = True
        picked = program.map_basic_blocks(selection.block)
        if selection.is_settled:
            return picked


class _Selection:
    def __init__(self, program: Program, optimizes: bool, everywhere: bool) -> None:
        self._optimizes, self._everywhere = optimizes, everywhere
        self.is_settled = True
        self._held: dict[str, _Held] = {}
        self._results = program.main.results
        blocks = [x for x in program.blocks() if isinstance(x, BasicBlock)]
        self._needed = {*self._results}.union(*[x.usage.reads for x in program.blocks()])
        self._needed.update(getattr(x, "condition", "") for x in program.blocks())
        self._assignments = Counter(name for block in blocks for name in block.assigned)
        hops = [hop for block in blocks for hop in block.hops]
        others = [x for hop in hops if role_of(hop) is not Role.MATMUL for x in hop.inputs]
        self._beside_products = {*self._results, *[x.payload for x in others if x.op == VARIABLE]}
        self._has_matrix_only = any(is_matrix_only(x.info) for x in hops)

    def block(self, block: BasicBlock) -> BasicBlock:
        # The front end stores each step, and some are about to lose all their readers.
        kept = [x for x in block.statements if x.target is None or x.target in self._needed]
        block, pick = block.replace(statements=tuple(kept)), Picker(block.span)
        sources = {x: form for x in block.hops if (form := self._source(x)) is not None}
        chosen, thin = self._chosen(block, sources)
        for hop in block.hops:
            pick.span = hop.span
            if hop in sources:
                self._enter(pick, hop, sources[hop])
            else:
                self._step(pick, hop, hop in chosen, hop in thin)
        return block.replace(statements=tuple([self._statement(pick, *x) for x in kept]))

    def _source(self, hop: Hop) -> Info | None:
        """The matrix or scalar that a hop stands for, if that is known before any conversion."""
        if hop.op == AS_ARRAY.name and hop.info.dims:
            given = hop.inputs[0].info
            return given if is_matrix_only(given) or hop.info.dtype == "float64" else None
        if hop.op != VARIABLE or (held := self._held.get(hop.payload)) is None:
            return None
        if self._assignments[hop.payload] == 1 or not hop.info.dims:
            return held.matrix
        info = matrix_info(hop.info.rows, hop.info.cols, density=held.matrix.density)
        return info._replace(sparse=held.matrix.sparse, spread=held.matrix.spread)

    def _enter(self, pick: Picker, hop: Hop, info: Info) -> None:
        if hop.op == AS_ARRAY.name:
            is_row = rank_of(hop) == 1 and info.cols.exact != 1
            if rank_of(hop) == 2 or 1 in (info.rows.exact, info.cols.exact):
                pick.forms[hop] = Form(pick.plain(hop.inputs[0]), is_row)
            else:
                pick.unchanged[hop] = hop.with_inputs(tuple(map(pick.plain, hop.inputs)))
            return
        held, value = self._held[hop.payload], Hop(VARIABLE, (), hop.origin, info, hop.payload)
        if hop.info.dims is None:
            pick.unchanged[hop] = pick.array(value, held.array, hop.origin)
        else:
            pick.forms[hop] = Form(value, held.is_row)

    def _chosen(self, block: BasicBlock, sources: dict[Hop, Info]) -> tuple[set[Hop], set[Hop]]:
        """The dense steps to convert, and those that connect to sparse or federated ones."""
        hops, thin = block.hops, set[Hop]()
        matrix_only = {x for x, info in sources.items() if is_matrix_only(info)}
        for name, hop in block.assigned.items():  # what reads it lies in another block
            is_a_factor = self._optimizes and name not in self._beside_products
            is_wanted = hop.info.dtype == "float64" and (is_a_factor or self._has_matrix_only)
            if is_wanted and patterns.is_diagonal(hop):
                matrix_only.add(hop)
        if matrix_only:
            thin.update(*[x for x in regions.joined(hops, sources, thin=True) if x & matrix_only])
        if not (self._optimizes or self._everywhere):
            return thin, thin
        readers = gains.readers_in(hops)
        if self._optimizes:
            thin |= gains.sums_with_diagonals(hops, readers, block.assigned)
        dense = [
            x
            for x in regions.joined(hops, sources, thin=False)
            if self._everywhere or x & sources.keys() or gains.is_worth_it(x, readers)
        ]
        return thin.union(*dense, gains.narrow_products(hops, readers, block.assigned)), thin

    def _step(self, pick: Picker, hop: Hop, is_chosen: bool, is_thin: bool) -> None:
        form = None
        with suppress(ScriptError):  # a matrix may refuse what an array takes
            form = _form_of(pick, hop, is_chosen, is_thin)
        if form is not None:
            pick.forms[hop] = form
        elif hop not in pick.unchanged:
            converted = (
                _converted(pick, hop) if hop.inputs and hop.inputs[0] in pick.forms else None
            )
            pick.unchanged[hop] = converted or hop.with_inputs(tuple(map(pick.plain, hop.inputs)))
        if form and not (is_chosen or hop.info.dtype in DOUBLES or is_matrix_only(form.hop.info)):
            pick.plain(hop)  # from here on it is an array, which holds its dtype exactly
            del pick.forms[hop]

    def _statement(self, pick: Picker, name: str | None, hop: Hop) -> Statement:
        if name is None:
            return Statement(name, pick.plain(hop))
        form, is_state = pick.forms.get(hop), self._assignments[name] > 1
        is_kept = form is not None and (
            is_matrix_only(form.hop.info)
            or (hop.info.dtype in DOUBLES and name not in self._results)
        )
        if not is_state:
            self._held.pop(name, None)
        if form is not None and is_kept:
            before = self._held.get(name)
            if before is None or is_matrix_only(form.hop.info) > is_matrix_only(before.matrix):
                matrix = pick.matrix(hop).info._replace(value=None) if is_state else form.hop.info
                self._held[name] = _Held(hop.info, matrix, form.is_row and not is_state)
                self.is_settled &= not is_state
        if (held := self._held.get(name)) is None:
            return Statement(name, pick.plain(hop))
        pick.span = hop.span
        if hop.info.dims is None:  # it is certain to fail, or is never reached
            op = AS_MATRIX.name if held.array.dims else AS_SCALAR.name
            return Statement(name, Hop(op, (pick.plain(hop),), Origin(hop.span)))
        whole = hop.inputs[0] if role_of(hop) is Role.SAME else hop
        if (
            form is None
            and is_matrix_only(held.matrix)
            and (form := patterns.structured(pick, whole))
        ):
            return Statement(name, form.hop)
        return Statement(name, pick.matrix(hop, as_row=held.is_row))


def _form_of(pick: Picker, hop: Hop, is_chosen: bool, is_thin: bool) -> Form | None:
    arrays = [x for x in hop.inputs if x.info.is_array]
    if not (arrays and all(may_be_a_matrix(x.info) for x in (hop, *arrays))):
        return None
    role, first = role_of(hop), arrays[0]
    if hop.op in _PASSING_ON and first in pick.forms:
        value, is_row = pick.forms[first]
        return Form(
            pick(hop.op, value, *map(pick.plain, hop.inputs[1:]), origin=hop.origin), is_row
        )
    if is_thin and (form := patterns.structured(pick, hop)) is not None:
        return form
    if any(map(pick.is_matrix_only, arrays)):
        for operand in (x for x in arrays if x not in pick.forms):
            if (form := patterns.structured(pick, operand)) is not None:
                pick.forms[operand] = form
    elif not (is_chosen or _follows(pick.forms, hop, role)):
        return None
    if hop.op in MATRIX_FORMS:
        return _listed_form(pick, hop)
    return _BY_ROLE[role](pick, hop) if role in _BY_ROLE else None


def _follows(forms: Container[Hop], hop: Hop, role: Role | None) -> bool:
    """Whether a hop is a plain copy, or arithmetic on scalars, after a converted step."""
    if role is Role.SAME:
        return hop.inputs[0] in forms and hop.info.dtype in DOUBLES
    is_on_scalars = role is Role.ELEMENTWISE and not hop.info.dims
    return is_on_scalars and any(x in forms for x in hop.inputs) and regions.is_exact_function(hop)


def _listed_form(pick: Picker, hop: Hop) -> Form | None:
    """Converts by `MATRIX_FORMS`, passing the first operands, with vectors as columns."""
    operator, role, first = MATRIX_FORMS[hop.op], role_of(hop), hop.inputs[0]
    given = hop.inputs[: len(operator.parameters)]
    if role is not Role.BY_MATRIX and not pick.is_matrix_only(first):
        return None
    if not all(x.info.dims for x in given if x.info.is_array):
        return None
    if operator.sized_by_data and rank_of(first) != 2:
        return None
    operands = [pick.matrix(x) if x.info.is_array else pick.plain(x) for x in given]
    result = pick(operator.name, *operands, origin=hop.origin)
    if role is Role.LOCATE:
        return arithmetic.fitted(pick, hop, result, rank_of(first) == 2 and not given[1].info.value)
    return Form(result)


def _converted(pick: Picker, hop: Hop) -> Hop | None:
    """Converts a step that gives no array, and whose operand is now a matrix or a scalar."""
    array = hop.inputs[0]
    value, is_row = pick.forms[array]
    if hop.op == LENGTH.name:
        return pick("ncol" if hop.inputs[1].info.value or is_row else "nrow", value)
    if array.info.dtype not in DOUBLES and not is_matrix_only(value.info):
        return None
    if hop.op == AS_MATRIX.name:
        return pick.matrix(array) if array.info.dims else pick("as.matrix", value)
    return (
        value
        if hop.op == AS_SCALAR.name and value.info.element_type is hop.info.element_type
        else None
    )
