"""Changes the sizes in an info, and keeps its other fields consistent."""

from __future__ import annotations

import math

from foretell.ir.info import Info, Kind, array_info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.storage import created_info


def resized(info: Info, rows: Size, cols: Size) -> Info:
    if info.is_array:
        return _resized_array(info, rows, cols)
    if not info.is_matrix:
        return info._replace(rows=rows, cols=cols)
    nnz = info.nnz.or_fewer() if (rows, cols) != (info.rows, info.cols) else info.nnz
    sized = matrix_info(rows, cols, nnz=nnz, density=info.density, sparse=info.sparse)
    # With its shape, the bound on its non-zeros may show that it will be stored sparse.
    if info.shape is None and sized.shape and sized.density < info.density:
        return created_info(rows, cols, nnz=sized.nnz, density=sized.density)
    return sized


def _resized_array(info: Info, rows: Size, cols: Size) -> Info:
    """The first unknown axis after axis 0 is sized to give `cols`. Any others are set to their
    bounds."""
    if not info.dims:
        return info
    rest = [*info.dims[1:]]
    if cols != info.cols and (free := [at for at, x in enumerate(rest) if x.exact is None]):
        rest = [Size.of(x.high) for x in rest]
        others = math.prod(x.high or 1 for at, x in enumerate(rest) if at != free[0])
        rest[free[0]] = Size(cols.low // others, cols.high and cols.high // others)
    return array_info((rows, *rest), info.dtype, packed=info.packed)


def narrowed(new: Info, known: Info) -> Info:
    """Combines a newly inferred info with the known one, whose sizes may come from code that the
    optimizer has since removed."""
    if new.kind is Kind.UNKNOWN or (new.items is None and known.items is not None):
        return known
    if not (new.has_elements and new.kind is known.kind):
        return known if known.value is not None else new
    if new.is_array:
        return _narrowed_array(new, known)
    if new.most_text is None and known.most_text is not None:
        new = new._replace(most_text=known.most_text)
    rows, cols = _narrower(new.rows, known.rows), _narrower(new.cols, known.cols)
    return new if (rows, cols) == (new.rows, new.cols) else resized(new, rows, cols)


def _narrowed_array(new: Info, known: Info) -> Info:
    if new.dims is None or known.dims is None or len(new.dims) != len(known.dims):
        return new if known.dims is None else known
    return array_info(map(_narrower, new.dims, known.dims), new.dtype, packed=new.packed)


def _narrower(new: Size, known: Size) -> Size:
    return known if known.differs(new) else known.meet(new)
