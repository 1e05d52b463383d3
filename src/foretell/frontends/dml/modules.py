"""Source files, their namespaces, and what a function's name means in each."""

from __future__ import annotations

import os
from typing import NamedTuple

from foretell import catalog
from foretell.errors import ScriptError, suggestion
from foretell.frontends.dml.libraries import INSTALL_HINT, Library, SystemdsLibrary
from foretell.frontends.dml.parser import parse
from foretell.frontends.dml.sources import read_source
from foretell.frontends.dml.syntax import FunctionDefinition, Import, Script
from foretell.ir.spans import Source, Span
from foretell.ops.operator import Builtin

_LIBRARY_PREFIXES = ("", "m_", "f_", "s_")
_MAIN_NAMESPACE, _BUILTIN_NAMESPACE = ".defaultNS", ".builtinNS"


class Module:
    def __init__(self, script: Script, library: Library | None) -> None:
        self.script = script
        self.library = library
        self.name = script.source.name
        self.namespaces: dict[str, Module] = {}
        self.missing: dict[str, str] = {}
        """The paths that a library's file sources and the library lacks, by namespace."""


class UserFunction(NamedTuple):
    module: Module
    definition: FunctionDefinition

    @property
    def key(self) -> str:
        return f"{self.module.name}::{self.definition.name}"


class Modules:
    """A script's source files. Each is parsed once, however many names it has."""

    def __init__(self, main: Source, libraries: list[Library]) -> None:
        self._libraries = libraries
        self._loaded: dict[str, Module] = {}
        self._resolved: dict[tuple[str, str], UserFunction | Builtin] = {}
        self.main = self._load(main, None)

    def named(self, name: str) -> Module:
        return self._loaded[os.path.abspath(name)]

    def resolve(self, module: Module, name: str, span: Span) -> UserFunction | Builtin:
        """Look in the file itself, then among the builtins, then in the libraries."""
        if (module.name, name) not in self._resolved:
            found = self._find(module, name)
            if found is None:
                raise ScriptError(self._unknown(module, name), span.location())
            self._resolved[module.name, name] = found
        return self._resolved[module.name, name]

    def _find(self, module: Module, name: str) -> UserFunction | Builtin | None:
        namespace, _, bare = name.rpartition("::")
        if namespace == _BUILTIN_NAMESPACE:
            return self._in_libraries(module, bare)
        owner = self._namespace(module, namespace) if namespace else module
        if owner is not None and bare in owner.script.functions:
            return UserFunction(owner, owner.script.functions[bare])
        if namespace:
            return None
        return catalog.builtin(name) or self._in_libraries(module, name)

    def _namespace(self, module: Module, namespace: str) -> Module | None:
        """The module for a namespace. In `eval`, a file's path also works as one."""
        if namespace == _MAIN_NAMESPACE:
            return self.main
        return module.namespaces.get(namespace) or self._loaded.get(os.path.abspath(namespace))

    def _in_libraries(self, caller: Module, name: str) -> UserFunction | None:
        # A library's functions were written for each other, so search the caller's library first.
        for library in filter(None, (caller.library, *self._libraries)):
            if name in library.names():
                module = self._load(library.function_file(name), library)
                for prefix in _LIBRARY_PREFIXES:
                    if definition := module.script.functions.get(prefix + name):
                        return UserFunction(module, definition)
        for module in self._loaded.values():
            shares_names = caller.library is not None and module.library is caller.library
            if shares_names and name in module.script.functions:
                return UserFunction(module, module.script.functions[name])
        return None

    def _unknown(self, module: Module, name: str) -> str:
        namespace, _, bare = name.rpartition("::")
        if path := module.missing.get(namespace):
            return f"{bare} is in {path}, which SystemDS's package leaves out"
        if namespace:
            if (owner := self._namespace(module, namespace)) is None:
                hint = suggestion(namespace, module.namespaces)
                return f"no file is sourced as {namespace}{hint}"
            return f"{owner.name} has no function {bare}{suggestion(bare, owner.script.functions)}"
        for alias, other in module.namespaces.items():
            if name in other.script.functions:
                return f"there is no function {name}; did you mean {alias}::{name}?"
        if any(name in library.names() for library in self._libraries):
            return f"the library's file {name}.dml defines no function {name}"
        from foretell.frontends.dml.foreign_syntax import function_hint

        if hint := function_hint(name):
            return f"there is no function {name}{hint}"
        known = catalog.builtin_names().union(
            module.script.functions, *[library.names() for library in self._libraries]
        )
        hint = suggestion(name, known - {name}) + self._install_hint()
        return f"there is no function {name}{hint}"

    def _install_hint(self) -> str:
        missing = any(isinstance(x, SystemdsLibrary) and x.jar is None for x in self._libraries)
        return f" ({INSTALL_HINT})" if missing else ""

    def _load(self, source: Source, library: Library | None) -> Module:
        identity = os.path.abspath(source.name)
        if identity not in self._loaded:
            source.in_library = library is not None
            module = self._loaded[identity] = Module(parse(source), library)
            for statement in module.script.imports:
                if (found := self._locate(module, statement)) is None:
                    module.missing[statement.namespace] = statement.path
                    continue
                imported = self._load(*found)
                if module.namespaces.setdefault(statement.namespace, imported) is not imported:
                    message = f"another file is already sourced as {statement.namespace}"
                    raise ScriptError(message, statement.span.location())
        return self._loaded[identity]

    def _locate(self, importer: Module, statement: Import) -> tuple[Source, Library | None] | None:
        """Finds a sourced file: in the importer's library, the working folder (as in SystemDS), the
        importer's folder, and then any library."""
        path = statement.path
        if importer.library and (source := importer.library.sourced_file(path)):
            return source, importer.library
        for candidate in (path, os.path.join(os.path.dirname(importer.name), path)):
            if os.path.isfile(candidate):
                try:
                    return read_source(os.path.normpath(candidate)), None
                except ScriptError as error:
                    raise ScriptError(error.message, statement.span.location()) from None
        for library in self._libraries:
            if source := library.sourced_file(path):
                return source, library
        if isinstance(importer.library, SystemdsLibrary):
            return None  # the jar omits some files that few functions need
        hint = self._install_hint() if path.startswith(("nn/", "scripts/")) else ""
        message = f"cannot find {path} from {os.getcwd()}{hint}"
        raise ScriptError(message, statement.span.location())
