"""The command `lineage`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Sequence
from typing import Any

from foretell.cli.options import Parser
from foretell.cli.output import deliver, warn
from foretell.cli.request import LineageCommand
from foretell.errors import ScriptError, UsageError
from foretell.io.metadata import lineage_path
from foretell.lineage import files
from foretell.lineage.history import LineageItem
from foretell.lineage.patches import ARRAY
from foretell.lineage.printing import deduplicated_lines
from foretell.settings import Settings


def parse_lineage_line(argv: Sequence[str]) -> LineageCommand:
    parser = Parser(
        prog="foretell lineage", description="Show, compare or replay how a result was computed."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    show = commands.add_parser("show", help="show how the result was computed")
    diff = commands.add_parser("diff", help="show where two traces first differ")
    replay = commands.add_parser("replay", help="compute the result again")
    for command in (show, diff, replay):
        command.add_argument("trace", metavar="TRACE", help="a .lineage file, or the result itself")
    show.add_argument("--format", choices=("text", "dedup", "dml", "dot"), default="text")
    show.add_argument("-o", dest="output", metavar="FILE", help="write the output to a file")
    diff.add_argument("other", metavar="OTHER")
    add = replay.add_argument
    add(
        "-o", dest="output", metavar="FILE", help="write the value to a file instead of printing it"
    )
    add("--format", help="format of that file (default: from its extension)")
    add(
        "--input",
        metavar="NAME=PATH",
        action="append",
        default=[],
        help="new path of an input that has moved",
    )
    add("--threads", metavar="N", type=int, help="number of threads (default: one per usable CPU)")
    add("--memory", metavar="SIZE", help="memory budget, such as 2GB")
    add("--no-optimize", action="store_true", help="run each operator as written")
    add("--strict-math", action="store_true", help="keep the order of arithmetic, and NaN and Inf")
    options = parser.parse_args(argv)
    return LineageCommand(options.command, options)


def run_lineage(request: LineageCommand) -> None:
    {"show": _show, "diff": _diff, "replay": _replay}[request.action](request.options)


def _show(options: argparse.Namespace) -> None:
    from foretell.reports.levels.lineage import explain_lineage_items, lineage_dot

    if options.format == "dedup":
        text = "\n".join(deduplicated_lines(files.load(options.trace)))
    else:
        item = LineageItem.load(options.trace)
        printers = {"dml": LineageItem.to_dml, "dot": lineage_dot}
        text = printers.get(options.format, lambda x: explain_lineage_items([x]))(item)
    deliver(text, "text" if options.format != "dot" else "dot", options.output)


def _diff(options: argparse.Namespace) -> None:
    from foretell.lineage.divergence import divergence_text

    print(divergence_text(LineageItem.load(options.trace), LineageItem.load(options.other)))


def _replay(options: argparse.Namespace) -> None:
    from foretell.api.replay_inputs import checked_inputs
    from foretell.api.replaying import replayed
    from foretell.io.operators import WRITE
    from foretell.ops.language.value_text import TextStyle, value_text
    from foretell.ops.values import is_array

    settings = Settings(
        optimize=not options.no_optimize,
        threads=options.threads,
        memory=options.memory,
        strict_math=options.strict_math,
    )
    item, output = LineageItem.load(options.trace), options.output
    inputs = checked_inputs(item, _given(item, options.input, settings))
    if output is None:
        value = replayed(item, inputs, settings)
        print(value.array if is_array(value) else value_text(value, TextStyle()).removesuffix("\n"))
        return
    sources = [*inputs.paths.values(), *[x.partition("=")[2] for x in options.input]]
    if any(_is_same_file(x, output) for x in [*sources, files.trace_path(options.trace)]):
        raise ScriptError(f"{output} is the trace or one of its inputs; write the value elsewhere")
    loses_trace = _is_same_file(lineage_path(output), files.trace_path(options.trace))
    unset = [None] * (len(WRITE.parameters) - 3)
    replayed(item, inputs, settings, [output, options.format, *unset])
    if loses_trace:  # a write removes the trace of what it replaces
        item.save(lineage_path(output))


def _given(item: LineageItem, words: Iterable[str], settings: Settings) -> dict[str, Any]:
    """The replacements that `--input` gives: a path for a file, and the loaded value for an array
    that came from Python."""
    from foretell.io.options import Options
    from foretell.io.reading import peek_format, read_value
    from foretell.ir.info import Kind

    arrays = {x.variable for x in item._items.nodes if x.op == ARRAY}
    given: dict[str, Any] = {}
    for word in words:
        name, is_pair, path = word.partition("=")
        if not is_pair:
            raise UsageError(f"--input takes NAME=PATH, not {word}")
        given[name] = path
        if name in arrays:
            options = Options(kind=Kind.ARRAY if peek_format(path, Options()) == "npy" else None)
            given[name] = read_value(path, options, warn, settings.thread_count)
    return given


def _is_same_file(first: str, second: str) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
