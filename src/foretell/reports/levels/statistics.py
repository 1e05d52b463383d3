"""What SystemDS's `-stats` prints, from the measurements of `--analyze`."""

from __future__ import annotations

from collections import Counter, defaultdict

from foretell.reports.labels import opcode_label
from foretell.reports.tables import table
from foretell.runtime.profiler import Profiler


def statistics_report(
    profiler: Profiler, compile_seconds: float, run_seconds: float, count: int
) -> str:
    seconds: defaultdict[str, float] = defaultdict(float)
    calls: Counter[str] = Counter()
    for (_, opcode), operation in profiler.operations.items():
        seconds[opcode_label(opcode)] += operation.seconds
        calls[opcode_label(opcode)] += operation.calls
    for profile in profiler.blocks.values():
        if profile.natively:
            seconds["nativeloop"] += profile.own_seconds
            calls["nativeloop"] += profile.runs
    rows = [
        {"#": f"{rank:2}", "Instruction": x, "Time(s)": f"{seconds[x]:.3f}", "Count": str(calls[x])}
        for rank, x in enumerate(sorted(seconds, key=seconds.__getitem__, reverse=True)[:count], 1)
    ]
    return "\n".join(
        [
            "SystemDS Statistics:",
            f"Total elapsed time:\t\t{compile_seconds + run_seconds:.3f} sec.",
            f"Total compilation time:\t\t{compile_seconds:.3f} sec.",
            f"Total execution time:\t\t{run_seconds:.3f} sec.",
            *_reuse_lines(profiler),
            "Heavy hitter instructions:",
            *table(["#", "Instruction", "Time(s)", "Count"], rows, left={"Instruction"}),
        ]
    )


def _reuse_lines(profiler: Profiler) -> list[str]:
    hits: Counter[str] = Counter()
    for (_, kind), saving in profiler.savings.items():
        hits[kind] += saving.times
    saved = sum(x.seconds for x in profiler.savings.values())
    lines = [
        f"Reused (results/calls/parts):\t{hits['result']}/{hits['call']}/{hits['parts']}.",
        f"Time saved by reuse:\t\t{saved:.3f} sec.",
    ]
    return lines if hits else []
