"""Parses foretell's own command line."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

from foretell.cli.option_values import byte_count, count, port_number, seconds, speed
from foretell.cli.request import (
    Calibration,
    DryRun,
    ExplainOptions,
    GraphCommand,
    ModelForecast,
    Request,
    WorkerCommand,
    is_option,
    script_arguments,
)
from foretell.errors import UsageError, suggestion
from foretell.reports.formats import FORMATS, format_by_name
from foretell.settings import Execution, FusionMode, GpuChoice, Level, Settings

_SYSTEMDS_HELP = """SystemDS's command line works too:
  foretell -f SCRIPT | -s TEXT  [-args VALUE ...] [-nvargs NAME=VALUE ...]
           [-config FILE] [-explain [LEVEL]] [-stats [N]] [-lineage [WORD ...]]
  foretell -w [PORT]  serves the current folder as a federated site, on loopback"""


def parse_command_line(
    argv: Sequence[str],
) -> Request | DryRun | ModelForecast | Calibration | GraphCommand | WorkerCommand:
    argv, passed_on = _split_at_dashes(argv)
    argv, pilot = _split_pilot(argv)
    rest, positional = _split_positional(argv)
    parser = _parser(rest[0] if rest else "")
    options, extra = parser.parse_known_args(_with_gpu_settled(rest))
    options.pilot = pilot
    is_python = options.command == "explain" and (options.module or options.script.endswith(".py"))
    if is_python and (words := [*extra, *options.named, *options.nvargs, *positional]):
        raise UsageError(
            f"{words[0]} is not an option of foretell; "
            "put the script's own arguments after --, as in "
            f"foretell explain {'-m ' * options.module}{options.script} -- {words[0]}"
        )
    _refuse_unknown_options(options.command, extra)
    if vars(options).get("format", "") is None:
        by_name = options.output and format_by_name(options.output)
        options.format = by_name or "text"
    if options.command == "calibrate":
        parser.parse_args(argv)
        return Calibration(options.threads, options.output)
    if options.command == "graph":
        parser.parse_args(argv)
        return GraphCommand(*[vars(options)[x] for x in GraphCommand._fields])
    if options.command == "worker":
        given = vars(parser.parse_args(argv)).items()
        return WorkerCommand(
            {k: x for k, x in given if x is not None and k not in ("command", "version")}
        )
    settings = Settings(
        optimize=not options.no_optimize,
        fusion=options.fusion,
        strict_math=options.strict_math,
        disable=frozenset(name for names in options.disable for name in names.split(",")),
        threads=options.threads,
        memory=options.memory,
        machine=options.machine,
        library=options.library,
        lineage=options.lineage,
        reuse=options.reuse,
        execution=options.execution,
        cluster=options.cluster,
        workers=options.workers,
        block_rows=options.block_rows,
        gpu=options.gpu or options.gpu == "" or options.gpu_memory is not None,
        gpu_memory=options.gpu_memory,
        **{k: x for k, x in vars(options).items() if k.startswith("site_") and x is not None},
    )
    if not is_python and options.script.lower().endswith(".onnx"):
        if options.command == "run":
            raise UsageError(
                "foretell cannot run an ONNX model; forecast it with foretell explain, "
                "or run it with ONNX Runtime"
            )
        for word in (*options.named, *passed_on, *options.nvargs, *extra, *positional):
            raise UsageError(f"a model takes no arguments; for a shape, write --shape {word}")
        return ModelForecast(options.script, options.shape, settings, _explanation(options))
    if vars(options).get("shape"):
        raise UsageError("--shape is for a model, in a file whose name ends in .onnx")
    if is_python:
        if options.level != "plan":
            raise UsageError("--level is for programs that foretell runs, not for plain Python")
        asked = _explanation(options)
        return DryRun(options.script, passed_on, options.module, options.follow, settings, asked)
    if options.script.endswith(".py"):  # which is refused as no DML, whatever its arguments
        return Request(options.script, {}, settings)
    if not options.script.endswith(".dml"):
        for word in (x for x in options.named if x.endswith((".dml", ".py")) and "=" not in x):
            raise UsageError(f"the script comes first: foretell {options.command} {word} ...")
    arguments = script_arguments(
        [*options.named, *passed_on, *options.nvargs, *extra], positional, options.command
    )
    _refuse_unknown_options(options.command, pilot or ())
    request = Request(options.script, arguments, settings)
    return request if options.command == "run" else request._replace(explain=_explanation(options))


def _explanation(options: argparse.Namespace) -> ExplainOptions:
    if options.diff is not None and (
        options.format not in ("text", "html") or options.level != "plan"
    ):
        raise UsageError("--diff writes only text or HTML, and cannot be combined with --level")
    return ExplainOptions(*[vars(options)[x] for x in ExplainOptions._fields])


def _split_at_dashes(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Splits off the script's arguments after `--`, which may look like foretell's options."""
    at = argv.index("--") if "--" in argv[2:] and argv[0] == "explain" else len(argv)
    return [*argv[:at]], [*argv[at + 1 :]]


