"""The Python and the commands in the manual run as written, and print what the manual shows.

`UPDATE_MANUAL=1 pytest -m "" tests/test_manual.py` writes the real output into the pages.
"""

import linecache
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from foretell.cli.commands import run_command
from foretell.cost.profiles import machine_for, save_profile, stored_profile
from foretell.frontends.scripts.sandbox import missing_support
from foretell.settings import Settings
from tests.support.graph_files import chain, event_file
from tests.support.pages import blocks_of, check_shown

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "examples" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
FEDERATED = ROOT / "docs" / "federated.md"
WITH_EXAMPLES = [
    page
    for page in PAGES
    if page.stem not in ("federated", "architecture", "CONTRIBUTING")
    and re.search(r"(?m)^(```python|(uv run )?foretell [a-z-]+ )", page.read_text())
]
PACKAGES = {"onnx": "onnxruntime", "pytorch": "torch"}
# The manual's commands name a variable X, a loop at line 14, and a branch at line 7 of lib.dml.
SCRIPT = """source("lib.dml") as lib
X = removeEmpty(target=read(ifdef($X, "x.csv")), margin="rows")
w = colSums(X){blanks}
while (sum(w) > 1) w = lib::shrunk(w)
write(w, ifdef($out, "out.csv"))
""".format(blanks="\n" * 10)
LIBRARY = """shrunk = function(Matrix[Double] w) return (Matrix[Double] w) {{
  w = w / 2{blanks}
  if (max(w) > 2) w = w / 2
}}
""".format(blanks="\n" * 4)


@pytest.fixture
def manuals_machine(monkeypatch):
    """Two threads and 25 GB, at the speeds of the machine that the benchmarks ran on."""
    before, cpus = stored_profile(), os.sched_getaffinity(0)
    machine = machine_for(
        Settings(machine=ROOT / "tests/support/manual_machine.json"), may_calibrate=False
    )
    monkeypatch.setattr("foretell.cost.machine.usable_bytes", machine.budget)
    save_profile(machine._replace(origin="calibrated"))
    os.sched_setaffinity(0, sorted(cpus)[: machine.threads])
    yield
    os.sched_setaffinity(0, cpus)
    save_profile(before)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """With the files that the manual's commands take for granted."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    for name in ("x", "some", "all"):
        Path(f"{name}.csv").write_text("1,2\n3,4\n")
    Path("lib.dml").write_text(LIBRARY)
    for name in ("fit", "train", "search"):
        Path(f"{name}.dml").write_text(SCRIPT)
    Path("job.dml").write_text("print(sum(rand(rows=9, cols=9)))")
    Path("job.py").write_text("print(sum(range(9)))")
    Path("node.json").write_text('{"foretell_profile": 1}')
    for name in ("run", "new", "old", "model"):
        Path(f"{name}.pb").write_bytes(chain(1, 2, len(name)).to_bytes())
    Path("logs").mkdir()
    Path("logs/events.out.tfevents.1").write_bytes(event_file(step10=chain(1, 2)))
    if onnx := find_spec("onnx"):
        model = Path(onnx.origin).parent / "backend/test/data/light/light_resnet50.onnx"
        Path("resnet50.onnx").symlink_to(model)
    assert run_command(["explain", "job.dml", "--format=json", "-o", "old.json"]) == 0
    assert run_command(["run", "fit.dml", "out=last_week/w.csv", "--lineage"]) == 0


def run_commands(text, request):
    """Those of foretell. Others install packages, or need a batch scheduler."""
    for command in re.findall(r"(?m)^(?:uv run )?foretell (.*)", text):
        if "tcp://" in command:
            command = re.sub(r"tcp://\S+", request.getfixturevalue("cluster"), command)
        command, must_fail, _ = command.partition(" || true")
        if "--analyze" in command:  # which measures the whole process
            print(output_of_bash(f"foretell {command}"), end="")
        else:
            assert run_command(shlex.split(command, comments=True)) == bool(must_fail), command


def run_as_a_cell(text, name, names, monkeypatch):
    """As a notebook does, so that a function's source can be found."""
    monkeypatch.setitem(linecache.cache, name, (0, None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), names)


@pytest.mark.slow
@pytest.mark.usefixtures("manuals_machine", "readers_folder")
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_page_runs_and_prints_what_it_shows(page, request, monkeypatch, capsys):
    lacking = missing_support() or not find_spec(PACKAGES.get(page.stem, "numpy"))
    if lacking and not os.environ.get("CI"):
        pytest.skip("the page needs Landlock, or one of the extras")
    names, outputs, cells = {"__name__": "manual"}, [], 0
    for block in blocks_of(page):
        if block.title:
            Path(block.title).write_text(block.text)
        elif block.language == "text":
            outputs.append((block, "".join(capsys.readouterr())))
        elif block.language == "sh":
            capsys.readouterr()
            run_commands(block.text, request)
        elif block.language == "python" and "tf.compat" not in block.text:
            capsys.readouterr()
            cells += 1
            run_as_a_cell(block.text, f"In[{cells}]", names, monkeypatch)
    check_shown(page, outputs)


def free_ports():
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        return {"8001": str(first.getsockname()[1]), "8002": str(second.getsockname()[1])}


def replaced(text, words):
    return re.sub("|".join(words), lambda match: words[match[0]], text)


def output_of_bash(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash", "-ec", script],
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            printed, _ = shell.communicate(timeout=100)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, printed
    return printed


@pytest.mark.slow
@pytest.mark.usefixtures("manuals_machine")
def test_the_federated_page_trains_a_model_and_prints_what_it_shows(tmp_path, monkeypatch):
    """In a shell, as it starts workers, and on free ports."""
    monkeypatch.chdir(tmp_path)
    ports, blocks = free_ports(), blocks_of(FEDERATED)
    blocks = blocks[: max(at for at, x in enumerate(blocks) if x.language == "text") + 1]
    steps = {"sh": "{}", "python": "python - <<'END'\n{}END\n"}
    script = "".join(f"{steps.get(x.language, '').format(x.text)}printf '\\f'\n" for x in blocks)
    printed = output_of_bash(replaced(script, ports) + "kill $north $south")
    outputs = replaced(printed, {port: shown for shown, port in ports.items()}).split("\f")
    shown = [(x, outputs[at - 1]) for at, x in enumerate(blocks) if x.language == "text"]
    check_shown(FEDERATED, shown)
    assert "1.000 2.000 3.000 4.000 10.000" in printed
    assert re.search(r"\[\[ 1\. +2\. +3\. +4\. +10\.\]\]", printed)
    assert '"released": [{"result_of": "<gram>"' in Path("north.log").read_text()


@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_cells_in_a_plan(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [x["data"] for cell in notebook.cells for x in cell.get("outputs", ()) if "data" in x]
    first = next(data for data in shown if "text/html" in data)
    assert first["text/html"].startswith("<iframe")
    assert "K = X @ X.T" in first["text/plain"]
    assert "ipykernel" not in first["text/plain"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_shown_output_escapes_the_tests(page):
    untested = [""] if page in (*WITH_EXAMPLES, FEDERATED) else ["", "text"]
    assert [x.text for x in blocks_of(page) if x.language in untested] == []


def test_the_manual_has_each_option_of_run(capsys):
    with pytest.raises(SystemExit):
        run_command(["run", "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
    table = re.findall(r"(?m)^\| (`--.*?) \|", (ROOT / "docs" / "usage.md").read_text())
    assert set(re.findall(r"--[a-z-]+", " ".join(table))) == flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], link
