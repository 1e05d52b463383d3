"""`cbind`, `rbind` and `append`: they join matrices, lines of text, or a list and a value."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

from foretell.errors import ScriptError
from foretell.ir.info import (
    ANY_MATRIX,
    ELEMENT_BYTES,
    STRING,
    UNKNOWN,
    ElementType,
    Info,
    Kind,
    matrix_info,
)
from foretell.ir.sizes import ONE, Size
from foretell.ops.append_only import appended
from foretell.ops.claims import claim
from foretell.ops.list_entries import claim_entry
from foretell.ops.number_text import format_scalar, joined_text
from foretell.ops.operator import Kernel, Operator
from foretell.ops.parameters import OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.storage import dense, densified_bytes, sparse_bytes, stays_sparse, valid_matrix
from foretell.ops.threads import in_bands, is_banded
from foretell.ops.values import (
    Dense,
    ListValue,
    Matrix,
    Value,
    is_matrix,
    is_scalar,
    is_sparse,
    list_info,
)
from foretell.ops.work import Pace, Work, no_work
from foretell.support.lazy import np, sp

_ROWS, _COLUMNS = 0, 1
_BYTES_TO_CONVERT_AN_ELEMENT = 24
_MOST_BYTES_BY_SHORTCUT = 2**18
_FEWEST_ELEMENTS_IN_A_PART = 2**12
_NAMES = ("rbind", "cbind")


def mismatch(axis: int, first: str, second: str) -> str:
    shared = ("columns", "rows")[axis]
    return f"{_NAMES[axis]} cannot join {first} and {second}: they need the same number of {shared}"


def _joined_info(axis: int, parts: Sequence[tuple[str, Info]]) -> Info:
    """Each part is paired with the text that names it in an error."""
    shared, shared_by = Size(0, None), ""
    for words, part in parts:
        if part.kind not in (Kind.MATRIX, Kind.UNKNOWN):
            raise OperandError(f"{_NAMES[axis]} needs matrices, but got {words}")
        side = (part.cols, part.rows)[axis]
        if shared.differs(side):
            raise OperandError(mismatch(axis, shared_by, words))
        if shared.meet(side) != shared:
            shared, shared_by = shared.meet(side), words
    infos = [part if part.is_matrix else ANY_MATRIX for _, part in parts]
    length = reduce(Size.plus, [(x.rows, x.cols)[axis] for x in infos])
    elements = sum(x.elements for x in infos) or 1
    return matrix_info(
        *((length, shared), (shared, length))[axis],
        nnz=reduce(Size.plus, [x.nnz for x in infos]),
        density=sum(x.elements * x.density for x in infos) / elements if length.high else None,
        sparse=any(x.sparse for x in infos)
        and stays_sparse(sum(x.stored_elements for x in infos) / elements),
    )


def _longer_list_info(entries: Info, added: Info) -> Info:
    if added.kind is Kind.LIST and added.rows.allows(1):
        added = added.items[0] if added.items else UNKNOWN
    if entries.items is None:
        return Info(Kind.LIST, rows=entries.rows.plus(ONE))
    return list_info((*entries.items, added))


def _rule(axis: int, operands: Sequence[Info]) -> Info:
    first = operands[0]
    if first.kind is Kind.UNKNOWN:
        return UNKNOWN
    if first.kind is Kind.LIST and len(operands) == 2:
        return _longer_list_info(*operands)
    if first.is_scalar and first.element_type in (ElementType.STRING, ElementType.UNKNOWN):
        for position, operand in enumerate(operands):
            if operand.kind not in (Kind.SCALAR, Kind.UNKNOWN):
                raise OperandError(f"cannot append {{{position}}} to the string {{0}}")
        return STRING
    parts: list[tuple[str, Info]] = []
    for position, operand in enumerate(operands):
        if operand.kind is Kind.LIST and operand.items is not None:
            entries = enumerate(operand.items, 1)
            parts += [(f"entry {at} of {{{position}}}", item) for at, item in entries]
        elif operand.kind is Kind.LIST:
            return ANY_MATRIX
        else:
            parts.append((f"{{{position}}}", operand))
    if all(part.kind is Kind.UNKNOWN for _, part in parts):
        return ANY_MATRIX
    return _joined_info(axis, parts)


def _longer_list(entries: ListValue, added: Value) -> ListValue:
    name = None
    # A list of one entry stands for that entry, which is the only way to append under a name.
    if isinstance(added, ListValue) and len(added.items) == 1:
        name, added = added.names[0] if added.names else None, added.items[0]
    items = appended(entries.items, added)
    if name is not None and (entries.names or not entries.items):
        return ListValue(items, appended(entries.names or (), name))
    if entries.names:
        raise ScriptError("this list has names, so append list(name=value) to it")
    return ListValue(items)


def _matrices_in(axis: int, operands: Sequence[Value]) -> list[Matrix]:
    """The operands with lists flattened. They are checked here, as a rule sees only short lists."""
    parts = [x for y in operands for x in (y.items if isinstance(y, ListValue) else (y,))]
    for part in parts:
        if not is_matrix(part):
            raise ScriptError(f"{_NAMES[axis]} needs a list that holds only matrices")
        if part.shape[1 - axis] != parts[0].shape[1 - axis]:
            shapes = [f"a {x.shape[0]} x {x.shape[1]} matrix" for x in (parts[0], part)]
            raise ScriptError(mismatch(axis, *shapes))
    return parts


def _join(axis: int, parts: Sequence[Matrix]) -> Matrix:
    if not parts:
        return np.zeros((0, 0))
    elements = sum(int(x.shape[0]) * int(x.shape[1]) for x in parts)
    if any(map(is_sparse, parts)):
        # `size` counts the stored elements in either format.
        if elements and stays_sparse((entries := sum(x.size for x in parts)) / elements):
            claim(2 * sparse_bytes(entries, sum(x.shape[0] for x in parts)))
            stack = (sp.vstack, sp.hstack)[axis]
            return valid_matrix(stack([sp.csr_array(x) for x in parts], format="csr"))
        parts = [dense(x) for x in parts]
    claim(elements * ELEMENT_BYTES)
    length = sum(x.shape[axis] for x in parts)
    shape = (parts[0].shape[0], length) if axis == _COLUMNS else (length, parts[0].shape[1])
    if not is_banded(*shape) or elements < _FEWEST_ELEMENTS_IN_A_PART * len(parts):
        return dense(np.concatenate(parts, axis))
    return (_stacked, _side_by_side)[axis](parts, np.empty(shape))


def _stacked(parts: Sequence[Dense], result: Dense) -> Dense:
    tops = [*accumulate((len(x) for x in parts), initial=0)]

    def fill(band: slice) -> None:
        for at in range(bisect_right(tops, band.start) - 1, bisect_left(tops, band.stop)):
            top, end = max(band.start, tops[at]), min(band.stop, tops[at + 1])
            result[top:end] = parts[at][top - tops[at] : end - tops[at]]

    in_bands(fill, *result.shape)
    return result


def _side_by_side(parts: Sequence[Dense], result: Dense) -> Dense:
    def fill(band: slice) -> None:
        np.concatenate([x[band] for x in parts], _COLUMNS, out=result[band])

    in_bands(fill, *result.shape)
    return result


def _kernel(axis: int, operands: Sequence[Value]) -> Value:
    if isinstance(operands[0], str):
        return joined_text([format_scalar(x) for x in operands], "\n")
    if isinstance(operands[0], ListValue) and len(operands) == 2:
        claim_entry(operands[1])
        return _longer_list(*operands)
    return _join(axis, _matrices_in(axis, operands))


def _two_operands(axis: int) -> Kernel:
    """The shortcut for the common cases in a loop, where each call has new sizes."""

    def shortcut(first: Value, second: Value = None, *others: Value) -> Value:
        if others or second is None or is_scalar(first):
            return None
        if type(first) is ListValue:
            return _kernel(axis, (first, second))
        if not type(first) is type(second) is np.ndarray:
            return None
        size = first.nbytes + second.nbytes
        if first.shape[1 - axis] != second.shape[1 - axis] or size > _MOST_BYTES_BY_SHORTCUT:
            return None
        claim(size)
        return np.ascontiguousarray(np.concatenate((first, second), axis))

    return shortcut


def _cost(result: Info, *operands: Info) -> Work:
    if not result.is_matrix:
        return no_work()
    traffic = result.bytes + sum(x.bytes for x in operands)
    if result.sparse:
        # A dense operand is converted by way of a list of its coordinates.
        listed = _BYTES_TO_CONVERT_AN_ELEMENT * sum(x.elements for x in operands if not x.sparse)
        work = Work(3 * result.stored_elements, traffic, result.bytes, Pace.IRREGULAR)
        return work._replace(rare_scratch=listed)
    shared = is_banded(result.max_rows, result.max_cols)
    return Work(result.elements, traffic, densified_bytes(*operands), shared=shared)


def _cbind_partition(*operands: Info) -> Partition | None:
    return Partition((True,) * len(operands)) if all(x.is_matrix for x in operands) else None


CBIND = Operator(
    name="cbind",
    fills_dense=True,
    moves_entries=True,
    aliases=("append",),
    parameters=(Parameter("x"),),
    variadic=True,
    rule=lambda *operands: _rule(_COLUMNS, operands),
    kernel=lambda *operands: _kernel(_COLUMNS, operands),
    shortcut=_two_operands(_COLUMNS),
    cost=_cost,
    partition=_cbind_partition,
    shown_as=("b(cbind)", "append"),
    frame_form="reorg.CBIND",
)
RBIND = Operator(
    name="rbind",
    fills_dense=True,
    moves_entries=True,
    parameters=(Parameter("x"),),
    variadic=True,
    rule=lambda *operands: _rule(_ROWS, operands),
    kernel=lambda *operands: _kernel(_ROWS, operands),
    shortcut=_two_operands(_ROWS),
    cost=_cost,
    shown_as=("b(rbind)", "append"),
    frame_form="reorg.RBIND",
)
