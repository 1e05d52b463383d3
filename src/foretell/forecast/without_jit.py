"""The forecast of a function that Python and NumPy run as it is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import count

from foretell.cost.machine import Machine
from foretell.forecast.assumptions import Assumption, Assumptions
from foretell.forecast.calling import Calling
from foretell.forecast.plain_numpy import step_seconds
from foretell.forecast.tally import Scale, Tally
from foretell.forecast.timeline import Timeline
from foretell.forecast.walk.sized_program import Choice, SizedProgram, typical, with_sizes
from foretell.forecast.walk.walker import walked
from foretell.ir.blocks import BasicBlock, Block
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.ops.planning.python_steps import PYTHON_STEP
from foretell.optimizer.sizes.files import FileSizes
from foretell.optimizer.sizes.propagation import propagate_sizes
from foretell.planner.lowering import lower, numbered
from foretell.runtime.instructions import CodeBlock, instructions_of


def numpy_tally(
    program: Program,
    inputs: Mapping[str, Info],
    machine: Machine,
    assumptions: Iterable[Assumption],
) -> Tally:
    """`program` is as the front end translated it. Its iterations, branches and sizes are estimated
    like a plan's, so that the two can be compared."""
    program = propagate_sizes(program, inputs, FileSizes())
    if any(x.sparse for x in inputs.values()):
        from foretell.optimizer.matrices.selection import with_matrices

        program = with_matrices(program, optimizes=False, everywhere=False)
        program = propagate_sizes(program, inputs, FileSizes())
    given = Assumptions(assumptions, program.main.span.source)
    main, _ = walked(program, inputs, given)
    seconds, scales, free_ids = dict[int, float](), dict[Block, Scale](), count(1)

    def lowered(block: BasicBlock) -> CodeBlock:
        ids = numbered(block, free_ids)
        seconds.update({at: step_seconds(machine, hop) for hop, at in ids.hops.items()})
        return lower(block, ids=ids, overwrites=False)

    def planned(block: BasicBlock, choice: Choice) -> CodeBlock:
        code = lowered(with_sizes(block, choice.visit))
        scales[code] = Scale(choice.scale)
        return code

    plan = SizedProgram(main, partial(typical, machine), planned, lowered).program
    calling = Calling(price=lambda x: seconds.get(x.id))
    return Timeline(plan, machine, calling=calling, scales=scales).tally


def shared_out(tally: Tally, plan: Program) -> dict[Span, float]:
    """NumPy's seconds for one run at each source position, divided equally among the plan's
    instructions there."""
    counts = Counter(x.origin.span for x in instructions_of(plan) if x.opcode != PYTHON_STEP.name)
    shares = dict.fromkeys(counts, 0.0)
    for step in tally.steps.values():
        if step.runs and (span := step.instruction.origin.span) in counts:
            shares[span] += (step.seconds or 0.0) / step.runs / counts[span]
    return shares
