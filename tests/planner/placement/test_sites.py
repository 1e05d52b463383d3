"""Over federated matrices too, the memo table finds what trying every combination finds."""

import random

import pytest

import foretell as ft
from foretell.cost.machine import Machine
from foretell.frontends.dml.sources import text_source
from foretell.frontends.dml.translate import Translator
from foretell.ir.info import matrix_info
from foretell.ir.spread import Label, Level, Share, Spread
from foretell.planner.pipeline import compile_program
from foretell.planner.placement.flow import Flow
from foretell.planner.placement.options import Platforms
from foretell.planner.placement.search import Search
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home

MACHINE = Machine(threads=2, memory=1e15)
FORMS = ["{a} + {b}", "exp({a})", "{a} * rowSums({b})", "{a} - colMeans({b})", "rev({a})"]
ENDS = ["print(max({a}))", "print(toString({a}))", "for (i in 1:50) print(sum({a} ^ i))"]


def federated_info(rows, level, by_columns, host):
    size, label = 30 if by_columns else rows, Label(level, 5, int(by_columns), level.value)
    shares = tuple(Share(f"{host}:{port}", size // 2, label) for port in (1, 2))
    return matrix_info(rows, 30)._replace(spread=Spread(shares, by_columns))


def generated(seed):
    chance = random.Random(seed)
    rows, host = chance.choice([20, 2000, 200_000]), chance.choice(["localhost", "site.invalid"])
    inputs = {
        name: federated_info(rows, level, chance.random() < 0.2, host)
        for name, level in [("V0", Level.PUBLIC), ("V1", chance.choice([*Level][:2]))]
    }
    lines, count = [], chance.randint(2, 4)
    for at in range(2, count + 1):
        a, b = f"V{at - 1}", f"V{chance.randrange(at)}"
        lines.append(f"V{at} = {chance.choice(FORMS).format(a=a, b=b)}")
    return "\n".join([*lines, chance.choice(ENDS).format(a=f"V{count}")]), inputs


def outcomes(flow, options, away, at=0):
    """The seconds of every allowed way to run the events from `at` on."""
    if at == len(options):
        yield 0.0
    elif options[at] is None:
        yield from outcomes(flow, options, away, at + 1)
    else:
        step = flow.events[at]
        for option in options[at].given(tuple(away.get(x, Home.LOCAL) for x in step.operands)):
            if option.rejection is None:
                after = away | dict(zip(step.results, option.homes, strict=True))
                rest = outcomes(flow, options, after | {None: Home.LOCAL}, at + 1)
                yield from (option.weight * step.runs + seconds for seconds in rest)


def test_the_search_is_exact_and_moves_nothing_that_is_protected():
    planned, kinds = 0, set()
    for seed in range(120):
        text, inputs = generated(seed)
        program = Translator(text_source("<script>", text), {}, None).script([*inputs], ())
        try:
            compiled = compile_program(program, inputs, ft.Settings(fusion="never"), MACHINE)
        except ft.ScriptError:
            assert not inputs["V1"].spread.is_public
            continue
        placed = [x for x in instructions_of(compiled.plan) if x.placement]
        for step in placed:
            is_protected = [x.info.spread and not x.info.spread.is_public for x in step.results]
            assert not any(is_protected) or step.placement.homes == (Home.SITES,)
            kinds.add((step.placement.runs_at, *step.placement.homes))
        plan = compiled.plan.map_blocks(lambda x: [getattr(x, "unplaced", None) or x])
        flow, platforms = Flow(plan, inputs, {}), Platforms(MACHINE, ft.Settings())
        platforms.add_sites(flow)
        search = Search(flow, platforms)
        best = min(outcomes(flow, search.options, flow.remote_inputs))
        assert search.best().seconds == pytest.approx(best), text
        planned += 1
    assert planned > 60
    assert kinds == {(Home.SITES, Home.SITES), (Home.SITES, Home.LOCAL), (Home.LOCAL, Home.LOCAL)}
