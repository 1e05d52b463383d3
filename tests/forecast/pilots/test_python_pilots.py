import json
import os
from pathlib import Path

import numpy as np
import pytest

import foretell as ft

JOB = """import argparse
import numpy as np
parser = argparse.ArgumentParser()
parser.add_argument("--n", type=int, default=4_000_000)
n = parser.parse_args().n
x = np.random.default_rng(0).random(n)
while x.max() > 0.01:
    x = x * 0.5
    if x.max() > 0.1:
        x = x + 0.0
for step in range(n // 100_000):
    x = np.sqrt(x)
np.save("x.npy", x)
"""


def runs_of(plan):
    return {x["line"]: x["runs"] for x in plan["lines"]}


def test_a_pilot_settles_what_a_dry_run_cannot_know(explain):
    plan = explain(JOB, "--pilot", "--n", "100000", name="job.py")[1]
    assert plan["forecast"]["seconds"]
    assert [runs_of(plan)[x] for x in (8, 10, 12)] == [7, 3, 40]
    assert "line 7: the loop runs 7 iterations, as in the pilot" in plan["forecast"]["assumptions"]
    assert "with --n 100000" in [x["label"] for x in plan["pilot"]["runs"]]
    assert os.listdir() == ["job.py"]


def test_an_earlier_run_does_not_shorten_a_counted_loop(explain):
    small = explain(JOB, "--analyze", "--", "--n", "100000", name="job.py")[1]
    Path("run.json").write_text(json.dumps(small))
    plan = explain(JOB, "--learn-from", "run.json", name="job.py")[1]
    assert [runs_of(plan)[x] for x in (8, 10, 12)] == [7, 3, 40]


def test_lines_past_a_stop_are_extrapolated(explain):
    script = """import sys
import zlib
import numpy as np
n = int(sys.argv[1])
zlib.crc32(memoryview(np.ones(n)))
x = np.ones(n)
for i in range(n // 1000):
    x[i] = 2
"""
    plan = explain(script, "--pilot", "4000000", "--", "32000000", name="job.py")[1]
    assert plan["forecast"]["seconds"]
    assert plan["forecast"]["peak_bytes"] == pytest.approx(290e6, rel=0.25)
    assert runs_of(plan)[8] == 32_000
    assert "the dry run stopped" in plan["forecast"]["assumptions"][0]


def test_the_files_among_the_arguments_are_sampled(explain):
    np.save("x.npy", np.arange(5000.0))
    Path("y.csv").write_text("y\n" + "".join(f"{k}\n" for k in range(5000)))
    script = "import sys\nimport numpy as np\n"
    script += "assert (np.load(sys.argv[1]) == np.loadtxt(sys.argv[2], skiprows=1)).all()"
    plan = explain(script, "--pilot", "--", "x.npy", "y.csv", name="job.py")[1]
    assert "on 10% of the rows" in str(plan["pilot"])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["1", "--", "9"], 1, "the pilot with 1 failed: job.py:2: ZeroDivisionError"),
        (["2", "--time-limit", "1", "--", "9"], 1, "did not end within 1 s"),
        (["9", "--", "9"], 2, "must have a smaller number"),
    ],
)
def test_a_pilot_that_cannot_run_says_why(explain, words, status, message):
    script = "import sys\nn = int(sys.argv[1]); 1 / (n - 1)\nwhile n == 2:\n    pass"
    found, _, errors = explain(script, "--pilot", *words, name="job.py")
    assert (found, message in errors) == (status, True), errors


def halve(x, tolerance=0.01):
    while x.max() > tolerance:
        x *= 0.5
    Path("done").write_text("")


@pytest.mark.slow
def test_a_call_samples_its_arrays_or_takes_smaller_ones():
    x = np.ones((2_000_000, 2))
    assert "7 iterations, as in the pilot" in str(ft.explain_call(halve, x, pilot=True))
    plan = ft.explain_call(halve, ft.placeholder((10**8, 2)), pilot={"x": x[:1000]})
    assert "x=1,000 x 2" in str(plan)
    assert (plan.seconds > 0, x.min(), os.listdir()) == (True, 1, [])
    with pytest.raises(ft.UsageError, match="the function has no such parameter"):
        ft.explain_call(halve, x, pilot={"y": 1})


@ft.jit
def shrunk(x):
    while x.max() > 0.01:
        x = x * 0.5
    return x


def test_a_jitted_function_has_a_pilot():
    x = np.ones((200_000, 2))
    assert shrunk.explain(x).seconds is None
    plan = shrunk.explain(x, pilot=True)
    assert plan.seconds
    assert "7 iterations, as in the pilot" in str(plan)
    assert shrunk.explain(ft.placeholder((10**7, 2)), pilot={"x": x}).peak_bytes > 1.6e8


def test_lazy_arrays_learn_from_smaller_ones():
    def halved(x):
        return ft.while_loop(lambda x: x.max() > 0.01, lambda x: x * 0.5, x)

    large, small = halved(ft.placeholder((10**7, 2))), halved(ft.asarray(np.ones((100, 2))))
    assert large.explain().seconds is None
    assert "7 iterations, as in the pilot" in str(large.explain(pilot=small))
    assert ft.explain(large, pilot=small).seconds
    with pytest.raises(ft.UsageError, match="the same code on smaller data"):
        large.explain(pilot=True)
