"""Steps that only move elements, as operators on matrices."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.ir.hops import Hop
from foretell.ir.info import Info
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_MATRIX
from foretell.ops.core.family import dims_of
from foretell.ops.core.searching import NONZERO
from foretell.optimizer.matrices import patterns
from foretell.optimizer.matrices.arithmetic import fitted
from foretell.optimizer.matrices.picker import Form, Picker, rank_of

_Entry = tuple[str, Sequence[Hop]]
_WHOLE: _Entry = keys.WHOLE_AXIS, ()
_ARRAYS = (keys.POSITIONS, keys.MASK)
RANGES = frozenset((keys.WHOLE_AXIS, keys.POSITION, keys.WINDOW, keys.NEW_AXIS, keys.GAP))
"""The entries of a key that DML's own indexing can take."""


def is_line(array: Info) -> bool:
    return len(dims_of(array)) < 2 or 1 in (array.rows.exact, array.cols.exact)


def transpose(pick: Picker, hop: Hop) -> Form:
    return Form(pick.transposed(pick.matrix(hop.inputs[0])))


def reshape(pick: Picker, hop: Hop) -> Form | None:
    array, *lengths = hop.inputs
    value, is_row = pick.form(array)
    if is_line(array.info) and is_line(hop.info):
        is_row = is_row or (rank_of(array) == 2 and array.info.cols.exact != 1)
        return fitted(pick, hop, value, is_row)
    sides: list[Hop | int] = [*map(pick.plain, lengths), 1]
    return Form(pick("matrix", value, *sides[:2], True, None))


def broadcast(pick: Picker, hop: Hop) -> Form | None:
    if not hop.info.lengths:
        return None
    return Form(_widened(pick, pick.matrix(hop.inputs[0], as_row=rank_of(hop) == 2), hop.info))


def _widened(pick: Picker, matrix: Hop, whole: Info) -> Hop:
    if matrix.info.shape == whole.shape:
        return matrix
    return pick("+", pick("<matrix>", 0.0, whole.max_rows, whole.max_cols), matrix)


def concatenation(pick: Picker, hop: Hop) -> Form:
    axis, *parts = hop.inputs
    is_row = all(pick.form(x).is_row for x in parts)
    matrices = [pick.matrix(x, as_row=is_row) for x in parts]
    return Form(pick("cbind" if axis.info.value or is_row else "rbind", *matrices), is_row)


def _entries(form: Form, array: Hop, pattern: Hop, *operands: Hop) -> list[_Entry]:
    """A key's entry for each axis of the matrix. A mask of both is followed by a whole axis."""
    given = keys.entries(pattern.info.value, operands)
    entries = [x for x in given if x[0] not in (keys.NEW_AXIS, keys.GAP)]
    return [*[_WHOLE] * (rank_of(array) == 1 and form.is_row), *entries, _WHOLE, _WHOLE][:2]


def _ranges(pick: Picker, matrix: Hop, entries: Sequence[_Entry], rank: int) -> list[Hop | None]:
    """The key's ranges as DML writes them: counted from 1, with their ends included."""
    ends: list[Hop | None] = []
    for axis, (letter, given) in enumerate(entries):
        numbers = [pick.plain(x) for x in given if x.info.is_scalar]
        if letter == keys.POSITION:
            size = pick(("nrow", "ncol")[axis], matrix)
            ends += [pick("+", pick("<position>", *numbers, size, axis * (rank - 1)), 1), None]
        elif letter == keys.WINDOW:
            ends += [pick("+", numbers[0], 1), pick("+", *numbers)]
        else:
            ends += [None, None]
    return ends


def selection(pick: Picker, hop: Hop) -> Form | None:
    array = hop.inputs[0]
    form = pick.form(array)
    if patterns.takes_diagonal(hop):
        return Form(pick("diag", form.hop))
    entries, matrix = _entries(form, *hop.inputs), form.hop
    indices = [given[0] for letter, given in entries if letter in _ARRAYS]
    if any(x.info.dtype == "bool" and rank_of(x) != 1 for x in indices):
        if len(indices) > 1 or rank_of(indices[0]) != 2 or not indices[0].info.lengths:
            return None
        elements, flags = (_flattened(pick, x) for x in (matrix, pick.matrix(indices[0])))
        return fitted(pick, hop, pick("removeEmpty", elements, "rows", flags, False), False)
    if len(indices) == 2 or any(rank_of(x) == 2 for x in indices):
        return _elements(pick, hop, matrix, entries)
    if any(ends := _ranges(pick, matrix, entries, rank_of(array))):
        matrix = pick("<index>", matrix, *ends)
    for axis, (letter, given) in enumerate(entries):
        if letter == keys.SLICE:
            matrix = pick("<slice>", matrix, *map(pick.plain, given), axis)
        elif letter == keys.MASK:
            matrix = pick("removeEmpty", matrix, ("rows", "cols")[axis], pick.matrix(*given), False)
        elif letter == keys.POSITIONS:
            matrix = pick("<take>", matrix, pick.matrix(*given), axis)
    if rank_of(array) == 1:
        return fitted(pick, hop, matrix, form.is_row)
    are_dropped = [letter == keys.POSITION for letter, _ in entries]
    return fitted(pick, hop, matrix, are_dropped[0]) if any(are_dropped) else Form(matrix)


def _flattened(pick: Picker, matrix: Hop) -> Hop:
    return pick("matrix", matrix, pick("length", matrix), 1, True, None)


def _elements(pick: Picker, hop: Hop, matrix: Hop, entries: Sequence[_Entry]) -> Form | None:
    """Selects single elements, by coordinates that broadcast."""
    is_table = any(rank_of(x) == 2 for _, given in entries for x in given if x.info.is_array)
    coordinates: list[Hop | int] = []
    for letter, given in entries:
        if letter == keys.MASK:
            coordinates.append(pick(AS_MATRIX.name, pick(NONZERO.name, pick.plain(*given))))
        elif letter == keys.POSITIONS:
            coordinates.append(pick.matrix(*given, as_row=True))
        else:
            coordinates.append(pick.plain(*given) if given else 0)
    elements = pick("<pick>", matrix, *coordinates)
    return Form(elements) if is_table else fitted(pick, hop, elements, True)


def assignment(pick: Picker, hop: Hop) -> Form | None:
    """Converts assignments by ranges or by a mask. Any other kind makes the matrix dense."""
    array, new, pattern, *operands = hop.inputs
    letters = pattern.info.value
    if not pick.is_matrix_only(array):
        return None
    form = pick.form(array)
    if letters == keys.MASK and not rank_of(new) and rank_of(operands[0]) == rank_of(array):
        if not (array.info.lengths and operands[0].info.lengths):
            return None
        mask = pick.matrix(operands[0], as_row=form.is_row)
        return form._replace(hop=pick("ifelse", mask, pick.matrix(new), form.hop))
    if not RANGES.issuperset(letters):
        return None
    entries = _entries(form, array, pattern, *operands)
    ends = _ranges(pick, form.hop, entries, rank_of(array))
    elements, region = pick.matrix(new, as_row=True), pick("<index>", form.hop, *ends).info
    if rank_of(new):
        if not (region.shape and elements.info.shape):
            return None
        if rank_of(array) == 1 or keys.POSITION in letters:
            elements = (
                elements if elements.info.shape == region.shape else pick.transposed(elements)
            )
        elements = _widened(pick, elements, region)
    return form._replace(hop=pick("<assign>", form.hop, elements, *ends))
