"""Reads cost graphs. The kind and the encoding of a file are told from what it holds."""

from __future__ import annotations

import gzip
import io
import os
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from foretell.costgraph import advice, binary, events, other_formats, textual
from foretell.costgraph.schema import Proto
from foretell.errors import ScriptError, suggestion
from foretell.support.limits import COST_GRAPH_BYTES, read_limited

_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 64
_TAGS_SHOWN = 10


class Run(NamedTuple):
    tag: str | None
    message: Proto

    @property
    def is_bare(self) -> bool:
        """Whether it is a `CostGraphDef`, rather than a `RunMetadata` around one."""
        return bool(self.message.DESCRIPTOR.name == "CostGraphDef")


def chosen_run(path: str | os.PathLike[str], tag: str | None) -> Run:
    """The file's last run with that tag, or its last run of all."""
    runs = runs_at(path)
    return deque(runs if tag is None else _tagged(runs, tag, display_name(path)), 1)[0]


def parsed_run(data: bytes | str, file: str = "<data>") -> Run:
    stream = io.BytesIO(data.encode(errors="surrogatepass") if isinstance(data, str) else data)
    return deque(_at_least_one(_runs_in(io.BufferedReader(stream), file), file), 1)[0]


def listed(tags: list[str]) -> str:
    unique = [*dict.fromkeys(tags)]
    earlier = len(unique) - _TAGS_SHOWN
    return ", ".join(map(repr, unique[-_TAGS_SHOWN:])) + f" and {earlier} earlier" * (earlier > 0)


def display_name(path: str | os.PathLike[str]) -> str:
    return "<stdin>" if path == "-" else os.fspath(path)


def _tagged(runs: Iterator[Run], tag: str, file: str) -> Iterator[Run]:
    tags = []
    for run in runs:
        if run.tag is None:
            raise ScriptError(f"{file} has no tags, as it is not an event file")
        tags.append(run.tag)
        if run.tag == tag:
            yield run
    if tag not in tags:
        raise ScriptError(f"{file} has no tag {tag!r}, only {listed(tags)}{suggestion(tag, tags)}")


def _at_least_one(runs: Iterator[Run], file: str) -> Iterator[Run]:
    first = next(runs, None)
    if first is None:
        raise ScriptError(
            f"{file} holds events, but no RunMetadata and so no cost graph. {advice.HOW_TO_RECORD}"
            "\nFileWriter.add_run_metadata(metadata, tag) puts that in an event file."
        )
    yield first
    yield from runs


def runs_at(path: str | os.PathLike[str]) -> Iterator[Run]:
    file = display_name(path)
    try:
        if path == "-":
            with open(0, "rb", closefd=False) as stream:
                yield from _at_least_one(_runs_in(stream, file), file)
        elif os.path.isdir(path):
            yield from _at_least_one(_runs_below(Path(path)), file)
        else:
            with open(path, "rb") as stream:
                yield from _at_least_one(_runs_in(stream, file), file)
    except OSError as error:
        raise ScriptError(f"{error.filename or file}: {error.strerror or error}") from None


def _runs_below(folder: Path) -> Iterator[Run]:
    """The runs in all event files below a folder, oldest first, as names start with the time."""
    files = [path for path in folder.rglob("*tfevents*") if path.is_file()]
    if not files and any(folder.glob("saved_model.pb*")):
        raise advice.model_without_costs(str(folder), advice.SAVED_MODEL)
    has_runs = False
    for path in sorted(files, key=lambda path: (path.name, path)):
        with path.open("rb") as stream:
            for tag, message in _runs_in(stream, str(path)):
                if tag is not None:  # a writer that has not flushed leaves an empty file
                    has_runs = True
                    yield Run("/".join([*path.parent.relative_to(folder).parts, tag]), message)
    profiles = {"*.xplane.pb": other_formats.XSPACE, "*.trace.json*": other_formats.CHROME_TRACE}
    for pattern, what in () if has_runs else profiles.items():
        for path in sorted(folder.rglob(pattern)):
            raise other_formats.named(f"{folder} holds no RunMetadata, and {path}", what)
    if not files:
        raise ScriptError(f"{folder} is a folder with no event files (*tfevents*) in it")


def _runs_in(raw: io.BufferedIOBase, file: str) -> Iterator[Run]:
    try:
        head, stream = _peeked(raw)
        if head.startswith(_GZIP) and not events.is_event_file(head):
            head, stream = _peeked(gzip.GzipFile(fileobj=stream))
        if events.is_event_file(head):
            yield from map(Run._make, events.tagged_runs(stream, file))
        else:
            binary.reject_other_formats(head, file)
            yield Run(None, _message(_whole(stream, file), file))
    except EOFError:
        raise ScriptError(f"{file} is truncated: its gzip stream ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ScriptError(f"{file} is a damaged gzip file: {error}") from None


def _message(data: bytes, file: str) -> Proto:
    # Binary first, since it can start like text, with a line feed and a brace.
    message = binary.parse_binary(data)
    if message is not None:
        return message
    text = textual.decoded(data, file)
    if text is None:
        raise binary.diagnosis(data, file)
    return textual.parse_textual(text, file)


def _whole(stream: io.BufferedIOBase, file: str) -> bytes:
    try:
        return read_limited(stream, COST_GRAPH_BYTES, "a cost graph")
    except ValueError as error:
        raise ScriptError(f"cannot read {file}: {error}") from None


def _peeked(stream: io.BufferedIOBase) -> tuple[bytes, io.BufferedIOBase]:
    """The first bytes, and a stream that still has them. A pipe can neither seek nor be relied
    on to have that many ready for `peek`."""
    head = stream.read(_HEAD_BYTES)
    return head, io.BufferedReader(_Rejoined(head, stream))


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)
