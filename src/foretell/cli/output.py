"""Where a report and a warning go."""

from __future__ import annotations

import sys

from foretell.errors import UsageError


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def refuse_binary_on_terminal(format_name: str, output: str | None) -> None:
    if format_name == "pb" and output is None and sys.stdout.isatty():
        raise UsageError("--format pb is binary: give -o FILE, or use pbtxt")


def deliver(report: str | bytes, format_name: str, output: str | None) -> None:
    data = report if isinstance(report, bytes) else f"{report}\n".encode(errors="replace")
    if output is not None:
        from foretell.support.replacing import write_atomically

        write_atomically(output, data)
    elif format_name == "text":
        print(report)
    else:  # these formats are UTF-8, whatever the locale
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
