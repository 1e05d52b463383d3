"""`x[key]` and `x[key] = value`, as operators on matrices."""

from __future__ import annotations

from typing import Any

from foretell.frontends.arrays.index_keys import true_count
from foretell.frontends.arrays.matrix_cells import broadcast_to, cellwise
from foretell.frontends.arrays.matrix_keys import MatrixKey, Selector, Stride, Window
from foretell.frontends.arrays.nodes import Node, node, number
from foretell.frontends.arrays.terms import (
    BOOL,
    INT,
    Shape,
    Term,
    broadcast_shape,
)

_WHOLE = Window(length=1, drops_axis=True)
_MARGINS = ("rows", "cols")


def plain_cell(target: Term, index: tuple[Any, ...]) -> Term | None:
    """`x[i, j]` with integers in bounds, which loops ask for too often to go the general way."""
    if len(index) != 2 or len(target.shape) != 2 or target.is_typed:
        return None
    (row, col), (rows, cols) = index, target.shape
    if not (type(row) is type(col) is int and rows and cols):
        return None
    if not (-rows <= row < rows and -cols <= col < cols):
        return None
    cell = node("<index>", target.node, number(row % rows + 1), None, number(col % cols + 1), None)
    return target.moved(cell, ())


def select(target: Term, key: MatrixKey) -> Term:
    picked = _selected(target, key.selectors) if target.shape else target
    return _with_new_axes(picked, key) if key.new_axes else picked


def _with_ones(entries: list[Any], key: MatrixKey) -> list[Any]:
    for count in reversed(key.new_axes):
        entries.insert(sum(not _drops(x) for x in key.selectors[:count]), 1)
    return entries


def _with_new_axes(picked: Term, key: MatrixKey) -> Term:
    shape = _with_ones(list(picked.shape), key)
    is_row = len(shape) == 2 and shape[0] == 1
    return picked.moved(picked.row() if is_row else picked.column(), tuple(shape))


def _selected(target: Term, selectors: list[Selector]) -> Term:
    if len(selectors) < target.ndim:
        mask = selectors[0]
        assert isinstance(mask, Term)
        cells, flags = (_flattened(x) for x in (target, mask))
        return target.moved(node("removeEmpty", cells, "rows", flags, False), (true_count(mask),))
    pair = rows_at, cols_at = _both_axes(target, selectors)
    if type(rows_at) is type(cols_at) is Window:
        return _in_windows(target, rows_at, cols_at)
    arrays = [x for x in pair if isinstance(x, Term)]
    if len(arrays) == 2 or any(x.ndim == 2 for x in arrays):
        rows, cols, shape = _coordinates(target, pair)
        return target.moved(node("<pick>", target.node, rows, cols), shape)
    matrix = target.node
    ends = [(x.first, x.last) if isinstance(x, Window) else (None, None) for x in pair]
    if any(first for first, _ in ends):
        matrix = node("<index>", matrix, *ends[0], *ends[1])
    for axis, selector in enumerate(pair):
        if isinstance(selector, Stride):
            matrix = node("<slice>", matrix, *selector.ends, axis)
        elif isinstance(selector, Term) and selector.dtype == BOOL:
            matrix = node("removeEmpty", matrix, _MARGINS[axis], selector.column(), False)
        elif isinstance(selector, Term):
            matrix = node("<take>", matrix, selector.column(), axis)
    shape = tuple([_length(x) for x in pair if not _drops(x)])
    return target.moved(matrix, shape, is_row=len(shape) == 1 and _drops(pair[0]))


def _in_windows(target: Term, rows: Any, cols: Any) -> Term:
    matrix = target.node
    if rows.first or cols.first:
        matrix = node("<index>", matrix, rows.first, rows.last, cols.first, cols.last)
    shape = (rows.length,) * (not rows.drops_axis) + (cols.length,) * (not cols.drops_axis)
    return target.moved(matrix, shape, is_row=rows.drops_axis and not cols.drops_axis)


