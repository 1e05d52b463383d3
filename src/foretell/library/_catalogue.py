"""The functions on a search path."""

from __future__ import annotations

from foretell.arrays.sites import here
from foretell.dml.libraries import INSTALL_HINT, SystemdsLibrary, search_path
from foretell.errors import UnknownFunctionError, suggestion
from foretell.library._function import LibraryFunction
from foretell.settings import Settings


class Library:
    """Its attributes are the functions that a script with these settings could call."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = search_path(settings.library)

    def __getattr__(self, name: str) -> LibraryFunction:
        if name.startswith("_"):
            raise AttributeError(name)
        if not any(name in library.names() for library in self._path):
            lacks_jar = any(isinstance(x, SystemdsLibrary) and x.jar is None for x in self._path)
            hint = suggestion(name, dir(self)) + f" ({INSTALL_HINT})" * lacks_jar
            raise here(UnknownFunctionError(f"the library has no function {name}{hint}"))
        function = LibraryFunction(name, self._settings)
        setattr(self, name, function)
        return function

    def __dir__(self) -> list[str]:
        return sorted({name for library in self._path for name in library.names()})