def _split_pilot(argv: list[str]) -> tuple[list[str], list[str] | None]:
    """Splits off the pilot's arguments, which end at foretell's next option. A Python script's
    arguments that look like one go in quotes, as in --pilot="--threads 2"."""
    at = next((at for at, x in enumerate(argv) if x.partition("=")[0] == "--pilot"), None)
    if at is None or argv[0] != "explain":
        return argv, None
    import shlex

    own, end = _flags_of("explain"), at + 1
    while end < len(argv) and argv[end].partition("=")[0] not in own:
        end += 1
    words = argv[at + 1 : end]
    if at == 1 and words and "=" not in words[0]:  # the script itself follows
        words, end = [], 2
    try:
        words[:0] = shlex.split(argv[at].partition("=")[2])
    except ValueError as error:
        raise UsageError(f"--pilot has quotes that do not match: {error}") from None
    rest, more = _split_pilot([*argv[:at], *argv[end:]])
    return rest, [*words, *(more or ())]


def _refuse_unknown_options(command: str, words: Sequence[str]) -> None:
    for word in filter(is_option, words):
        flag, has_value, _ = word.partition("=")
        if command == "run" and flag in _flags_of("explain"):
            raise UsageError(f"{flag} goes with foretell explain, not with foretell run")
        names = [x[2:] for x in _flags_of(command) if x.startswith("--")]
        close = suggestion(flag.lstrip("-"), names).replace("mean ", "mean --")
        hint = close or f"; see foretell {command} --help"
        if has_value and not close and command in ("run", "explain"):
            hint = f"; for an argument of the script, write {word.lstrip('-')}"
        raise UsageError(f"{flag} is not a known option{hint}")


def _flags_of(command: str) -> list[str]:
    names: list[str] = []
    for add_options in _COMMANDS[command][1]:
        add_options(lambda *given, **_: names.extend(given))
    return [x for x in names if x.startswith("-")]