def assign(target: Term, key: MatrixKey, new: Term) -> Term:
    """`new` has the dtype of the target."""
    selectors = key.selectors
    if not target.shape:
        return new if not new.shape else select(new, MatrixKey([_WHOLE] * new.ndim, []))
    region = select(target, key)
    new = _without_leading_ones(new, region.ndim)
    mask = selectors[0]
    if isinstance(mask, Term) and mask.dtype == BOOL and mask.ndim == target.ndim and not new.shape:
        made = cellwise("ifelse", [mask, new, target], target.dtype)
        return made._replace(shape=target.shape, sparse=target.sparse)
    if len(selectors) < target.ndim:
        assert isinstance(mask, Term)
        flat = Term(_flattened(target), (None,), target.dtype)
        cells = assign(flat, MatrixKey([Term(_flattened(mask), (None,), BOOL)], []), new).column()
        matrix = node("matrix", cells, target.length(0), target.length(1), True, None)
        return Term(matrix, target.shape, target.dtype, sparse=target.sparse)
    pair = _both_axes(target, selectors)
    is_filled = new.shape == region.shape and None not in new.shape
    lengths = [] if is_filled else [region.length(x) for x in range(region.ndim)]
    filled = new if is_filled else broadcast_to(new, region.shape, lengths)
    windows = [x for x in pair if isinstance(x, Window)]
    if len(windows) == 2:
        cells = new.node if not new.shape else _laid_out(filled, windows)
        ends = [end for x in windows for end in (x.first, x.last)]
        matrix = node("<assign>", target.node, cells, *ends)
    else:
        rows, cols, shape = _coordinates(target, pair)
        cells = filled.column() if filled.ndim == len(shape) else _flattened(filled)
        matrix = node("<put>", target.node, rows, cols, cells if new.shape else new.node)
    return Term(matrix, target.shape, target.dtype, target.is_row, target.sparse)


def _laid_out(filled: Term, windows: list[Window]) -> Node:
    kept = [not x.drops_axis for x in windows]
    if filled.ndim == sum(kept):
        return filled.column() if kept[0] else filled.row()
    return _flattened(filled) if kept[0] else node("t", _flattened(filled))


def _without_leading_ones(value: Term, ndim: int) -> Term:
    while value.ndim > ndim and value.shape[0] == 1:
        value = value.moved(value.node, value.shape[1:], is_row=value.ndim == 2)
    return value


def _both_axes(target: Term, selectors: list[Selector]) -> list[Selector]:
    if target.ndim == 2:
        return selectors
    return [_WHOLE, *selectors] if target.is_row else [*selectors, _WHOLE]


def _coordinates(target: Term, pair: list[Selector]) -> tuple[Node, Node, Shape]:
    """Rows and columns that broadcast to the selected cells, and the shape of those."""
    rows, cols = (
        _positions(x, node(count, target.node))
        for x, count in zip(pair, ("nrow", "ncol"), strict=True)
    )
    if not (_drops(pair[0]) or _drops(pair[1]) or all(isinstance(x, Term) for x in pair)):
        return rows.column(), cols.row(), (*rows.shape, *cols.shape)
    shape = broadcast_shape(rows.shape, cols.shape)
    return (
        (rows.row(), cols.row(), shape)
        if len(shape) == 2
        else (rows.column(), cols.column(), shape)
    )


def _positions(selector: Selector, size: Node) -> Term:
    if isinstance(selector, Term) and selector.dtype != BOOL:
        return selector
    if isinstance(selector, Window) and selector.drops_axis:
        return Term(node("-", selector.first or 1, 1), (), INT)
    every = node("<positions>", size)
    if isinstance(selector, Stride):
        every = node("<slice>", every, *selector.ends, 0)
    elif isinstance(selector, Window):
        every = node("<index>", every, selector.first, selector.last, None, None)
    else:
        every = node("removeEmpty", every, "rows", selector.column(), False)
    return Term(every, (_length(selector),), INT)


def _flattened(term: Term) -> Node:
    if term.ndim < 2:
        return term.column()
    return node("matrix", term.node, node("length", term.node), 1, True, None)


def _drops(selector: Selector) -> bool:
    return isinstance(selector, Window) and selector.drops_axis


def _length(selector: Selector) -> int | None:
    if not isinstance(selector, Term):
        return selector.length
    return true_count(selector) if selector.dtype == BOOL else selector.shape[0]
