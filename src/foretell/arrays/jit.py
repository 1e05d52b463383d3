"""`@jit`: a function of NumPy arrays as one plan, made once for each set of shapes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, overload

from foretell.api.exchange import unshared
from foretell.api.executable import Executable
from foretell.arrays import evaluation, trees
from foretell.arrays.array import DEFAULT_SETTINGS, Array
from foretell.arrays.conversion import term_of, to_numpy
from foretell.arrays.graph import Graph, general_info
from foretell.arrays.nodes import Scope, in_a_scope, opened
from foretell.arrays.sites import current_site, here
from foretell.arrays.terms import Term
from foretell.arrays.tracing import Argument, Trace, argument_of
from foretell.arrays.translation import translate
from foretell.errors import UsageError
from foretell.settings import Settings

if TYPE_CHECKING:
    from foretell.api.plan import Plan

_MOST_VERSIONS = 128


class _Version:
    def __init__(self, trace: Trace, name: str, settings: Settings) -> None:
        trace.require_no_other_parameters()
        graph = trace.graph
        self._layout = trace.layout
        # Without their nodes, which are no longer needed.
        self._results = [(x.ndim, x.dtype, x.sparse) for x in trace.terms]
        self._fixed = {at: x.value for at, x in enumerate(trace.results) if not isinstance(x, Term)}
        used = {at: x for at, x in trace.parameters.items() if x in graph.parameters}
        self._positions = list(used)
        self._captured = list(graph.values.values())
        names = {x: x.payload.name for x in used.values()}
        names |= {x: f"captured{at}" for at, x in enumerate(graph.values, 1)}
        infos = [*[x.payload.info for x in used.values()], *map(general_info, self._captured)]
        site = next((x.site for x in reversed(graph.order) if x.site), None) or current_site()
        self._run = Executable(translate(graph, names, name, site), settings).prepared(infos)

    def __call__(self, arguments: Sequence[Any]) -> Any:
        inputs = [*[arguments[at].value for at in self._positions], *self._captured]
        values = unshared(self._run(*inputs), inputs)
        results = [to_numpy(x, *form) for x, form in zip(values, self._results, strict=True)]
        for at, value in self._fixed.items():
            results.insert(at, value)
        return trees.rebuilt(self._layout, iter(results))


class Jitted:
    """What `jit` returns. Call it like the function, or ask it to `explain`."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._settings = settings
        self._versions: dict[object, _Version] = {}
        self._looked_at: tuple[int, ...] = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        layout, leaves = trees.flatten((args, kwargs))
        if in_a_scope() or any(isinstance(x, Array) for x in leaves):
            return self._lazily(layout, leaves)
        arguments = [argument_of(x) for x in leaves]
        try:
            version = self._versions.get(self._key(layout, leaves, arguments))
        except TypeError as error:
            message = f"an argument of {self._name} is neither an array nor hashable: {error}"
            raise here(UsageError(message)) from None
        if version is None:
            trace = Trace(self._function, layout, leaves, arguments)
            self._looked_at = tuple(sorted({*self._looked_at, *trace.looked_at}))
            version = _Version(trace, self._name, self._settings)
            if len(self._versions) >= _MOST_VERSIONS:
                self._versions = {}
            self._versions[self._key(layout, leaves, arguments, trace.looked_at)] = version
        return version(arguments)

    def _key(
        self,
        layout: trees.Layout,
        leaves: Sequence[Any],
        arguments: Sequence[Argument | None],
        looked_at: Sequence[int] = (),
    ) -> object:
        fixed = {*self._looked_at, *looked_at}
        return layout, *[
            (type(leaf), leaf) if x is None else (x.key, at in fixed and not x.shape and repr(leaf))
            for at, (leaf, x) in enumerate(zip(leaves, arguments, strict=True))
        ]

    def _lazily(self, layout: trees.Layout, leaves: Sequence[Any]) -> Any:
        """As part of the caller's plan."""
        lazy = (Array(term_of(x)._replace()) if _has_dimensions(x) else x for x in leaves)
        args, kwargs = trees.rebuilt(layout, lazy)
        return self._function(*args, **kwargs)

    def explain(
        self,
        *args: Any,
        level: str = "plan",
        analyze: bool = False,
        assume: Iterable[str] = (),
        learn_from: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        **kwargs: Any,
    ) -> Plan:
        """Say what a call would do. Placeholders may stand for arrays.

        The options are those of `Program.explain`, and `settings` replaces those given to `jit`.
        """
        layout, leaves = trees.flatten((args, kwargs))
        with opened(Scope()):  # in which no history is cut, so nothing runs
            _, results = trees.flatten(self._lazily(layout, leaves))
        return evaluation.explain(
            Graph([term_of(x).node for x in results if isinstance(x, Array)]),
            settings or self._settings,
            level,
            self._name,
            analyze=analyze,
            assume=assume,
            learn_from=learn_from,
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        name: str = self.__qualname__  # type: ignore[attr-defined]
        return name


def _has_dimensions(leaf: Any) -> bool:
    return isinstance(leaf, Array) or bool(getattr(leaf, "shape", None))


@overload
def jit(function: Callable[..., Any], *, settings: Settings | None = None) -> Jitted: ...
@overload
def jit(*, settings: Settings | None = None) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, *, settings: Settings | None = None) -> Any:
    """Compile a function of NumPy arrays. It takes and returns NumPy and SciPy values.

    The Python code runs once for each set of shapes and dtypes, so its side effects and the globals
    that it reads are those of that call. Numbers are passed at run time, unless Python itself looks
    at one, as in `range(n)`: then each value gets a plan of its own. Given a lazy array, the
    function returns lazy arrays.
    """
    if function is None:
        return partial(jit, settings=settings)
    return Jitted(function, settings or DEFAULT_SETTINGS)
