"""Finds the script's current variables, and the values that they hold."""

from __future__ import annotations

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Iterator
from inspect import CO_OPTIMIZED
from itertools import islice
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

_DEEPEST = 3
_MOST_VARIABLES = 3000
_MOST_ITEMS = 24
"""The most items that are inspected in one list or dict."""
_HAS_LIVE_LOCALS = sys.version_info >= (3, 13)


class Variable(NamedTuple):
    path: str
    """Such as `self.u` or `batches[0]`."""
    holder: Any
    """A frame, a dict or a list."""
    key: Any
    value: Any

    @property
    def slot(self) -> tuple[int, Any]:
        return id(self.holder), self.key

    def assign(self, value: Any) -> None:
        if type(frame := self.holder) is not FrameType:
            self.holder[self.key] = value
            return
        (names := frame.f_locals)[self.key] = value
        if not _HAS_LIVE_LOCALS:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
            names.clear()


def variables(is_own: Callable[[str], bool]) -> Iterator[Variable]:
    """Yields the locals of the running functions, then the globals, and then their contents."""
    pending = deque((x, 0) for x in _named(is_own))
    seen: set[int] = set()
    for _ in range(_MOST_VARIABLES):
        if not pending:
            return
        variable, depth = pending.popleft()
        yield variable
        if depth < _DEEPEST and id(variable.value) not in seen:
            seen.add(id(variable.value))
            pending.extend((x, depth + 1) for x in _inside(variable, is_own))


def _named(is_own: Callable[[str], bool]) -> list[Variable]:
    found: list[Variable] = []
    modules: dict[int, dict[str, Any]] = {}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if is_own(frame.f_code.co_filename):
            modules[id(frame.f_globals)] = frame.f_globals
            if frame.f_code.co_flags & CO_OPTIMIZED:
                names = frame.f_locals
                found += [Variable(k, frame, k, x) for k, x in names.items() if k.isidentifier()]
                if not _HAS_LIVE_LOCALS:
                    names.clear()  # it is a copy, which would keep dead arrays alive
        frame = frame.f_back
    if is_own((main := vars(sys.modules["__main__"])).get("__file__") or ""):
        modules[id(main)] = main  # the script's variables outlive its frame
    for names in modules.values():
        found += [Variable(k, names, k, x) for k, x in names.items() if not k.startswith("__")]
    return found


def _inside(variable: Variable, is_own: Callable[[str], bool]) -> list[Variable]:
    path, value, kind = variable.path, variable.value, type(variable.value)
    if kind is list or issubclass(kind, tuple):
        items = enumerate(islice(value, _MOST_ITEMS))
        return [Variable(f"{path}[{at}]", value, at, x) for at, x in items]
    if issubclass(kind, dict):
        pairs = islice(dict.items(value), _MOST_ITEMS)
        return [Variable(f"{path}[{k!r}]", value, k, x) for k, x in pairs if type(k) in (str, int)]
    module = value if kind is ModuleType else sys.modules.get(kind.__module__)
    names = vars(module) if module else {}
    is_own_module = names.get("__name__") == "__main__" or is_own(
        names.get("__file__") or "<frozen"
    )
    if (is_own_module or kind is SimpleNamespace) and kind.__dictoffset__:
        held = vars(value).items()
        return [Variable(f"{path}.{k}", vars(value), k, x) for k, x in held if k[:2] != "__"]
    return []
