"""`foretell explain job.py` and `explain_call`, as users meet them."""

import json
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import jsonschema
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import foretell as ft
from foretell.cli.commands import run_command
from foretell.frontends.scripts import sandbox
from foretell.runtime.blas_threads import BLAS_THREADS
from tests.support.dry_runs import dry, whole, write

pytestmark = pytest.mark.usefixtures("guarded")

SIMULATION = """
    import argparse
    import numpy as np
    from solver.steps import advance

    def main():
        parser = argparse.ArgumentParser()
        parser.add_argument("--grid", type=int, default=10)
        u = np.ones((parser.parse_args().grid,) * 3)
        for _ in range(5):
            u = advance(u)

    if __name__ == "__main__":
        main()
"""
STEPS = """
    def advance(u):
        around = u[::-1] + u[:, ::-1]
        return around / 2
"""
SCHEMA = json.loads((Path(ft.__file__).parent / "reports/json_plan.schema.json").read_text())


@pytest.fixture
def explain(capsys):
    write(SIMULATION)
    write(STEPS, "solver/steps.py")

    def run(line):
        status = run_command(["explain", "--time-limit=60", *line.split()])
        return status, *capsys.readouterr()

    return run


def test_the_report_names_lines_and_arrays_in_helper_modules(explain):
    status, text, _ = explain("job.py -- --grid 2000")
    assert status == 0
    assert text.startswith("python job.py --grid 2000: about ")
    assert "192 GB at peak" in text
    assert "steps.py:2  around = u[::-1] + u[:, ::-1]" in text
    assert "around 64 GB (steps.py:2)" in text
    assert "float32" in text
    assert not [*Path().rglob("__pycache__")]


def test_a_module_is_run_as_python_would(explain):
    write(SIMULATION, "solver/__main__.py")
    text = explain("-m solver -- --grid 1000")[1]
    assert text.startswith("python -m solver --grid 1000: about ")
    assert "24 GB at peak" in text
    status, _, errors = explain("-m absent")
    assert (status, "no Python module named absent" in errors) == (2, True)


def test_every_report_is_made(explain):
    for name in ("a.json", "a.html", "a.pb"):
        assert explain(f"job.py -o {name} -- --grid 500")[0] == 0
    jsonschema.validate(json.loads(Path("a.json").read_text()), SCHEMA)
    assert "around" in Path("a.html").read_text()
    assert run_command(["graph", "a.pb", "--devices", "2", "--link-speed", "10GB/s"]) == 0
    assert "3.0 GB → 24 GB" in explain("job.py --diff a.json -- --grid 1000")[1]
    assert "#SBATCH --mem=" in explain("job.py --format slurm -- --grid 1000")[1]


def test_limits_and_other_machines(explain):
    assert explain("job.py --max-memory 4GB -- --grid 500")[0] == 0
    status, _, errors = explain("job.py --max-memory 3.1GB -- --grid 500")
    assert (status, "over --max-memory" in errors) == (1, True)
    write("import numpy as np\nx = np.ones((20000, 20000))\nx @ x", "product.py")
    Path("node.json").write_text('{"foretell_profile": 1, "memory": 1e12}')
    seconds = [
        json.loads(explain(f"product.py --machine node.json --threads {x} --format json")[1])
        for x in (1, 16)
    ]
    assert seconds[0]["forecast"]["seconds"] > 10 * seconds[1]["forecast"]["seconds"]
    assert "matches no loop" in explain("job.py --assume 3:trips=9")[2]
    assert "not for plain Python" in explain("job.py --fusion always")[2]


def test_analyze_runs_the_script_and_holds_the_peak_against_it(explain):
    write(STEPS + "    open('ran', 'w').close()", "solver/steps.py")
    document = json.loads(explain("job.py --analyze --format json -- --grid 250")[1])
    assert document["forecast"]["peak_bytes"] == pytest.approx(
        document["actual"]["peak_bytes"], rel=0.05
    )
    (line,) = [x for x in document["lines"] if x["code"].startswith("around")]
    assert (line["runs"], line["actual"]["calls"], Path("ran").exists()) == (5, 5, True)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("import numpy as np\nx = np.ones(10**9)\ny = missing", "job.py:3: NameError"),
        ("x = (", "job.py:1: SyntaxError"),
        ("import sys\nsys.exit(3)", "exited with status 3"),
        ("import numpy as np\nnp.load('none.npy')", "job.py:2: FileNotFoundError"),
    ],
)
def test_the_scripts_error_is_shown_as_its_own(explain, script, said):
    write(script)
    status, text, errors = explain("job.py")
    assert (status, said in errors, "no total" in text) == (1, True, True)
    assert "dry_run" not in text + errors


def test_a_script_that_refuses_its_arguments_says_why(explain):
    status, text, _ = explain("job.py -- --grid many")
    assert (status, "invalid int value: 'many'" in text) == (1, True)


