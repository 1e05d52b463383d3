"""`.mtd` files: the JSON that SystemDS keeps beside each file of data."""

from __future__ import annotations

import codecs
import json
import os
import re
import zlib
from typing import Any

from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.options import Options, parse_options
from foretell.ir.info import Kind
from foretell.support.limits import METADATA_BYTES, read_limited

AUTHOR = "foretell"
"""The only mark of our own files, as SystemDS rejects a `.mtd` with an unknown key. So the checksum
that ties a `.mtd` to its data is part of this free text too."""

_BEFORE_CHECKSUM = f"{AUTHOR}, for data whose start has the checksum "
_BYTES_IN_THE_CHECKSUM = 2000

LINEAGE_KEY = "foretell_lineage"


def checksum_of(head: bytes) -> str:
    """The checksum of a file's first bytes, ignoring what Git and editors may change."""
    text = head.removeprefix(codecs.BOM_UTF8).replace(b"\r", b"")
    start = text[:_BYTES_IN_THE_CHECKSUM].rstrip(b"\n")
    return f"{zlib.crc32(start):08x}"


def lineage_path(path: str) -> str:
    return metadata_path(path).removesuffix(".mtd") + ".lineage"


def metadata_path(path: str) -> str:
    name, query = paths.split_query(path)
    return name.rstrip("/" + os.sep) + ".mtd" + query


def load_metadata(path: str) -> Options:
    """The options in the `.mtd` of `path`, which are empty if there is none."""
    options = parse_options(metadata_entries(path), f"{metadata_path(path)}: ")
    if options.kind is Kind.ARRAY:
        raise ScriptError(f'{metadata_path(path)}: data_type must be "matrix" for a .npy file')
    before, _, checksum = (options.author or "").partition(_BEFORE_CHECKSUM)
    return (
        options._replace(author=AUTHOR, checksum=checksum) if checksum and not before else options
    )


def metadata_entries(path: str) -> dict[str, Any]:
    name = metadata_path(path)
    try:
        if not paths.is_file(name):
            return {}
        with paths.open_file(name) as stream:
            content = read_limited(stream, METADATA_BYTES, "a .mtd")
        # SystemDS accepts a comma before the closing brace, so people's files have them.
        entries = json.loads(re.sub(rb",(?=\s*\}\s*\Z)", b"", content))
    except json.JSONDecodeError as error:
        raise ScriptError(f"{name}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ScriptError(f"cannot read {name}: {error}") from None
    if not isinstance(entries, dict):
        raise ScriptError(f'{name}: expected a JSON object, such as {{"format": "csv"}}')
    return entries


def metadata_bytes(entries: dict[str, Any], head: bytes | None = None) -> bytes:
    """The contents of a `.mtd`. Given the start of the data, it is valid only for that data."""
    stated = {key: value for key, value in entries.items() if value is not None}
    author = AUTHOR if head is None else _BEFORE_CHECKSUM + checksum_of(head)
    return (json.dumps({**stated, "author": author}, indent=4) + "\n").encode()
