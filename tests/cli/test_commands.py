import signal
import subprocess
import sys
from pathlib import Path

import pytest

from foretell.cli.commands import run_command

FORETELL = [sys.executable, "-m", "foretell"]


@pytest.fixture
def foretell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *argv):
        Path("s.dml").write_text(text)
        return run_command(argv), *capsys.readouterr()

    return run


def test_arguments_in_each_form(foretell):
    text = "print($a + 1); print($b); print(!$c); print($1 * 2); print($2)"
    argv = ["a=1", "--no-optimize", "b=x=y", "-args", "-1e-3", "true", "-nvargs", "c=TRUE"]
    assert foretell(text, "run", "s.dml", *argv) == (0, "2\nx=y\nFALSE\n-0.002\ntrue\n", "")


def test_a_fault_in_the_script_exits_with_1(foretell):
    status, output, errors = foretell("print(1)\nstop('no')", "run", "s.dml")
    assert (status, output, errors) == (
        1,
        "1\n",
        "s.dml:2:1: error: no\n  stop('no')\n  ^~~~~~~~~~\n",
    )


@pytest.mark.parametrize(
    "argv",
    [
        ["run", "s.dml", "--fast"],
        ["run", "s.dml", "novalue"],
        ["run", "s.dml", "--threads", "0"],
        ["run", "s.dml", "--library", "absent"],
        ["-f", "s.dml", "-explian"],
        ["-f", "s.dml", "-exec", "fast"],
        ["-f", "s.dml", "-config", "s.dml"],
        ["-stats"],
        ["-f"],
        ["-w", "80000"],
    ],
)
def test_wrong_usage_exits_with_2(foretell, argv):
    status, output, errors = foretell("print(1)", *argv)
    assert (status, output, errors[:17]) == (2, "", "foretell: error: ")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run s.dml --thread 2", "did you mean --threads?"),
        ("explain s.dml --analyse", "did you mean --analyze?"),
        ("run s.dml --analyze", "goes with foretell explain"),
        ("run s.dml --X=x.csv", "write X=x.csv"),
        ("explain analyze s.dml", "foretell explain s.dml"),
        ("run job.py", "@foretell.jit"),
        ("run job.py data.csv", "@foretell.jit"),
        ("explain python job.py", "foretell explain job.py"),
        ("job.py", "foretell explain job.py"),
        ("explain job.py --grid 20", "foretell explain job.py -- --grid"),
        ("s.dml n=1", "foretell run SCRIPT"),
    ],
)
def test_a_usual_mistake_is_set_right(foretell, line, words):
    status, _, errors = foretell("print(1)", *line.split())
    assert (status, words in errors) == (2, True)


