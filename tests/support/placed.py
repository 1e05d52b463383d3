"""Plans for matrices that do not exist, on machines that are only described."""

import foretell as ft
from foretell.cost.cluster import Cluster
from foretell.cost.machine import Machine
from foretell.frontends.dml.sources import text_source
from foretell.frontends.dml.translate import Translator
from foretell.planner.pipeline import compile_program
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home

SMALL = Machine(threads=2, memory=1e9)
WITH_CLUSTER = Machine(threads=2, memory=16e9, cluster=Cluster(10, 16, 64e9))


def planned(text, machine=SMALL, **settings):
    program = Translator(text_source("<script>", text), {}, None).script([], ())
    return compile_program(program, {}, ft.Settings(**settings), machine)


def on_blocks(compiled):
    steps = instructions_of(compiled.plan)
    return [x for x in steps if x.placement and x.placement.runs_at is not Home.LOCAL]


def lines_on_blocks(compiled):
    return {x.origin.span.line for x in on_blocks(compiled)}
