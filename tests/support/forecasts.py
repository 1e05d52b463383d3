import json
import re

import foretell as ft


def plan_of(text, assume=(), **settings):
    return ft.compile(text, settings=ft.Settings(threads=2, **settings)).explain(assume=assume)


def forecast_of(text, assume=(), **settings):
    return plan_of(text, assume, **settings)._summary.forecast


def unknowns_of(plan):
    return json.loads(plan.to_json())["forecast"]["unknowns"]


def with_remedies(plan, explain):
    """The plan with all that its unknowns suggest to assume. Those unknowns must then be gone."""
    unknowns = unknowns_of(plan)
    assert bool(unknowns) == (plan.seconds is None or plan.peak_bytes is None)
    remedies = {x: re.findall(r'"([^"]+)=N"', x) for x in unknowns if "; set it with " in x}
    if not remedies:
        return plan
    settled = explain(assume=[f"{x}=3" for flags in remedies.values() for x in flags])
    assert not remedies.keys() & set(unknowns_of(settled))
    return settled
