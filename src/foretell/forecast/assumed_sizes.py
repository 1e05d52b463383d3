"""Gives each hop the size that it is expected to have, and says what that rests on."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

from foretell import catalog
from foretell.forecast.assumptions import Assumption, Assumptions
from foretell.ir.hops import VARIABLE, Hop
from foretell.ir.info import ANY_MATRIX, Info, Kind, array_info, matrix_info
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ir.spans import Span
from foretell.ops.storage import created_info, stays_sparse

if TYPE_CHECKING:
    from foretell.forecast.middle_trips import MiddleTrips
    from foretell.io.sampling import Sample

Notes = dict[tuple[Span, str], None]

AT_ITS_BOUND = "is as large as it can be"
_EXTENT_OPERANDS = {"<matrix>": (1, 2), "matrix": (1, 2), "rand": (0, 1)}
_RAND_SPARSITY = 4


class Sizer:
    """Adds only what can be relied on: limits from the lengths of files, and from chance."""

    def __init__(self) -> None:
        self.notes: Notes = {}
        self.has_averages = False
        self._samples: dict[tuple[Info, ...], Sample | None] = {}

    def refine(self, hop: Hop, inferred: Info, is_assigned: bool) -> Info:
        info = _narrowed(inferred, hop.info)
        if hop.op in _EXTENT_OPERANDS and info.is_matrix and not info.is_bounded:
            rows, cols = (_extent(hop.inputs[at]) for at in _EXTENT_OPERANDS[hop.op])
            return _narrowed(resized(info, rows, cols), info)
        if hop.op == "rand" and info.sparse and hop.inputs[_RAND_SPARSITY].info.value:
            return info._replace(nnz=info.nnz.meet(_drawn(info.cells * info.density)))
        is_open = info.shape is None or (info.is_frame and info.most_text is None)
        sample = self._sample(hop) if hop.op == "read" and is_open else None
        return info if sample is None else _narrowed(sample.limit, info)

    def _sample(self, read: Hop) -> Sample | None:
        from foretell.io.operators import sample

        if read.payload is None:  # the script may write the file first
            return None
        operands = tuple(x.info for x in read.inputs)
        if operands not in self._samples:
            self._samples[operands] = sample(*operands)
        return self._samples[operands]


class AssumingSizer(Sizer):
    """Takes the user's word, then a sample of a file or a loop's average, then an upper bound."""

    def __init__(
        self, given: Assumptions, usual: MiddleTrips | None = None, *, prefers_bounds: bool = False
    ) -> None:
        """`prefers_bounds` is for the peak, for which only the longest slice counts."""
        super().__init__()
        self._given, self._usual, self._prefers_bounds = given, usual, prefers_bounds
        self._written: dict[str, Info] = {}

    def refine(self, hop: Hop, inferred: Info, is_assigned: bool) -> Info:
        info = _narrowed(inferred, hop.info)
        if hop.op == "write" and (path := _path(hop.inputs[1])):
            self._written[path] = hop.inputs[0].info
        if info.kind is Kind.RESULTS and info.items and not info.items[0].is_bounded:
            first, *others = info.items  # such as an encoded matrix, and its metadata
            return info._replace(items=(self._assumed(hop, first, is_assigned), *others))
        return self._assumed(hop, info, is_assigned)

    def _assumed(self, hop: Hop, info: Info, is_assigned: bool) -> Info:
        if not (info.has_cells or info.kind is Kind.UNKNOWN):
            return info
        stated = self._stated(hop, info, is_assigned) if self._given else {}
        if stated and not info.has_cells:
            info = ANY_MATRIX
        for key in stated.keys() & {"rows", "cols"}:
            size = Size.of(int(stated[key].value))
            info = resized(info, *((size, info.cols) if key == "rows" else (info.rows, size)))
        if hop.op == "read":
            info = self._of_file(hop, info)
        if (
            self._usual
            and not (info.shape or (self._prefers_bounds and info.is_bounded))
            and (place := self._usual.key_of(hop)) in self._usual.sizes
        ):
            info, self.has_averages = _narrowed(self._usual.sizes[place], info), True
            if place in self._usual.segments:
                flag = f"--assume {self._given.place_of(hop.span)}:rows=N"
                text = f"the trips share the array, so {hop.span.text()} is {info.outline}"
                self._note(hop, f"{text}; {flag} settles it")
        if info.has_cells and info.shape is None and info.is_bounded:
            info = resized(info, Size.of(info.max_rows), Size.of(info.max_cols))
            if hop.op != VARIABLE:
                self._note(hop, f"{hop.span.text()} {AT_ITS_BOUND}")
        if "sparsity" in stated and info.is_matrix:
            info = _with_density(info, stated["sparsity"].value, is_new=_picks_its_format(hop))
        for assumption in stated.values():
            self._note(hop, describe_assumption(assumption))
        return info

    def _stated(self, hop: Hop, info: Info, is_assigned: bool) -> dict[str, Assumption]:
        is_open = {
            "rows": info.rows.exact is None,
            "cols": info.cols.exact is None,
            "sparsity": is_assigned or _picks_its_format(hop),
        }
        variable = hop.payload if hop.op == VARIABLE else None
        may_be_sparse = info.nnz.exact is None and not info.is_array
        is_open["sparsity"] = (is_open["sparsity"] or bool(variable)) and may_be_sparse
        found = {k: self._given.find(k, hop.span, variable) for k, x in is_open.items() if x}
        return {key: assumption for key, assumption in found.items() if assumption}

    def _of_file(self, read: Hop, info: Info) -> Info:
        written = self._written.get(_path(read.inputs[0]) or "")
        if written is not None and info.kind in (Kind.UNKNOWN, written.kind):
            return _narrowed(written, info) if written.has_cells else info
        if info.shape and info.density < 1:
            return info
        sample = self._sample(read)
        if sample is None or info.kind not in (Kind.UNKNOWN, sample.expected.kind):
            return info
        expected = _narrowed(sample.expected, info)
        if info.shape is None or expected.sparse:
            seen = expected if info.shape else sample.expected  # and not as an assumption has it
            shown = f"{seen.rows} x {seen.cols}{', sparse' * seen.sparse}"
            self._note(read, f"the file holds about {shown}, judging by a sample of its lines")
        return expected

    def _note(self, hop: Hop, text: str) -> None:
        self.notes[hop.span, text] = None


def describe_assumption(assumption: Assumption) -> str:
    value = assumption.value
    said = {
        "trips": f"the loop makes {value:,.0f} trips",
        "rows": f"{assumption.variable or 'the result'} has {value:,.0f} rows",
        "cols": f"{assumption.variable or 'the result'} has {value:,.0f} columns",
        "sparsity": f"{assumption.variable or 'the result'} has a sparsity of {value:.3g}",
        "taken": f"the condition holds in {value:.0%} of its runs",
    }[assumption.key]
    return f"{said}, {'as in the earlier run' if assumption.learned else 'as given'}"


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
    """The first open axis after the first takes up `cols`. Any others are at their bounds."""
    if not info.dims:
        return info
    rest = [*info.dims[1:]]
    if cols != info.cols and (free := [at for at, x in enumerate(rest) if x.exact is None]):
        rest = [Size.of(x.high) for x in rest]
        others = math.prod(x.high or 1 for at, x in enumerate(rest) if at != free[0])
        rest[free[0]] = Size(cols.low // others, cols.high and cols.high // others)
    return array_info((rows, *rest), info.dtype, packed=info.packed)


def _drawn(mean: float) -> Size:
    """Of a binomial count. By Bernstein's inequality, more has a chance below 1e-30."""
    return Size(0, math.ceil(mean + 12 * math.sqrt(mean) + 50))


def _extent(count: Hop) -> Size:
    """What is known of a scalar such as `nrow(X)`."""
    if count.op not in ("nrow", "ncol") or not (source := count.inputs[0].info).has_cells:
        return UNKNOWN_SIZE
    return source.rows if count.op == "nrow" else source.cols


def _narrowed(new: Info, known: Info) -> Info:
    """The optimizer may have removed what the known sizes were once inferred from."""
    if new.kind is Kind.UNKNOWN or (new.items is None and known.items is not None):
        return known
    if not (new.has_cells and new.kind is known.kind):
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


def _with_density(info: Info, density: float, *, is_new: bool) -> Info:
    if is_new:
        return created_info(info.rows, info.cols, nnz=info.nnz, density=density)
    return info._replace(density=density, sparse=info.sparse and stays_sparse(density))


def _picks_its_format(hop: Hop) -> bool:
    if hop.op == VARIABLE:
        return False
    return hop.op in ("rand", "table") or catalog.operator(hop.op).sized_by_data


def _path(operand: Hop) -> str | None:
    value = operand.info.value
    return os.path.normpath(value) if isinstance(value, str) else None
