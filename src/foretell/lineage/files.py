"""The `.lineage` format: JSON lines, described in docs/lineage.md."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain
from typing import Any

from xxhash import xxh3_64

from foretell.errors import ScriptError
from foretell.io.destination import Replacement
from foretell.io.metadata import LINEAGE_KEY, lineage_path
from foretell.io.operators import without_file_scheme
from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage.migration import migrated
from foretell.lineage.patches import ARRAY, ITEM, VALUE, Node, Patch
from foretell.lineage.trace import Application, Output, Trace
from foretell.ops.number_text import INT64_RANGE
from foretell.support.limits import TRACE_BYTES, over_limit, stored_bytes

VERSION = 1

_LONGEST_HEADER = 4096
_TOO_LARGE = f"is {over_limit(TRACE_BYTES, 'a trace')}"
_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Records:
    """A trace as the lines of its file. Text takes far less time and memory than objects would."""

    def __init__(self) -> None:
        self.result = Output(0, 0)
        self.steps = 0
        self._lines: list[str] = []
        self._numbers: dict[Patch, int] = {}

    @staticmethod
    def of(trace: Trace) -> Records:
        records = Records()
        for patch, arguments in trace.steps:
            records.add(records.line_for(patch, map(argument_text, arguments)))
        records.result = trace.result
        return records

    def line_for(self, patch: Patch, arguments: Iterable[str]) -> str:
        """The line for a step. First adds a line for the patch, if that is new."""
        if patch not in self._numbers:
            number = self._numbers[patch] = len(self._numbers)
            nodes = [x._replace(value=_as_json(x.value)) for x in patch.nodes]
            self._lines.append(_dumps({"patch": number, "nodes": nodes, "outputs": patch.outputs}))
        return f"[{self._numbers[patch]}{''.join(arguments)}]"

    def add(self, step: str) -> None:
        self._lines.append(step)
        self.steps += 1

    def lines(self) -> Iterator[str]:
        return _sealed(chain([_dumps({LINEAGE_KEY: VERSION, "result": self.result})], self._lines))


def argument_text(value: Output | Scalar) -> str:
    """An argument as JSON, after a comma. Numbers skip the encoder, which is slow to start."""
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return f",{value!r}"
    return (
        f",[{value.step},{value.position}]"
        if isinstance(value, Output)
        else f",{_dumps(_as_json(value))}"
    )


def _sealed(lines: Iterable[str]) -> Iterator[str]:
    digest = xxh3_64()
    for line in lines:
        digest.update(line.encode())
        yield line + "\n"
    yield _dumps({"checksum": digest.hexdigest()}) + "\n"


def _as_json(value: Any) -> Any:
    return {"double": repr(value)} if type(value) is float and not math.isfinite(value) else value


def save(path: str, trace: Records, *, of_last_write: bool = False) -> None:
    """Writes a trace. Beside a result, its permissions are no wider than the result's.

    The trace of this thread's last write is dropped if another writer has replaced the result.
    """
    result = path.removesuffix(".lineage")
    is_beside_result = result != path and os.path.exists(result)
    try:
        with Replacement(path) as replacement:
            with open(replacement.draft, "x", encoding="ascii", newline="") as file:
                file.writelines(trace.lines())
            if of_last_write:
                replacement.commit_beside_own(result)
            else:
                replacement.commit(None, describes=result if is_beside_result else None)
    except OSError as error:
        raise ScriptError(f"cannot write {path}: {error.strerror or error}") from None


def save_beside(written: str, trace: Records) -> None:
    """Writes the trace beside a written file or folder. A pipe or a URL gets none."""
    path = without_file_scheme(written)
    if not path.startswith(("/dev/", "/proc/")) and (os.path.isfile(path) or os.path.isdir(path)):
        save(lineage_path(path), trace, of_last_write=True)


def trace_path(path: str) -> str:
    """Given a result's own path, that of the trace beside it."""
    is_result = not path.endswith(".lineage") and os.path.exists(lineage_path(path))
    return lineage_path(path) if is_result else path


def load(path: str) -> Trace:
    path = trace_path(path)
    try:
        with open(path, "rb") as file:
            if stored_bytes(file) > TRACE_BYTES:
                raise ScriptError(f"{path} {_TOO_LARGE}")
            is_utf16 = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
            text = TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", errors="replace")
            return decoded(_limited_lines(text), path)
    except OSError as error:
        raise ScriptError(f"cannot read {path}: {error.strerror or error}") from None


def _limited_lines(text: Any) -> Iterator[str]:
    """The lines, within limits, so that a large file of another kind is refused at once."""
    yield text.readline(_LONGEST_HEADER)
    left = TRACE_BYTES
    while line := text.readline(left + 1):
        if (left := left - len(line)) < 0:
            raise _Unreadable(_TOO_LARGE)
        yield line


