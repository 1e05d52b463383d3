"""`@jit`, which runs a function of NumPy arrays faster, with the same results."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial, reduce, update_wrapper
from itertools import islice
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakValueDictionary

from numpy import ndarray

from foretell.errors import UsageError
from foretell.frontends.arrays import creation, trees
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.control import LOOPS_IN_PYTHON, InPython
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.nodes import current_scope
from foretell.frontends.arrays.positions import here
from foretell.frontends.exchange import valid_sparse
from foretell.frontends.python.guards import DECLINED, MISS
from foretell.frontends.python.stand_ins import Wrapper
from foretell.frontends.python.trace import is_sparse_class
from foretell.frontends.python.versions import Refused, Versions, warnings_are_errors
from foretell.settings import Settings, configured, split_settings

if TYPE_CHECKING:
    from foretell.frontends.python.parts import PartRunner
    from foretell.reports.plan import Plan

_DEEPEST_TREE = 4
_ENTRIES_LOOKED_AT = 64
_MOST_ELEMENTS_CHECKED_AGAIN = 4096
_checked: WeakValueDictionary[int, Any] = WeakValueDictionary()


class Jitted(Wrapper):
    """What `jit` returns. Call it like the function, or ask it to `explain`."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._settings = settings
        self._whole = Versions(self._name, settings, is_whole_function=True)
        self._parts: PartRunner | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, versions = self._function, self._whole.versions
        if current_scope() is not None:
            return self._lazily(args, kwargs)
        result = MISS
        if versions and not warnings_are_errors():
            result = versions[0](function, args, kwargs)
        if result is MISS:
            if _holds_lazy(args) or (kwargs and _holds_lazy(kwargs)):
                return function(*args, **kwargs)
            result = self._whole.call(function, args, kwargs)
        if result is DECLINED or type(result) is Refused:
            return self._in_python(args, kwargs, result)
        return result

    def _in_python(self, args: tuple[Any, ...], kwargs: dict[str, Any], refused: Any) -> Any:
        for argument in (*args, *kwargs.values()):
            if type(argument) is not ndarray and is_sparse_class(type(argument)):
                _check_indices(argument)
        token = LOOPS_IN_PYTHON.set(InPython.ALWAYS if refused is DECLINED else InPython.IF_NEEDED)
        try:
            if refused is DECLINED or refused.is_too_small:
                result = self._function(*args, **kwargs)
            else:
                result = self._in_parts().call(self._function, args, kwargs, refused)
        finally:
            LOOPS_IN_PYTHON.reset(token)
        if _holds_lazy(result):
            (result,) = creation.compute(result, settings=self._settings)
        return result

    def _in_parts(self) -> PartRunner:
        if self._parts is None:
            from foretell.frontends.python.parts import PartRunner

            self._parts = PartRunner(self._settings)
        return self._parts

    def _lazily(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls the function on lazy arrays, inside a planned loop whose state may index them."""
        layout, leaves = trees.flatten((args, kwargs))
        lazy = (Array(term_of(x)) if _has_dimensions(x) else x for x in leaves)
        args, kwargs = trees.rebuilt(layout, lazy)
        return self._function(*args, **kwargs)

    def explain(
        self,
        *args: Any,
        level: str = "plan",
        analyze: bool = False,
        assume: Iterable[str] = (),
        learn_from: str | os.PathLike[str] | None = None,
        pilot: bool | Mapping[str, Any] = False,
        time_limit: float | None = None,
        settings: Settings | None = None,
        **kwargs: Any,
    ) -> Plan:
        """Say what a call would do, and change nothing. Placeholders may stand for arrays.

        The options are those of `Program.explain`, and `settings` replaces those given to `jit`.
        Its fields are keywords too, unless the function has a parameter of that name.
        """
        from foretell.frontends.python.explain.explaining import Request, explain

        own = parameter_names(self._function)
        settings, kwargs = split_settings(settings or self._settings, kwargs, own)
        options = {"analyze": analyze, "assume": assume, "learn_from": learn_from}
        request = Request(self._function, args, kwargs, self._name, settings, level, options)
        if pilot is False:
            return explain(request)
        from foretell.frontends.python.explain.pilots import explain_after_pilot

        return explain_after_pilot(request, pilot, time_limit)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        """Pickles a decorated function by name, as that name no longer leads to the original."""
        name = getattr(self, "__qualname__", "")
        module: Any = sys.modules.get(self.__module__)
        is_named = reduce(lambda x, part: getattr(x, part, None), name.split("."), module) is self
        return name if is_named else (Jitted, (self._function, self._settings))


class _Method(partial[Any]):
    # Unlike Python's own bound method, it passes its object to `explain` too.

    def __getattr__(self, name: str) -> Any:
        return self.args[0] if name == "__self__" else getattr(self.func, name)

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.func.__doc__

    def __eq__(self, other: object) -> bool:
        return type(other) is _Method and self.func is other.func and self.args[0] is other.args[0]

    def __hash__(self) -> int:
        return hash((self.func, id(self.args[0])))

    def explain(self, *args: Any, **kwargs: Any) -> Plan:
        assert isinstance(self.func, Jitted)
        return self.func.explain(*self.args, *args, **kwargs)


def _check_indices(matrix: Any) -> None:
    """Validates a sparse matrix's indices, which SciPy trusts. A large matrix is checked only once,
    as a call may touch little of it."""
    if _checked.get(id(matrix)) is not matrix:
        valid_sparse("an argument", matrix)
        if max(matrix.nnz, *matrix.shape) > _MOST_ELEMENTS_CHECKED_AGAIN:
            _checked[id(matrix)] = matrix


def _holds_lazy(tree: Any, depth: int = 0) -> bool:
    if isinstance(tree, dict):
        tree = tree.values()
    elif not isinstance(tree, list | tuple):
        return type(tree) is Array
    for entry in islice(tree, _ENTRIES_LOOKED_AT if depth < _DEEPEST_TREE else 0):
        if type(entry) is not ndarray and _holds_lazy(entry, depth + 1):
            return True
    return False


def parameter_names(function: Callable[..., Any]) -> Container[str]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return ()


def _has_dimensions(leaf: Any) -> bool:
    return isinstance(leaf, Array) or bool(getattr(leaf, "shape", None))


@overload
def jit(
    function: Callable[..., Any], *, settings: Settings | None = None, **changes: Any
) -> Jitted: ...
@overload
def jit(
    *, settings: Settings | None = None, **changes: Any
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None, *, settings: Settings | None = None, **changes: Any
) -> Any:
    """Make a function of NumPy arrays faster. It gives the same results and has the same effects.

    A function with no side effects becomes one plan, for each set of shapes and dtypes. In any
    other, Python runs as usual, and plans run the array expressions that gain. `explain` lists the
    lines that are left to Python. Given a lazy array, the function returns lazy arrays.
    """
    if function is None:
        return partial(jit, settings=settings, **changes)
    if not callable(function):
        raise here(UsageError(f"jit needs a function, not {type(function).__name__}"))
    return Jitted(function, configured(settings, changes))
