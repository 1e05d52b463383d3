"""Digests of contents. They detect accidental changes, and are no defence against forgery."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from xxhash import xxh3_128

from foretell.io import paths
from foretell.io.metadata import metadata_path
from foretell.io.operators import without_file_scheme
from foretell.ops.storage import bytes_in_row_order
from foretell.ops.values import ListValue, Value, is_array, is_dense, is_frame, is_sparse
from foretell.support.lazy import np, pa

_BYTES_PER_READ = 2**20
_SETTLED_AFTER_NANOSECONDS = 2 * 10**9
"""A file that is newer might change again within one tick of its file system's clock."""


def of_value(value: Value) -> str:
    digest = xxh3_128()
    for part in _parts(value):
        digest.update(part)
    return digest.hexdigest()


def _parts(value: Value) -> Iterator[Value]:
    kind = "array" if is_array(value) else type(value).__name__
    yield f"{kind}{getattr(value, 'shape', '')}".encode()
    if is_array(value):
        yield value.dtype.encode()
        yield from bytes_in_row_order(value.array)
    elif is_dense(value):
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif is_sparse(value):
        yield from (x.astype(np.int64, copy=False) for x in (value.indptr, value.indices))
        yield np.ascontiguousarray(value.data)
    elif is_frame(value):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, value.schema) as writer:
            writer.write_table(value.combine_chunks())
        yield sink.getvalue()
    elif isinstance(value, ListValue):
        yield ascii((value.names, *map(of_value, value.items))).encode()
    else:
        yield ascii(value).encode()


def local_path(path: str) -> str:
    """The absolute path of the file that `read` and `write` would use."""
    return paths.absolute(without_file_scheme(path))


class Files:
    """Caches files' digests for one run. Beyond that, timestamps prove nothing: a memory-mapped
    file can change without them."""

    def __init__(self) -> None:
        self._known: dict[object, bytes] = {}

    def of(self, path: str) -> str:
        """The digest of a file or folder and its `.mtd`. Empty for a pipe, a URL or an error."""
        if paths.is_url(path := local_path(path)):
            return ""
        names = {"": path}
        if os.path.isdir(path):
            entries = [
                os.path.join(at, x)
                for at, folders, files in os.walk(path)
                for x in (*files, *[y for y in folders if os.path.islink(os.path.join(at, y))])
            ]
            names = {os.path.relpath(x, path): x for x in sorted(entries)}
        if os.path.exists(metadata_path(path)):
            names["/.mtd"] = metadata_path(path)
        if not all(map(os.path.isfile, names.values())):
            return ""
        digest = xxh3_128()
        try:
            for label, name in names.items():
                digest.update(os.fsencode(label) + self._contents(name))
        except OSError:
            return ""
        return digest.hexdigest()

    def _contents(self, name: str) -> bytes:
        with open(name, "rb", buffering=0) as file:
            now = os.fstat(file.fileno())
            key = paths.stamp(now)
            if (known := self._known.get(key)) is not None:
                return known
            is_settled = time.time_ns() - now.st_ctime_ns > _SETTLED_AFTER_NANOSECONDS
            digest = xxh3_128()
            while chunk := file.read(_BYTES_PER_READ):
                digest.update(chunk)
        if is_settled:
            self._known[key] = digest.digest()
        return digest.digest()