@pytest.mark.parametrize(("argv", "words"), [([], "calibrate"), (["help", "explain"], "--assume")])
def test_help(argv, words, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_command(argv)
    assert words in capsys.readouterr().out


def test_an_argument_that_the_script_does_not_use_gets_a_warning(foretell):
    warning = "warning: s.dml does not use the argument rat; did you mean rate?\n"
    assert foretell("print(ifdef($rate, 1))", "run", "s.dml", "rat=2") == (0, "1\n", warning)
    Path("lib.dml").write_text("f = function() { print($depth) }")
    text = "source('lib.dml') as lib\nlib::f()"
    assert foretell(text, "run", "s.dml", "depth=2") == (0, "2\n", "")


def test_a_misspelt_argument_is_not_suggested_back(foretell):
    errors = foretell("print($rate)", "run", "s.dml", "rat=2")[2]
    assert "did you mean rate?" in errors
    assert "$rate was not given; pass it as rate=VALUE" in errors


@pytest.mark.parametrize(("budget", "warns"), [("16", True), ("16GB", False)])
def test_a_budget_below_the_libraries_gets_a_warning(foretell, budget, warns):
    status, printed, errors = foretell("print(1)", "run", "s.dml", "--memory", budget)
    assert (status, printed, "--memory is 16 B, but" in errors) == (0, "1\n", warns)


def test_explain_says_that_an_input_is_not_there(foretell):
    assert "there is no file y.csv" in foretell("print(sum(read('y.csv')))", "explain", "s.dml")[1]


def test_the_name_of_the_output_gives_its_format(foretell):
    foretell("print(1)", "explain", "s.dml", "-o", "plan.html")
    foretell("print(1)", "explain", "s.dml", "--output", "text.html", "--format", "text")
    assert Path("plan.html").read_text(encoding="utf-8").lower().startswith("<!doctype html>")
    assert Path("text.html").read_text().startswith("s.dml")


def test_explain_writes_a_report_and_runs_nothing(foretell):
    assert foretell("stop('ran')", "explain", "s.dml", "--level", "hops", "-o", "plan") == (
        0,
        "",
        "",
    )
    assert "u(stop)" in Path("plan").read_text()


LOOP = "X = rand(rows=1e6, cols=100)\nfor (i in 1:$n) print(sum(X * i))"


def test_limits_fail_a_job_whose_forecast_is_over(foretell):
    explain = ["explain", "s.dml", "n=1000"]
    assert foretell(LOOP, *explain, "--max-seconds", "1h", "--max-memory", "2GiB")[0] == 0
    status, output, errors = foretell(LOOP, *explain, "--max-memory", "500MB")
    assert (status, "at peak" in output, "over --max-memory of 500 MB" in errors) == (
        1,
        True,
        True,
    )
    assert foretell(LOOP, *explain, "--max-seconds", "2")[0] == 1
    assert "unknown" in foretell("while (time() > 0) {}", *explain, "--max-seconds", "9")[2]


def test_a_diff_matches_lines_by_their_text(foretell):
    foretell(LOOP, "explain", "s.dml", "n=100", "--format", "json", "-o", "old.json")
    _, output, _ = foretell("# moved\n" + LOOP, "explain", "s.dml", "n=1000", "--diff", "old.json")
    headline, _, _, row = output.splitlines()
    assert "→" in headline.split(",")[0]
    assert row.split()[:2] == ["3", "for"]


def test_a_recompile_level_runs_the_script_and_keeps_its_output_apart(foretell):
    text = "X = removeEmpty(target=matrix(1, 500, 500), margin='rows')\nprint(sum(X * X))"
    _, output, errors = foretell(text, "explain", "s.dml", "--level", "recompile_runtime")
    assert ("EXPLAIN RECOMPILE" in output, errors) == (True, "250000.0\n")


def test_dot(foretell):
    assert foretell(LOOP, "explain", "s.dml", "n=9", "--format", "dot")[1].startswith("digraph")


def test_systemds_command_line(foretell):
    assert foretell("print($1)", "-f", "s.dml", "-exec", "singlenode", "-args", "-4") == (
        0,
        "-4\n",
        "",
    )
    assert foretell("print($n)", "s.dml", "-nvargs", "n=2") == (0, "2\n", "")
    status, output, _ = foretell("", "-s", "print(sum(seq(1, 3)))", "-explain", "-stats", "9")
    assert status == 0
    assert (
        output.index("# EXPLAIN (RUNTIME)") < output.index("\n6.0\n") < output.index("Heavy hitter")
    )


def test_systemds_flags_and_settings_without_meaning_get_one_warning(foretell):
    Path("SystemDS-config.xml").write_text(
        "<root><sysds.scratch>s</sysds.scratch><sysds.optlevel>0</sysds.optlevel></root>"
    )
    _, output, errors = foretell("x = 1 + 2", "-f", "s.dml", "-seed", "1", "-explain", "hops")
    assert "b(+)" in output
    assert errors.splitlines() == [
        "warning: -seed has no effect in foretell",
        "warning: SystemDS-config.xml: no effect in foretell: sysds.scratch",
    ]


def test_a_scalar_script_imports_no_heavy_library():
    code = (
        "import sys; from foretell.cli.commands import run_command;"
        "run_command(['-s', 'for (i in 1:2) print(sqrt(i * i) + \"!\")']);"
        "print([x for x in ('numpy', 'scipy', 'llvmlite', 'pyarrow') if x in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1.0!\n2.0!\n[]\n"


@pytest.mark.parametrize(("ending", "status"), [("interrupt", 130), ("close", 141)])
def test_ctrl_c_and_a_closed_pipe_end_a_run_quietly(ending, status):
    argv = [*FORETELL, "-s", "while (TRUE) print(1)"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        if ending == "close":
            child.stdout.close()
        else:
            child.send_signal(signal.SIGINT)
            child.stdout.read()
        assert child.wait(60) == status
        assert "Traceback" not in child.stderr.read()
