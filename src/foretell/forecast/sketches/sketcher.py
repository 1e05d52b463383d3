"""Computes the sketch of each hop, and notes the assumptions behind it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from foretell import catalog
from foretell.errors import ScriptError
from foretell.forecast.assumptions import Assumptions, Notes
from foretell.forecast.middle_iterations import computed_scalar, segment_of
from foretell.forecast.resizing import narrowed, resized
from foretell.forecast.sketches.data_sizes import sized_by_data, with_skew
from foretell.forecast.sketches.elements import found_elements
from foretell.forecast.sketches.files import Files
from foretell.forecast.sketches.lists import list_result, unwrapped
from foretell.forecast.sketches.moved_elements import column_names
from foretell.forecast.sketches.scalars import scalar_result
from foretell.forecast.sketches.sketch import (
    NOTED,
    Doubt,
    Sketch,
    doubt_of,
    extents,
    results_of,
    sketch_of,
)
from foretell.forecast.sketches.stated_sizes import StatedSizes
from foretell.ir.hops import Hop
from foretell.ir.info import UNKNOWN, Info, Kind, constant
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.optimizer.sizes.inference import make

AT_ITS_BOUND = "is as large as it can be"
_WIDEST_BOUND = 4
"""An upper bound is useless as an estimate if it exceeds the longest side of all other matrices by
this factor."""
_LEAST_LONGEST_SIDE = 100_000
_PASS_ON_THE_FIRST = ("<declared>", "<fallback>", "<collected>", "<checkpoint>")


class Sketcher:
    def __init__(self, given: Assumptions) -> None:
        self.notes: Notes = {}
        self.unknowns: Notes = {}
        self.files = Files()
        self.misfits = 0
        """How often estimated sizes did not fit together."""
        self.iterations = 0
        """The iterations of the innermost counting loop; 0 if they are unknown."""
        self._given = given
        self._longest = _LEAST_LONGEST_SIDE
        self._known_sizes: dict[Hop, Sketch] = {}
        self._stated = StatedSizes(given, self.notes)

    def of_variable(self, hop: Hop, held: Sketch | None) -> Sketch:
        if held is None or hop.info.value is not None or held.info.kind is Kind.UNKNOWN:
            held = replace(sketch_of(hop.info), is_noted=bool(held and held.is_noted))
        if self._given:
            held = self._stated.applied(hop, held, held.info, is_assigned=False)
        return self._settled(hop, held, ())

    def of_operation(self, hop: Hop, operands: Sequence[Sketch], is_assigned: bool) -> Sketch:
        op = hop.op
        if hop.info.value is not None:
            return Sketch(hop.info)
        if op == "<result>" and operands[0].items:
            return operands[0].items[int(operands[1].value)]
        if op in _PASS_ON_THE_FIRST and not operands[0].info.is_scalar:
            return operands[0]
        if operands and (listed := list_result(op, operands)):
            return listed
        if not _are_of_the_right_kinds(hop, operands):
            self.unknowns[hop.span, f"what follows {hop.span.text()}, which will probably fail"] = (
                None
            )
            return NOTED
        info = narrowed(self._inferred(hop, operands), hop.info)
        written, operands = operands, unwrapped(op, operands)
        if op == "write":
            self.files.write(operands[1], operands[0])
        if op == "as.scalar" and operands[0].info.is_scalar:
            return operands[0]
        if op in ("as.matrix", "as.frame") and operands[0].info.kind is info.kind:
            return operands[0]
        if info.is_scalar or info.dims == ():
            return self._like_before(hop, operands, self._scalar(hop, operands, info))
        made = self._like_before(hop, operands, self._estimated(hop, operands, info))
        if self._given:
            certain = self._inferred(hop, [_if_certain(x) for x in written], counts=False)
            made = self._stated.applied(hop, made, narrowed(certain, hop.info), is_assigned)
        if op == "read":
            made = self._read(hop, operands, made)
        if made.info.kind is Kind.RESULTS:
            return results_of(*[self._settled(hop, x, operands) for x in made.items])
        made = with_skew(op, operands, self._settled(hop, made, operands))
        if made.sample is None and made.info.shape and not made.info.is_array:
            if found := found_elements(op, operands, made.info, hop.span.focus):
                made = replace(made, sample=found[0], doubt=found[1])
            if made.info.is_frame and made.names is None:
                made = replace(made, names=column_names(op, operands))
        return made

    def _like_before(self, hop: Hop, operands: Sequence[Sketch], made: Sketch) -> Sketch:
        """Assumes that a size which was known at an earlier visit, and no longer is, stays the
        same."""
        is_open = (
            hop.op == "max"
            if made.info.is_scalar
            else made.info.is_matrix and not hop.info.is_bounded
        )
        if not is_open or any(x.is_noted for x in operands):
            return made
        if made.info.is_scalar:
            is_known = made.number is not None and made.number % 1 == 0
        else:
            is_known = made.info.is_bounded
        if is_known:
            self._known_sizes[hop] = made
        elif hop in self._known_sizes and made.value is None:
            earlier = self._known_sizes[hop]
            if made.info.is_scalar:
                return earlier.doubted(Doubt.GUESSED)
            return replace(sketch_of(narrowed(earlier.info, made.info)), at_bound=True)
        return made

    def _inferred(self, hop: Hop, operands: Sequence[Sketch], counts: bool = True) -> Info:
        """Applies the size rule. Estimates that contradict each other are taken as upper bounds."""
        if isinstance(hop.payload, Info):
            return hop.payload
        infos = [x.info for x in operands]
        with suppress(ScriptError):
            return _rule(hop, infos)
        self.misfits += counts
        with suppress(ScriptError):
            return _rule(hop, [*map(_as_a_bound, infos, hop.inputs)])
        shaped = [x for x in infos if x.kind is hop.info.kind and x.has_elements]
        return max(shaped, key=lambda x: x.elements, default=UNKNOWN)

    def _scalar(self, hop: Hop, operands: Sequence[Sketch], info: Info) -> Sketch:
        if info.value is None and (info.is_array or any(x.info.is_array for x in operands)):
            values = [x.array_scalar or x.value for x in operands]
            value = computed_scalar(hop.op, values)
            if info.is_array or value is not None:
                known = info if info.is_array else constant(value)
                return Sketch(
                    known, doubt=doubt_of(operands), array_scalar=value if info.is_array else None
                )
        elif info.value is None and any(x.sample is not None for x in operands):
            if counted := sized_by_data(hop.op, operands, info):
                return counted
            if found := found_elements(hop.op, operands, info, hop.span.focus):
                return Sketch(constant(found[0]), doubt=found[1])
        return scalar_result(hop.op, operands, info)

    def _estimated(self, hop: Hop, operands: Sequence[Sketch], info: Info) -> Sketch:
        with suppress(ScriptError):
            if not info.shape and (made := sized_by_data(hop.op, operands, info)):
                is_exact = all(x.is_whole and not x.doubt for x in operands if x.info.has_elements)
                return made if is_exact else self._from_a_sample(hop, made)
            if hop.op == "table" and (made := sized_by_data(hop.op, operands, info)):
                info, skew = made.info, made.skew
                return replace(_like_its_operands(hop, operands, info), skew=skew)
        if info.is_array and not info.shape and self.iterations:
            segment = segment_of(
                _with_infos(hop, [x.info for x in operands]), info, self.iterations
            )
            if segment and segment.shape:
                flag = f"--assume {self._given.place_of(hop.span)}:rows=N"
                text = (
                    f"each iteration gets an equal slice, so {hop.span.text()} is {segment.outline}"
                )
                self.notes[hop.span, f"{text}; set it with {flag}"] = None
                return Sketch(segment)
        return _like_its_operands(hop, operands, info)

    def _from_a_sample(self, hop: Hop, made: Sketch) -> Sketch:
        shown = (made.items or (made,))[0].info
        if shown.shape and not any(span == hop.span for span, _ in self.notes):
            text = f"{hop.span.text()} is about {shown.outline}, judging by a sample of the data"
            self._stated.estimates[hop.span] = hop.span, text
            self.notes[hop.span, text] = None
        return made

    def _read(self, hop: Hop, operands: Sequence[Sketch], made: Sketch) -> Sketch:
        read, note = self.files.read(operands, made.info, is_on_disk=hop.payload is not None)
        if note:
            self.notes[hop.span, note] = None
        if read.info.sparse and read.info.pattern is None:
            read = replace(read, info=read.info._replace(pattern=hop.span.focus))
        return self._stated.with_sparsity(hop, read, is_assigned=True) if self._given else read

    def _settled(self, hop: Hop, made: Sketch, operands: Sequence[Sketch]) -> Sketch:
        """Sets a size that is still unknown to its upper bound, or else reports it as unknown."""
        info = made.info
        if not made.at_bound:
            self._longest = max(self._longest, *extents(made)) if info.shape else self._longest
        elif max(extents(made)) > _WIDEST_BOUND * self._longest and any(
            x.number and x.doubt for x in operands
        ):
            sides = [UNKNOWN_SIZE if x > self._longest else Size.of(x) for x in extents(made)]
            info = resized(info, *sides)
            made = replace(made, info=info, sample=None)
        if not info.is_bounded:
            if not (made.is_noted or any(x.is_noted for x in operands)):
                self.unknowns[hop.span, self._unknown_size(hop, operands, info)] = None
            return made if made.is_noted else replace(made, is_noted=True)
        if not info.has_elements or info.shape:
            return made
        if operands:
            self.notes[hop.span, f"{hop.span.text()} {AT_ITS_BOUND}"] = None
        info = resized(info, Size.of(info.max_rows), Size.of(info.max_cols))
        return replace(made, info=info, at_bound=True)

    def _unknown_size(self, hop: Hop, operands: Sequence[Sketch], info: Info) -> str:
        place = self._given.place_of(hop.span) if hop.inputs else str(hop.payload).split("@")[0]
        sides = {"rows": info.rows, "cols": info.cols}
        flags = " ".join(f"--assume {place}:{k}=N" for k, x in sides.items() if x.high is None)
        is_nameable = place[0] != "_" and info.kind is not Kind.LIST
        hint = f"; set it with {flags}" * is_nameable
        path = operands[0].value if hop.op == "read" else None
        if isinstance(path, str) and "://" not in path and not os.path.exists(path):
            hint = f", as there is no file {path}{hint}"
        return f"the size of {hop.span.text()}{hint}"


def _are_of_the_right_kinds(hop: Hop, operands: Sequence[Sketch]) -> bool:
    try:
        catalog.operator(hop.op).admit([x.info for x in operands])
    except ScriptError:
        return False
    return True


def _with_infos(hop: Hop, infos: Sequence[Info]) -> Hop:
    pairs = zip(hop.inputs, infos, strict=True)
    inputs = [Hop(x.op, x.inputs, x.origin, info, x.payload) for x, info in pairs]
    return Hop(hop.op, tuple(inputs), hop.origin, hop.info, hop.payload)


def _rule(hop: Hop, infos: Sequence[Info]) -> Info:
    return make(hop.op, _with_infos(hop, infos).inputs, hop.origin).info


def _as_a_bound(info: Info, operand: Hop) -> Info:
    if info.has_elements and not info.is_array:
        return info._replace(rows=info.rows.or_fewer(), cols=info.cols.or_fewer())
    return info._replace(value=operand.info.value) if info.is_scalar else info


def _if_certain(operand: Sketch) -> Sketch:
    return operand.without_contents() if operand.doubt else operand


def _like_its_operands(hop: Hop, operands: Sequence[Sketch], info: Info) -> Sketch:
    """The sketch for `info`, marked as an upper bound if its size comes from an operand's upper
    bound."""
    made = sketch_of(info)
    if hop.info.shape:
        return made
    moves = catalog.operator(hop.op).variadic
    sides = {*extents(made)} - {1}
    made.at_bound = any(
        x.doubt >= Doubt.LONGEST and x.number in sides
        if x.info.is_scalar
        else x.at_bound and (moves or not sides.isdisjoint(extents(x)))
        for x in operands
    )
    return made
