"""The functions on a search path."""

from __future__ import annotations

from foretell.errors import ScriptError, UnknownFunctionError, suggestion
from foretell.frontends.arrays.positions import here
from foretell.frontends.dml.libraries import INSTALL_HINT, SystemdsLibrary, search_path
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
        try:
            function = LibraryFunction(name, self._settings)
        except ScriptError as error:  # raise an AttributeError, so `help` lists the others
            message = f"cannot load the library's {name}: {error.message}"
            is_in_its_file = error.location is not None and error.location.in_library
            failure = UnknownFunctionError(message, error.location)
            raise (failure if is_in_its_file else here(failure)) from None
        setattr(self, name, function)
        return function

    def __dir__(self) -> list[str]:
        return sorted({name for library in self._path for name in library.names()})
