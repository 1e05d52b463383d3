"""Refuses a `.mtd` that was left from another file."""

from __future__ import annotations

from foretell.io.metadata import AUTHOR, checksum_of, metadata_path
from foretell.io.source import Source, quoted
from foretell.ops.number_text import parse_double


def require_own_metadata(source: Source) -> None:
    options, name = source.options, metadata_path(source.path)
    if options.checksum is not None:
        if options.checksum != checksum_of(source.parts[0].head):
            raise source.fault(
                f"{name} was written for other contents; delete it, or if it still describes "
                f'the file, shorten its author to "{AUTHOR}"'
            )
    elif options.header and "header" in options.stored and not options.skip:
        line = source.parts[0].head.decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
        fields = [x for field in line.split(options.sep or ",") if (x := field.strip())]
        if fields and all(parse_double(x) is not None for x in fields):
            raise source.fault(
                f"{name} says that it has a header, but its first line is {quoted(line)}; "
                "delete the .mtd if it is left from another file, or else pass header=TRUE"
            )
