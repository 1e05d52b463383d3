"""The hooks that rewritten code calls for each statement, operator, call, condition and loop."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import repeat
from math import prod
from time import perf_counter
from types import CodeType
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.hooks.callees import Callees
from foretell.frontends.scripts.dry_run.hooks.indexing import Indexed
from foretell.frontends.scripts.dry_run.hooks.libraries import Libraries
from foretell.frontends.scripts.dry_run.hooks.overhead import time_hooks
from foretell.frontends.scripts.dry_run.loops.iterators import generators_in, items_left
from foretell.frontends.scripts.dry_run.loops.limits import Limit
from foretell.frontends.scripts.dry_run.loops.loop import Loop
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.source.syntax import Condition
from foretell.frontends.scripts.dry_run.values.calls import Call
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray, FakeObject
from foretell.frontends.scripts.dry_run.values.variables import Variable

_NAMES = (
    "enter", "importing", "imported", "operate", "indexed", "truth", "periodic", "limit", "loop",
    "collect",
)  # fmt: skip
_OPERATORS = vars(operator)
_PLAIN = frozenset((
    int, float, bool, complex, str, bytes, list, tuple, dict, set, range, type(None),
    *np.sctypeDict.values(),
))  # fmt: skip
_REAL_NUMBERS = (int, float, np.integer, np.floating)
_ELIDING = {
    **dict.fromkeys(("add", "mul", "and_", "or_", "xor"), 2),
    **dict.fromkeys(("sub", "truediv", "floordiv", "lshift", "rshift", "pow", "neg", "invert"), 1),
}
"""For each operator, how many leading operands NumPy may overwrite if they are temporaries."""
_INCLUSIVE = {True: ("le", "ge"), False: ("lt", "gt")}
_NO_ITERABLE: Any = object()


def _references(operands: list[Any], at: int) -> int:
    return sys.getrefcount(operands[at])


_REFERENCES_TO_A_TEMPORARY = _references([object()], 0)


class _Endless:
    """The iterations of a `while` loop that runs without sampling."""

    is_over = False

    def __iter__(self) -> Iterator[None]:
        return iter(int, 1)  # type: ignore[arg-type]


class Hooks:
    def __init__(self, run: Run, simulator: Simulator) -> None:
        self._run, self._ledger, self._simulator = run, run.ledger, simulator
        self._loops: list[Loop] = []
        self.libraries = Libraries(run, simulator, self._loops)
        self.callees = Callees(run, simulator, self.libraries)
        self._seen: set[CodeType] = set()
        self._is_driven = 0
        """The number of `for` loops that are taking items from one of the user's generators."""
        self._imports: list[tuple[float, float]] = []
        self.uses_packages, self.seconds_for_numpy = False, 0.0
        hooks = {name: getattr(self, name) for name in _NAMES}
        others = {"start": run.ledger.start, "leave": run.ledger.return_to}
        vars(run.hooks).update(hooks, **others, callee=self.callees.resolved)
        time_hooks(run)

    def enter(self) -> int:
        if (frame := sys._getframe(1)).f_code not in self._seen:
            self._seen.add(frame.f_code)
            self.callees.compiling.note_first_call(frame)
        return self._ledger.current

    def importing(self, packages: tuple[str, ...]) -> None:
        if not self.uses_packages and any(x not in sys.stdlib_module_names for x in packages):
            self.uses_packages = True
            self._ledger.seconds[self._ledger.current] += self.seconds_for_numpy
        self._ledger.pause()
        self._imports.append((perf_counter(), self._run.memory.process.resident()))
        self._run.importing_since = self._imports[-1][0]
        self._ledger.resume()

    def imported(self) -> None:
        self._ledger.pause()
        run, (_, resident) = self._run, self._imports.pop()
        if run.importing_since is not None:  # else it was the user's own module
            run.import_seconds += perf_counter() - run.importing_since
            run.library_bytes += run.memory.process.resident() - resident
        run.importing_since = None
        self._ledger.resume()

    def operate(self, name: str, temporary: tuple[int, ...], operands: list[Any]) -> Any:
        """Applies an operator. The operands come in a list, so that NumPy can recognize
        temporaries."""
        function, left, right = _OPERATORS[name], type(operands[0]), type(operands[-1])
        if left in _PLAIN and right in _PLAIN:
            return function(*operands)
        kinds = {left, right} - _PLAIN
        if kinds == {np.ndarray} and not self._is_too_large(name, operands):
            self._ledger.discount(2 * self._ledger.array_seconds)
            if len(operands) == 1:
                return self.libraries.noted(function(operands.pop()))
            return self.libraries.noted(function(operands.pop(0), operands.pop()))
        if kinds <= {np.ndarray, FakeArray}:
            lone = [x for x in temporary if _references(operands, x) == _REFERENCES_TO_A_TEMPORARY]
            spent = [operands[x] for x in lone if x < _ELIDING.get(name, 0)]
            is_alike = len({getattr(x, "shape", ()) for x in operands} - {()}) == 1
            spent = [x for x in spent if is_alike and type(x) is FakeArray and x.view_seed is None]
            return self._simulator.apply(Call(function, (*operands,), {}), spent)
        if (tensors := self._run.tensors) and any(map(tensors.is_tensor, kinds)):
            return tensors.call(function, *operands)
        if any(x is FakeObject or self.callees.is_library_array(x) for x in kinds):
            return self.libraries.call("", function, *operands)
        return function(*operands)

    def _is_too_large(self, name: str, operands: list[Any]) -> bool:
        left, right, run = operands[0], operands[-1], self._run
        if run.shadows and any(self._simulator.shadow_of(x) is not x for x in operands):
            return True
        if type(left) is not type(right) or (left.shape == right.shape and name != "matmul"):
            return bool(max(getattr(x, "nbytes", 0) for x in operands) > run.largest_real)
        if left.size * right.size * 16 <= run.largest_real:
            return False
        if name != "matmul":
            elements = prod(np.broadcast_shapes(left.shape, right.shape))
        else:
            stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
            elements = prod((*stack, *left.shape[-2:-1], *right.shape[1:][-1:]))
        return bool(elements * max(left.itemsize, right.itemsize) > run.largest_real)

    def indexed(self, value: Any) -> Any:
        kind = type(value)
        if self._run.tensors and self._run.tensors.is_tensor(kind):
            return self._run.tensors.indexed(value)
        if kind in _PLAIN or not (kind is np.ndarray or self.callees.is_library_array(kind)):
            return value
        return Indexed(value, self._run, self._simulator, self.libraries)

    def truth(self, test: int, value: Any) -> bool:
        condition = self._run.program.conditions[test]
        value = self._run.tensors.number(value) if self._run.tensors else value
        lacks_values = type(value) is FakeArray and value.size == 1
        if lacks_values and condition.decides and self._loops:
            self._note_guess(condition)
        if (loop := self._loop_of(condition.loop)) is not None:
            known = None if lacks_values else bool(value)
            self._ledger.pause()
            try:
                return loop.answer(test, condition, known)
            finally:
                self._ledger.resume()
        return (
            self._simulator.outcomes.guesses.truth(value, condition.wanted)
            if lacks_values
            else bool(value)
        )

    def _note_guess(self, condition: Condition) -> None:
        self._ledger.pause()
        for loop in self._loops:
            if not condition.decides <= loop.guessed_names:
                loop.guessed_names |= self._run.program.dependencies.computed_from(
                    condition.decides
                )
        self._ledger.resume()

    def _loop_of(self, index: int | None) -> Loop | None:
        is_running = index is not None and self._loops and self._loops[-1].index == index
        return self._loops[-1] if is_running else None

    def limit(self, test: int, name: str, left: Any, right: Any) -> bool:
        condition = self._run.program.conditions[test]
        if (loop := self._loop_of(condition.loop)) is not None:
            self._ledger.pause()
            sides = [
                x.sample_value if type(x) is FakeArray and not x.shape else x for x in (left, right)
            ]
            if all(isinstance(x, _REAL_NUMBERS) and -1e300 < x < 1e300 for x in sides):
                limit = loop.limits.setdefault(
                    test, Limit(name in _INCLUSIVE[bool(condition.wanted)])
                )
                limit.is_estimated = FakeArray in (type(left), type(right))
                by_factor = {*map(self._run.program.counters.get, condition.names)} - {None}
                limit.is_clock = bool(by_factor)
                limit.is_time = False in by_factor and isinstance(sides[0], float | np.floating)
                limit.add(loop.iteration, float(sides[0]), float(sides[1]))
            self._ledger.resume()
        return self.truth(test, self.operate(name, (), [left, right]))

    def periodic(
        self, test: int, dividend: Any, period: Any, remainder: Any, is_equality: bool
    ) -> bool:
        if self._loops and all(type(x) in (int, np.int64) for x in (dividend, period, remainder)):
            loop = self._loops[-1]
            loop.periods.add(test, loop.iteration, int(dividend - remainder), int(period))
            return bool((dividend % period == remainder) == is_equality)
        value = self.operate("mod", (), [dividend, period])
        return self.truth(test, self.operate("eq" if is_equality else "ne", (), [value, remainder]))

    def loop(self, index: int, iterable: Any = _NO_ITERABLE, collected: Any = ()) -> Any:
        """Opens a loop. A loop over a user's generator is sampled through the generator's own
        loop."""
        run = self._run
        is_suspended = run.program.loops[index].yields and not self._is_driven
        if run.hooks.runs_original or is_suspended:
            return nullcontext(_Endless() if iterable is _NO_ITERABLE else iterable)
        source = map(bool, repeat(0)) if iterable is _NO_ITERABLE else iter(iterable)
        self._ledger.pause()
        try:
            is_own = any(run.is_own(x.gi_code.co_filename) for x in generators_in(source))
            if is_own and items_left(source, 0) is None:
                return _Driving(self, source)
            return Loop(run, self._loops, index, source, collected)
        finally:
            self._ledger.resume()

    def collect(self, index: int, iterable: Any, items: Callable[[Any], Any], is_list: bool) -> Any:
        """Runs a comprehension. Unless `is_list`, the items are only reduced, so some may be
        skipped."""
        if not is_list:
            return self._reduced(index, iterable, items)
        made: list[Any] = []
        caller = self._ledger.current
        with self.loop(index, iterable, [Variable("made here", {}, "", made)]) as iterations:
            made.extend(items(iterations))
        self._ledger.return_to(caller)
        return made

    def _reduced(self, index: int, iterable: Any, items: Callable[[Any], Any]) -> Iterator[Any]:
        with self.loop(index, iterable) as iterations:
            yield from items(iterations)


class _Driving:
    def __init__(self, hooks: Hooks, source: Any) -> None:
        self._hooks, self._source = hooks, source

    def __enter__(self) -> Any:
        self._hooks._is_driven += 1
        return self._source

    def __exit__(self, *_: object) -> None:
        self._hooks._is_driven -= 1
        self._source = None
