"""One loop: its iterations in order, all at once as vectors, or shared among threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from foretell.backends.cpu.assembly import Variable
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.bindings import (
    Binding,
    Bindings,
    Form,
    Home,
    form_of,
    joined_forms,
    scalar_in,
    without,
)
from foretell.backends.cpu.loops.border import INITIAL_FUEL, Border
from foretell.backends.cpu.loops.code import Extent, LoopCode, Mark, UnsupportedError
from foretell.backends.cpu.loops.counting import Counting
from foretell.backends.cpu.loops.merging import merged_runs
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.ir.blocks import Block, Body, For, While
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.native_loops import changed_by

FUEL = "<fuel>"
"""The work that may still be done before signals are checked."""
_LEAST_WORK_OF_SHARED_ITERATIONS = 30_000
_ITERATIONS_FOR_A_THREAD = 4
_FUEL_FACTOR_FOR_A_BATCH = 8
"""A batch of shared iterations does this many times the usual work between checks for signals."""


class LoopHeads(NamedTuple):
    """What the head of each loop must allow for, as learned from earlier attempts."""

    forms: dict[tuple[Block, str], Form]
    moving: dict[Block, list[Home]]
    """For each loop, the homes whose buffers change between iterations."""


class WidenedError(Exception):
    """An iteration leaves a form that its loop's head lacks, so the code must be written again."""


class _Iteration(NamedTuple):
    work: float
    exit_count: int
    """The function's count of exits at the end of the iteration."""


