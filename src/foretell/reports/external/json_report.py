"""An external forecast as JSON, in the same schema as other plans."""

from __future__ import annotations

import linecache
import math
from collections.abc import Iterator
from itertools import islice

from foretell.forecast.assumptions import code_at
from foretell.forecast.external import Measured, Operation, Place, Stop
from foretell.ir.spans import Source
from foretell.reports.external.contents import Contents
from foretell.reports.external.gpu import gpu_json
from foretell.reports.external.lines import Line
from foretell.reports.gains import advice_json
from foretell.reports.levels.instructions import counts_of
from foretell.reports.peak import peak_json, peak_lines, place_json
from foretell.reports.summary.json_report import SCHEMA_VERSION, Json, machine_json, remarks_json
from foretell.reports.totals import whole_bytes
from foretell.runtime.placement import Home


def external_json(contents: Contents) -> Json:
    forecast = contents.forecast
    document = {
        "schema_version": SCHEMA_VERSION,
        "script": forecast.main,
        "title": forecast.title,
        "machine": machine_json(contents.machine),
        "forecast": {
            **contents.totals._asdict(),
            **remarks_json(contents.remarks),
            "memory": [*islice(peak_lines(forecast.peak, contents.place_name), 1)],
            "startup_seconds": forecast.startup_seconds,
            "startup_bytes": round(forecast.startup_bytes),
            "moved_bytes": 0,
            "tasks": 0,
            "gpu": gpu_json(contents),
            **peak_json(forecast.peak),
            "stop": forecast.stop and _stop(forecast.stop),
        },
        "counts": counts_of((Home.LOCAL.value, x.name) for x in forecast.operations)._asdict(),
        "sites": [],
        "lines": [_line(contents, line) for line in contents.lines],
        "changes": [],
        "advice": [
            place_json(x.place or Place(forecast.main, 0)) | advice_json(x, contents.totals)
            for x in contents.advice
        ],
    }
    return document | {"actual": _actual(contents.measured)} if contents.measured else document


def _stop(stop: Stop) -> Json:
    error = {"is_scripts_error": stop.is_scripts_error, "traceback": stop.traceback}
    return place_json(stop.place) | {"message": stop.reason} | error


def _line(contents: Contents, line: Line) -> Json:
    entry = place_json(line.place) | {
        "code": line.counted.code,
        "runs": line.counted.runs,
        "per_trip": line.counted.per_iteration,
        "seconds": line.seconds,
        "basis": line.basis and line.basis.value,
        "bytes": round(line.largest.bytes) if line.largest else 0,
        "peak_bytes": whole_bytes(line.peak_bytes),
        "how": contents.how(line),
        "operators": [_operator(*x) for x in line.operations.items()],
    }
    if not contents.is_measured:
        return entry
    actual = {"calls": 0, "seconds": contents.weight(line), "missed": contents.is_missed(line)}
    if line.actual is not None:
        actual |= {"calls": line.actual.calls, "peak_bytes": round(line.actual.peak_bytes)}
    return entry | {"actual": actual}


def _operator(position: int, operation: Operation) -> Json:
    result = max(operation.results, key=lambda x: x.bytes, default=None)
    shape = result.shape if result else None
    return {
        "id": position + 1,
        "opcode": operation.name,
        "code": operation.name,
        "scope": [*operation.scope],
        "runs": operation.runs,
        "seconds": operation.seconds,
        "basis": operation.basis.value,
        "flops": operation.flops,
        "traffic_bytes": round(operation.traffic),
        "rows": shape[0] if shape else None,
        "cols": math.prod(shape[1:]) if shape else None,
        "shape": None if shape is None else [*shape],
        "dtype": result and result.dtype,
        "sparse": False,
        "bytes": round(result.bytes) if result else 0,
        "placement": None,
    }


def _actual(measured: Measured) -> Json:
    return {
        "seconds": measured.seconds,
        "peak_bytes": round(measured.peak_bytes),
        "facts": [*_facts(measured)],
        "reused": [],
        "failure": measured.failure and _stop(measured.failure),
    }


def _facts(measured: Measured) -> Iterator[Json]:
    """The facts that `--learn-from` reads. Each has the text of its line, if the file is still
    readable."""
    for place, iterations in measured.iterations.items():
        fact = place_json(place) | {"key": "trips", "value": iterations}
        linecache.checkcache(place.file)
        if 0 < place.line <= len(lines := linecache.getlines(place.file)):
            fact["code"], fact["repeat"] = code_at(Source(place.file, "".join(lines)), place.line)
        yield fact
