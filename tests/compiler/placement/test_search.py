"""The memo table finds what trying every combination finds."""

import random

import pytest

import foretell as ft
from foretell.compiler.placement.flow import Flow, Step
from foretell.compiler.placement.options import Options
from foretell.compiler.placement.pricing import Pricing
from foretell.compiler.placement.search import Search
from foretell.cost.capacity import room
from foretell.cost.machine import Machine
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


def outcomes(flow, options, pricing, free, at=0, remote=frozenset(), started=False):
    """The shortfall and the seconds of every way to run the events from `at` on."""
    if at == len(options):
        yield 0.0, 0.0
        return
    step = flow.events[at]
    alive = [x for x in range(len(flow.infos)) if flow.born[x] < at <= flow.last_read[x]]
    held = sum(flow.infos[x].bytes for x in alive if x not in remote)
    for option in options[at].given(tuple(x in remote for x in step.operands)):
        moved = {x for x, there in zip(step.results, option.remote, strict=True) if there}
        reaches = bool(option.strategy or moved)
        seconds = option.weight + pricing.start_seconds * (reaches and not started)
        over = max(0.0, held + option.added - free) if option.added else 0.0
        rest = outcomes(flow, options, pricing, free, at + 1, remote | moved, started or reaches)
        yield from ((over + more, seconds + longer) for more, longer in rest)


@pytest.mark.parametrize("machine", [SMALL, WITH_CLUSTER], ids=["disk", "cluster"])
@pytest.mark.parametrize("seed", range(12))
def test_the_search_is_exact(seed, machine):
    plan = planned(generated(seed), Machine(2, memory=1e15), fusion="never").plan
    flow, pricing, free = Flow(plan, {}, ()), Pricing(machine, ft.Settings()), room(machine)
    assert all(isinstance(x, Step) for x in flow.events)
    options = [Options(x, flow, pricing, machine, free) for x in flow.events]
    found = Search(flow, options, pricing, free, forced=False).best()
    assert found[:2] == pytest.approx(min(outcomes(flow, options, pricing, free)))
