"""Writes samples of a program's input files, and makes the program read those."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import compress, islice
from typing import NamedTuple

from foretell import catalog
from foretell.errors import ResourceError, ScriptError
from foretell.execution.pilots.rows import Rows, each_choice, records_in, sampled
from foretell.io import operators
from foretell.io.detection import detect_format
from foretell.io.metadata import load_metadata
from foretell.io.options import Options, combine
from foretell.io.reading import read_value
from foretell.io.source import Source
from foretell.io.writing import write_value
from foretell.ir.hops import Hop, literal
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.ops.values import Value, is_frame
from foretell.planner.pipeline import Compiled
from foretell.runtime.resources import available_bytes
from foretell.support.lazy import np

_MOST_BYTES_READ_WHOLE = 2**24


class InputFile(NamedTuple):
    path: str
    options: Options
    expected: Info
    read_at: Span


def input_files(compiled: Compiled) -> list[InputFile]:
    """The input files that exist before the run, and whose size is known."""
    found = []
    for hop in (x for block in compiled.blocks for x in block.hops if x.op == "read"):
        infos = [x.info for x in hop.inputs]
        if hop.payload is not None and (call := operators._constant_call(infos)):
            expected = operators.expected(*infos)
            if expected.has_elements and expected.shape and Source(*call).is_on_disk:
                found.append(InputFile(*call, expected, hop.span))
    return found


def write_samples(
    files: Sequence[InputFile], rows: Rows, share: float, folder: str
) -> dict[InputFile, str]:
    """Writes each sample in its file's format, with a `.mtd` that says all that a reader needs."""
    paths = {}
    for number, file in enumerate(files):
        if any(rows.axes(file.expected.shape or ())):
            paths[file] = path = os.path.join(folder, str(number))
            source = Source(file.path, combine(file.options, load_metadata(file.path)))
            try:
                name = detect_format(source).name
                value = _sample(file, source, name, rows, share, f"{path}.csv")
                header = (name == "csv" and is_frame(value)) or None
                write_value(value, path, Options(name, header=header, description="a sample"), 1)
            except ScriptError as error:
                error.location = error.location or file.read_at.location()
                raise
    return paths


def _sample(
    file: InputFile, source: Source, name: str, rows: Rows, share: float, scratch: str
) -> Value:
    is_large = source.expected_bytes > _MOST_BYTES_READ_WHOLE and len(source.parts) == 1
    only_rows = rows.axes(file.expected.shape or ()) == (True, False)
    plain = source.options._replace(rows=None, nnz=None, checksum=None, stored=frozenset())
    if is_large and only_rows and name == "csv" and _thinned(source, share, scratch):
        return read_value(scratch, plain._replace(format=name), _ignore, 1)
    is_mapped = name == "npy" and os.path.isfile(file.path) and not source.only_part.is_gzipped
    if is_large and is_mapped:
        with open(scratch, "wb") as stream:
            np.save(stream, sampled(np.load(file.path, mmap_mode="r"), rows, share))
        return read_value(scratch, plain._replace(format=name, cols=None), _ignore, 1)
    if 2 * file.expected.bytes > available_bytes():
        raise ResourceError(
            f"{file.path} is too large to take a sample of; give the pilot a smaller file"
        )
    return sampled(read_value(file.path, file.options, _ignore, os.cpu_count() or 1), rows, share)


def _ignore(warning: str) -> None:
    pass


def _thinned(source: Source, share: float, path: str) -> bool:
    """Copies some lines of a CSV file, and parses none. False if lines are not its records."""
    from foretell.io.formats.csv.layout import find_layout

    head = source.only_part.head
    if b"\0" in head or head.count(b"\r") > head.count(b"\n") + 1 or source.options.footer:
        return False
    skip = find_layout(source).skip
    with source.only_part.open() as lines, open(path, "wb") as copy:
        copy.writelines(islice(lines, skip))
        copy.writelines(compress(records_in(lines), each_choice(share)))
    return True


def reading_samples(program: Program, paths: Mapping[InputFile, str]) -> Program:
    """Redirects reads to the samples. It goes by path, as one `read` may open several files."""
    names = [x.name for x in catalog.operator("read").parameters]

    def redirected(hop: Hop) -> Hop:
        place = hop.span.source, hop.span.focus
        own = [x for x in paths if (x.read_at.source, x.read_at.focus) == place]
        if hop.op != "read" or not own:
            return hop
        path, span = hop.inputs[0], hop.span
        for file in own:
            is_it = Hop("==", (hop.inputs[0], literal(file.path, span)), hop.origin)
            path = Hop("ifelse", (is_it, literal(paths[file], span), path), hop.origin)
        options = zip(names[1:], hop.inputs[1:], strict=True)
        kept = [x if name == "data_type" else literal(None, span) for name, x in options]
        return Hop(hop.op, (path, *kept), hop.origin)

    return program.map_basic_blocks(lambda block: block.rewritten(redirected))