def decoded(lines: Iterable[str], name: str) -> Trace:
    reader, number = _Reader(), 0
    try:
        for number, line in enumerate(lines, 1):  # noqa: B007
            if line := line.strip():
                reader.take(line)
        return reader.finished()
    except _Unreadable as fault:
        raise ScriptError(f"{name} {fault}") from None
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        cause = error if isinstance(error, _Damaged) else "this record is malformed"
        raise ScriptError(f"{name}, line {number}: the trace is damaged: {cause}") from None


class _Damaged(ValueError):
    pass


class _Unreadable(Exception):
    pass


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise _Damaged(fault)


class _Reader:
    def __init__(self) -> None:
        self._result: Any = None
        self._patches: list[Patch] = []
        self._steps: list[Application] = []
        self._digest = xxh3_64()
        self._is_sealed = False

    def take(self, line: str) -> None:
        _require(not self._is_sealed, "there is data after its checksum")
        if self._result is None:
            self._header(line)
        elif type(record := json.loads(line)) is list:
            self._step(record)
        elif "checksum" in record:
            _require(record["checksum"] == self._digest.hexdigest(), "its checksum does not match")
            self._is_sealed = True
        else:
            _require(record["patch"] == len(self._patches), "a patch is missing")
            self._patches.append(_patch(record["nodes"], record["outputs"]))
        self._digest.update(line.encode(errors="replace"))

    def _header(self, line: str) -> None:
        if LINEAGE_KEY not in line[:40]:
            is_theirs = line.startswith("(") and line[1:].partition(")")[0].isdecimal()
            kind = (
                "a trace in SystemDS's text format, which cannot be loaded"
                if is_theirs
                else "no trace"
            )
            raise _Unreadable(
                f"is {kind}; a run with --lineage leaves one beside each file written"
            )
        header = json.loads(line)
        if header[LINEAGE_KEY] != VERSION:
            raise _Unreadable(
                f"has version {header[LINEAGE_KEY]!r:.20} of the format; upgrade foretell"
            )
        self._result = list(header["result"])

    def _step(self, record: list[Any]) -> None:
        _require(_is_below(record[0], len(self._patches)), "a step names no patch")
        patch = self._patches[record[0]]
        _require(
            len(record) == len(patch.takes_item) + 1, "a step has too few or too many arguments"
        )
        pairs = zip(record[1:], patch.takes_item, strict=True)
        arguments = [self._output(x) if is_item else _scalar(x) for x, is_item in pairs]
        self._steps.append(Application(patch, tuple(arguments)))

    def _output(self, given: Any) -> Output:
        step, position = given
        is_known = _is_below(step, len(self._steps))
        is_known = is_known and _is_below(position, len(self._steps[step].patch.outputs))
        _require(is_known, "it refers to a step that does not come before")
        return Output(step, position)

    def finished(self) -> Trace:
        if self._result is None:
            raise _Unreadable("is empty")
        _require(self._is_sealed, "it is cut short")
        return Trace(self._steps, self._output(self._result))


def _is_below(index: Any, limit: int) -> bool:
    return type(index) is int and 0 <= index < limit


def _scalar(given: Any) -> Scalar:
    if type(given) is dict:
        _require(given["double"] in ("nan", "inf", "-inf"), "a value is not a scalar")
        return float(given["double"])
    is_scalar = type(given) in (bool, float, str) or (type(given) is int and given in INT64_RANGE)
    _require(is_scalar, "a value is not a scalar")
    scalar: Scalar = given
    return scalar


def _patch(records: Any, outputs: Any) -> Patch:
    nodes: list[Node] = []
    for op, inputs, value, file, line, variable in records:
        _require(
            all(type(x) is str for x in (op, file, variable)) and type(line) is int,
            "a node is malformed",
        )
        _require(all(_is_below(x, len(nodes)) for x in inputs), "a node reads a later one")
        wanted = {LITERAL: 0, ITEM: 0, VALUE: 0, ARRAY: 2}.get(op, len(inputs))
        _require(len(inputs) == wanted, f"a node of {op[:20]} has the wrong inputs")
        nodes.append(
            Node(op, tuple(inputs), None if value is None else _scalar(value), file, line, variable)
        )
    positions = [x.value for x in nodes if x.op in (ITEM, VALUE)]
    _require(
        all(_is_below(x, len(positions)) for x in positions)
        and len(set(positions)) == len(positions),
        "a patch's arguments have gaps",
    )
    _require(all(_is_below(x, len(nodes)) for x in outputs), "a patch's output is not a node")
    return migrated(Patch(nodes, outputs))
