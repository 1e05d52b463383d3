"""Finds the frame that records a call, and cuts off endless recursions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.forecast.assumptions import DEEPEST_RECURSION
from foretell.forecast.sketches.sketch import Sketch
from foretell.forecast.walk.records import Frame, outline
from foretell.forecast.walk.state import Walk
from foretell.ir.blocks import Block
from foretell.ir.program import Function, Program

_DEEPEST_IN_DOUBT = 40
"""Below an undecided branch, a recursion that is deeper than this is taken to have no limit."""
_MOST_FRAMES_BY_VALUE = 200


class Callee(NamedTuple):
    frame: Frame
    is_walked: bool
    """Whether the function has been walked, or is being walked, for such arguments."""


class Callees:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._recursions: dict[Frame, dict[object, Frame]] = {}
        self._endless: set[Frame] = set()
        """Both tables are keyed by the frame of a recursion's outermost call."""
        self._arguments: dict[Frame, object] = {}

    def find(
        self, caller: Block, program: Program, function: Function, arguments: Sequence[Sketch]
    ) -> Callee | None:
        """None for a call that is deeper than the assumed depth of its recursion."""
        walk, sizes = self._walk, tuple([outline(x.info) for x in arguments])
        active = [x for x in walk.stack[1:] if x.function.span == function.span]
        if active:
            return self._deeper(Frame(program, function), arguments, sizes, active)
        earlier = (x for x in walk.stack[-1].callees.get(caller, ()) if x.function is function)
        frame = next(earlier, None) or Frame(program, function)
        is_walked = walk.effort > walk.most_effort and self._arguments.get(frame) == sizes
        self._arguments[frame] = sizes
        return Callee(frame, is_walked)

    def _deeper(
        self,
        new: Frame,
        arguments: Sequence[Sketch],
        sizes: object,
        active: list[Frame],
    ) -> Callee | None:
        walk, depth, outermost = self._walk, len(active), active[0]
        stated = walk.given.find("depth", new.function.span)
        if stated:
            walk.sketcher.notes[new.function.span, stated.described()] = None
            if depth >= stated.value:
                return None
        frames = self._recursions.setdefault(outermost, {})
        by_depth = depth, sizes
        by_value = bool(stated) and depth, sizes, tuple([x.value for x in arguments]), None
        is_many = len(frames) > _MOST_FRAMES_BY_VALUE or walk.effort > walk.most_effort
        if found := frames.get(by_value) or (frames.get(by_depth) if is_many else None):
            self._endless.update([outermost] * (found in active))
            return Callee(found, is_walked=True)
        deepest = _DEEPEST_IN_DOUBT if walk.undecided_branches >= depth else DEEPEST_RECURSION
        if not stated and (depth >= deepest or outermost in self._endless):
            self._endless.add(outermost)
            return Callee(active[-1], is_walked=True)
        frames[by_value] = new
        frames.setdefault(by_depth, new)
        return Callee(new, is_walked=False)
