"""The algorithms of the DML library, as Python functions: `ft.library.lm(X, y)`.

They are foretell's own, and SystemDS's if that extra is installed. `dir` lists them, `help`
describes each, and `using` gives the same with other settings or a folder of your own.
"""

from __future__ import annotations

from typing import Any

from foretell.library._catalogue import Library
from foretell.library._function import LibraryFunction
from foretell.settings import Settings, configured

__all__ = ["using"]

_default = Library(Settings())


def using(settings: Settings | None = None, **changes: Any) -> Library:
    """The library with other settings, as in `using(threads=1)` or `using(library="my_dml")`.

    Keep the result, as it holds the plans of its functions.
    """
    return Library(configured(settings, changes))


def __getattr__(name: str) -> LibraryFunction:
    return _default.__getattr__(name)


def __dir__() -> list[str]:
    return [*dir(_default), *__all__]
