"""A plan as JSON. `reports/json_plan.schema.json` is its schema."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from foretell.cost.cluster import Cluster
from foretell.cost.gpu import Gpu
from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.forecast.assumptions import code_at
from foretell.forecast.program import Forecast
from foretell.ir.blocks import If
from foretell.ir.spans import Source, Span
from foretell.reports.gains import advice_json, ranked
from foretell.reports.labels import is_typed_number, opcode_label, physical_label
from foretell.reports.layout import Remarks, sentences
from foretell.reports.levels.instructions import counts_of
from foretell.reports.peak import peak_json, peak_lines, place_json
from foretell.reports.summary.contents import Measurement, Summary
from foretell.reports.summary.gpu_wording import moved_to_and_from_gpu
from foretell.reports.summary.kernel_wording import places_of
from foretell.reports.summary.lines import Line, Operation
from foretell.reports.summary.placement_wording import moved_and_tasks
from foretell.reports.summary.remarks import remarks_of
from foretell.reports.summary.savings import savings_of
from foretell.reports.summary.site_wording import sites_json
from foretell.reports.totals import whole_bytes
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home
from foretell.runtime.profiler import OperationProfile

SCHEMA_VERSION = 1

_HOMES = {
    Home.LOCAL: "local",
    Home.DISK: "streamed",
    Home.CLUSTER: "distributed",
    Home.GPU: "gpu",
    Home.SITES: "federated",
}

_REMARKS = {
    "assumptions": "assumed",
    "unknowns": "unknown",
    "left_to_python": "python",
}

Json = dict[str, Any]


def plan_json(summary: Summary) -> Json:
    forecast = summary.forecast
    moved, tasks = moved_and_tasks(summary)
    counts = counts_of(
        ((x.placement.runs_at if x.placement else Home.LOCAL).value, physical_label(x))
        for x in instructions_of(forecast.plan)
        if not is_typed_number(x)
    )

    remarks, totals = remarks_of(summary), summary.totals
    document = {
        "schema_version": SCHEMA_VERSION,
        "script": summary.main.name,
        "machine": machine_json(summary.machine),
        "forecast": {
            **totals._asdict(),
            **remarks_json(remarks),
            "memory": [
                *islice(peak_lines(summary.peak, summary.name_of), 1),
                *sentences(remarks["memory"]),
            ],
            **peak_json(summary.peak),
            "startup_bytes": round(forecast.startup.bytes),
            "startup_seconds": forecast.startup.seconds,
            "moved_bytes": round(moved),
            "tasks": round(tasks),
            "gpu": summary.without_gpu and _on_gpu(summary, summary.without_gpu),
        },
        "counts": counts._asdict(),
        "sites": sites_json(summary),
        "lines": [_line(line, summary.actual is not None) for line in summary.lines],
        "changes": [
            _place(x.span)
            | {
                "rule": x.rule,
                "before": x.before,
                "after": x.after,
                "seconds_saved": x.seconds_saved,
            }
            for x in summary.changes
        ],
        "advice": [_place(x.span) | advice_json(x, totals) for x in ranked(summary.advice, totals)],
    }
    return document | {"actual": _actual(summary.actual, summary)} if summary.actual else document


def machine_json(machine: Machine) -> Json:
    return {
        "profile": machine.origin,
        "threads": machine.threads,
        "budget_bytes": round(machine.budget()),
        "cluster": machine.cluster and _cluster(machine.cluster),
        "gpu": machine.gpu and _gpu(machine.gpu),
    }


def remarks_json(remarks: Remarks) -> Json:
    return {key: sentences(remarks.get(label, ())) for key, label in _REMARKS.items()}


def _cluster(cluster: Cluster) -> Json:
    sizes = {"threads": cluster.threads, "budget_bytes": round(cluster.memory)}
    return {"workers": cluster.workers, **sizes}


def _gpu(gpu: Gpu) -> Json:
    return {"name": gpu.name, "figures": gpu.origin, "budget_bytes": round(gpu.room())}


def _on_gpu(summary: Summary, without: Forecast) -> Json:
    return {
        "peak_bytes": round(summary.forecast.gpu_peak_bytes),
        "moved_bytes": round(moved_to_and_from_gpu(summary)),
        "seconds_without": without.seconds,
    }


def _placement(operation: Operation) -> Json | None:
    if (placement := operation.instruction.placement) is None:
        return None
    return {
        "site": _HOMES[placement.runs_at],
        "strategy": placement.strategy,
        "reason": placement.reason.value,
        "needed_bytes": round(placement.needed_bytes),
        "moved_bytes": round(operation.moved_bytes),
        "tasks": round(operation.tasks),
        "deferred": placement.defers,
        "candidates": [
            {
                "site": _HOMES[x.runs_at],
                "strategy": x.strategy,
                "results": [_HOMES[home] for home in x.homes],
                "compute_seconds": x.compute_seconds,
                "transfer_seconds": x.transfer_seconds,
                "rejection": x.rejection,
            }
            for x in placement.candidates
        ],
    }


def _place(span: Span) -> Json:
    return {"file": span.source.name, "line": span.line}


def _line(line: Line, measured: bool) -> Json:
    inside = sorted(
        line.inside.values(), key=lambda x: -(x.actual.seconds if measured else x.seconds or 0)
    )
    return _figures(line, measured) | {
        "operators": [
            _operator(x) for x in line.operations.values() if not is_typed_number(x.instruction)
        ],
        "inside": [_figures(x, measured) for x in inside],
    }


def _figures(line: Line, measured: bool) -> Json:
    largest = line.largest
    entry: Json = {
        "file": line.source.name,
        "line": line.number,
        "code": line.code,
        "runs": line.runs,
        "per_trip": line.has("per_iteration"),
        "seconds": line.seconds,
        "bytes": whole_bytes(largest.bytes) if largest and largest.is_bounded else None,
        "how": line.how,
    }
    if (verdict := line.verdict) is not None:
        entry |= {"runs_as": verdict.runs_as, "why": verdict.why, "trips": verdict.iterations}
    if not measured:
        return entry
    calls, seconds, result = line.actual
    actual = {"calls": calls, "seconds": seconds, "missed": line.is_missed, **_result(result)}
    return entry | {"actual": actual}


def _operator(operation: Operation) -> Json:
    instruction, result, actual = operation.instruction, operation.result, operation.actual
    entry = {
        "id": instruction.id,
        "opcode": opcode_label(instruction.opcode),
        "code": instruction.origin.span.text(80),
        **_place(instruction.origin.span),
        "lines": [place_json(place) for place in places_of(operation.spans)],
        "runs": operation.runs,
        "seconds": operation.seconds,
        "rows": result.rows.high if result.has_elements else None,
        "cols": result.cols.high if result.has_elements else None,
        "shape": None if result.axes is None else [x.high for x in result.axes],
        "dtype": result.dtype or ("float64" if result.is_matrix else None),
        "sparse": result.sparse,
        "bytes": whole_bytes(result.bytes) if result.is_bounded else None,
        "placement": _placement(operation),
    }
    if actual is None:
        return entry
    times = {"seconds": actual.seconds, "gpu_seconds": actual.gpu_seconds}
    return entry | {"actual": {"calls": actual.calls, **times, **_result(actual)}}


def _result(profile: OperationProfile | None) -> Json:
    if profile is None or profile.shape is None:
        return {}
    rows, cols = profile.rows_and_cols
    counted = {"nnz": profile.nnz, "nnz_sampled": profile.nnz_sampled}
    return {
        "rows": rows,
        "cols": cols,
        "shape": [*profile.shape],
        "bytes": profile.bytes,
        **counted,
    }


def _actual(actual: Measurement, summary: Summary) -> Json:
    reused = [
        _place(x.shown_at)
        | {"code": x.code, "kind": x.kind, "times": x.times, "seconds_saved": x.seconds}
        for x in savings_of(summary)
    ]
    return {
        "seconds": actual.seconds,
        "peak_bytes": actual.peak_bytes,
        "gpu_seconds": actual.profiler.gpu_seconds,
        "gpu_peak_bytes": actual.profiler.gpu_peak_bytes,
        "facts": [*_facts(actual)],
        "reused": reused,
        "failure": actual.failure and _failure(actual.failure),
    }


def _failure(error: ScriptError) -> Json:
    place = error.shown_at
    return {"file": place and place.file, "line": place and place.line, "message": error.message}


def _facts(actual: Measurement) -> Iterator[Json]:
    """What `--learn-from` reads, in the terms of `--assume`."""
    totals: dict[tuple[Source, int, str], tuple[int, int]] = {}
    for (span, _), profile in actual.profiler.blocks.items():
        key = span.source, span.line, "taken" if isinstance(profile.block, If) else "trips"
        count, runs = totals.get(key, (0, 0))
        totals[key] = count + profile.count, runs + profile.runs
    facts = {key: count / runs for key, (count, runs) in totals.items()}
    for (span, _), operation in actual.profiler.operations.items():
        instruction, shape = operation.instruction, operation.shape and operation.rows_and_cols
        known_operands = all(x.info.shape or not x.info.has_elements for x in instruction.operands)
        if (
            shape
            and known_operands
            and any(x.info.shape is None and not x.info.is_scalar for x in instruction.results)
        ):
            sizes = {"rows": shape[0], "cols": shape[1]}
            density = {"sparsity": (operation.nnz or 0) / max(shape[0] * shape[1], 1)}
            for name, value in (sizes | density if operation.nnz is not None else sizes).items():
                facts.setdefault((span.source, span.line, name), value)
    for (source, line, name), value in facts.items():
        code, repeat = code_at(source, line)
        place = {"file": source.name, "line": line, "code": code, "repeat": repeat}
        yield place | {"key": name, "value": value}
