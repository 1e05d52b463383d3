"""Reads a value in any format, and checks it against the options and the `.mtd`."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from foretell.blocked.matrix import Blocked, empty_frame
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.errors import ResourceError, ScriptError
from foretell.io import lists, paths, scalars
from foretell.io.blockwise.tasks import non_zeros_of, run_in_order, task_bytes, whole
from foretell.io.detection import detect_format
from foretell.io.expectation import stated_info, with_header
from foretell.io.format_table import Format, format_by_magic
from foretell.io.frames import frame_of_matrix, stated_types, with_schema
from foretell.io.matrices import count_non_zeros, in_preferred_storage
from foretell.io.metadata import AUTHOR, checksum_of, load_metadata, metadata_path
from foretell.io.options import Options, combine
from foretell.io.source import Source, quoted
from foretell.ir.info import UNKNOWN, Info, Kind, matrix_info
from foretell.ops.frame_schema import type_names
from foretell.ops.number_text import parse_double
from foretell.ops.values import Value


def read_value(
    path: str,
    arguments: Options,
    warn: Callable[[str], None],
    threads: int,
    store: Store | None = None,
    room: float = math.inf,
) -> Value:
    """With a store, a matrix, array or frame is read in blocks, unless it is empty or piped."""
    source = Source(path, combine(arguments, load_metadata(path)), warn, threads, room)
    try:
        source.require_existence()
        if source.options.kind is Kind.SCALAR:
            return scalars.read_scalar(source)
        if source.options.kind is Kind.LIST:
            return lists.read_list(source, lambda name, x: read_value(name, x, warn, threads))
        return _read_elements(source, store)
    except OSError as error:
        raise ScriptError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise ScriptError(f"cannot read {path}: it does not fit in memory") from None


def peek_value(path: str, arguments: Options, room: float = math.inf) -> Info:
    """What `read_value` would return for the files as they are now, unless it fails."""
    try:
        source = Source(path, combine(arguments, load_metadata(path)), room=room)
        options = source.options
        if options.kind is Kind.SCALAR or options.kind is Kind.LIST:
            return stated_info(options, None)
        if source.is_on_disk:
            return _expected(source, _actual_format(source))
        if options.stored or options.kind or options.rows is not None:
            return stated_info(options, detect_format(source) if options.format else None)
    except ResourceError:  # even its header is too large, so it must not be read again
        raise
    except (ScriptError, OSError):
        pass
    return UNKNOWN


def peek_format(path: str, arguments: Options) -> str | None:
    with suppress(ScriptError, OSError):
        source = Source(path, combine(arguments, load_metadata(path)))
        has_elements = source.options.kind not in (Kind.SCALAR, Kind.LIST)
        if source.options.format or (has_elements and source.is_on_disk):
            return detect_format(source).name
    return None


def _actual_format(source: Source) -> Format:
    stated, signed = detect_format(source), format_by_magic(source.parts[0].head)
    if signed is stated or not (signed or stated.magic):
        return stated
    if signed is None:
        if stated.name == "parquet":  # a file without rows starts differently
            return stated
        raise source.error(f'expected format "{stated.name}", but it does not start as one does')
    if (stated.name, signed.name) == ("text", "mm"):  # as in SystemDS
        return signed
    says = source.who_says("format")
    raise source.error(f'{says} says format "{stated.name}", found "{signed.name}"')


def _expected(source: Source, file_format: Format) -> Info:
    stated = stated_info(source.options, file_format)
    if not file_format.defines("read_header"):
        return stated
    return with_header(stated, file_format.module.read_header(source), source.options)


def _read_elements(source: Source, store: Store | None) -> Value:
    _require_own_metadata(source)
    file_format = _actual_format(source)
    if source.options.columns and not file_format.selects_columns:
        raise source.error(f'format "{file_format.name}" takes no columns; index the result')
    if file_format.name != "parquet" and any(x.partition for x in source.parts):
        raise source.error("only Parquet is read from folders named COLUMN=VALUE")
    if source.options.kind is Kind.ARRAY and not file_format.defines("read_array"):
        raise source.error(f'expected format "npy", found "{file_format.name}"')
    module, expected = file_format.module, _expected(source, file_format)
    store = store if source.is_on_disk else None
    if (expected.is_matrix or expected.is_array) and store and file_format.defines("read_blocks"):
        value = module.read_blocks(source, store)
    elif expected.is_frame and store and file_format.defines("frame_tasks"):
        value = _read_frame_blocks(source, file_format, store)
    elif expected.is_array:
        value = module.read_array(source)
    elif expected.is_matrix:
        value = in_preferred_storage(module.read_matrix(source))
    elif file_format.defines("read_frame"):
        value = with_schema(module.read_frame(source), source)
    else:
        value = with_schema(frame_of_matrix(module.read_matrix(source), source), source)
    _check_claims(source, file_format, expected, value)
    return value


def _check_claims(source: Source, file_format: Format, expected: Info, value: Value) -> None:
    options, (rows, *others) = source.options, value.shape or (1,)
    if expected.is_array:  # its info came from the header alone
        expected = matrix_info(options.rows, options.cols)
        options = options._replace(nnz=None)
    claims = [
        ("rows", "rows", options.rows, expected.rows, rows),
        ("cols", "columns", options.cols, expected.cols, math.prod(others)),
    ]
    for field, noun, claimed, size, found in claims:
        if claimed is not None and not size.allows(found):
            raise source.error(
                _contradiction(source, field, f"{size.low:,} {noun}, found {found:,}")
            )
    counted = expected.is_matrix and options.nnz is not None
    count = non_zeros_of if isinstance(value, Blocked) else count_non_zeros
    if counted and (found := count(value)) != options.nnz:
        detail = f"{options.nnz:,} non-zeros, found {found:,}"
        # Such a file gets its size only from the .mtd, and any missing elements are zeros.
        if "nnz" in options.stored and file_format.needs_metadata and not file_format.stores_zeros:
            remedy = "if the rest of the .mtd is right, remove its nnz"
            raise source.error(f"{_contradiction(source, 'nnz', detail)}; {remedy}")
        source.warn(f"{source.path}: {_contradiction(source, 'nnz', detail)}")


def _contradiction(source: Source, field: str, detail: str) -> str:
    hint = ""
    if field in source.options.stored:
        what = "a part is missing" if paths.is_folder(source.path) else "the file is cut short"
        hint = f"; either {what} or the .mtd is out of date"
    return f"{source.who_says(field)} says {detail}{hint}"


def _require_own_metadata(source: Source) -> None:
    """Rejects a `.mtd` that is left over from another file."""
    options, name = source.options, metadata_path(source.path)
    if options.checksum is not None:
        if options.checksum != checksum_of(source.parts[0].head):
            raise source.error(
                f"{name} was written for other contents; delete it, or if it still describes "
                f'the file, shorten its author to "{AUTHOR}"'
            )
    elif options.header and "header" in options.stored and not options.skip:
        line = source.parts[0].head.decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
        fields = [x for field in line.split(options.sep or ",") if (x := field.strip())]
        if fields and all(parse_double(x) is not None for x in fields):
            raise source.error(
                f"{name} says that it has a header, but its first line is {quoted(line)}; "
                "delete the .mtd if it is left from another file, or else pass header=TRUE"
            )


def _read_frame_blocks(source: Source, file_format: Format, store: Store) -> Value:
    """Reads a frame in blocks. An empty frame is returned as an ordinary one."""
    tasks = file_format.module.frame_tasks(source, task_bytes(store, source.expected_bytes))
    pieces, types = run_in_order(store, [Call(_block, x) for x in tasks])
    if not any(rows * cols for rows, cols in (x.shape for x in pieces)):
        return with_schema(empty_frame(store, pieces), source)
    frame = Blocked.of_pieces(store, pieces)
    if stated_types(source, frame.shape[1]) in (None, types[0]):
        return frame
    convert = partial(Call, _converted, source.for_tasks())
    pieces, _ = run_in_order(store, [convert(top, whole(x)) for top, x in frame.ready])
    return Blocked.of_pieces(store, pieces)


def _block(task: Callable[[], Value]) -> tuple[Value, tuple[str, ...]]:
    block = task()
    return block, tuple(type_names(block))


def _converted(source: Source, first_row: int, block: Value) -> tuple[Value, None]:
    return with_schema(block, source, first_row), None
