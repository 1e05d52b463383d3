"""For `explain`: which of the parts between Python's steps a call would run as plans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.execution.executable import Executable
from foretell.forecast.middle_iterations import MiddleIterations
from foretell.frontends.python.gain import NoGain, prepared_if_quicker
from foretell.ir.blocks import BasicBlock, Block, Body, For, While, all_blocks, usage_of
from foretell.ir.hops import LEAVES, VARIABLE, Hop
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.ops.planning.python_steps import PYTHON_STEP


class Gains(NamedTuple):
    calls: int
    """The most calls that any part is planned for; 0 if no part is a plan."""
    in_numpy: set[Span]


def gains_of(whole: Executable, inputs: Mapping[str, Info]) -> Gains:
    """Judges each part as a call would, in the middle iteration of the enclosing loops."""
    program = whole.program
    sized = MiddleIterations(program).propagate(inputs)
    uses = Counter(_reads(program.main.body)) + Counter(program.main.results)
    planned, in_numpy, calls = set[Span](), set[Span](), dict[object, int]()
    for part, sized_part in _parts(program.main.body, sized.main.body):
        spans = [x.span for x in _hops(part) if x.op not in LEAVES]
        spans += [x.span for x in all_blocks(part) if isinstance(x, For | While)]
        if (key := tuple(spans)) not in calls:
            calls[key] = _expected_calls(whole, part, sized_part, uses) if spans else 0
        (planned if calls[key] else in_numpy).update(spans)
    return Gains(max(calls.values(), default=0), in_numpy - planned)


def _expected_calls(whole: Executable, part: Body, sized: Body, uses: Counter[str]) -> int:
    usage, own = usage_of(part), Counter(_reads(part))
    infos = {x.payload: x.info for x in reversed([*_hops(sized)]) if x.op == VARIABLE}
    given = {x: infos[x] for x in sorted(usage.reads) if x in infos}
    results = [x for x in sorted(usage.always_writes) if uses[x] > own[x] or x in usage.reads]
    if given.keys() != usage.reads or not all(x.is_bounded for x in given.values()):
        return 1
    main = whole.program.main._replace(parameters=tuple(given), results=tuple(results), body=part)
    executable = Executable(Program(main, {}), whole.settings, whole.machine, in_process=True)
    try:
        prepared = prepared_if_quicker(
            executable, [*given.values()], 0.0, at_once=True, is_a_part=True
        )
    except NoGain:
        return 0
    except ScriptError:  # as when it is over the budget, which the forecast then shows
        return 1
    return prepared.expected_calls


def _parts(body: Body, sized: Body) -> Iterator[tuple[Body, Body]]:
    pairs = zip(body, sized, strict=True)
    for is_pythons, run in groupby(pairs, lambda x: _is_pythons(x[0])):
        if not is_pythons:
            part, sized_part = zip(*run, strict=True)
            yield part, sized_part
            continue
        for block, sized_block in run:
            for inner in zip(block.bodies, sized_block.bodies, strict=True):
                yield from _parts(*inner)


def _is_pythons(block: Block) -> bool:
    return any(x.op == PYTHON_STEP.name for x in _hops((block,)))


def _hops(body: Body) -> Iterator[Hop]:
    for block in all_blocks(body):
        yield from block.hops if isinstance(block, BasicBlock) else ()


def _reads(body: Body) -> Iterator[str]:
    yield from (x.payload for x in _hops(body) if x.op == VARIABLE)
    for block in all_blocks(body):
        yield from getattr(block, "bounds", ()) or filter(None, [getattr(block, "condition", None)])
