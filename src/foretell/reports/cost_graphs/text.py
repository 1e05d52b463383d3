"""The text reports on cost graphs: the answer first, then where time and memory go."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import takewhile

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.difference import Difference, NodeChange
from foretell.costgraph.graph import Recording
from foretell.costgraph.memory import Buffer
from foretell.costgraph.schedule import Schedule
from foretell.reports.comparison import Compared, Comparison
from foretell.reports.cost_graphs.buffers import described, output_outline
from foretell.reports.layout import bar
from foretell.reports.tables import table, table_width
from foretell.reports.units import counted, duration, memory, printable, shortened

_NAME_WIDTH = 60
_NARROWEST_NAME = 20
_MOST_LISTED = 3
_MOST_ALIVE = 5
_MOST_DEVICES = 8
_MOST_GROUPS = 5
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_LABEL_WIDTH = len("schedule  ")
_FIELDS = {"temporary_bytes": "scratch memory", "persistent_bytes": "persistent memory"}


def graph_text(
    recording: Recording | Analysis,
    *,
    top: int = 10,
    schedule: Schedule | None = None,
    width: int | None = None,
) -> str:
    """Lists the `top` costliest nodes. Without a `width`, no line is wrapped."""
    analysis = analyze(recording)
    answers = [("schedule", text) for text in _schedule(schedule)] if schedule else []
    parts = [
        _wrapped([_headline(analysis)], width, 2),
        _notes(answers, width),
        _costliest(analysis, top, width),
        _notes(
            [*_findings(analysis, top), *(("assumed", x) for x in _assumptions(analysis))], width
        ),
    ]
    return "\n\n".join(filter(None, parts))


def compared_graphs(difference: Difference, top: int) -> Comparison:
    old, new = difference.old, difference.new
    changes = [*difference.changed, *difference.added, *difference.removed]
    changes.sort(key=lambda change: -abs(change.delta_us))
    names = f"{difference.old_file or 'old'} → {difference.new_file or 'new'}"
    counts = (
        f"{counted(len(difference.changed), 'node')} changed, "
        f"{len(difference.added):,} added, {len(difference.removed):,} removed"
    )
    headline = f"{names}: {_signed(new.work_us - old.work_us, _time)} of work; {counts}"
    figures: list[tuple[str, int, int, Callable[[int], str]]] = [
        ("work", old.work_us, new.work_us, _time),
        ("critical path", old.span_us, new.span_us, _time),
        ("peak memory", old.peak_bytes, new.peak_bytes, memory),
        ("between devices", old.traffic_bytes, new.traffic_bytes, memory),
        ("nodes", old.nodes, new.nodes, "{:,}".format),
    ]
    totals = [
        Compared(name, show(was), show(now), _signed(now - was, show), now > was)
        for name, was, now, show in figures
    ]
    rows = [_change_row(change) for change in changes[:top]]
    rows += [{"node": counted(len(changes) - top, "other node")}] * (len(changes) > top)
    source = "totals from step_stats" if difference.costs_are_recorded else "compute_cost"
    return Comparison(
        printable(headline if changes else f"{names}: no difference"),
        totals,
        ("node", "old", "new", "change", "what"),
        rows,
        [("assumed", f"times are {source}; peak memory is the fullest device's")],
    )


def difference_text(difference: Difference, *, top: int = 10, width: int | None = None) -> str:
    title, totals, columns, rows, notes = compared_graphs(difference, top)
    figures = [{"total": x.label, "old": x.old, "new": x.new, "change": x.change} for x in totals]
    parts = [
        _wrapped([title], width, 2),
        "\n".join(table(["total", "old", "new", "change"], figures, left={"total"})),
        _fitted([*columns], rows, {"node", "what"}, width),
        _notes(notes, width),
    ]
    return "\n\n".join(filter(None, parts))


def _time(microseconds: int) -> str:
    return duration(microseconds / 1e6)


def _signed(change: int, show: Callable[[int], str]) -> str:
    return "+" * (change > 0) + "-" * (change < 0) + show(abs(change))


def _change_row(change: NodeChange) -> dict[str, str]:
    what = [_FIELDS.get(name, name) for name in change.changed_fields if name != "cost_us"]
    return {
        "node": printable(change.name),
        "old": _time(change.old.cost_us) if change.old else "",
        "new": _time(change.new.cost_us) if change.new else "",
        "change": _signed(change.delta_us, _time),
        "what": "added" if not change.old else "removed" if not change.new else ", ".join(what),
    }


def _wrapped(lines: Iterable[str], width: int | None, indent: int) -> str:
    lines = map(printable, lines)
    if width is not None:
        lines = (textwrap.fill(line, width, subsequent_indent=" " * indent) for line in lines)
    return "\n".join(lines)


def _notes(notes: Iterable[tuple[str, str]], width: int | None) -> str:
    return _wrapped(
        (label.ljust(_LABEL_WIDTH) + text for label, text in notes), width, _LABEL_WIDTH
    )


def _fitted(
    columns: list[str], rows: Sequence[dict[str, str]], left: Container[str], width: int | None
) -> str:
    """Fits a table to `width` without cutting a figure. Names are abridged, and then the last
    columns are dropped."""

    if not rows:
        return ""
    for name_width in range(_NAME_WIDTH, _NARROWEST_NAME - 1, -1):
        cut = [row | {"node": _abridged(printable(row["node"]), name_width)} for row in rows]
        if fits := width is None or table_width(columns, cut, unnamed={"bar"}) <= width:
            break
    if not fits and len(columns) > 2:
        return _fitted(columns[:-1], rows, left, width)
    return "\n".join(table(columns, cut, left=left, unnamed={"bar"}))


def _abridged(name: str, width: int) -> str:
    """Cuts the middle out of a name, as its end distinguishes it within its scope."""
    tail = width // 2
    return name if len(name) <= width else shortened(name, width - tail) + name[-tail:]


def _headline(analysis: Analysis) -> str:
    recording = analysis.recording
    name = (recording.file or "cost graph") + f" ({recording.tag})" * bool(recording.tag)
    if not analysis.nodes:
        return f"{name}: no nodes"
    peak = max((use.peak_bytes for use in analysis.memory.values()), default=0)
    devices = len(analysis.time_by_device.keys() - {""})
    return (
        f"{name}: {_time(analysis.work_us)} of work, {_time(analysis.span_us)} on the critical "
        f"path (parallelism {analysis.parallelism:.1f}), {memory(peak)} at peak"
        + " on the fullest device" * (len(analysis.memory) > 1)
        + f"; {counted(len(analysis.nodes), 'node')}"
        + f" on {counted(devices, 'device')}" * bool(devices)
    )


def _costliest(analysis: Analysis, top: int, width: int | None) -> str:
    def row(name: str, cost: int) -> dict[str, str]:
        share = cost / (analysis.work_us or 1)
        return {"node": name, "time": _time(cost), "share": f"{share:.0%}", "bar": bar(share, 1)}

    shown, short = analysis.costliest(top), _short_names(analysis)
    rows = [
        row(analysis.nodes[node].name, analysis.costs[node])
        | {
            "runs": f"{analysis.runs[node]:,}" if analysis.runs[node] > 1 else "",
            "slack": _time(analysis.slack[node]) if analysis.slack[node] else "critical",
            "output": memory(size) if (size := sum(analysis.structure.sizes[node])) else "",
            "shape": _shape(analysis, node),
            "FLOPs": _count(flops) if (flops := analysis.flops(node)) else "",
            "op": printable(analysis.recording.ops.get(node, "")),
            "device": printable(short.get(analysis.structure.devices[node], "")),
        }
        for node in shown
    ]
    if hidden := len(analysis.nodes) - len(shown):
        rest = analysis.work_us - sum(analysis.costs[node] for node in shown)
        rows.append(row(counted(hidden, "other node"), rest))
    columns = ["node", "time", "share", "bar", "runs", "slack", "output", "op", "device"]
    columns += ["shape", "FLOPs"]
    columns = [column for column in columns if any(row.get(column) for row in rows)]
    return _fitted(columns, rows, {"node", "bar", "op", "device", "shape"}, width)


def _shape(analysis: Analysis, node: int) -> str:
    """The shape of the node's largest output."""
    outputs = zip(analysis.structure.sizes[node], analysis.nodes[node].output_info, strict=True)
    largest = max(outputs, key=lambda output: output[0], default=None)
    return output_outline(largest[1]) if largest else ""


