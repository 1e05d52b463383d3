"""The table of file formats. Each is a module in `formats/`, which loads on first use and defines:

    read_matrix(source) -> matrix
    write_matrix(rows, sink) -> its entries for the `.mtd`

and, if it can:

    read_blocks(source, store) -> Blocked    by default, the matrix is read whole
    write_rows(block, first_row, sink)   if each block's bytes stand alone: see `Rows.write`
    read_array(source) -> array          in its own shape and dtype; `read_blocks` gives it too
    write_array(rows, sink)              `write_rows` takes its blocks too
    read_frame(source) -> frame          by default, the matrix as FP64 columns
    frame_tasks(source, most_bytes) -> list of functions, which can be pickled
        In order they give the rows of `read_frame`, as tables of one schema that each hold about
        `most_bytes` at most. There is at least one. Making the list gives all the warnings; a
        task may raise an error, with its true line. In one process, run them in order.
    write_frame(frame, sink) -> entries
    write_frame_rows(table, first_row, sink)   rows whose bytes stand alone. They follow what
        `write_frame` writes for the same frame with no rows, which also gives the entries.
    write_frame_blocks(tables, sink) -> entries   for a format whose rows do not stand alone. It
        takes one table or more, of one schema, and holds only one at a time.
    read_header(source) -> Info          what the start of the file makes certain
    sample_frame(source) -> Info         an estimate, with the bytes that an element takes
    stated_cols(options) -> Size         for a format in which `cols` is not the column count
"""

from __future__ import annotations

import importlib
import re
from typing import Any, NamedTuple

from foretell.errors import ScriptError, suggestion
from foretell.io.paths import split_query


class Format(NamedTuple):
    name: str
    module_name: str
    extensions: tuple[str, ...]
    magic: bytes = b""
    """The signature that every such file starts with, in lower case."""
    numbers_per_element: int = 0
    """For a text format, how many numbers are written for each stored element."""
    stores_zeros: bool = False
    is_plain: bool = False
    """Whether the elements are laid out as in memory, and so are read in place."""
    selects_columns: bool = False
    """Whether its readers support the `columns` option, through `foretell.io.columns`."""
    needs_arrow: bool = False
    needs_metadata: bool = True
    passes_to_write: int = 1

    @property
    def module(self) -> Any:
        return importlib.import_module(f"{__package__}.formats.{self.module_name}")

    def defines(self, function: str) -> bool:
        return hasattr(self.module, function)


FORMATS = (
    Format(
        "csv",
        "csv",
        (".csv", ".tsv", ".tab"),
        numbers_per_element=1,
        stores_zeros=True,
        selects_columns=True,
    ),
    Format("text", "ijv", (".ijv",), numbers_per_element=3),
    Format(
        "mm",
        "matrix_market",
        (".mtx", ".mm"),
        b"%%matrixmarket",
        3,
        needs_metadata=False,
        passes_to_write=2,
    ),
    Format("libsvm", "libsvm", (".libsvm", ".svm"), numbers_per_element=2),
    Format("binary", "binary", (".bin",), b"seq\x06"),
    Format(
        "npy",
        "npy",
        (".npy",),
        b"\x93numpy",
        stores_zeros=True,
        is_plain=True,
        needs_metadata=False,
    ),
    Format("npz", "npz", (".npz",), b"pk\x03\x04", needs_metadata=False, passes_to_write=4),
    Format(
        "parquet",
        "parquet",
        (".parquet",),
        b"par1\x15",
        stores_zeros=True,
        selects_columns=True,
        needs_arrow=True,
        needs_metadata=False,
    ),
)

_BY_NAME = {entry.name: entry for entry in FORMATS}


def format_named(name: str) -> Format:
    if name not in _BY_NAME:
        hint = suggestion(name, _BY_NAME) or f"; the formats are {', '.join(_BY_NAME)}"
        raise ScriptError(f'format "{name}" is not supported{hint}')
    return _BY_NAME[name]


def format_by_extension(path: str) -> Format | None:
    name = split_query(path)[0].lower().rstrip("/").removesuffix(".gz")
    return next((entry for entry in FORMATS if name.endswith(entry.extensions)), None)


def format_by_magic(head: bytes) -> Format | None:
    start = head.removeprefix(b"\xef\xbb\xbf")[:64].lower()
    start = re.sub(rb"^\s*%+\s*matrix ?market", b"%%matrixmarket", start)  # as people type it
    return next((entry for entry in FORMATS if entry.magic and start.startswith(entry.magic)), None)


def format_to_write(name: str | None, path: str) -> Format:
    return format_named(name) if name else format_by_extension(path) or format_named("text")
