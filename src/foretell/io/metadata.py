"""`.mtd` files: the JSON that SystemDS keeps beside each file of data."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.options import Options, parse_options

AUTHOR = "foretell"
"""The only mark of our own files: SystemDS refuses a `.mtd` with a key that it does not know."""

_LARGEST_FILE = 2**26


LINEAGE_KEY = "foretell_lineage"


def lineage_path(path: str) -> str:
    return metadata_path(path).removesuffix(".mtd") + ".lineage"


def metadata_path(path: str) -> str:
    return path.rstrip("/" + os.sep) + ".mtd"


def load_metadata(path: str) -> Options:
    """What the `.mtd` of `path` says; nothing if there is none."""
    return parse_options(metadata_entries(path), f"{metadata_path(path)}: ")


def metadata_entries(path: str) -> dict[str, Any]:
    name = metadata_path(path)
    try:
        if not paths.is_file(name):
            return {}
        with paths.open_file(name) as stream:
            content = stream.read(_LARGEST_FILE)
        # SystemDS accepts a comma before the closing brace, so people's files have them.
        entries = json.loads(re.sub(rb",(?=\s*\}\s*\Z)", b"", content))
    except json.JSONDecodeError as error:
        raise ScriptError(f"{name}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ScriptError(f"cannot read {name}: {error}") from None
    if not isinstance(entries, dict):
        raise ScriptError(f'{name}: expected a JSON object, such as {{"format": "csv"}}')
    return entries


def metadata_bytes(entries: dict[str, Any]) -> bytes:
    stated = {key: value for key, value in entries.items() if value is not None}
    return (json.dumps({**stated, "author": AUTHOR}, indent=4) + "\n").encode()