def _count(number: int) -> str:
    for size, prefix in _PREFIXES:
        if number >= size:
            return f"{number / size:,.1f} {prefix}"
    return str(number)


def _short_names(analysis: Analysis) -> dict[str, str]:
    """Devices without the prefix that they share. A lone device needs no name."""
    devices = analysis.time_by_device
    if len(devices) < 2:
        return {}
    parts = zip(*(device.split("/")[:-1] for device in devices if device), strict=False)
    shared = len(list(takewhile(lambda part: len(set(part)) == 1, parts)))
    return {device: device.split("/", shared)[-1] or "no device" for device in devices}


def _listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def _findings(analysis: Analysis, top: int) -> Iterable[tuple[str, str]]:
    short, nodes = _short_names(analysis), analysis.nodes
    if analysis.time_by_op:
        yield "by op", _listed([f"{op} {_time(x)}" for op, x in analysis.time_by_op.items()], 5)
    by, groups = analysis.rollup
    if len(nodes) > top and any(group.nodes > 1 for group in groups):
        sums = [f"{x.name} {_time(x.cost_us)} ({counted(x.nodes, 'node')})" for x in groups]
        yield f"by {by}", _listed(sums, _MOST_GROUPS)
    if short:
        times = [f"{short[name]} {_time(cost)}" for name, cost in analysis.time_by_device.items()]
        yield "devices", _listed(times, _MOST_DEVICES)
    fullest = sorted(analysis.memory.items(), key=lambda entry: -entry[1].peak_bytes)
    for device, use in fullest[:_MOST_DEVICES]:
        where = f"{short.get(device, device)}: " * bool(short)
        kept = f", {memory(use.persistent_bytes)} of it persistent" * bool(use.persistent_bytes)
        yield "memory", f"{where}{memory(use.peak_bytes)} at {nodes[use.peak_node].name}{kept}"
        yield "  alive", _listed([_buffer(x, analysis) for x in use.alive], _MOST_ALIVE)
    for pair, size in list(analysis.traffic.items())[:_MOST_DEVICES]:
        yield "traffic", f"{' → '.join(short.get(x, x) for x in pair)}: {memory(size)}"
    if analysis.graph.costs:
        yield "totals", ", ".join(f"{x.dimension} {x.cost:g}" for x in analysis.graph.costs)


