"""Interprets a program in the order of a run, with sketches in place of values."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace

from foretell.errors import ScriptError
from foretell.forecast.assumptions import Assumptions
from foretell.forecast.sketches.scalars import decision
from foretell.forecast.sketches.sketch import (
    NOTED,
    Doubt,
    Sketch,
    either,
    is_same,
    scalar,
    sketch_of,
)
from foretell.forecast.walk.calls import Callees
from foretell.forecast.walk.loops import walk_loop
from foretell.forecast.walk.periods import Stretch, share_taken
from foretell.forecast.walk.records import Frame, Visit, outline
from foretell.forecast.walk.state import Link, Walk
from foretell.ir.blocks import BasicBlock, Block, Body, Call, For, If, While
from foretell.ir.hops import DEFINED, LITERAL, VARIABLE, Hop
from foretell.ir.info import UNKNOWN, Info, matrix_info
from foretell.ir.program import Function, Program
from foretell.optimizer.comparisons import COMPARISONS
from foretell.support.recursion import recursive

_EFFORT_FOR_A_RULE = 6
_ELEMENTS_IN_AN_EFFORT = 1500
_TURN_WHEN_EQUAL = {*COMPARISONS, "pmin", "pmax", "%%"}
_EVALS = ("<eval>", "<evalList>")
_USE_FILES = ("read", "write")
_Variables = dict[str, Sketch]


def walked(
    program: Program, inputs: Mapping[str, Info], given: Assumptions, link: Link | None = None
) -> tuple[Frame, Walk]:
    walk, frame = Walk(given, link), Frame(program, program.main)
    walk.stack.append(frame)
    variables = {name: sketch_of(info) for name, info in inputs.items()}
    _Scope(walk, Callees(walk), frame, variables).body(program.main.body)
    return frame, walk


class _Scope:
    def __init__(self, walk: Walk, callees: Callees, frame: Frame, variables: _Variables) -> None:
        self.walk, self.frame, self.variables = walk, frame, variables
        self.sketches: dict[Hop, Sketch] = {}
        self.flags: _Variables = {}
        self.stretches: list[Stretch] = []
        self._callees = callees
        self._assigned: Mapping[str, Hop] = {}

    @recursive
    def body(self, body: Body) -> None:
        for block in body:
            if isinstance(block, BasicBlock):
                self._basic(block)
            elif isinstance(block, Call):
                arguments = [self.variables.get(x, NOTED) for x in block.arguments]
                function = self.frame.program.functions[block.function]
                results = self._call(block, self.frame.program, function, arguments)
                self.variables.update(zip(block.results, results, strict=False))
            elif isinstance(block, If):
                self._if(block)
            else:
                assert isinstance(block, For | While)
                walk_loop(self, block)

    def _basic(self, block: BasicBlock) -> None:
        walk, sketches, fits = self.walk, dict[Hop, Sketch](), True
        for hop in block.hops:
            if hop.op == VARIABLE:
                operands = [self.variables[hop.payload]] if hop.payload in self.variables else []
            elif hop.op == DEFINED:
                sketches[hop] = scalar(hop.payload in self.variables, Doubt.SAMPLED)
                continue
            else:
                operands = [sketches[x] for x in hop.inputs]
            last = walk.last.get(hop)
            is_as_before = (
                last and len(last[0]) == len(operands) and all(map(operator.is_, last[0], operands))
            )
            if last is None or not is_as_before or hop.op in _EVALS or hop.op in _USE_FILES:
                last = walk.last[hop] = self._sketched(block, hop, operands, last and last[1])
            sketches[hop], fits = last[1], fits and last[2]
            walk.stops |= hop.op == "stop"
        walk.effort += len(sketches)
        self.variables.update({name: sketches[hop] for name, hop in block.assigned.items()})
        self.sketches, self._assigned = sketches, block.assigned
        visits = self.frame.visits[block]
        sizes = tuple([outline(x.info) for x in sketches.values() if not x.info.is_scalar])
        if sizes not in visits:
            walk.size_changes += bool(visits)
            visits[sizes] = Visit(sketches, fits)
        visits[sizes].weight += walk.weight

    def _sketched(
        self, block: BasicBlock, hop: Hop, operands: list[Sketch], last: Sketch | None
    ) -> tuple[list[Sketch], Sketch, bool]:
        walk, sketcher = self.walk, self.walk.sketcher
        misfits = sketcher.misfits
        if hop.op == LITERAL:
            return operands, Sketch(hop.info), True
        if hop.op == VARIABLE:
            return operands, sketcher.of_variable(hop, operands[0] if operands else None), True
        if hop.op in _EVALS:
            return operands, self._eval(block, hop, *operands), True
        is_assigned = bool(walk.given) and hop in block.assigned.values()
        made = sketcher.of_operation(hop, operands, is_assigned)
        elements = max(
            (x.sample.size for x in (made, *operands) if x.sample is not None), default=0
        )
        walk.effort += _EFFORT_FOR_A_RULE + (
            elements and _EFFORT_FOR_A_RULE + elements // _ELEMENTS_IN_AN_EFFORT
        )
        if hop.op in _TURN_WHEN_EQUAL and len(operands) == 2:
            a, b = (x.number for x in operands)
            if a is not None and b is not None and (made.value is not None):
                walk.margins[hop] = a - b
        elif hop.op in ("<index>", "<cell>"):
            source = operands[0]
            walk.lookups += source.is_list or (source.is_whole and source.doubt < Doubt.GUESSED)
        # Reuse an equal sketch, so that the hops which read it need not be sketched again.
        if last and made.sample is None and made.is_noted == last.is_noted and is_same(made, last):
            made = last
        return operands, made, sketcher.misfits == misfits

    def _if(self, branch: If) -> None:
        walk, shares = self.walk, self.frame.branches[branch]
        condition = self.variables.get(branch.condition, NOTED)
        holds = branch.known if branch.known is not None else decision(condition)
        share = self._share(branch, holds is not None and not condition.doubt)
        if share in (0, 1) or (share is None and holds is None and branch.is_rare):
            holds, share, condition = bool(share), None, NOTED
        stopped, weight = walk.stops, walk.weight
        if holds is not None and share is None:
            before = self._saved(branch)
            if self._stops_in(branch.bodies[not holds]) and condition.doubt:
                self._restore(before)  # a check that an estimate fails is taken to pass
                holds = not holds
                self._stops_in(branch.bodies[not holds])
            share = float(holds)
        else:
            share = self._both(branch, share, holds)
        walk.stops |= stopped
        if share is None:
            shares.undecided += weight
        else:
            shares.then += weight * share
            shares.otherwise += weight * (1 - share)

    def _share(self, branch: If, is_certain: bool) -> float | None:
        """The share of runs in which the condition holds, if it is assumed or follows from a
        counter."""
        if branch.known is not None:
            return None
        stated = self.walk.given.find("taken", branch.span)
        if stated and not (stated.learned and is_certain and not self.stretches):
            self.walk.sketcher.notes[branch.span, stated.described()] = None
            return stated.value
        condition = self._assigned.get(branch.condition)
        for stretch in reversed(self.stretches if condition else ()):
            if condition and (share := share_taken(condition, self.sketches, stretch)) is not None:
                self.walk.effort += min(len(stretch.offsets), 300)
                return share
        return None

    def _both(self, branch: If, share: float | None, holds: bool | None) -> float | None:
        """Walks both arms, and continues from the one that `holds` names, or else from their
        join."""
        walk, before, weight = self.walk, self._saved(branch), self.walk.weight
        ends, stops = [], []
        walk.undecided_branches += 1
        for body, part in zip(
            branch.bodies, (share, None if share is None else 1 - share), strict=True
        ):
            self._restore(before)
            walk.weight = weight * (1 if part is None else part)
            stops.append(self._stops_in(body))
            ends.append(self._saved(branch))
        walk.undecided_branches -= 1
        walk.weight, walk.stops = weight, all(stops)
        if stops[0] != stops[1]:
            holds, share = stops[1], float(stops[1])
        if holds is not None:
            self._restore(ends[not holds])
            return share
        for name, first in ends[0].items():
            second = ends[1][name]
            if first and second:
                self.variables[name] = self._joined(name, first, second, before[name])
            elif first:
                self.variables[name] = first
        return share

    def _joined(self, name: str, first: Sketch, second: Sketch, before: Sketch | None) -> Sketch:
        """Joins a variable's sketches from two arms. A flag or counter that ends a loop keeps the
        value with which the loop continues."""
        if first.info.uniform != second.info.uniform and before not in (first, second):
            made = second if first.info.uniform else first
            if made.info.shape and first.info.shape != second.info.shape:
                return made  # the other only stands in for a result that could not be had
        is_flag = name in self.flags or name in self.frame.loop_flags
        if not (is_flag and first.info.is_scalar) or is_same(first, second):
            return either(first, second)
        known = [x for x in (first, second) if decision(x) is not None]
        earlier = [x.value for x in (self.flags.get(name), before) if x]
        kept = next((x for value in earlier for x in known if x.value == value), None)
        if kept is None and len(known) == 2 and type(first.value) is type(second.value):
            kept = min(known, key=lambda x: x.value)
        return either(first, second) if kept is None else kept.doubted(Doubt.LONGEST)

    def _stops_in(self, body: Body) -> bool:
        self.walk.stops = False
        self.body(body)
        return self.walk.stops

    def _saved(self, branch: If) -> dict[str, Sketch | None]:
        return {name: self.variables.get(name) for name in branch.usage.writes}

    def _restore(self, saved: Mapping[str, Sketch | None]) -> None:
        for name, sketch in saved.items():
            if sketch is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = sketch

    def _call(
        self, caller: Block, program: Program, function: Function, arguments: Sequence[Sketch]
    ) -> Sequence[Sketch]:
        walk, unknown = self.walk, [NOTED] * len(function.results)
        callee = self._callees.find(caller, program, function, arguments)
        if callee is None:
            walk.stops = True
            return unknown
        frame = callee.frame
        self.frame.callees[caller][frame] += walk.weight
        if not callee.is_walked:
            variables = dict(zip(function.parameters, arguments, strict=True))
            stopped = walk.stops
            walk.stack.append(frame)
            frame.stops = _Scope(walk, self._callees, frame, variables)._stops_in(function.body)
            walk.stack.pop()
            walk.stops = stopped
            frame.results = [variables.get(name, NOTED) for name in function.results]
        walk.stops |= frame.stops
        return frame.results or unknown

    def _eval(
        self, block: BasicBlock, hop: Hop, name: Sketch, arguments: Sketch, scope: Sketch
    ) -> Sketch:
        if len(arguments.items) == 1 and arguments.items[0].is_list and not arguments.names:
            arguments = arguments.items[0]
        link, labels = self.walk.link, arguments.names or (None,) * len(arguments.items)
        try:
            is_known = link and name.value is not None and arguments.is_list
            program = link(scope.value, name.value, labels, hop.span) if link and is_known else None
        except ScriptError:
            program = None
        if program is None or len(labels) != len(arguments.items):
            if not (name.is_noted or arguments.is_noted):
                self.walk.sketcher.unknowns[hop.span, f"what {hop.span.text()} calls"] = None
            return NOTED
        (results,) = self._call(block, program, program.main, arguments.items)
        return results if hop.op == "<evalList>" or not results.is_list else _first_result(results)


def _first_result(results: Sketch) -> Sketch:
    """The first result as `eval` returns it: a number or a frame becomes a matrix."""
    first = results.items[0] if results.items else Sketch(matrix_info(0, 0))
    if first.info.is_number:
        return Sketch(matrix_info(1, 1))
    if first.info.is_frame:
        return replace(first, info=matrix_info(first.info.rows, first.info.cols), sample=None)
    return first if first.info != UNKNOWN else NOTED
