"""Applies the sizes that a user or an earlier run has stated. They override sizes from samples."""

from __future__ import annotations

from dataclasses import replace

from foretell import catalog
from foretell.forecast.assumptions import Assumption, Assumptions, Notes
from foretell.forecast.resizing import resized
from foretell.forecast.sketches.sketch import Sketch, resampled, results_of, sample_shape
from foretell.ir.hops import VARIABLE, Hop
from foretell.ir.info import ANY_MATRIX, Info, Kind
from foretell.ir.sizes import Size
from foretell.ir.spans import Span
from foretell.ops.storage import created_info, stays_sparse


class StatedSizes:
    def __init__(self, given: Assumptions, notes: Notes) -> None:
        self._given, self._notes = given, notes
        self.estimates: dict[Span, tuple[Span, str]] = {}
        """The notes on sizes from samples. A note is removed if a size is stated at its place."""

    def applied(self, hop: Hop, made: Sketch, certain: Info, is_assigned: bool) -> Sketch:
        """`certain` is what holds without samples and guesses."""
        if made.info.kind is Kind.RESULTS:  # such as an encoded matrix, and its metadata
            if not (made.items and certain.items):
                return made
            first = self.applied(hop, made.items[0], certain.items[0], is_assigned)
            others = [
                replace(x, items=(first,)) if hop.op == "transformencode" else x
                for x in made.items[1:]
            ]
            others = [
                x if x.info.is_bounded else self.applied(hop, x, x.info, False) for x in others
            ]
            return results_of(first, *others)
        if not (made.info.has_elements or made.info.kind is Kind.UNKNOWN):
            return made
        sides = {"rows": certain.rows, "cols": certain.cols}
        stated = {
            k: x for k, size in sides.items() if size.exact is None and (x := self._find(hop, k))
        }
        if stated:
            self._notes.pop(self.estimates.get(hop.span, (hop.span, "")), None)
            info = made.info if made.info.has_elements else ANY_MATRIX
            rows, cols = (
                Size.of(int(stated[key].value)) if key in stated else size
                for key, size in (("rows", info.rows), ("cols", info.cols))
            )
            info = resized(info, rows, cols)
            keeps = made.sample is not None and made.sample.size and info.shape
            elements = resampled(made.sample, sample_shape(info)) if keeps else None
            made = Sketch(info, elements, made.doubt, names=made.names, skew=made.skew)
        return self.with_sparsity(hop, made, is_assigned)

    def with_sparsity(self, hop: Hop, made: Sketch, is_assigned: bool) -> Sketch:
        info, is_new = made.info, _picks_its_format(hop)
        is_open = is_assigned or is_new or hop.op == VARIABLE
        if not (is_open and info.is_matrix and info.nnz.exact is None):
            return made
        if (stated := self._find(hop, "sparsity")) is None:
            return made
        if is_new:
            info = created_info(info.rows, info.cols, nnz=info.nnz, density=stated.value)
        else:
            sparse = info.sparse and stays_sparse(stated.value)
            info = info._replace(density=stated.value, sparse=sparse)
        return replace(made, info=info)

    def _find(self, hop: Hop, key: str) -> Assumption | None:
        variable = hop.payload.partition("@")[0] if hop.op == VARIABLE else None
        if found := self._given.find(key, hop.span, variable):
            self._notes[hop.span, found.described()] = None
        return found


def _picks_its_format(hop: Hop) -> bool:
    if hop.op == VARIABLE:
        return False
    return hop.op in ("rand", "table") or catalog.operator(hop.op).sized_by_data
