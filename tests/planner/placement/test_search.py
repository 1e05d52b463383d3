"""The memo table finds what trying every combination finds."""

import random

import pytest

import foretell as ft
from foretell.cost.machine import Machine
from foretell.planner.placement.flow import Flow, FlowNode
from foretell.planner.placement.options import Platforms
from foretell.planner.placement.search import Search
from foretell.runtime.placement import Home
from tests.support.placed import SMALL, WITH_CLUSTER, planned

FORMS = [
    "{a} + {b}",
    "exp({a})",
    "{a} / rowSums({b})",
    "{a} %*% (t({b}) %*% {b})",
    "{a} * median({b}[, 1])",
]


def generated(seed):
    chance = random.Random(seed)
    rows, count = chance.choice([2e5, 4e5, 1e6, 8e6]), chance.randint(1, 2)
    lines = [f"V0 = rand(rows={rows}, cols=100, seed=1)"]
    for at in range(1, count + 1):
        a, b = f"V{at - 1}", f"V{chance.randrange(at)}"
        lines.append(f"V{at} = {chance.choice(FORMS).format(a=a, b=b)}")
    return "\n".join([*lines, f"print(max(V{count}))"])


def outcomes(flow, options, platforms, at=0, away=None, started=False):
    """The shortfall and the seconds of every way to run the events from `at` on."""
    if at == len(options):
        yield 0.0, 0.0
        return
    if options[at] is None:
        yield from outcomes(flow, options, platforms, at + 1, away, started)
        return
    step, away = flow.events[at], away or {}
    alive = [x for x in range(len(flow.infos)) if flow.born[x] < at <= flow.last_read[x]]
    held = sum(flow.infos[x].bytes for x in alive if x not in away)
    for option in options[at].given(tuple(away.get(x, Home.LOCAL) for x in step.operands)):
        pairs = zip(step.results, option.homes, strict=True)
        moved = {x: home for x, home in pairs if home is not Home.LOCAL}
        reaches = bool(option.strategy or moved)
        seconds = option.weight + platforms.blocks.start_seconds * (reaches and not started)
        over = max(0.0, held + option.added - platforms.room) if option.added else 0.0
        rest = outcomes(flow, options, platforms, at + 1, away | moved, started or reaches)
        yield from ((over + more, seconds + longer) for more, longer in rest)


@pytest.mark.parametrize("machine", [SMALL, WITH_CLUSTER], ids=["disk", "cluster"])
@pytest.mark.parametrize("seed", range(12))
def test_the_search_is_exact(seed, machine):
    plan = planned(generated(seed), Machine(2, memory=1e15), fusion="never").plan
    flow, platforms = Flow(plan, {}, {}), Platforms(machine, ft.Settings())
    assert all(isinstance(x, FlowNode) for x in flow.events)
    search = Search(flow, platforms)
    assert search.best()[:2] == pytest.approx(min(outcomes(flow, search.options, platforms)))
