"""Loops and branches. Where paths meet, each variable gets a form that suits them all."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.arithmetic import TRUE
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Form, Home, form_of, joined
from foretell.backends.cpu.loops.border import FULL_TANK, Border
from foretell.backends.cpu.loops.code import LoopCode, Mark, UnsupportedError
from foretell.backends.cpu.loops.counting import LARGEST_BOUND, Counting, counting_of
from foretell.backends.cpu.loops.frame import Entry, NativeSource
from foretell.backends.cpu.loops.merging import merged_runs
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.straight_line import BlockWriter
from foretell.ir.blocks import Block, Body, For, If, While
from foretell.ops.language.loops import LoopRange
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.native_loops import changed_by

_FUEL = "<fuel>"
"""The work that may still be done before signals are checked."""
_FULL_TANK = {_FUEL: Binding(numbers.constant(FULL_TANK))}


class Learned(NamedTuple):
    """What the heads of loops must allow."""

    forms: dict[tuple[Block, str], Form]
    moving: dict[Block, list[Home]]
    """The homes that have other memory in some trips."""


class _WidenedError(Exception):
    """A loop's head allows less than a trip leaves, so the function must be written again."""


def generate(
    loop: For | While,
    entry: Mapping[str, Entry],
    counted: LoopRange | None,
    width: int,
    may_guess: bool = True,
    shares: bool = False,
) -> NativeSource | None:
    """`entry` describes the variables that the loop uses, with scalars' values as samples."""

    def write(learned: Learned) -> NativeSource:
        code = LoopCode(width, may_guess)
        return NestWriter(loop, learned, code, Border(code, loop, shares=shares)).write(
            entry, counted
        )

    return until_settled(write)


def until_settled(write: Callable[[Learned], NativeSource]) -> NativeSource | None:
    learned = Learned({}, {})
    while True:
        try:
            return write(learned)
        except _WidenedError:
            continue
        except UnsupportedError:
            return None


