"""Reads back the JSON of an earlier plan."""

from __future__ import annotations

import json
import sys
from typing import Any

from foretell.errors import UsageError
from foretell.forecast.assumptions import parse_assumption
from foretell.reports.summary.json_report import SCHEMA_VERSION, Json
from foretell.support.limits import PLAN_BYTES, read_limited

_NUMBER = (int, float)
_MAYBE_NUMBER = (*_NUMBER, type(None))
_PLACE = {"file": str, "line": int}
_LINE = {**_PLACE, "code": str, "seconds": _MAYBE_NUMBER, "bytes": _MAYBE_NUMBER, "how": str}
# The fields that readers of a plan rely on.
_NEEDED = {
    "script": str,
    "forecast": {"seconds": _MAYBE_NUMBER, "peak_bytes": _MAYBE_NUMBER},
    "lines": [_LINE],
    "changes": [{**_PLACE, "rule": str, "before": str}],
}
_NEEDED_TO_LEARN = {"actual": {"facts": [{**_PLACE, "key": str, "value": _NUMBER}]}}
_NOT_RUN = {"calls": 0, "seconds": 0, "rows": 0, "cols": 0}
_MEASURED_LINE = {"runs": _MAYBE_NUMBER, "actual": dict.fromkeys(_NOT_RUN, _MAYBE_NUMBER)}


def read_plan(path: str) -> Json:
    try:
        with open(path, "rb") as file:
            content = read_limited(file, PLAN_BYTES, "a plan")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}") from None
    _require(document, {"schema_version": int}, path, "the plan")
    if document["schema_version"] > SCHEMA_VERSION:
        raise UsageError(
            f"{path} has schema version {document['schema_version']}; upgrade foretell"
        )
    _require(document, _NEEDED, path, "the plan")
    plan: Json = document
    return plan


def read_analysis(path: str) -> Json:
    """Reads a plan that was written with `--analyze`."""
    document = read_plan(path)
    if "actual" not in document:
        raise UsageError(f"{path} holds no measurements; write it with --analyze --format json")
    _require(document, _NEEDED_TO_LEARN, path, "the plan")
    for fact in document["actual"]["facts"]:
        _require_fact(fact, path)
    for line in document["lines"]:
        _require(line.setdefault("inside", []), [_LINE], path, "inside")
        _require(
            line.setdefault("operators", []), [{"opcode": str, "code": str}], path, "operators"
        )
        for entry in (line, *line["inside"]):
            entry["actual"] = _NOT_RUN | _checked(entry.get("actual", {}), {}, path, "actual")
            usual = {"runs": None, "per_trip": False}
            _require(usual | entry, _MEASURED_LINE, path, "an entry of lines")
            entry |= usual | entry
    if document["actual"].get("failure"):
        print(f"warning: {path}: that run failed, so its figures may be too low", file=sys.stderr)
    return document


def _require_fact(fact: Json, path: str) -> None:
    value = fact["value"] if fact["key"] != "trips" else round(fact["value"])
    try:
        parse_assumption(f"{fact['line']}:{fact['key']}={value}")
    except UsageError:
        raise _not_a_plan(path, "an entry of facts") from None
    if "code" in fact:
        _require(fact, {"code": str, "repeat": int}, path, "an entry of facts")


def _checked(value: Any, form: Any, path: str, name: str) -> Any:
    _require(value, form, path, name)
    return value


def _not_a_plan(path: str, name: str) -> UsageError:
    return UsageError(
        f"{path} is not a plan from explain --format json: {name} is missing or wrong"
    )


def _require(value: Any, form: Any, path: str, name: str) -> None:
    expected = type(form) if isinstance(form, dict | list) else form
    if not isinstance(value, expected) or (
        isinstance(value, _NUMBER) and not 0 <= value <= sys.float_info.max
    ):
        raise _not_a_plan(path, name)
    if isinstance(value, dict):
        for key, inner in form.items():
            _require(value.get(key, ...), inner, path, key)
    elif isinstance(value, list):
        for item in value:
            _require(item, form[0], path, f"an entry of {name}")
