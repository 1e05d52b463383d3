"""The blocks of a nest, and its branches. Where paths meet, each variable gets a common form."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.bindings import (
    Binding,
    Bindings,
    Home,
    form_of,
    joined_forms,
    scalar_in,
    without,
)
from foretell.backends.cpu.loops.border import INITIAL_FUEL, Border
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.counting import LARGEST_BOUND, Counting, counting_of
from foretell.backends.cpu.loops.frame import PAGE, Entry, NativeSource
from foretell.backends.cpu.loops.looping import FUEL, LoopHeads, LoopWriter, WidenedError
from foretell.backends.cpu.loops.merging import merged_runs
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.straight_line import BlockWriter
from foretell.ir.blocks import Block, Body, For, If, While
from foretell.ir.info import INTEGER
from foretell.ops.language.loops import LoopRange
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.native_loops import records_lineage
from foretell.support.recursion import recursive

_REFUELLED = {FUEL: Binding(numbers.constant(INITIAL_FUEL))}


def generate(
    loop: For | While,
    entry: Mapping[str, Entry],
    counted: LoopRange | None,
    width: int,
    may_guess: bool = True,
    threads: int = 1,
) -> NativeSource | None:
    """`entry` describes the variables that the loop uses, with scalars' values as samples."""
    if records_lineage(loop):
        entry = {**entry, PAGE: Entry(INTEGER)}

    def write(heads: LoopHeads) -> NativeSource:
        code = LoopCode(width, may_guess, threads)
        return NestWriter(loop, heads, code, Border(code, loop)).write(entry, counted)

    return until_settled(write)


def until_settled(write: Callable[[LoopHeads], NativeSource]) -> NativeSource | None:
    heads = LoopHeads({}, {})
    while True:
        try:
            return write(heads)
        except WidenedError:
            continue
        except UnsupportedError:
            return None


