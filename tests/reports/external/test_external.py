import json
import re
from importlib.resources import files

import jsonschema
import pytest

import foretell as ft
from foretell.forecast.external import Note, Place, Stop
from foretell.reports.formats import ENDINGS
from foretell.reports.summary.diff import diff_text
from foretell.reports.summary.json_reading import read_analysis, read_plan
from tests.reports.external.records import MEASURED, SCRIPT, SOLVED, network, plan_of

SCHEMA = json.loads(files("foretell.reports").joinpath("json_plan.schema.json").read_text())
NO_TIME = {"seconds": None, "seconds_low": None, "seconds_high": None}
ERROR = Stop(SOLVED, "ValueError: \x1b[2J", True, "Traceback:\n  File x\nValueError: \x1b[2J")
PLANS = {
    "script": plan_of(),
    "measured": plan_of(measured=MEASURED),
    "failed": plan_of(measured=MEASURED._replace(failure=ERROR)),
    "stopped": plan_of(stop=ERROR, **NO_TIME),
    "empty": plan_of(stop=Stop(None, "no"), operations=[], lines={}, memory_curve=[], **NO_TIME),
    "network": plan_of(network(40), measured=MEASURED._replace(lines={}, iterations={})),
}


def elements(plan, code):
    row = next(x for x in str(plan).splitlines() if code in x)
    return re.split(r"\s{2,}", row.replace("█", "").strip())


def test_the_text_gives_the_answer_the_lines_and_the_peak():
    plan = plan_of()
    text = str(plan)
    assert isinstance(plan, ft.Plan)
    assert (plan.seconds_low, plan.seconds_high, plan.peak_bytes_high) == (2100, 3000, 200e9)
    assert text.startswith(
        "python simulate.py --grid 2000: about 41 min (35 min to 50 min), 192 GB at peak; "
        "the budget is 25 GB, so it does not fit\n"
    )
    assert elements(plan, "around =")[2:] == [
        "400",
        "19 min",
        "64 GB",
        "2,000 x 2,000 x 2,000 float64",
    ]
    assert elements(plan, "np.ones")[0] == "20"  # for its memory alone
    assert elements(plan, "solve(")[3] == "~ 17 min"
    assert elements(plan, "smooth")[::3] == ["helpers.py:7", "* 5.2 min"]
    assert all(x in text for x in ("\n~ extrapolated", "\n* compiled", "1 other line"))
    assert "line 33: u 64 GB (line 20), around 64 GB (line 31), a temporary 64 GB\n" in text
    assert "/home" not in text


def test_with_a_stop_or_an_unknown_there_is_no_total():
    stopped = PLANS["stopped"]
    first = str(stopped).splitlines()[0]
    assert "no total, as the script fails at line 33: ValueError" in first
    assert "GB" not in first
    assert "\x1b" not in str(stopped)
    assert elements(stopped, "around =")[3] == "19 min"
    forecast = json.loads(stopped.to_json())["forecast"]
    assert {stopped.seconds, stopped.peak_bytes, stopped.peak_bytes_high} == {None}
    assert (forecast["seconds"], forecast["peak_bytes"]) == (None, None)
    assert forecast["stop"]["line"] == 33
    unknown = plan_of(unknowns=[Note(SOLVED, "its trips are unknown")], **NO_TIME)
    assert str(unknown).splitlines()[0].endswith("no total time; line 33: its trips are unknown")
    assert unknown.peak_bytes == 192e9


def test_measurements_stand_beside_the_forecast():
    plan = PLANS["measured"]
    assert "\nmeasured: 83 min, 190 GB at peak\n" in str(plan)
    figures = ["400", "400", "19 min", "! 60 min", "64 GB", "128 GB", "129 GB"]
    assert elements(plan, "around =")[2:-1] == figures
    assert elements(plan, "rescue") == ["36", "rescue(u)", "2", "! 3.1 min", "70 GB"]
    assert "! not run" in elements(plan, "smooth")
    assert sum(x.compute_cost for x in plan.cost_graph().nodes) == 5000e6


def test_a_model_is_shown_by_scope_and_operation():
    plan = plan_of(network(2000))
    assert elements(plan, "MatMul")[:3] == ["layers.*/attention/MatMul", "2,000", "6.0 s"]
    assert "by purpose: parameters 60 MB, activations 30 MB" in str(plan)
    assert plan.cost_graph().nodes[1].name == "layers.0/attention/MatMul"


@pytest.mark.parametrize("name", PLANS)
def test_every_format_is_written(name, tmp_path):
    plan = PLANS[name]
    for ending in set(ENDINGS) - {".slurm"}:
        plan.save(tmp_path / f"plan{ending}")
    document = read_plan(tmp_path / "plan.json")
    jsonschema.validate(document, SCHEMA)
    other = json.loads(ft.compile("print(sum(rand(rows=900, cols=900)))").explain().to_json())
    assert "→" in diff_text(other, document)
    assert ft.costgraph.read(tmp_path / "plan.pb").graph.nodes == plan.cost_graph().nodes
    assert max(map(len, plan.to_text(60).splitlines())) <= 60


def test_the_cost_graph_follows_the_data():
    analysis = ft.costgraph.analyze(plan_of().cost_graph())
    path = [analysis.nodes[node].name for node in analysis.critical_path]
    assert path[-2:] == ["advance/line 31/np.add", "advance/line 33/solve"]
    assert (analysis.work_us, analysis.span_us) == (2460e6 + 10, 2150e6)


def test_the_json_lists_the_peak_and_each_basis():
    document = json.loads(plan_of().to_json())
    first = {"name": "u", "shape": [2000] * 3, "dtype": "float64", "bytes": 64e9, "line": 20}
    assert document["forecast"]["alive_at_peak"][0] == first | {"file": SCRIPT.main, "copies": 1}
    bases = "modelled modelled extrapolated timed compiled"
    assert [line["basis"] for line in document["lines"]] == bases.split()


def test_measured_iterations_can_be_learned(tmp_path):
    script = tmp_path / "job.py"
    script.write_text("while a:\n    pass\nwhile a:\n    pass\n")
    measured = MEASURED._replace(iterations={Place(str(script), 3): 41.0})
    plan_of(main=str(script), measured=measured).save(tmp_path / "plan.json")
    (fact,) = read_analysis(str(tmp_path / "plan.json"))["actual"]["facts"]
    assert [fact[x] for x in ("line", "value", "code", "repeat")] == [3, 41, "while a:", 1]