def _split_positional(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Take out the values after -args, as argparse would mistake -1e-3 for an option."""
    rest: list[str] = []
    values: list[str] = []
    taking = False
    for word in argv:
        if word == "-args" or (taking and is_option(word)):
            taking = word == "-args"
            rest += [word] * (not taking)
        else:
            (values if taking else rest).append(word)
    return rest, values


def _with_gpu_settled(argv: Sequence[str]) -> list[str]:
    """Marks a `--gpu` that has no value, so that it does not take the script, or NAME=VALUE, for
    one."""
    return [
        "--gpu=" if word == "--gpu" and not following.isalnum() else word
        for word, following in zip(argv, [*argv[1:], ""], strict=False)
    ]


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # With no width given, argparse imports shutil to ask the terminal, for each argument.
        formatter = partial(argparse.RawDescriptionHelpFormatter, width=100)
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)


def _parser(command: str) -> argparse.ArgumentParser:
    """A parser with only this command's options, as building them all would slow each start."""
    parser = Parser(
        prog="foretell",
        description="Forecast the time and memory of a Python or DML script, and run DML.",
        epilog=_SYSTEMDS_HELP,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (purpose, option_sets) in _COMMANDS.items():
        subparser = commands.add_parser(name, help=purpose)
        for add_options in option_sets if name == command else ():
            add_options(subparser.add_argument)
    return parser


def _script_options(add: Callable[..., object]) -> None:
    add(
        "script",
        metavar="SCRIPT",
        help="a DML script; explain also takes an ONNX model, or a Python script with its "
        "arguments after --",
    )
    add("named", metavar="NAME=VALUE", nargs="*", default=[], help="values for $NAME in DML")
    add(
        "-nvargs",
        metavar="NAME=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="the same, in SystemDS's syntax",
    )
    add("-args", metavar="VALUE", nargs="+", help="values for $1, $2, ...")
    add("--threads", metavar="N", type=int, help="number of threads (default: one per usable CPU)")
    add("--memory", metavar="SIZE", type=byte_count, help="memory budget, such as 2GB")
    add("--machine", metavar="PROFILE", help="plan for the machine in this profile")
    modes = get_args(Execution)
    add(
        "--exec",
        dest="execution",
        choices=modes,
        default="hybrid",
        help="where operators run (default: hybrid)",
    )
    add(
        "--cluster",
        metavar="ADDRESS",
        help="a Dask scheduler's address, or 'local' to start workers",
    )
    add("--workers", metavar="N", type=int, help="number of workers to start, or to plan for")
    add("--block-rows", metavar="N", type=int, help="rows per block (default: as many as fit)")
    cards = "|".join(get_args(GpuChoice))
    add(
        "--gpu",
        metavar=cards,
        nargs="?",
        help="use a GPU where it is faster, always ('force'), or plan for this card",
    )
    add("--gpu-memory", metavar="SIZE", type=byte_count, help="memory budget on the GPU")
    add("--site-ca", metavar="PEM", help="the authority that signed the sites' certificates")
    add("--site-cert", metavar="PEM", help="this client's certificate, for federated sites")
    add("--site-key", metavar="PEM", help="the private key of that certificate")
    add(
        "--site-token-file",
        metavar="FILE",
        help="file with one token, or a line HOST:PORT TOKEN for each site",
    )
    add(
        "--site-timeout",
        metavar="TIME",
        type=seconds,
        help="how long to wait for a silent site (default: 10s)",
    )
    add("--library", metavar="systemds|DIR", help="where to look for DML functions first")
    add("--lineage", action="store_true", help="save how each output was computed, as NAME.lineage")
    add("--reuse", action="store_true", help="cache results, so that repeated work is done once")
    add("--no-optimize", action="store_true", help="run each operator as written")
    add("--strict-math", action="store_true", help="keep the order of arithmetic, and NaN and Inf")
    add(
        "--fusion",
        choices=get_args(FusionMode),
        default="auto",
        help="when to compile fused kernels (default: auto)",
    )
    add(
        "--disable",
        metavar="NAME",
        action="append",
        default=[],
        help="skip an optimizer pass or rule",
    )


def _report_options(add: Callable[..., object]) -> None:
    add(
        "--format",
        choices=FORMATS,
        help="report format (default: from the extension of -o, or else text)",
    )
    add("-o", "--output", metavar="FILE", help="write the report to a file")


def _explain_options(add: Callable[..., object]) -> None:
    levels = get_args(Level)
    add("-m", dest="module", action="store_true", help="SCRIPT is a Python module")
    add(
        "--follow",
        metavar="PACKAGE",
        action="append",
        default=[],
        help="treat this package as part of the script, and report its lines",
    )
    add(
        "--time-limit",
        metavar="TIME",
        type=seconds,
        help="time limit of a dry run (default: 10s) or a pilot (60s)",
    )
    add(
        "--unguarded",
        action="store_true",
        help="continue even if this system cannot stop the script from writing files",
    )
    shape = "shape of an ONNX input (x=8x3x224x224), or length of a dimension (batch=8)"
    add("--shape", metavar="NAME=SHAPE", action="append", default=[], help=shape)
    add("--level", metavar="LEVEL", choices=levels, default="plan", help=", ".join(levels))
    add(
        "--analyze",
        action="store_true",
        help="run the script, and show measurements beside the forecast",
    )
    add(
        "--assume",
        metavar="PLACE:KEY=VALUE",
        action="append",
        default=[],
        help="supply what cannot be inferred; "
        "14:trips=200 gives the loop at line 14 200 iterations",
    )
    add(
        "--pilot",
        metavar="NAME=VALUE",
        nargs="*",
        help="learn from a small run with these arguments, or with none from a sample of the input",
    )
    add("--learn-from", metavar="JSON", help="learn from what an earlier --analyze measured")
    add("--diff", metavar="JSON", help="show what has changed since an earlier plan")
    add(
        "--max-seconds",
        metavar="TIME",
        type=seconds,
        help="fail if the forecast time may exceed this",
    )
    add(
        "--max-memory",
        metavar="SIZE",
        type=byte_count,
        help="fail if the forecast peak memory may exceed this",
    )


def _graph_options(add: Callable[..., object]) -> None:
    add("file", metavar="FILE", help="a CostGraphDef, RunMetadata, event file or log folder, or -")
    add("--tag", help="which run of an event file to read (default: the last)")
    add("--top", metavar="N", type=count, default=10, help="how many nodes each list shows")
    add("--diff", metavar="OTHER", help="show what has changed since an earlier graph")
    add("--devices", metavar="N", type=count, help="simulate a schedule on this many devices")
    add(
        "--link-speed",
        metavar="SPEED",
        type=speed,
        help="speed between those devices, such as 10GB/s or 25Gbit/s",
    )
    add("--latency", metavar="TIME", type=seconds, help="latency of each transfer, such as 5us")
    add(
        "--memory", metavar="SIZE", type=byte_count, help="memory budget to draw in the HTML report"
    )


def _calibrate_options(add: Callable[..., object]) -> None:
    add("--threads", metavar="N", type=int, help="number of threads (default: one per usable CPU)")
    add("-o", "--output", metavar="FILE", help="write the profile here, for --machine")


def _worker_options(add: Callable[..., object]) -> None:
    add("--data", metavar="DIR", required=True, help="the only folder that is served")
    add(
        "--port",
        metavar="N",
        type=port_number,
        required=True,
        help="port to listen on, or 0 for any free port",
    )
    add(
        "--host",
        metavar="ADDRESS",
        help="address to listen on (default: 127.0.0.1); any but loopback needs --client-ca",
    )
    levels = ("public", "aggregates", "private")
    add(
        "--privacy",
        choices=levels,
        help="level of the data sets that privacy.json does not list (default: private)",
    )
    add(
        "--min-rows",
        metavar="N",
        type=count,
        help="fewest rows that must contribute to an aggregate (default: 10)",
    )
    add("--cert", metavar="PEM", help="the site's certificate, for TLS")
    add("--key", metavar="PEM", help="the private key of that certificate")
    add("--client-ca", metavar="PEM", help="admit only clients that this authority has signed")
    add("--token-file", metavar="FILE", help="admit only clients that know the token in this file")
    add(
        "--memory",
        metavar="SIZE",
        type=byte_count,
        help="memory for each client (default: a quarter of the machine's)",
    )
    add(
        "--idle-timeout",
        metavar="TIME",
        type=seconds,
        help="drop a client that is silent for this long (default: 5min)",
    )
    add("--threads", metavar="N", type=int, help="number of threads (default: one per usable CPU)")
    add("--log", metavar="FILE", help="append the log to this file instead of standard error")


_COMMANDS: dict[str, tuple[str, list[Callable[[Callable[..., object]], None]]]] = {
    "run": ("run a DML script", [_script_options]),
    "explain": (
        "forecast the time and memory of a script or model",
        [_report_options, _explain_options, _script_options],
    ),
    "graph": (
        "analyse, draw or convert a TensorFlow cost graph",
        [_report_options, _graph_options],
    ),
    "lineage": ("show, compare or replay how a result was computed", []),
    "calibrate": ("measure this machine's speed, for forecasts", [_calibrate_options]),
    "worker": ("serve a folder of data sets as a federated site", [_worker_options]),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # too slow to import for every run

        print(f"foretell {version('foretell')}")
        parser.exit()