class LoopWriter:
    def __init__(
        self,
        root: For | While,
        heads: LoopHeads,
        code: LoopCode,
        border: Border,
        write_body: Callable[[Body, Bindings], Bindings | None],
    ) -> None:
        self._root, self._heads, self._code, self._border = root, heads, code, border
        self._body = write_body
        self._counters: dict[Block, Number] = {}
        self._iterations: dict[Block, _Iteration] = {}

    def write(
        self, loop: For | While, bindings: Bindings, counting: Counting | None, start: str = "0"
    ) -> Bindings | None:
        """Returns the bindings after the loop, or None if every path through it exits."""
        if not (isinstance(loop, For) and counting):
            return self._in_order(loop, bindings, counting, start)
        code, bindings = self._code, without(bindings, loop.counter)
        if loop is not self._root and self._try_vectorizing(loop, bindings, counting):
            return bindings
        mark, exit_count = code.mark(), self._border.exit_count
        after = self._in_order(loop, bindings, counting, start)
        is_unchanged = after is not None and without(after, FUEL) == without(bindings, FUEL)
        iteration = self._iterations.pop(loop, None)
        if not (code.team and is_unchanged and iteration and iteration.exit_count == exit_count):
            return after
        if self._heads.moving[loop] or not (
            distance := self._distance(loop, counting, mark, iteration)
        ):
            return after
        touches = code.touches[mark.touches :]
        code.rewind(mark)
        after = self._shared(loop, bindings, counting, start, iteration.work, distance)
        code.touches += touches
        return after

    def _try_vectorizing(self, loop: For, bindings: Bindings, counting: Counting) -> bool:
        blocks = [block for _, block in merged_runs(loop.body)]
        if len(blocks) != 1 or not isinstance(block := blocks[0], CodeBlock):
            return False
        if not (block.stores and all(operand.info.dims for _, operand in block.stores)):
            return False
        from foretell.backends.cpu.loops.vectorizing import write_vectorized

        return write_vectorized(self._code, self._border, block, loop.counter, counting, bindings)

    def _distance(self, loop: For, counting: Counting, start: Mark, iteration: _Iteration) -> int:
        """The bytes between two iterations' writes. 0 unless threads can share them with gain."""
        code, most = self._code, self._code.most(counting.iterations)
        has_shared_nests = len(code.functions) > start.functions
        fewest = _ITERATIONS_FOR_A_THREAD * code.threads if has_shared_nests else 2
        is_long = (
            fewest <= most < INITIAL_FUEL**2
            and most * iteration.work >= _LEAST_WORK_OF_SHARED_ITERATIONS
        )
        touches = code.touches[start.touches :]
        if not (is_long and counting.ends and counting.step.is_constant and touches):
            return 0
        from foretell.backends.cpu.loops.shared_iterations import least_distance

        step = int(counting.step.samples[0])
        return least_distance(touches, self._counters[loop].register, step, most)

    def _shared(
        self,
        loop: For,
        bindings: Bindings,
        counting: Counting,
        start: str,
        work: float,
        distance: int,
    ) -> Bindings:
        from foretell.backends.cpu.loops.shared_iterations import shared_iteration

        code, border, before = self._code, self._border, self._code.mark().work
        most, exit_count = code.most(counting.iterations), border.exit_count
        batch = min(most, int(_FUEL_FACTOR_FOR_A_BATCH * INITIAL_FUEL / work) + code.threads)
        fuel = Variable("i64", scalar_in(bindings, FUEL).register)
        with code.loop(
            "batch", start, code.add(counting.iterations, batch - 1), batch, [fuel]
        ) as first:
            count = Extent(code.minimum(code.subtract(counting.iterations, first), batch), batch)
            with shared_iteration(code, first, count, work, distance) as iteration:
                self._iteration(loop, bindings, counting, iteration)
            if border.exit_count != exit_count:
                raise UnsupportedError
            code.work, code.metered_work = before[0] + most * work, before[1]
            if most * work >= INITIAL_FUEL:
                left = Number(Type.INTEGER, (fuel.register,), (0, 0))
                fuel.register = scalar_in(
                    {FUEL: border.consume_fuel(left, batch * work)}, FUEL
                ).register
                code.work, code.metered_work = before[0] + INITIAL_FUEL, before[1] + INITIAL_FUEL
        if loop is self._root:
            border.open_loops[-1] = loop, [counting.state[-1], *counting.state]
        return bindings | {FUEL: Binding(Number(Type.INTEGER, (fuel.register,), (0, 0)))}

    def _in_order(
        self, loop: For | While, bindings: Bindings, counting: Counting | None, start: str
    ) -> Bindings | None:
        code = self._code
        carried = sorted(changed_by(loop) | {FUEL})
        if isinstance(loop, For):
            bindings = without(bindings, loop.counter)

        def at_entry(name: str) -> tuple[Form | None, Form | None]:
            given = form_of(bindings.get(name))
            return given, self._heads.forms.get((loop, name), given)

        forms = joined_forms(carried, at_entry)
        firsts = {name: form.registers(code, bindings.get(name)) for name, form in forms.items()}
        before, (head, body, end) = code.block, code.labels("loop", "iteration", "endloop")
        code.jump(head)
        code.start_block(head)
        iteration, close_iteration = code.open_phi("i64", start, before)
        closers, at_head = {}, dict(bindings)
        for name, form in forms.items():
            phis = [code.open_phi(*x, before) for x in zip(form.types, firsts[name], strict=True)]
            at_head[name] = form.bound(code, [x for x, _ in phis], bindings.get(name))
            closers[name] = [close for _, close in phis]
        moving = {
            home: code.open_phi("ptr", self._border.homes.place(home, code.places), before)
            for home in self._heads.moving.get(loop, ())
        }
        code.places = code.places | {home: phi for home, (phi, _) in moving.items()}
        at_start = code.mark()

        progress = [
            Number(Type.INTEGER, (iteration,), (0, 0)),
            *(counting.state if counting else ()),
        ]
        self._border.open_loops.append((loop, progress))
        if isinstance(loop, While):
            tested = self._body(loop.test, at_head)
            if tested is None:
                self._border.open_loops.pop()
                return None
            at_head, goes_on = tested, numbers.boolean(code, scalar_in(tested, loop.condition))
        else:
            assert counting is not None
            goes_on = code.value(f"icmp slt i64 {iteration}, {counting.iterations}")
        code.branch(goes_on, body, end)
        code.start_block(body)
        places_at_end = code.places
        with code.scope():
            if after := self._iteration(loop, at_head, counting, iteration):
                wanted = joined_forms(carried, lambda x: (forms.get(x), form_of(after.get(x))))
                self._require_settled(loop, forms, wanted, at_start.places)
                after[FUEL] = self._fuel_after(loop, counting, scalar_in(after, FUEL), at_start)
                lasts = {name: x.registers(code, after.get(name)) for name, x in forms.items()}
                close_iteration(code.next_index(iteration))
                for name, registers in lasts.items():
                    for close, register in zip(closers[name], registers, strict=True):
                        close(register)
                for home, (_, close) in moving.items():
                    close(code.places[home])
                code.jump(head)
        code.start_block(end)
        code.places = places_at_end
        if loop is not self._root:  # whose iterations are reported at its end too
            self._border.open_loops.pop()
        return at_head

    def _iteration(
        self, loop: For | While, bindings: Bindings, counting: Counting | None, iteration: str
    ) -> Bindings | None:
        if isinstance(loop, While):
            return self._body(loop.body, without(bindings, loop.condition))
        assert counting is not None
        self._counters[loop] = counting.counter(self._code, iteration)
        counter = Binding(self._counters[loop])
        after = self._body(loop.body, bindings | {loop.counter: counter})
        return after and without(after, loop.counter)

    def _require_settled(
        self, loop: Block, forms: dict[str, Form], wanted: dict[str, Form], places: dict[Home, str]
    ) -> None:
        moving, now = self._heads.moving.setdefault(loop, []), self._code.places
        moved = [
            x for x in now if x not in moving and now[x] != self._border.homes.place(x, places)
        ]
        if moved or wanted != forms:
            self._heads.forms.update({(loop, name): form for name, form in wanted.items()})
            moving += moved
            raise WidenedError

    def _fuel_after(
        self, loop: Block, counting: Counting | None, fuel: Number, start: Mark
    ) -> Binding:
        """The fuel after an iteration. A provably short loop is counted by the loop around it."""
        code, (work, metered) = self._code, start.work
        iteration, measured = code.work - work + 1, code.metered_work - metered
        self._iterations[loop] = _Iteration(iteration, self._border.exit_count)
        if loop is self._root:
            self._border.iteration_work = iteration
        iterations = max(1, code.most(counting.iterations)) if counting else INITIAL_FUEL
        if iterations * iteration < INITIAL_FUEL:
            code.work, code.metered_work = (
                work + iterations * iteration,
                metered + iterations * measured,
            )
            return Binding(fuel)
        code.work, code.metered_work = work + INITIAL_FUEL, metered + INITIAL_FUEL
        return self._border.consume_fuel(fuel, iteration - measured)
