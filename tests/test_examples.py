"""The commands in examples/README.md, as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
COMMANDS = re.findall(r"\| `(.*)` \|", (EXAMPLES / "README.md").read_text())


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(command):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def command_for(words):
    (command,) = [x for x in COMMANDS if words in x]
    return command


def test_the_forecasts_of_python_scripts_are_those_that_the_manual_tests():
    manual = "".join(x.read_text() for x in (EXAMPLES.parent / "docs").glob("*.md"))
    forecasts = [x for x in COMMANDS if re.match(r"foretell explain \S+\.py", x)]
    assert len(forecasts) == 4
    assert [x for x in forecasts if f"\n{x}\n" not in manual] == []


def test_the_lean_simulation_gives_the_same_pattern(shell, tmp_path):
    patterns = []
    for name in ("simulate", "simulate_lean"):
        assert shell(f"python examples/{name}.py --grid 8 --steps 50").startswith("step 0: mean")
        patterns.append(np.load(tmp_path / "pattern.npy"))
    assert patterns[0].max() > 0.01
    np.testing.assert_allclose(*patterns, rtol=1e-4)


def test_the_loops_are_compiled_and_give_the_same_distance(shell):
    printed = shell(command_for("loops.py"))
    assert printed.count("600 iterations, native") == 2
    first, *others = re.findall(r": (\d+\.\d+) in ", printed)
    assert others == [first] * 3


def test_the_digits_are_learned_and_the_loss_is_fused(shell):
    assert float(shell(command_for("ridge.dml")).split()[-1].rstrip("%")) > 95
    plan = shell("foretell explain examples/ridge.dml --threads 2")
    assert "fused over rows of 1,400 x 2,000, with line 23" in plan


@pytest.mark.slow
def test_a_job_is_sized_from_metadata_and_its_script_runs(shell, tmp_path):
    request = shell(command_for("batch_job"))
    assert 100 < int(re.search(r"--mem=(\d+)M", request)[1]) <= 64_000
    features = np.random.default_rng(0).random((500, 3))
    np.savetxt(
        tmp_path / "few.csv", np.column_stack([features, features @ [1, 2, 3] + 4]), "%.17g", ","
    )
    job = "examples/batch_job/fit.dml data=few.csv model=weights.csv"
    shell(f"foretell explain {job} -o job.slurm && echo foretell run {job} >> job.slurm")
    shell("sh job.slurm")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "weights.csv"), [1, 2, 3, 4], rtol=1e-5)


def test_the_slow_line_is_shown_and_mended(shell):
    report = shell(command_for("slow_line.py"))
    assert report.startswith("examples/slow_line.py (")
    before, _, after = report.partition("centred = X")[2].partition("\nexamples/slow_line.py (")
    assert re.search(r"np.linalg.svd.*500 x 500", before)
    assert "diagonal-of-product" in after
    assert "500 x 500" not in after


def test_a_model_is_sized_and_trained_on_a_messy_file_and_scores_new_rows(shell):
    assert "#SBATCH --time=0:02:00" in shell(command_for("explain examples/messy_csv"))
    assert (
        shell(command_for("run examples/messy_csv/train"))
        == "trained on 200 flats, with 9 features\n"
    )
    assert shell(command_for("score.dml")) == "mean error 39.0 on a mean rent of 1153.0\n"


def test_a_gpu_would_pay_for_the_descent(shell):
    assert "; it pays: about " in shell(command_for("descent.dml"))
    assert shell("foretell run examples/descent.dml rows=5000") == "accuracy 0.9914\n"