class NestWriter:
    def __init__(self, root: For | While, learned: Learned, code: LoopCode, border: Border) -> None:
        self._root = root
        self._learned = learned
        self._code = code
        self._border = border
        self._open_branches = 0

    def write(self, entry: Mapping[str, Entry], counted: LoopRange | None) -> NativeSource:
        border = self._border
        is_planned = counted is not None and counted.trips == self._root.trips.times
        counting = counted and self._counting(counted, is_planned=is_planned)
        start = border.input("i64") if counted else "0"
        # One function then serves the first entry and those after a side exit.
        heads = {name: x for (loop, name), x in self._learned.forms.items() if loop is self._root}
        either = {name for name, form in heads.items() if form.content is Type.EITHER}
        bindings = border.enter(entry, either) | _FULL_TANK
        native = self._finish(self._loop(self._root, bindings, counting, start))
        return native._replace(counted=counted if is_planned else None)

    def _counting(self, counted: LoopRange, *, is_planned: bool) -> Counting:
        """Of the root. A range that the plan knows bounds the counter, and so spares its checks."""
        first, step = (self._border.number(x) for x in (counted.first, counted.step))
        trips, ends = self._border.input("i64"), (-2 * LARGEST_BOUND, 2 * LARGEST_BOUND)
        if is_planned:
            first, step = numbers.constant(counted.first), numbers.constant(counted.step)
            last = counted.first + counted.step * (counted.trips - 1)
            ends = int(min(counted.first, last)), int(max(counted.first, last))
        return Counting(first, step, trips, ends if first.type is Type.INTEGER else None)

    def write_once(self, bindings: Bindings) -> NativeSource:
        """The root's body, with no loop around it."""
        after = self._body(self._root.body, bindings | _FULL_TANK)
        self._border.trip_work = self._code.work
        return self._finish(after)

    def _finish(self, after: Bindings | None) -> NativeSource:
        if after is None:
            raise UnsupportedError
        self._border.leave(None, after)
        return self._border.finish()

    # Blocks. Each gives the bindings after it, or None if every path through it has left.

    def _body(self, body: Body, bindings: Bindings) -> Bindings | None:
        for first, block in merged_runs(body):
            mark, depths = self._code.mark(), (len(self._border.under_way), self._open_branches)
            try:
                after = self._block(first, block, bindings)
            except UnsupportedError:
                del self._border.under_way[depths[0] :]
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
                after = self._loop(block, bindings, None)
            case For(parallel=None):
                counting = counting_of(code, [_scalar(bindings, x) for x in block.bounds])
                code.end_step()
                after = self._for(block, _without(bindings, *block.bounds), counting)
            case _:
                raise UnsupportedError
        return after and _without(after, *block.dead)

    def _metered(self, bindings: Bindings) -> Bindings:
        fuel: Index = _scalar(bindings, _FUEL).register
        for work in self._code.meters:
            fuel = self._code.subtract(fuel, work)
        spent = {_FUEL: Binding(Number(Type.INTEGER, (str(fuel),), (0, 0)))}
        return bindings | spent if self._code.meters else bindings

    def _for(self, loop: For, bindings: Bindings, counting: Counting) -> Bindings | None:
        (_, block), *others = [*merged_runs(loop.body)] or [(loop, loop)]
        if not others and isinstance(block, CodeBlock) and _sets_only_arrays(block):
            from foretell.backends.cpu.loops.all_trips import written_at_once

            if written_at_once(self._code, self._border, block, loop.counter, counting, bindings):
                return _without(bindings, loop.counter)
        return self._loop(loop, bindings, counting)

    def _if(self, branch: If, bindings: Bindings) -> Bindings | None:
        code = self._code
        *labels, end = code.labels("then", "else", "endif")
        code.branch(numbers.boolean(code, _scalar(bindings, branch.condition)), *labels)
        self._open_branches += 1
        arms: dict[str, Bindings] = {}
        before, places = code.places, {}
        for label, body in zip(labels, branch.bodies, strict=True):
            code.start_block(label)
            with code.scope():
                code.places = before
                after = self._body(body, _without(bindings, branch.condition))
            if after is not None:
                places[f"{label}.end"] = code.places
                arms[f"{label}.end"] = _without(after, *branch.dead)
                code.jump(f"{label}.end")
        self._open_branches -= 1
        if not arms:
            return None

        one, other = (list(arms.values())[at] for at in (0, -1))
        differing = [name for name in one | other if one.get(name) != other.get(name)]
        forms = _joined_forms(differing, lambda x: (form_of(one.get(x)), form_of(other.get(x))))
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

    def _loop(
        self, loop: For | While, bindings: Bindings, counting: Counting | None, start: str = "0"
    ) -> Bindings | None:
        code = self._code
        carried = sorted(changed_by(loop) | {_FUEL})
        if isinstance(loop, For):
            bindings = _without(bindings, loop.counter)

        def at_entry(name: str) -> tuple[Form | None, Form | None]:
            given = form_of(bindings.get(name))
            return given, self._learned.forms.get((loop, name), given)

        forms = _joined_forms(carried, at_entry)
        firsts = {name: form.registers(code, bindings.get(name)) for name, form in forms.items()}
        before, (head, body, end) = code.block, code.labels("loop", "trip", "endloop")
        code.jump(head)
        code.start_block(head)
        trip, close_trip = code.open_phi("i64", start, before)
        closers, at_head = {}, dict(bindings)
        for name, form in forms.items():
            phis = [code.open_phi(*x, before) for x in zip(form.types, firsts[name], strict=True)]
            at_head[name] = form.bound(code, [x for x, _ in phis], bindings.get(name))
            closers[name] = [close for _, close in phis]
        moving = {
            home: code.open_phi("ptr", self._border.homes.place(home, code.places), before)
            for home in self._learned.moving.get(loop, ())
        }
        code.places = code.places | {home: phi for home, (phi, _) in moving.items()}
        at_start = code.mark()

        progress = [Number(Type.INTEGER, (trip,), (0, 0)), *(counting.state if counting else ())]
        self._border.under_way.append((loop, progress))
        if isinstance(loop, While):
            tested = self._body(loop.test, at_head)
            if tested is None:
                self._border.under_way.pop()
                return None
            at_head, goes_on = tested, numbers.boolean(code, _scalar(tested, loop.condition))
        else:
            assert counting is not None
            goes_on = code.value(f"icmp slt i64 {trip}, {counting.trips}")
        code.branch(goes_on, body, end)
        code.start_block(body)
        places_at_end = code.places
        with code.scope():
            if after := self._trip(loop, at_head, counting, trip):
                wanted = _joined_forms(carried, lambda x: (forms.get(x), form_of(after.get(x))))
                self._require_settled(loop, forms, wanted, at_start.places)
                after[_FUEL] = self._fuel_after(loop, counting, _scalar(after, _FUEL), at_start)
                lasts = {name: x.registers(code, after.get(name)) for name, x in forms.items()}
                close_trip(code.next_index(trip))
                for name, registers in lasts.items():
                    for close, register in zip(closers[name], registers, strict=True):
                        close(register)
                for home, (_, close) in moving.items():
                    close(code.places[home])
                code.jump(head)
        code.start_block(end)
        code.places = places_at_end
        if loop is not self._root:  # whose trips are reported at its end too
            self._border.under_way.pop()
        return at_head

    def _trip(
        self, loop: For | While, bindings: Bindings, counting: Counting | None, trip: str
    ) -> Bindings | None:
        if isinstance(loop, While):
            return self._body(loop.body, _without(bindings, loop.condition))
        assert counting is not None
        counter = Binding(counting.counter(self._code, trip))
        after = self._body(loop.body, bindings | {loop.counter: counter})
        return after and _without(after, loop.counter)

    def _require_settled(
        self, loop: Block, forms: dict[str, Form], wanted: dict[str, Form], places: dict[Home, str]
    ) -> None:
        moving, now = self._learned.moving.setdefault(loop, []), self._code.places
        moved = [
            x for x in now if x not in moving and now[x] != self._border.homes.place(x, places)
        ]
        if moved or wanted != forms:
            self._learned.forms.update({(loop, name): form for name, form in wanted.items()})
            moving += moved
            raise _WidenedError

    def _fuel_after(
        self, loop: Block, counting: Counting | None, fuel: Number, start: Mark
    ) -> Binding:
        """A loop that is certain to be brief leaves it to the one around it to count its work."""
        code, (work, metered) = self._code, start.work
        trip, measured = code.work - work + 1, code.metered_work - metered
        if loop is self._root:
            self._border.trip_work = trip
        if counting and (trips := max(1, code.most(counting.trips))) * trip < FULL_TANK:
            code.work, code.metered_work = work + trips * trip, metered + trips * measured
            return Binding(fuel)
        code.work, code.metered_work = work + FULL_TANK, metered + FULL_TANK
        return self._border.burn(fuel, trip - measured)


def _sets_only_arrays(block: CodeBlock) -> bool:
    return bool(block.stores) and all(operand.info.dims for _, operand in block.stores)


def _joined_forms(
    names: Sequence[str], pair: Callable[[str], tuple[Form | None, Form | None]]
) -> dict[str, Form]:
    return {name: form for name in names if (form := joined(*pair(name)))}


def _without(bindings: Bindings, *names: str) -> Bindings:
    return {name: binding for name, binding in bindings.items() if name not in names}


def _scalar(bindings: Bindings, name: str) -> Number:
    """A condition or a bound, which the block before has set."""
    binding = bindings.get(name)
    if binding is None or binding.defined != TRUE or not isinstance(binding.value, Number):
        raise UnsupportedError
    return binding.value
