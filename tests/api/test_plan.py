import json
import subprocess
import sys
from html import unescape

import numpy as np
import pytest

import foretell as ft
from foretell.cost.machine import Machine
from foretell.cost.profiles import save_profile


@pytest.fixture(scope="module")
def plan():
    return (ft.placeholder((1000, 10)) ** 2).explain()


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("p.txt", b"at peak"),
        ("p.json", b"schema_version"),
        ("p.HTML", b"<html"),
        ("p.dot", b"digraph"),
        ("p.trace.json", b"traceEvents"),
        ("p.pbtxt", b"node {"),
        ("p.pbjson", b'"node"'),
    ],
)
def test_the_ending_chooses_the_format(plan, tmp_path, name, sign):
    plan.save(tmp_path / name)
    assert sign in (tmp_path / name).read_bytes()
    assert [x.name for x in tmp_path.iterdir()] == [name]


def test_another_ending_needs_a_format(plan, tmp_path):
    with pytest.raises(ft.UsageError, match="must end in one of"):
        plan.save(tmp_path / "plan.pdf")
    plan.save(tmp_path / "plan", "pb")
    assert (tmp_path / "plan").read_bytes() == plan.cost_graph().to_bytes("pb")


def test_a_notebook_gets_the_page_in_a_sandbox(plan):
    frame = plan._repr_html_()
    assert frame.startswith('<iframe sandbox="allow-scripts" ')
    assert frame.count("<") == 2
    assert plan.to_html() in unescape(frame)


def test_settings_take_sizes_paths_and_keywords(tmp_path):
    assert ft.Settings(memory="1.5GiB", library=tmp_path) == ft.Settings(
        memory=3 * 2**29, library=str(tmp_path)
    )
    program = ft.compile("x = 1", threads=1)
    assert "1 thread)" in str(program.explain())
    assert "(budget 8.0 GB)" in str(program.explain(memory="8GB"))
    with pytest.raises(ft.UsageError, match="did you mean threads"):
        ft.compile("", thread=1)
    with pytest.raises(ft.UsageError, match="not a size"):
        ft.Settings(memory="plenty")


def test_only_the_first_explain_calibrates(tmp_path, monkeypatch, capsys):
    commands = []

    def calibrate(argv, **_):
        commands.append(argv[-1])
        save_profile(Machine(threads=2, origin="calibrated"))

    monkeypatch.setenv("FORETELL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", calibrate)
    x, program = ft.asarray(np.ones(3)) + 1, ft.compile("x = 1")
    x.compute(), program.run()
    assert commands == []
    assert all("(this machine" in str(y.explain()) for y in (x, program))
    assert commands == ["calibrate"]
    assert capsys.readouterr().err.count("timing this machine") == 1


def test_notes_on_numpy_code_show_no_dml():
    H, x = ft.placeholder((3000, 3000)), ft.placeholder(3000)
    shrunk = ft.while_loop(lambda v: v @ v > 1, lambda v: v / 2, x)
    found = ft.explain(H.T @ H @ x, (H @ H)[2, 2] % 3, shrunk)
    text = str(found) + str([x["after"] for x in json.loads(found.to_json())["changes"]])
    assert "H.T @ H @ x → the same products, in a cheaper order" in text
    assert ':trips=N"]' in text
    assert not [sign for sign in ("%*%", "--", "_value", "<") if sign in text]


def test_code_from_the_command_line_is_explained():
    code = "import foretell as ft; print((ft.placeholder((999, 9)) + 1).explain())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "999 x 9" in printed
