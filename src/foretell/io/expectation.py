"""What is known for certain about a file's value before its data is read."""

from __future__ import annotations

from foretell.io.format_table import Format
from foretell.io.options import Options
from foretell.ir.info import ANY_ARRAY, ElementType, Info, Kind
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ops.storage import created_info
from foretell.ops.values import frame_info


def stated_info(options: Options, file_format: Format | None) -> Info:
    """The info that the options state. The format is None while it is not known."""
    kind = options.kind or Kind.MATRIX
    if kind is Kind.SCALAR:
        return Info(kind, options.element_type or ElementType.FP64)
    if kind is Kind.ARRAY:
        return ANY_ARRAY
    if kind is Kind.LIST:
        return Info(kind, rows=Size.of(options.rows))
    cols = Size.of(options.cols)
    if options.columns is not None:
        cols = Size.of(len(options.columns))
    elif options.cols is not None:
        if file_format is None:
            cols = Size(options.cols, options.cols + 1)  # LIBSVM adds its label
        elif file_format.defines("stated_cols"):
            cols = file_format.module.stated_cols(options)
    if kind is Kind.FRAME:
        return Info(kind, rows=Size.of(options.rows), cols=cols)
    return _matrix(Size.of(options.rows), cols, UNKNOWN_SIZE, options.nnz)


def with_header(stated: Info, header: Info, options: Options) -> Info:
    """Adds what a file's header says. In a conflict the options win, and reading will fail."""
    if header.is_array:
        return header

    def both(claimed: Size, found: Size) -> Size:
        return claimed if claimed.differs(found) else claimed.meet(found)

    rows, cols = both(stated.rows, header.rows), both(stated.cols, header.cols)
    if (options.kind or header.kind) is Kind.FRAME:
        text = 0 if header.is_matrix else header.most_text
        return frame_info(
            rows, cols, most_text=None if "STRING" in (options.schema or ()) else text
        )
    return _matrix(rows, cols, UNKNOWN_SIZE if options.columns else header.nnz, options.nnz)


def _matrix(rows: Size, cols: Size, nnz: Size, stated_nnz: int | None) -> Info:
    """A stated count of non-zeros is often out of date, so it is only an estimate."""
    elements = rows.times(cols)
    possible = not nnz.differs(elements.or_fewer())
    density = (
        min(1.0, stated_nnz / elements.high) if stated_nnz is not None and elements.high else None
    )
    return created_info(rows, cols, nnz=nnz if possible else None, density=density)
