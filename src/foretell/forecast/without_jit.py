"""The forecast of a function that Python and NumPy run as it is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from foretell.cost.machine import Machine
from foretell.forecast.assumptions import Assumption, Assumptions
from foretell.forecast.calling import Calling
from foretell.forecast.plain_numpy import step_seconds
from foretell.forecast.rehearsal import MIDWAY, expected_flow
from foretell.forecast.tally import Tally
from foretell.forecast.timeline import Timeline
from foretell.ir.blocks import BasicBlock
from foretell.ir.spans import Span
from foretell.planner.lowering import lower, numbered
from foretell.planner.pipeline import Compiled
from foretell.runtime.instructions import CodeBlock


def numpy_tally(written: Compiled, machine: Machine, assumptions: Iterable[Assumption]) -> Tally:
    """`written` was compiled with no optimization. Its trips, branches and sizes are settled as
    those of a plan are, so that the two can be compared."""
    given = Assumptions(assumptions, written.plan.main.span.source)
    sized = expected_flow(written.hops, written.inputs, given, MIDWAY).propagate(written.inputs)
    seconds, free_ids = dict[int, float](), count(1)

    def lowered(block: BasicBlock) -> CodeBlock:
        ids = numbered(block, free_ids)
        seconds.update({at: step_seconds(machine, hop) for hop, at in ids.hops.items()})
        return lower(block, ids=ids, overwrites=False)

    plan = sized.map_basic_blocks(lowered)
    return Timeline(plan, machine, calling=Calling(price=lambda x: seconds.get(x.id))).tally


def seconds_for_a_run(tally: Tally) -> dict[tuple[Span, str], float]:
    """By the place and the operator of each step."""
    totals: defaultdict[tuple[Span, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for step in tally.steps.values():
        total = totals[step.instruction.origin.span, step.instruction.opcode]
        total[0] += step.seconds or 0.0
        total[1] += step.runs
    return {key: seconds / runs for key, (seconds, runs) in totals.items() if runs}
