"""SystemDS's own command line, mapped onto a request."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any, get_args

from foretell.cli.output import warn
from foretell.cli.request import Request, WorkerCommand, is_option, script_arguments
from foretell.errors import UsageError, suggestion
from foretell.settings import Execution, Level, Settings

_MANY = sys.maxsize
# The fewest and the most values of each flag.
_HONOURED = {
    **dict.fromkeys(["-f", "-s", "-config", "-exec"], (1, 1)),
    **dict.fromkeys(["-args", "-nvargs", "-lineage"], (0, _MANY)),
    **dict.fromkeys(["-explain", "-stats", "-gpu"], (0, 1)),
    "-clean": (0, 0),
    "-w": (0, 1),
}
_IGNORED = {
    **dict.fromkeys(["-seed", "-fedMonitoringAddress", "-monitorId"], (1, 1)),
    **dict.fromkeys(["-fedStats", "-oocStats", "-oocLogEvents"], (0, 1)),
    **dict.fromkeys(["-federatedCompilation", "-ngrams"], (0, _MANY)),
    **dict.fromkeys(["-mem", "-debug", "-ooc", "-sparseIntermediate"], (0, 0)),
    **dict.fromkeys(["-noFedRuntimeConversion", "-checkPrivacy"], (0, 0)),
}
_SERVERS = dict.fromkeys(["-python", "-fedMonitoring"], (0, 1))
_FLAGS = _HONOURED | _IGNORED | _SERVERS
_LEVELS = [level for level in get_args(Level) if level != "plan"]
_EXECUTIONS: dict[str, Execution] = {
    "hybrid": "hybrid",
    "singlenode": "local",
    "spark": "distributed",
}
_LINEAGE_WORDS = (
    *("dedup", "none", "policy_costnsize", "reuse"),
    *("reuse_full", "reuse_partial", "reuse_multilevel", "reuse_hybrid"),
)
_IGNORED_LINEAGE_WORDS = ("policy_lru", "policy_dagheight", "estimate", "debugger")
_DEFAULT_CONFIG = "SystemDS-config.xml"
_DEFAULT_HEAVY_HITTERS = 10
_DEFAULT_PORT = 4040


def parse_systemds_line(argv: Sequence[str]) -> Request | WorkerCommand | None:
    """None if there is nothing to do."""
    flags = _flags(argv if is_option(argv[0]) else ["-f", *argv])
    for flag in flags.keys() & _SERVERS.keys():
        raise UsageError(f"{flag} is not supported: foretell serves only as a federated worker")
    if "-w" in flags:
        return _serving(flags)
    if "-clean" in flags:
        return None  # foretell leaves no working folders
    if ("-f" in flags) == ("-s" in flags):
        raise UsageError("give either -f FILE or -s TEXT; see foretell --help")
    for flag in flags:
        if flag in _IGNORED:
            warn(f"{flag} has no effect in foretell")
    execution = _EXECUTIONS[_choice(flags, "-exec", list(_EXECUTIONS)) or "hybrid"]
    gpu: Any = _choice(flags, "-gpu", ["force"]) or "-gpu" in flags

    level = _choice(flags, "-explain", _LEVELS) or ("runtime" if "-explain" in flags else None)
    count = (flags.get("-stats") or [str(_DEFAULT_HEAVY_HITTERS)])[0]
    if not count.isdecimal():
        raise UsageError(f"-stats takes a number, not {count}")
    (config,) = flags.get("-config", [_DEFAULT_CONFIG if os.path.isfile(_DEFAULT_CONFIG) else None])
    return Request(
        (flags.get("-f") or flags["-s"])[0],
        script_arguments(flags.get("-nvargs", []), flags.get("-args", [])),
        Settings(
            execution=execution,
            gpu=gpu,
            **_lineage(flags),
            **(_configured(config) if config else {}),
        ),
        inline="-s" in flags,
        systemds_level=level,
        heavy_hitters=int(count) if "-stats" in flags else None,
    )


def _serving(flags: dict[str, list[Any]]) -> WorkerCommand:
    (port,) = flags["-w"] or [str(_DEFAULT_PORT)]
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
        raise UsageError(f"-w takes a port from 0 to 65535, not {port}")
    # A configuration may ask for TLS, which must not be dropped with a mere warning.
    for flag in sorted(flags.keys() - {"-w"} - _IGNORED.keys()):
        raise UsageError(f"{flag} does not go with -w; see foretell worker --help")
    return WorkerCommand({"data": os.curdir, "port": int(port)})


def _flags(argv: Sequence[str]) -> dict[str, list[Any]]:
    flags: dict[str, list[Any]] = {}
    flag = ""
    for word in argv:
        if word in _FLAGS:
            flags.setdefault(flag := word, [])
        elif is_option(word) and not (flag == "-s" and not flags[flag]):
            own = "; options with two dashes go with foretell run SCRIPT" * word.startswith("--")
            raise UsageError(f"unknown flag {word}{own or suggestion(word, _FLAGS)}")
        elif len(flags[flag]) >= _FLAGS[flag][1]:
            hint = "; NAME=VALUE goes after -nvargs, or after foretell run SCRIPT" * ("=" in word)
            raise UsageError(f"unexpected {word} after {flag}{hint}")
        else:
            flags[flag].append(word)
    for flag, values in flags.items():
        if len(values) < _FLAGS[flag][0]:
            raise UsageError(f"{flag} needs a value")
    return flags


def _choice(flags: dict[str, list[Any]], flag: str, choices: list[str]) -> str | None:
    for value in flags.get(flag, ()):
        if value.lower() not in choices:
            raise UsageError(f"{flag} takes one of {', '.join(choices)}, not {value}")
        return str(value.lower())
    return None


def _lineage(flags: dict[str, list[Any]]) -> dict[str, Any]:
    """The settings for `-lineage`. Loop bodies are always deduplicated, and foretell's one kind of
    reuse covers all of SystemDS's."""
    words = [word.lower() for word in flags.get("-lineage", ())]
    for word in words:
        if word in _IGNORED_LINEAGE_WORDS:
            warn(f"-lineage {word} has no effect in foretell")
        elif word not in _LINEAGE_WORDS:
            raise UsageError(f"-lineage does not take {word}{suggestion(word, _LINEAGE_WORDS)}")
    return {"lineage": "-lineage" in flags, "reuse": any(x.startswith("reuse") for x in words)}


def _configured(path: str) -> dict[str, Any]:
    from xml.etree import ElementTree

    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError, ValueError, LookupError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    found = {x.tag.removeprefix("sysds."): (x.text or "").strip().lower() for x in root}
    settings: dict[str, Any] = {}
    if found.pop("codegen.enabled", None) == "false":
        settings["fusion"] = "never"
    if found.pop("optlevel", None) == "0":
        settings["optimize"] = False
    if found.pop("cp.parallel.ops", None) == "false":
        settings["threads"] = 1
    if (rows := found.pop("defaultblocksize", None)) is not None:
        if not (rows.isdecimal() and len(rows) <= 9 and int(rows)):
            raise UsageError(f"{path}: sysds.defaultblocksize takes a count, not {rows:.40}")
        settings["block_rows"] = int(rows)
    if found:
        warn(f"{path}: no effect in foretell: {', '.join(f'sysds.{key}' for key in found)}")
    return settings
