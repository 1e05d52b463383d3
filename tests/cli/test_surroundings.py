"""The command in the awkward places where people run it."""

import os
import signal
import subprocess
import sys
import time

import pytest

FORETELL = [sys.executable, "-m", "foretell"]
KERNELS = "X = seq(1, 2000) %*% t(seq(1, 30))\nprint(sum(rowSums(X %% 7) * rowMaxs(X - 1)))\n"
ANSWER = b"4.683685949E9\n"


def started(*words, folder, **env):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*FORETELL, *words], cwd=folder, env=os.environ | env, **pipes)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "a.dml").write_text(KERNELS)
    return "a.dml"


def test_processes_share_a_new_cache_folder(script, tmp_path):
    cache = {"FORETELL_CACHE_DIR": str(tmp_path / "new" / "cache")}
    for _ in range(2):
        runs = [started("run", script, "--fusion=always", folder=tmp_path, **cache) for _ in "abc"]
        assert [x.communicate() for x in runs] == [(ANSWER, b"")] * 3


def test_a_home_that_cannot_be_written_to_only_costs_time(script, tmp_path):
    # A file in its place stops root too.
    home = {"HOME": str(tmp_path / script), "FORETELL_CACHE_DIR": "", "XDG_CACHE_HOME": ""}
    assert started("run", script, "--fusion=always", folder=tmp_path, **home).communicate() == (
        ANSWER,
        b"",
    )


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_may_have_spaces_and_accents(tmp_path, locale):
    folder, env = tmp_path / "données d'été", {"LC_ALL": locale}
    folder.mkdir()
    (folder / "aide é.dml").write_text(
        "twice = function(Matrix[Double] X) return (Matrix[Double] Y) { Y = 2 * X }"
    )
    text = 'source("aide é.dml") as h\nwrite(h::twice(read($x)), "résultat 1.csv")'
    (folder / "mon script ü.dml").write_text(text, encoding="utf-8")
    (folder / "entrée à.csv").write_text("1,2\n")
    words = "mon script ü.dml", "x=entrée à.csv"
    for command in (["run"], ["explain"], ["explain", "--format=html", "-o", "plan ç.html"]):
        done = started(*command, *words, folder=folder, **env)
        assert (done.communicate()[1], done.returncode) == (b"", 0)
    assert (folder / "résultat 1.csv").read_text() == "2.0,4.0\n"
    assert "mon script ü.dml" in (folder / "plan ç.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("form", ["text", "json", "pb"])
def test_a_report_into_a_closed_pipe_ends_quietly(script, tmp_path, form):
    with started("explain", script, "--format", form, folder=tmp_path) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("delay", [0, 0.02, 0.06, 0.12, 0.25, 0.5])
def test_ctrl_c_at_any_stage_ends_a_run_and_leaves_nothing(tmp_path, delay):
    os.mkfifo(tmp_path / "a.dml")  # so that the delay counts from when Python has started
    process = started("run", "a.dml", "--fusion=always", folder=tmp_path)
    (tmp_path / "a.dml").write_text(KERNELS + 'while (TRUE) write(X * sum(exp(-X)), "x.csv")')
    time.sleep(delay)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[1] == b"foretell: interrupted\n"
    # If it came inside exec(), Python ends by the signal, which a shell shows as 130 too.
    assert process.returncode in (130, -signal.SIGINT)
    assert {x.name for x in tmp_path.iterdir()} <= {"a.dml", "x.csv", "x.csv.mtd"}


def test_ctrl_c_that_an_import_turns_into_an_error_is_still_ctrl_c(script, tmp_path):
    (tmp_path / "numpy.py").write_text(
        "import signal\n"
        "try: signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt: pass\n"
        "raise ImportError"
    )
    process = started("run", script, folder=tmp_path, PYTHONPATH=str(tmp_path))
    assert (process.communicate()[1], process.returncode) == (b"foretell: interrupted\n", 130)


def test_ctrl_c_that_a_finalizer_drops_still_ends_the_run(script, tmp_path):
    (tmp_path / "numpy.py").write_text(
        "import signal, time\n"
        "class Dropping:\n"
        "    def __del__(self): signal.raise_signal(signal.SIGINT)\n"
        "Dropping()\n"
        "for _ in range(3000): time.sleep(0.01)"
    )
    process = started("run", script, folder=tmp_path, PYTHONPATH=str(tmp_path))
    assert process.communicate(timeout=20)[1] == b"foretell: interrupted\n"


@pytest.mark.slow
def test_calibration_imports_nothing_from_the_working_folder(script, tmp_path):
    (tmp_path / "foretell.py").write_text("open('imported', 'w')")
    argv = [sys.executable, "-P", "-m", "foretell", "explain", "--analyze", script]
    env = os.environ | {"FORETELL_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, check=True)
    assert b"this machine" in done.stdout
    assert not (tmp_path / "imported").exists()
