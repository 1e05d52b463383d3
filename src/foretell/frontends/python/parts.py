"""Runs a function that cannot be one plan in Python, with plans for the parts that are faster."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from foretell.frontends.python.guards import DECLINED
from foretell.frontends.python.source import splitting
from foretell.frontends.python.source.splitting import Part, Split
from foretell.frontends.python.steps.calls import is_followed, is_installed
from foretell.frontends.python.trace import package_of
from foretell.frontends.python.versions import Refused, Versions, place_of
from foretell.settings import Settings

_DEEPEST_HELPER = 8
_MOST_MISSES = 64
"""How far one part's misses in one call may exceed its runs as a plan."""

Reader = Callable[[], tuple[Any, ...]]
"""Gives the values of some variables."""


class _PartPlans:
    """The plans that start at one part. They cover as many statements as could be traced."""

    def __init__(self, part: Part, original: CodeType, settings: Settings) -> None:
        self._part, self._original, self._settings = part, original, settings
        self._cover(len(part.statements))

    def _cover(self, count: int) -> None:
        code = self._part.outlined(count, self._original)
        self._state = count, code, Versions(self._original.co_name, self._settings)

    @property
    def count(self) -> int:
        return self._state[0]

    def call(self, namespace: dict[str, Any], readers: Sequence[Reader]) -> Any:
        while True:
            count, code, versions = self._state
            try:
                inputs = tuple([x for read in readers[:count] for x in read()])
            except NameError:  # let Python raise it, if the code reaches that variable
                return DECLINED
            result = versions.call(FunctionType(code, namespace), inputs, {})
            if type(result) is not Refused or result.is_too_small or result.is_temporary:
                return result
            ends = [x.end_lineno or 0 for x in self._part.statements[: count - 1]]
            failed = sum(end < result.lines.get(place_of(code), math.inf) for end in ends)
            if not failed:
                return result
            self._cover(failed)


class SplitFunction:
    def __init__(self, original: CodeType, split: Split, settings: Settings) -> None:
        self.original, self.split, self.settings = original, split, settings
        self.plans: dict[int, _PartPlans] = {}
        self.helpers: dict[int, Versions] = {}


class PartRunner:
    """Runs a jitted function in parts, and the functions that it calls."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.functions: dict[tuple[CodeType, str], SplitFunction | None] = {}

    def call(
        self,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        refused: Refused,
        caller: _Call | None = None,
    ) -> Any:
        if type(function) is partial:
            args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
            function = function.func
        if type(function) is MethodType:
            function, args = function.__func__, (function.__self__, *args)
        if refused.is_too_small or type(function) is not FunctionType:
            return function(*args, **kwargs)
        code = function.__code__
        switches = refused.switches.get(code)
        if switches is not None and not any(switches):
            return function(*args, **kwargs)
        if (split := self._split(function)) is None:
            refused.switches[code] = []
            return function(*args, **kwargs)
        if switches is None:
            switches = refused.switches[code] = [True] * len(split.split.parts)
        return _Call(self, split, function.__globals__, switches, caller).of(function)(
            *args, **kwargs
        )

    def _split(self, function: FunctionType) -> SplitFunction | None:
        code = function.__code__
        key = code, code.co_filename  # code objects compare equal across files
        if key not in self.functions:
            split = splitting.split(code, function.__globals__) if is_followed(function) else None
            self.functions[key] = split and SplitFunction(code, split, self._settings)
        return self.functions[key]


class _Call:
    """One call of a split function, which implements that function's hooks."""

    def __init__(
        self,
        owner: PartRunner,
        function: SplitFunction,
        namespace: dict[str, Any],
        switches: list[bool],
        caller: _Call | None,
    ) -> None:
        self._owner, self._function, self._namespace = owner, function, namespace
        self._lasting_switches, self._switches = switches, [*switches]
        """This call's copy also switches off a part that has missed too often."""
        self._misses = [0] * len(switches)
        self._caller = caller
        self._depth: int = caller._depth + 1 if caller else 0
        self._ready: dict[int, tuple[Any, ...]] = {}
        self._plans_run = 0

    def of(self, original: FunctionType) -> FunctionType:
        hooks = self._switches, self._ready, self._run, self._helper
        cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))
        cells.update(zip(splitting.HOOKS, map(CellType, hooks), strict=True))
        code = self._function.split.code
        closure = tuple([cells[name] for name in code.co_freevars])
        made = FunctionType(code, self._namespace, None, original.__defaults__, closure)
        made.__kwdefaults__ = original.__kwdefaults__
        return made

    def _run(self, number: int, *readers: Reader) -> bool:
        function = self._function
        if number not in function.plans:
            part = function.split.parts[number]
            assert part is not None
            function.plans[number] = _PartPlans(part, function.original, function.settings)
        result = function.plans[number].call(self._namespace, readers)
        if type(result) is Refused and not result.is_temporary:
            self._switch_off(number)
            for at in range(number, number + function.plans[number].count * result.is_too_small):
                covered = function.split.parts[at]
                for inner in (at, *covered.inner) if covered else ():
                    self._switch_off(inner)
        if result is DECLINED or type(result) is Refused:
            self._count_miss(number)
            return False
        self._ready.update(enumerate(result, number))
        self._count_plan(number)
        return True

    def _switch_off(self, number: int) -> None:
        self._switches[number] = self._lasting_switches[number] = False

    def _count_miss(self, number: int) -> None:
        self._misses[number] += 1
        self._switches[number] &= self._misses[number] < _MOST_MISSES

    def _count_plan(self, number: int) -> None:
        self._misses[number] -= 1
        call: _Call | None = self
        while call is not None:
            call._plans_run += 1
            call = call._caller

    def _helper(self, number: int, callee: Any) -> Any:
        """Wraps a callee to run in parts too, unless it is from another installed package."""
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is FunctionType and self._depth < _DEEPEST_HELPER:
            package = str(self._namespace.get("__name__")).partition(".")[0]
            is_own = not is_installed(function.__code__) or package_of(function) == package
            if is_own and is_followed(function):
                return partial(self._call_helper, number, callee)
        self._switch_off(number)
        return callee

    def _call_helper(self, number: int, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        helpers, before = self._function.helpers, self._plans_run
        if number not in helpers:
            helpers[number] = Versions(callee.__name__, self._function.settings)
        result = helpers[number].call(callee, args, kwargs)
        if result is DECLINED:
            self._count_miss(number)
            return callee(*args, **kwargs)
        if type(result) is not Refused:
            self._count_plan(number)
            return result
        result = self._owner.call(callee, args, kwargs, result, self)
        self._switches[number] = self._lasting_switches[number] = self._plans_run > before
        return result
