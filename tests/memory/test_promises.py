"""Every operator and file format stays under its plan's bound, and within a budget or refused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from foretell.io.format_table import FORMATS
from foretell.io.options import AS_ARRAY
from foretell.ops.matrices.numpy_elements import derived_operators
from foretell.ops.values import is_frame
from tests.memory.cases import CASES, NOT_MEASURED, OPERATORS
from tests.memory.meter import ENVIRONMENT, NOISE
from tests.memory.values import Input

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture(scope="module")
def measure():
    command, root = [sys.executable, "-m", "tests.memory.meter"], Path(__file__).parents[2]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=root, env=os.environ | ENVIRONMENT, **pipes) as meter:

        def runs_of(number):
            print(number, file=meter.stdin, flush=True)
            return json.loads(meter.stdout.readline())

        yield runs_of


def broken_promises(runs):
    broken = [run["error"] for run in runs.values() if "error" in run]
    if broken:
        return broken
    free, limited = runs["free"], runs.get("limited")
    if free["refused"]:
        broken.append("it was refused with no budget")
    if free.get("bound") is not None and free["peak"] > free["bound"]:
        broken.append(f"it took {free['peak']:,} bytes, and its bound is {free['bound']:,.0f}")
    if limited and limited["peak"] > limited["budget"] + NOISE:
        broken.append(f"it took {limited['peak']:,} bytes of a budget of {limited['budget']:,.0f}")
    return broken


@pytest.mark.slow
@pytest.mark.parametrize("number", range(len(CASES)), ids=[x.title for x in CASES])
def test_the_bound_and_the_budget_hold(number, measure):
    # A peak varies a little with when an allocator gives pages back. A wrong rule fails each time.
    assert not (broken_promises(measure(number)) and broken_promises(measure(number)))


def test_every_operator_has_a_case():
    excused = {name for names in NOT_MEASURED.values() for name in names}
    derived = {x.name for x in derived_operators()}  # they share their code
    assert {case.operator for case in CASES} - derived == OPERATORS.keys() - excused
    assert excused <= OPERATORS.keys()


@pytest.mark.parametrize("name", [name for name, x in OPERATORS.items() if x.frame_form])
def test_every_form_on_frames_has_a_case(name):
    firsts = [case.operands[0] for case in CASES if case.operator == name]
    assert any(is_frame(x.make()) for x in reversed(firsts) if type(x) is Input)


@pytest.mark.parametrize("file_format", FORMATS, ids=lambda x: x.name)
def test_every_format_is_read_and_written(file_format):
    reads = [x for x in CASES if x.operator == "read" and x.operands[1] == file_format.name]
    assert all(x.before in CASES for x in reads)
    kinds = {x.named.get("data_type", "matrix") for x in reads}
    others = {"frame": "write_frame", AS_ARRAY: "write_array"}
    assert kinds == {"matrix", *[x for x, needs in others.items() if file_format.defines(needs)]}
