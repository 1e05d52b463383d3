"""The data sets of a site: the matrices under one folder, each loaded once for all clients."""

from __future__ import annotations

import json
import os
from threading import Lock
from typing import NamedTuple

from foretell.backends.federated.worker.policy import POLICY_FILE, Policy
from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.metadata import metadata_entries, metadata_path
from foretell.io.options import Options
from foretell.io.reading import read_value
from foretell.ir.info import Kind
from foretell.ir.spread import Label
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.values import Matrix

_LONGEST_NAME = 4096


class UnreadableError(ScriptError):
    """A data set cannot be read. `detail` may quote the file, so it is only for the owner's log."""

    def __init__(self, name: str, detail: str) -> None:
        super().__init__(f"{name} cannot be read as a matrix; the site's log says why")
        self.detail = detail


class DataSet(NamedTuple):
    matrix: Matrix
    label: Label


class Folder:
    def __init__(self, root: str, policy: Policy, threads: int) -> None:
        """`root` is a real path."""
        self._root, self._policy, self._threads = root, policy, threads
        self._loaded: dict[str, tuple[object, dict[bool, Matrix]]] = {}
        self._locks: dict[str, Lock] = {}

    def open(self, name: str, transposed: bool) -> DataSet:
        """The data set with that name. A file that has changed is read again."""
        path = self._resolved(name)
        spelled = self._spelled(name, path)
        listed = sorted(os.listdir(path)) if os.path.isdir(path) else []
        entries = [os.path.join(spelled, x) for x in listed if not x.startswith(".")]
        parts = [self._resolved(x, name) for x in entries] or [path]
        names = {spelled, path, *entries, *parts}
        described = sorted(x for x in map(metadata_path, names) if os.path.lexists(x))
        for metadata in described:
            self._resolved(metadata, name)
        # Read through the link, as `read` would, unless only its target has metadata.
        source = next((x for x in (spelled, path) if metadata_path(x) in described), spelled)
        try:
            if any("=" in os.path.basename(x) and os.path.isdir(x) for x in entries):
                raise ScriptError(
                    "a site cannot serve COLUMN=VALUE folders, "
                    "as privacy levels cover only the data in files"
                )
            label = self._label_of(parts, names)
            version = [(x, paths.stamp(os.stat(x))) for x in (*parts, *described)]
            with self._locks.setdefault(source, Lock()):
                matrix = self._matrix(source, version, transposed)
        except (ScriptError, OSError) as error:
            raise UnreadableError(json.dumps(name), str(error)) from None
        shown = os.path.relpath(path, self._root)
        return DataSet(matrix, label._replace(axis=int(transposed), data_set=shown))

    def _spelled(self, name: str, path: str) -> str:
        """The path with links unresolved: a link's folder or `.mtd` may tighten the level."""
        spelled = os.path.normpath(os.path.join(self._root, name))
        is_inside = spelled.startswith(os.path.join(self._root, ""))
        return spelled if is_inside and os.path.realpath(spelled) == path else path

    def _label_of(self, parts: list[str], names: set[str]) -> Label:
        around = {*names, *map(os.path.dirname, names)}
        stated = [metadata_entries(x).get("privacy") for x in around if self.holds(x + ".mtd")]
        return self._policy.label_of(parts, names, stated)

    def _matrix(self, path: str, version: object, transposed: bool) -> Matrix:
        if path not in self._loaded or self._loaded[path][0] != version:
            matrix = read_value(path, Options(kind=Kind.MATRIX), lambda _: None, self._threads)
            self._loaded[path] = version, {False: matrix}
        forms = self._loaded[path][1]
        if transposed not in forms:
            forms[transposed] = TRANSPOSE.kernel(forms[False])
        return forms[transposed]

    def holds(self, path: str) -> bool:
        return os.path.realpath(path).startswith(os.path.join(self._root, ""))

    def _resolved(self, name: str, asked: str | None = None) -> str:
        """A path outside the folder gets the same answer whether or not it exists."""
        missing = ScriptError(f"there is no data set {json.dumps((asked or name)[:200])} here")
        if len(name) > _LONGEST_NAME or not name.isprintable():
            raise missing
        path = os.path.realpath(os.path.join(self._root, name))
        if not (self.holds(path) and (os.path.isfile(path) or os.path.isdir(path))):
            raise missing
        names = os.path.relpath(path, self._root).split(os.sep)
        is_metadata = asked is None and path.endswith(".mtd")
        if is_metadata or names == [POLICY_FILE] or any(x.startswith(".") for x in names):
            raise missing
        return path