class NestWriter:
    def __init__(self, root: For | While, heads: LoopHeads, code: LoopCode, border: Border) -> None:
        self._root = root
        self._heads = heads
        self._code = code
        self._border = border
        self._open_branches = 0
        self._loops = LoopWriter(root, heads, code, border, self._body)

    def write(self, entry: Mapping[str, Entry], counted: LoopRange | None) -> NativeSource:
        border = self._border
        is_planned = counted is not None and counted.iterations == self._root.iterations.times
        counting = counted and self._counting(counted, is_planned=is_planned)
        start = border.input("i64") if counted else "0"
        # One function then serves the first entry and those after a side exit.
        at_head = {name: x for (loop, name), x in self._heads.forms.items() if loop is self._root}
        either = {name for name, form in at_head.items() if form.content is Type.EITHER}
        bindings = border.enter(entry, either) | _REFUELLED
        native = self._finish(self._loops.write(self._root, bindings, counting, start))
        return native._replace(counted=counted if is_planned else None)

    def _counting(self, counted: LoopRange, *, is_planned: bool) -> Counting:
        """The root's range. One that the plan knows bounds the counter, which saves checks."""
        first, step = (self._border.number(x) for x in (counted.first, counted.step))
        iterations, ends = self._border.input("i64"), (-2 * LARGEST_BOUND, 2 * LARGEST_BOUND)
        if is_planned:
            first, step = numbers.constant(counted.first), numbers.constant(counted.step)
            last = counted.first + counted.step * (counted.iterations - 1)
            ends = int(min(counted.first, last)), int(max(counted.first, last))
            self._code.assume_at_most(iterations, counted.iterations)
        return Counting(first, step, iterations, ends if first.type is Type.INTEGER else None)

    def write_once(self, bindings: Bindings) -> NativeSource:
        """The root's body, with no loop around it."""
        after = self._body(self._root.body, bindings | _REFUELLED)
        self._border.iteration_work = self._code.work
        return self._finish(after)

    def _finish(self, after: Bindings | None) -> NativeSource:
        if after is None:
            raise UnsupportedError
        self._border.leave(None, after)
        return self._border.finish()

    # Blocks. Each returns the bindings after it, or None if every path through it exits.

    @recursive
    def _body(self, body: Body, bindings: Bindings) -> Bindings | None:
        for first, block in merged_runs(body):
            mark, depths = self._code.mark(), (len(self._border.open_loops), self._open_branches)
            try:
                after = self._block(first, block, bindings)
            except UnsupportedError:
                del self._border.open_loops[depths[0] :]
                self._open_branches = depths[1]
                if not self._open_branches:
                    raise
                self._code.rewind(mark)
                self._border.leave(first, bindings)
                return None
            if after is None:
                return None
            bindings = after
        return bindings

    def _block(self, first: Block, block: Block, bindings: Bindings) -> Bindings | None:
        code = self._code
        code.begin_step(lambda: self._border.leave(first, bindings))
        after: Bindings | None
        match block:
            case CodeBlock():
                after = BlockWriter(code, self._border, block, bindings).write()
                code.end_step()
                after = self._metered(after)
            case If():
                after = self._if(block, bindings)
            case While():
                after = self._loops.write(block, bindings, None)
            case For(parallel=None):
                counting = counting_of(code, [scalar_in(bindings, x) for x in block.bounds])
                code.end_step()
                after = self._loops.write(block, without(bindings, *block.bounds), counting)
            case _:
                raise UnsupportedError
        return after and without(after, *block.dead)

    def _metered(self, bindings: Bindings) -> Bindings:
        fuel: Index = scalar_in(bindings, FUEL).register
        for work in self._code.meters:
            fuel = self._code.subtract(fuel, work)
        spent = {FUEL: Binding(Number(Type.INTEGER, (str(fuel),), (0, 0)))}
        return bindings | spent if self._code.meters else bindings

    def _if(self, branch: If, bindings: Bindings) -> Bindings | None:
        code = self._code
        *labels, end = code.labels("then", "else", "endif")
        code.branch(numbers.boolean(code, scalar_in(bindings, branch.condition)), *labels)
        self._open_branches += 1
        arms: dict[str, Bindings] = {}
        before, places = code.places, {}
        for label, body in zip(labels, branch.bodies, strict=True):
            code.start_block(label)
            with code.scope():
                code.places = before
                after = self._body(body, without(bindings, branch.condition))
            if after is not None:
                places[f"{label}.end"] = code.places
                arms[f"{label}.end"] = without(after, *branch.dead)
                code.jump(f"{label}.end")
        self._open_branches -= 1
        if not arms:
            return None

        one, other = (list(arms.values())[at] for at in (0, -1))
        differing = [name for name in one | other if one.get(name) != other.get(name)]
        forms = joined_forms(differing, lambda x: (form_of(one.get(x)), form_of(other.get(x))))
        incoming: dict[str, dict[str, tuple[str, ...]]] = {}
        for label, arm in arms.items():
            code.start_block(label)
            incoming[label] = {x: form.registers(code, arm.get(x)) for x, form in forms.items()}
            code.jump(end)
        code.start_block(end)
        merged, code.places = dict(one), self._joined_places(places)
        for name, form in forms.items():
            phis = []
            for at, kind in enumerate(form.types):
                sources = ", ".join(f"[{x[name][at]}, %{label}]" for label, x in incoming.items())
                phis.append(code.value(f"phi {kind} {sources}"))
            merged[name] = form.bound(code, phis, one.get(name))
        return merged

    def _joined_places(self, arms: Mapping[str, dict[Home, str]]) -> dict[Home, str]:
        places = {}
        for home in dict.fromkeys(home for arm in arms.values() for home in arm):
            found = {label: self._border.homes.place(home, arm) for label, arm in arms.items()}
            sources = ", ".join(f"[{place}, %{label}]" for label, place in found.items())
            first, *others = dict.fromkeys(found.values())
            places[home] = self._code.value(f"phi ptr {sources}") if others else first
        return places
