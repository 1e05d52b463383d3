"""The plans of one piece of pure Python, each for the calls that pass its guards."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context, ContextVar
from itertools import islice
from traceback import walk_tb
from types import CodeType, TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from foretell.errors import ResourceError, ScriptError, UnsupportedError
from foretell.frontends.python.guards import DECLINED, MISS, Version
from foretell.frontends.python.hints import Retrace, TraceHints
from foretell.settings import Settings

if TYPE_CHECKING:
    from foretell.frontends.python.tracer import Tracer

_MOST_VERSIONS = 64
_MOST_REFUSALS = 256
_EAGER_TRACES = 8
"""The traces to make without delay. Code that keeps meeting new shapes may see each only once."""
_STEPS_TRACED_AGAIN = 200
"""After this many retraced steps, a part must miss once per step before it is traced again."""
_ELEMENTS_THAT_REPAY_A_TRACE = 2**20
_ENTRIES_LOOKED_AT = 16

Place = tuple[str, str, int]


class Refused:
    """The outcome for a kind of call that Python must run."""

    def __init__(
        self,
        lines: dict[Place, int] | None = None,
        *,
        is_too_small: bool = False,
        is_temporary: bool = False,
    ) -> None:
        self.is_temporary = is_temporary
        """The call was not traced, as there have been too many traces recently."""
        self.lines = lines or {}
        """The line at which each open function was when the trace stopped."""
        self.is_too_small = is_too_small
        """The call could be a plan, but that would not be faster."""
        self.switches: dict[CodeType, list[bool]] = {}
        """For each part of the function, whether it is still worth trying."""


class Versions:
    """The versions of one function. Threads may share this: if they race, a trace is made twice."""

    def __init__(self, name: str, settings: Settings, *, is_whole_function: bool = False) -> None:
        self.settings = settings
        self.versions: tuple[Version, ...] = ()
        """The most recently used comes first."""
        self._name = name
        self._is_whole_function = is_whole_function
        self._history: Any = None
        self._refusals: dict[object, Refused] = {}
        self._temporary_refusal = Refused(is_temporary=True)
        self._traces = self._misses = 0
        self._steps_again = 0
        """The total steps of all traces but the first."""

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """The function's result, or else a `Refused` or DECLINED, with nothing changed."""
        if warnings_are_errors():
            return DECLINED
        for version in (versions := self.versions):
            if (result := version(function, args, kwargs)) is not MISS:
                if version is not versions[0]:
                    self.versions = version, *[x for x in versions if x is not version]
                return result
        key = getattr(function, "__code__", None), *map(_kind, (*args, *kwargs.values()))
        if refused := self._refusals.get(key):
            return refused
        if not self._is_due(args):
            return self._temporary_refusal
        traced = self._traced(function, args, kwargs)
        if isinstance(traced, Refused):
            if len(self._refusals) >= _MOST_REFUSALS:
                self._refusals = {}
            return self._refusals.setdefault(key, traced)
        result = traced(function, args, kwargs)
        return DECLINED if result is MISS else result  # another thread may have changed something

    def _is_due(self, args: Any) -> bool:
        """Whether to trace now. After the first few, small calls wait ever longer."""
        is_costly = not self._is_whole_function and self._steps_again > _STEPS_TRACED_AGAIN
        if self._traces < _EAGER_TRACES and not is_costly:
            return True
        self._misses += 1
        if is_costly and self._misses < self._steps_again and self.settings.memory is None:
            return False
        is_large = self._is_whole_function and _elements(args) >= _ELEMENTS_THAT_REPAY_A_TRACE
        return is_large or self.settings.memory is not None or self._misses.bit_count() == 1

    def _traced(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Version | Refused:
        # These bring in the compiler, which is slow to import.
        from foretell.frontends.python.trace import NumberHistory, Refusal
        from foretell.frontends.python.tracer import Tracer

        self._traces += 1
        self._history = self._history or NumberHistory()
        history, hints = self._history, TraceHints()
        while True:
            trace = Tracer(history, hints, is_whole_function=self._is_whole_function)
            try:
                result = trace.run(function, args, kwargs)
            except (Retrace, Refusal, Exception) as error:
                if trace.should_retrace(error):
                    continue
                if not trace.has_numbers:
                    return Refused(_lines(error.__traceback__))
                history, hints = None, TraceHints()  # retry with the numbers as constants
            else:
                if (outcome := self._planned(trace, result)) is not None:
                    return outcome
            finally:
                self._steps_again += trace.steps * (self._traces > 1)
                trace.release()

    def _planned(self, trace: Tracer, result: Any) -> Version | Refused | None:
        """The trace's version or refusal. None if the function should be traced differently."""
        from foretell.frontends.python.gain import NoGain
        from foretell.frontends.python.plans import version_of
        from foretell.frontends.python.trace import Refusal

        if trace.was_refused:
            return Refused()
        at_once = self._traces <= _EAGER_TRACES
        try:
            version = version_of(trace, result, self._name, self.settings, at_once=at_once)
        except NoGain:
            return Refused(is_too_small=True)
        except ResourceError:
            raise
        except (Refusal, UnsupportedError, ScriptError, RecursionError) as error:
            return None if trace.should_retrace(error) else Refused(_lines(error.__traceback__))
        self.versions = version, *self.versions[: _MOST_VERSIONS - 1]
        return version


def place_of(code: CodeType) -> Place:
    """A key that is the same for a function and for its rewritten form."""
    return code.co_filename, code.co_name, code.co_firstlineno


def _lines(traceback: TracebackType | None) -> dict[Place, int]:
    return {place_of(frame.f_code): line for frame, line in reversed([*walk_tb(traceback)])}


def _kind(argument: Any) -> object:
    """A coarse key for an argument. Calls with equal keys are assumed to be refused alike."""
    kind = type(argument)
    if kind is np.ndarray:
        return argument.dtype, argument.ndim, argument.size.bit_length()
    if argument is None or kind is bool:
        return argument
    if kind is int or kind is float or kind is str:
        return kind, kind is int and argument.bit_length()
    if kind is not list and kind is not tuple and kind is not dict:
        with suppress(AttributeError):
            argument = object.__getattribute__(argument, "__dict__")
    entries = argument.values() if type(argument) is dict else argument
    is_container = type(argument) in (list, tuple, dict)
    return kind, is_container and _elements(entries).bit_length()


def _elements(values: Any) -> int:
    return sum([x.size for x in islice(values, _ENTRIES_LOOKED_AT) if type(x) is np.ndarray])


def _variable_of_error_modes() -> ContextVar[Any]:
    """The variable in which NumPy keeps `errstate`. It is much quicker to read than `geterr`."""
    context = Context()
    context.run(np.seterr, all="warn")
    (variable,) = context
    return variable


_error_modes = _variable_of_error_modes().get
_last_seen: tuple[Any, list[Any], bool] = MISS, [], False


def warnings_are_errors() -> bool:
    """Whether NumPy would do more than warn of a floating-point error, which plans miss."""
    global _last_seen
    modes, filters = _error_modes(None), warnings.filters
    known_modes, known_filters, answer = _last_seen
    if modes is not known_modes or filters != known_filters:
        answer = not {*np.geterr().values()} <= {"ignore", "warn"} or any(
            action == "error" and issubclass(RuntimeWarning, category)
            for action, _, category, _, _ in filters
        )
        _last_seen = modes, [*filters], answer
    return answer
