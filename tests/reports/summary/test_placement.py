"""Placement in each report, for a terabyte and a cluster that are only described."""

import json
import re
import subprocess
import sys
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

import foretell as ft
from foretell.reports import count_distributed_operations

SCRIPT = """X = read("X.csv")
H = tanh(X)
p = rand(rows=1000, cols=1)
for (i in 1:20) {
  q = t(H) %*% (H %*% p)
  p = q / sqrt(sum(q ^ 2))
}
print(sum(p))
"""
CLUSTER = {"workers": 4, "threads": 16, "memory": 512e9}


@pytest.fixture(autouse=True)
def described(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = {"data_type": "matrix", "rows": 125_000_000, "cols": 1000, "format": "csv"}
    (tmp_path / "X.csv.mtd").write_text(json.dumps(sizes))
    profile = {"foretell_profile": 1, "threads": 4, "memory": 16e9, "cluster": CLUSTER}
    (tmp_path / "m.json").write_text(json.dumps(profile))


def program(text=SCRIPT, **settings):
    return ft.compile(text, machine="m.json", **settings)


def test_the_default_report_says_where_and_why():
    text = str(program().explain())
    assert text.splitlines()[0].endswith("here and on 4 workers")
    assert "cluster: 4 workers, each with 16 threads and 512 GB; " in text
    assert re.search(r"H = tanh\(X\) +1 .*1\.0 TB on workers +on 4 workers \(chkpoint\)", text)
    assert re.search(r"q = .* 20 .*on 4 workers \(mapmmchain\)", text)
    assert re.search(r"placed +line 5: on 4 workers, because it needs 1\.0 TB and the budget", text)
    assert "line 6: on" not in text


def test_without_the_cluster_it_streams_and_counts_as_local():
    local = program(execution="local")
    assert "streamed in blocks\ndisk: " in str(local.explain())
    assert "OOC mapmmchain" in str(local.explain("runtime"))
    assert count_distributed_operations(local)[1:] == (0, 0, 0, 0, 0)


def test_an_idle_cluster_is_said_to_be_unused():
    text = str(program("print(sum(rand(rows=9, cols=9)))").explain())
    assert "all local\ncluster: 4 workers" in text
    assert "unused" in text


def test_the_levels_show_back_ends_flow_and_remote_figures():
    hops = str(program().explain("hops"))
    assert re.search(r"Memory Budget local/remote = 15259MB/\d+MB/1953125MB/\d+MB\n", hops)
    assert "local/remote = 4/64\n" in hops
    assert re.search(r"PRead .* \[rblk\], SPARK", hops)
    assert re.search(r"\[chkpt\], SPARK  # line 2", hops)
    runtime, counts = str(program().explain("runtime")), count_distributed_operations(program())
    assert (counts.distributed, counts.reblocks, counts.checkpoints) == (
        runtime.count("SPARK"),
        1,
        1,
    )


def test_json_has_placement_and_follows_its_schema():
    plan = json.loads(program().explain().to_json())
    schema = json.loads((files("foretell.reports") / "json_plan.schema.json").read_text())
    jsonschema.validate(plan, schema)
    assert plan["machine"]["cluster"] == {"workers": 4, "threads": 16, "budget_bytes": 512 * 10**9}
    (line,) = [x for x in plan["lines"] if x["line"] == 5]
    (placement,) = [x["placement"] for x in line["operators"]]
    assert (placement["site"], placement["reason"]) == ("distributed", "memory")
    assert placement["moved_bytes"] == 20 * 4 * 2 * 8000
    assert placement["candidates"][0]["rejection"] == "over the budget"


def test_json_counts_the_plan_that_will_really_run():
    unsized = program('X = read("none.csv", format="csv")\nprint(max(X))')
    assert not count_distributed_operations(unsized).distributed
    plan = unsized.explain(assume=["1:rows=100000000", "1:cols=1000"])
    assert json.loads(plan.to_json())["counts"]["distributed"] == 2


def test_workers_are_devices_that_exchange_bytes_with_the_driver():
    plan = program().explain()
    nodes = plan.cost_graph().nodes
    assert len({x.device for x in nodes}) == 5
    on_driver = [y.size for x in nodes if "localhost" in x.device for y in x.output_info]
    assert max(on_driver) == 8000
    events = json.loads(plan.to_trace())["traceEvents"]
    assert {x["args"]["bytes"] for x in events if x["ph"] == "s"} == {8000}
    shares = [x for x in events if x["ph"] == "X" and "mapmmchain (worker" in x["name"]]
    assert (len({x["pid"] for x in shares}), len({x["ts"] for x in shares})) == (4, 1)
    assert "here and on 4 workers" in plan.to_html()


def test_a_matrix_of_the_driver_is_sent_in_shares():
    X = np.ones((400, 10))
    forced = program("print(max(X))", inputs={"X": X}, execution="distributed")
    events = json.loads(forced.explain().to_trace())["traceEvents"]
    assert sorted(x["args"]["bytes"] for x in events if x["ph"] == "s") == [8] * 4 + [8000] * 4


def test_more_workers_are_faster_and_dask_is_not_loaded():
    code = (
        "import sys, foretell as ft\n"
        f"text = {SCRIPT!r}\n"
        "plans = [ft.compile(text, machine='m.json', workers=n).explain() for n in (4, 40)]\n"
        "assert plans[0].seconds > 1.5 * plans[1].seconds\n"
        "assert not {'dask', 'distributed'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_advice_names_a_step_with_no_form_on_blocks():
    text = str(program("X = rand(rows=1e5, cols=1e5)\nprint(max(inv(X)))").explain())
    assert re.search(r"advice +line 2: .*over the budget of 16 GB; `\w+` cannot be streamed", text)


def test_a_deferred_line_is_no_miss():
    text = "X = rand(rows=2e4, cols=100)\nY = X ^ 1.5\nprint(max(Y))"
    plan = program(text, execution="streamed", fusion="never").explain(analyze=True)
    lines = json.loads(plan.to_json())["lines"]
    assert [x["actual"]["calls"] for x in lines] == [1, 1, 1]
    assert not any(x["actual"]["missed"] for x in lines[:2])


def test_analyze_measures_remote_work(cluster):
    text = "X = rand(rows=400, cols=10, seed=1)\nprint(max(t(X) %*% X))"
    plan = ft.compile(text, cluster=cluster, execution="distributed").explain(analyze=True)
    operators = json.loads(plan.to_json())["lines"][1]["operators"]
    (product,) = [x for x in operators if x["opcode"] == "tsmm"]
    assert product["placement"]["site"] == "distributed"
    assert (product["actual"]["calls"], product["actual"]["rows"]) == (1, 10)
    assert len({x.device for x in plan.cost_graph().nodes}) == 3


def test_a_long_parfor_is_foreseen_on_the_workers():
    text = """X = rand(rows=1500, cols=1500)\nR = matrix(0, 400, 1)
parfor (i in 1:400) R[i, 1] = max((X + i) %*% X)\nprint(sum(R))"""
    there, here = program(text).explain(), program(text, execution="local").explain()
    assert "line 3: on 4 workers, because that is faster; 256 tasks, moves 90 MB" in str(there)
    assert there.seconds < here.seconds / 3
    assert "unused" in str(program(text.replace("400", "2")).explain())