def test_nothing_is_written_or_sent_by_any_library():
    Path("kept.txt").write_text("mine")
    sqlite3.connect("old.db").execute("create table t (x)").connection.close()
    before = {x: x.read_bytes() for x in Path().iterdir()}
    with socket.create_server(("127.0.0.1", 0)) as server:
        report = dry(f"""
            import ctypes, os, socket, sqlite3, subprocess, numpy as np, pyarrow.parquet
            os.makedirs("results/run")
            np.savetxt("results/run/u.txt", np.ones((3, 3)))
            assert np.loadtxt("results/run/u.txt").sum() == 9
            pyarrow.parquet.write_table(pyarrow.table({{"x": [1]}}), "results/t.parquet")
            with sqlite3.connect("old.db") as base:
                base.execute("insert into t values (1)")
            ctypes.CDLL(None).unlink(b"kept.txt")
            subprocess.run("echo lost > kept.txt; touch new", shell=True)
            os.remove("kept.txt")
            socket.create_connection({server.getsockname()})
        """)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert (report.stop["line"], "network" in report.stop["message"]) == (11, True)
    assert {x: x.read_bytes() for x in Path().iterdir() if x.name != "job.py"} == before


def test_without_a_guard_it_refuses_and_names_the_flag(explain, monkeypatch):
    monkeypatch.setattr(sandbox, "missing_support", lambda: "this kernel has no Landlock")
    status, _, errors = explain("job.py")
    assert (status, "--unguarded" in errors) == (2, True)
    assert explain("job.py --unguarded")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("x = 1\nhoard = bytearray(b'x') * (4 * 10**9)", "over a dry run's limit"),
        ("x = 1\nx = 7 ** (10**9)", "--time-limit"),
        ("import os\nos.abort()", "ended early"),
    ],
)
def test_one_call_cannot_hang_it_or_fill_the_machine(script, said):
    report = dry(script, time_limit=1)
    assert (said in report.stop["message"], report.stop["line"], report.seconds) == (True, 2, None)


def test_an_installed_package_is_followed_on_request(explain, monkeypatch):
    write("import numpy as np\ndef grid(n):\n    return np.ones((n, n))", "site-packages/mesh.py")
    write("import mesh\nu = mesh.grid(10**5)")
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()), prepend=":")
    assert "mesh.py:3" in explain("job.py --follow mesh")[1]
    assert whole("import mesh\nu = mesh.grid(10**5)").peak == pytest.approx(80e9, rel=0.01)


def scaled(x, factor):
    x *= factor
    return x[:, None] * x


@pytest.mark.slow
def test_a_call_takes_placeholders_and_leaves_real_arrays_unchanged():
    plan = ft.explain_call(scaled, ft.placeholder(10**5, np.float32), factor=2)
    assert plan.peak_bytes == pytest.approx(40e9, rel=0.01)
    assert "return x[:, None] * x" in str(plan)
    mapped = np.memmap("cells", float, "w+", shape=100)
    for array in (np.ones(3000), np.ones(2 * 10**6), mapped):
        array[:] = 1
        assert ft.explain_call(scaled, array, 2).peak_bytes > 8 * len(array) ** 2
        assert (array == 1).all()
    measured = json.loads(ft.explain_call(scaled, np.ones(50), 2, analyze=True).to_json())
    assert [x["actual"]["calls"] for x in measured["lines"] if x["code"] == "x *= factor"] == [1]


@pytest.mark.slow
def test_the_callers_own_memory_is_not_held_against_a_call():
    def slowly(x):
        return sum(k * k for k in range(10**7)) * x.sum()

    plan = ft.explain_call(slowly, np.ones(10**8))
    assert plan.peak_bytes == pytest.approx(0.83e9, rel=0.05)


def test_a_call_is_explained_while_blas_is_limited():
    with BLAS_THREADS.at_most(1):
        assert ft.explain_call(np.sort, ft.placeholder(10**6)).seconds > 0


def test_a_librarys_function_can_be_explained():
    plan = ft.explain_call(np.linalg.inv, ft.placeholder((30_000, 30_000)))
    assert (plan.seconds > 60, plan.peak_bytes > 2 * 7.2e9) == (True, True)


def test_a_function_with_no_source_is_refused():
    code = "import foretell as ft; ft.explain_call(eval('lambda: 1'))"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "cannot be found" in failed.stderr


def test_a_notebooks_functions_and_globals_are_followed(tmp_path):
    cells = [
        "import numpy as np, foretell as ft\nweights = np.ones(3 * 10**6)",
        "class Model:\n    def __call__(self, n):\n        print('noise')\n        return gram(n)",
        "def gram(n):\n    return np.ones((n, 1)) * weights",
        "ft.explain_call(Model(), 1000)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    (shown,) = notebook.cells[-1].outputs
    assert "24 GB at peak" in shown["data"]["text/plain"]
    assert "return np.ones((n, 1)) * weights" in shown["data"]["text/plain"]
    assert shown["data"]["text/html"].startswith("<iframe")


def test_a_file_is_refused_as_a_module(explain):
    status, _, error = explain("-m job.py")
    assert status == 2
    assert "leave out -m" in error


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("import absent", f"foretell runs in {sys.prefix}"),
        ("input()", "it reads standard input"),
        ("import numpy\nnumpy.load('absent.npy')", "directory: 'absent.npy'"),
    ],
)
def test_a_stop_names_its_likely_cause(script, said):
    assert said in dry(script).stop["message"]


def test_options_that_have_no_effect_are_reported(explain):
    text = explain("job.py --gpu l4 --follow absent")[1]
    assert "nothing is put on the GPU" in text
    assert "--follow absent has no effect" in text


def test_a_misplaced_option_and_a_shell_script_get_a_hint(explain):
    assert (
        "--format is meant for foretell, put it before --" in explain("job.py -- --format slurm")[2]
    )
    write("python job.py", "job.sh")
    assert "job.sh is a shell script" in explain("job.sh")[2]