def _buffer(buffer: Buffer, analysis: Analysis) -> str:
    about = described(buffer, analysis)
    return f"{analysis.nodes[buffer.node].name} {memory(buffer.bytes)}" + f" ({about})" * bool(
        about
    )


def _assumptions(analysis: Analysis) -> Iterable[str]:
    if not analysis.nodes:
        return
    figures = analysis.figures
    if analysis.recording.is_traced:
        yield (
            "the file has no cost graph, so this one is built from its step_stats; a time is the "
            "total of a node's executions, or on a GPU of its kernels if those were recorded"
        )
        if not figures.data_edges:
            yield "no inputs were recorded, so the critical path and the peak are too small"
    elif analysis.costs_are_recorded:
        yield (
            "times are totals of the executions in step_stats; by compute_cost, work is "
            f"{_time(max(figures.total_compute_cost_us, 0))} and the critical path "
            f"{_time(max(figures.critical_path_us or 0, 0))}"
        )
    else:
        in_loops = (
            ", which in a loop covers one iteration for TensorFlow, and all for foretell"
            * figures.has_cycle
        )
        yield f"times are compute_cost{in_loops}"
    if figures.has_cycle:
        yield (
            "loops are cut at their back edges, so the critical path need not lead from a loop's "
            "body to later work, and may be shorter than any real run"
        )
    if figures.inaccurate_nodes:
        yield f"the cost of {counted(figures.inaccurate_nodes, 'node')} is marked as inaccurate"
    order = "the recorded order" if analysis.costs_are_recorded else "file order"
    yield f"for memory, nodes run one at a time in {order}, and free a buffer at its last use"


def _schedule(schedule: Schedule) -> Iterable[str]:
    speed = schedule.link_bytes_per_second
    link = f"{memory(speed)}/s" if math.isfinite(speed) else "unlimited speed"
    link += f" with {schedule.latency_us:g} µs of latency" * bool(schedule.latency_us)
    yield (
        f"{counted(schedule.devices, 'device')} linked at {link}: {_time(schedule.makespan_us)}, "
        f"{schedule.speedup:.2f} times as fast as one, moving {memory(schedule.bytes_moved)}; "
        f"no schedule beats {_time(schedule.lower_bound_us)}"
    )
    busy = [0] * (max(schedule.placement, default=0) + 1)
    for execution in schedule.executions:
        busy[schedule.placement[execution.node]] += execution.duration_us
    times = [f"device {device} for {_time(time)}" for device, time in enumerate(busy)]
    yield f"busy: {_listed(times, _MOST_DEVICES)}"
