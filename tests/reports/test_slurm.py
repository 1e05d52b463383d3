import re

import pytest

import foretell as ft
from foretell.cli.commands import run_command
from foretell.cost.machine import Machine
from foretell.reports.external.plan import ExternalPlan
from tests.reports.external.records import MEASURED, SCRIPT
from tests.support.graph_files import chain

PRODUCT = "X = rand(rows=30000, cols=30000)\nprint(sum(exp(X %*% X)))"
NODE = Machine(threads=16, memory=512e9)


def requests(plan, folder):
    plan.save(folder / "job.slurm")
    text = (folder / "job.slurm").read_text()
    assert all(line.startswith("#") for line in text.splitlines())
    return dict(re.findall(r"(?m)^#SBATCH --(.*)=(.*)", text)), text


def test_a_request_is_the_top_of_the_range_and_a_margin(tmp_path):
    plan = ExternalPlan(SCRIPT, NODE, seconds_at=lambda threads: 100 + 400 / min(threads, 4))
    asked, text = requests(plan, tmp_path)
    assert asked == {"time": "1:15:00", "mem": "228882M", "cpus-per-task": "16"}
    assert "50 min, plus 50%" in text
    assert re.search(r" 1 +102 min.*\n.*\n# +4 +41 min .*more cores gain under 10%", text)


def test_a_measured_run_that_took_longer_counts(tmp_path):
    asked, text = requests(ExternalPlan(SCRIPT._replace(measured=MEASURED), NODE), tmp_path)
    assert asked["time"] == "2:05:00"
    assert "cores" not in text


def test_the_margin_stops_at_what_a_node_has(tmp_path):
    fitting = ExternalPlan(SCRIPT, NODE._replace(memory=200 * 2**30))
    assert requests(fitting, tmp_path)[0]["mem"] == "204800M"
    asked, text = requests(ExternalPlan(SCRIPT, NODE._replace(memory=100e9)), tmp_path)
    assert asked["mem"] == "228882M"
    assert "over the budget of 100 GB" in text


def test_a_title_cannot_leave_its_comment(tmp_path):
    plan = ExternalPlan(SCRIPT._replace(title="a\n#SBATCH --qos=high\recho b"), NODE)
    assert "qos" not in requests(plan, tmp_path)[0]


def test_a_program_is_forecast_again_for_each_number_of_cores(tmp_path):
    def plan(**settings):
        return ft.compile(PRODUCT, settings=ft.Settings(**settings)).explain()

    usual = plan(threads=8, memory="200GB")
    asked, text = requests(usual, tmp_path)
    minutes = dict(re.findall(r"(?m)^# +(\d+) +([\d.]+) min", text))
    assert float(minutes["1"]) == pytest.approx(plan(threads=1, memory="200GB").seconds / 60, 0.1)
    given = int(asked["mem"][:-1]) * 2**20
    assert usual.peak_bytes_high < given < 200e9
    assert plan(threads=8, memory=given).seconds <= 1.1 * usual.seconds


def test_with_no_total_there_is_no_request(tmp_path):
    plan = ft.compile("X = rand(rows=9, cols=9)\nwhile (sum(X) > 1) X = X / 2\nprint(X)").explain()
    with pytest.raises(ft.ScriptError, match="time is unknown: line 2: the number of iterations"):
        plan.save(tmp_path / "job.slurm")
    assert not (tmp_path / "job.slurm").exists()


def test_a_cost_graph_is_no_job(tmp_path, capsys):
    chain(1, 2).write(tmp_path / "g.pb")
    assert run_command(["graph", str(tmp_path / "g.pb"), "--format", "slurm"]) == 2
    assert "works only with foretell explain" in capsys.readouterr().err
