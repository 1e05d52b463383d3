"""Writes a value in any format, with its `.mtd`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, cast

from foretell.blocked.matrix import Blocked
from foretell.errors import ScriptError
from foretell.io import lists, paths, scalars
from foretell.io.blockwise.parts import write_by_workers
from foretell.io.destination import Replacement, open_if_stream
from foretell.io.format_table import Format, format_to_write
from foretell.io.metadata import metadata_bytes, metadata_path
from foretell.io.options import Options
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source
from foretell.io.upload import Upload
from foretell.ir.info import Info
from foretell.ops.frame_schema import type_names
from foretell.ops.values import ListValue, Value, describe, is_frame, is_scalar

_GZIP_LEVEL = 1  # several times quicker than the default, for a tenth more bytes


def write_value(
    value: Value, path: str, options: Options, threads: int, room: float = math.inf
) -> None:
    if not path or "\0" in path:
        raise ScriptError(f"cannot write {path!r}: expected a path")
    writer = _Writer(path, options, threads, room)
    if (info := describe(value)).is_array and not writer.format.defines("write_array"):
        raise ScriptError(only_matrices(path, writer.format, info))
    try:
        if stream := not paths.is_url(path) and open_if_stream(path):
            with stream:
                writer.to_stream(value, stream, gzipped=_is_gzip_name(path))
            return
        by_workers = isinstance(value, Blocked) and value.store.is_remote
        replacement = (
            Upload(path, by_workers=by_workers) if paths.is_url(path) else Replacement(path)
        )
        with replacement:
            entries = writer.to_path(value, replacement.draft, gzipped=_is_gzip_name(path))
            entries.setdefault("description", options.description)
            if entries["data_type"] not in ("matrix", "frame"):
                replacement.commit(metadata_bytes(entries))
            elif writer.format.needs_metadata or options.description:
                head = Source(replacement.draft, options).only_part.head
                replacement.commit(metadata_bytes(entries, head))
            else:
                replacement.commit(None)
    except OSError as error:
        raise ScriptError(f"cannot write {path}: {error.strerror or error}") from None
    except UnicodeError as error:
        raise ScriptError(f"cannot write {path}: {error}") from None


def only_matrices(path: str, file_format: Format, array: Info) -> str:
    return (
        f'cannot write a {array} to {path}: format "{file_format.name}" holds only real numbers '
        "in up to two dimensions; use a .npy file"
    )


class _Writer:
    def __init__(self, path: str, options: Options, threads: int, room: float) -> None:
        self.path = path
        self.options = options
        self.threads = threads
        self.room = room
        self.format: Format = format_to_write(options.format, path)

    def to_path(self, value: Value, path: str, *, gzipped: bool = False) -> Entries:
        if isinstance(value, Blocked) and value.store.is_remote:
            name = "write_frame_rows" if value.info.is_frame else "write_rows"
            write_rows = getattr(self.format.module, name, None)
            join = partial(self.to_path, gzipped=gzipped)
            return write_by_workers(value, self.path, path, self.options, write_rows, join)
        if not isinstance(value, ListValue):
            with paths.open_file(path, "wb") as stream:  # a worker may have to start again
                return self.to_stream(value, stream, gzipped=gzipped)
        paths.make_folder(path)
        for name, item in zip(lists.entry_names(value), value.items, strict=True):
            entry = paths.inside(path, name)
            # Workers would leave their parts inside the list's folder.
            content = metadata_bytes(
                self.to_path(Rows.of(item) if isinstance(item, Blocked) else item, entry)
            )
            with paths.open_file(metadata_path(entry), "xb") as stream:
                stream.write(content)
        sizes = {"rows": len(value.items), "cols": 1}
        return {"data_type": "list", "value_type": "unknown", **sizes, "format": self.format.name}

    def to_stream(self, value: Value, stream: BinaryIO, *, gzipped: bool) -> Entries:
        if isinstance(value, ListValue):
            raise ScriptError(f"cannot write a list to {self.path}: a list is stored as a folder")
        with _compressed(stream, gzipped) as target:
            sink = Sink(self.path, target, self.options, self.threads, self.room)
            if is_scalar(value):
                return scalars.write_scalar(value, sink)
            return self._elements(value, sink)

    def _elements(self, value: Value, sink: Sink) -> Entries:
        module = self.format.module
        rows, *others = map(int, value.shape or (1,))
        common = {"rows": rows, "cols": math.prod(others), "format": self.format.name}
        value = value if isinstance(value, Rows) or is_frame(value) else Rows.of(value)
        if not is_frame(value) and value.dtype:
            module.write_array(value, sink)
            return {"data_type": "matrix", **common}
        if not is_frame(value) and value.columns is None:
            kind = {"data_type": "matrix", "value_type": "double"}
            own = module.write_matrix(value, sink)
            return {**kind, **common, "nnz": value.nnz, **own}
        if not self.format.defines("write_frame"):
            raise ScriptError(
                f'cannot write a frame to {self.path}: format "{self.format.name}" holds only '
                "matrices; use csv, binary or parquet, or convert with as.matrix"
            )
        schema = "".join(
            f"{name}," for name in type_names(value if is_frame(value) else value.columns)
        )
        return {"data_type": "frame", "schema": schema, **common, **self._frame(value, sink)}

    def _frame(self, frame: Value | Rows, sink: Sink) -> Entries:
        module = self.format.module
        if is_frame(frame):
            entries: Entries = module.write_frame(frame, sink)
        elif self.format.defines("write_frame_rows"):
            entries = module.write_frame(frame.columns, sink)
            frame.write(module.write_frame_rows, sink)
        else:
            entries = module.write_frame_blocks(frame.blocks(), sink)
        return entries


def _is_gzip_name(path: str) -> bool:
    return paths.split_query(path)[0].lower().endswith(".gz")


@contextmanager
def _compressed(stream: BinaryIO, gzipped: bool) -> Iterator[BinaryIO]:
    if not gzipped:
        yield stream
        return
    import gzip

    with gzip.GzipFile("", "wb", _GZIP_LEVEL, stream, mtime=0) as packed:
        yield cast(BinaryIO, packed)
