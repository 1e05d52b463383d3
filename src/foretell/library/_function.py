"""One function of the DML library, called from Python."""

from __future__ import annotations

import os
import sys
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from foretell.api.inputs import Specializer, info_of, input_info, to_input
from foretell.errors import ForetellError
from foretell.execution.executable import Executable
from foretell.frontends.arrays.positions import CodePosition, Spans, current_position
from foretell.frontends.dml.binding import bind
from foretell.frontends.dml.syntax import Call, Name
from foretell.frontends.exchange import to_python
from foretell.frontends.tables import prefers_arrow
from foretell.ir.info import Kind
from foretell.library._calls import call_of, definition_of, span_showing
from foretell.library._description import docstring_of, python_name, signature_of
from foretell.ops.values import Value
from foretell.settings import Settings, split_settings

if TYPE_CHECKING:
    from foretell.reports.plan import Plan

_KINDS = {"matrix": Kind.MATRIX, "frame": Kind.FRAME}


class LibraryFunction:
    """A DML function. Call it with NumPy, SciPy, pandas or Arrow values, or ask it to `explain`."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._definition = definition = definition_of(name, settings)
        self._settings = settings
        self._span = span_showing(f"{name}(...)")
        self._kinds = {x.variable.name: _KINDS.get(x.type_name) for x in definition.parameters}
        self._spellings = {python_name(x): x for x in self._kinds}
        self._required = [x.variable.name for x in definition.parameters if x.default is None]
        fields = [python_name(x.variable.name) for x in definition.results]
        self._results: Any = namedtuple("Results", fields, rename=True)  # type: ignore[misc]
        self._calls: dict[tuple[str, ...], tuple[Executable, Specializer]] = {}
        self.__name__ = name
        self.__doc__ = docstring_of(definition)
        self.__signature__ = signature_of(definition)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives the one result, or a named tuple of several. A vector has two dimensions."""
        with self._errors_at(current_position()):
            given = self._bound(args, kwargs)
            names, values = tuple(given), self._values(given)
            if names not in self._calls:
                call = call_of(self.__name__, self._definition, names, self._span, self._settings)
                self._calls[names] = call, Specializer([*map(info_of, values)])
            call, specializer = self._calls[names]
            outputs = call.run(specializer.infos_for(values), values, sys.stdout)
        plain = to_python(outputs, values, keep_arrow=prefers_arrow(given.values()))
        results = [next(iter(plain[name]), None) for name in call.program.main.results]
        return self._results(*results) if len(results) > 1 else next(iter(results), None)

    def explain(
        self,
        /,
        *args: Any,
        level: str = "plan",
        analyze: bool = False,
        assume: Iterable[str] = (),
        learn_from: str | os.PathLike[str] | None = None,
        pilot: bool | Mapping[str, Any] = False,
        time_limit: float | None = None,
        unguarded: bool = False,
        settings: Settings | None = None,
        **kwargs: Any,
    ) -> Plan:
        """Say what a call would do. Placeholders may stand for arrays.

        The options are those of `Program.explain`.
        """
        settings, kwargs = split_settings(settings or self._settings, kwargs, self._kinds)
        with self._errors_at(current_position()):
            given = self._bound(args, kwargs)
            values = self._values(given) if analyze or "recompile" in level else []
            infos = [input_info(name, x, self._kinds[name]) for name, x in given.items()]
            span = Spans().of(current_position())
            call = call_of(self.__name__, self._definition, tuple(given), span, settings)
            from foretell.api.pilots import pilot_for
            from foretell.reports.explaining import explain

            options: dict[str, Any] = {"assume": assume, "learn_from": learn_from}
            if pilot is not False:
                if isinstance(pilot, Mapping):
                    pilot = {self._spellings.get(name, name): x for name, x in pilot.items()}
                options["pilot"] = pilot_for(
                    pilot, given, self._kinds, {}, lambda _: call, time_limit, unguarded
                )
            return explain(call, level, infos, values, analyze=analyze, **options)

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments by their DML names, in the order of the parameters."""
        labels = [Name(self._span, self._spellings.get(x, x)) for x in kwargs]
        values = [*args, *kwargs.values()]
        operands = (Name(self._span, ""),) * len(values)
        call = Call(self._span, self.__name__, operands, (*[None] * len(args), *labels))
        positions = bind(call, list(self._kinds), self._required, list(self._kinds))
        return {name: values[positions[name]] for name in self._kinds if name in positions}

    def _values(self, given: Mapping[str, Any]) -> list[Value]:
        return [to_input(name, x, self._kinds[name]) for name, x in given.items()]

    @contextmanager
    def _errors_at(self, called_at: CodePosition) -> Iterator[None]:
        """Places errors at the caller's line, which a plan that serves many lines does not know."""
        try:
            yield
        except ForetellError as error:
            inner, caller = error.location, Spans().of(called_at).location()
            if inner is not None and inner.in_library:
                caller = inner._replace(calls=((self.__name__, caller),))
            error.location, error.calls = caller, []
            raise error.with_traceback(None) from None

    def __repr__(self) -> str:
        return f"<foretell.library.{self.__name__}{self.__signature__}>"
