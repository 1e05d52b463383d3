"""The Python and the commands in the manual, and the notebook, run as written."""

import linecache
import re
import runpy
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from foretell.cli.commands import run_command
from tests.support.graph_files import chain, event_file

ROOT = Path(__file__).parent.parent


def python_of(page):
    """With the prose blanked, so that an error has the page's line numbers."""
    parts = re.split(r"(?ms)^```python$(.*?)^```$", page.read_text())
    return "".join(x if at % 2 else "\n" * x.count("\n") for at, x in enumerate(parts))


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "docs/tutorial.md",
        "docs/python.md",
        "docs/lineage.md",
        "docs/array-api.md",
        "docs/files.md",
        "docs/frames.md",
        "docs/transforms.md",
        "docs/library.md",
        "docs/pilots.md",
        "docs/scripts.md",
    ],
)
def test_a_page_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, text = {"__name__": "manual"}, python_of(ROOT / name)
    # As a notebook does, so that a function's source can be found.
    monkeypatch.setitem(linecache.cache, name, (0, None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), names)
    assert names["ft"].__name__ == "foretell"


def test_the_notebook_runs_and_shows_its_cells_in_a_plan(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [x["data"] for cell in notebook.cells for x in cell.get("outputs", ()) if "data" in x]
    first = next(data for data in shown if "text/html" in data)
    assert first["text/html"].startswith("<iframe")
    assert "K = X @ X.T" in first["text/plain"]
    assert "ipykernel" not in first["text/plain"]


PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_COMMANDS = [
    "compatibility",
    "cost-graphs",
    "explain",
    "lineage",
    "report",
    "reports",
    "scaling",
    "scripts",
    "sizing",
]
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
def readers_folder(tmp_path, monkeypatch):
    """With the files that the manual's commands take for granted."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("x.csv").write_text("1,2\n3,4\n")
    Path("lib.dml").write_text(LIBRARY)
    for name in ("fit", "train", "search"):
        Path(f"{name}.dml").write_text(SCRIPT)
    Path("job.dml").write_text("print(sum(rand(rows=9, cols=9)))")
    Path("node.json").write_text('{"foretell_profile": 1}')
    for name in ("run", "new", "old", "model"):
        Path(f"{name}.pb").write_bytes(chain(1, 2, len(name)).to_bytes())
    Path("logs").mkdir()
    Path("logs/events.out.tfevents.1").write_bytes(event_file(step10=chain(1, 2)))
    assert run_command(["explain", "job.dml", "--format=json", "-o", "old.json"]) == 0
    assert run_command(["run", "fit.dml", "out=last_week/w.csv", "--lineage"]) == 0


@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("name", WITH_COMMANDS)
def test_the_commands_of_a_page_run(name, request):
    blocks = re.findall(r"(?ms)^```sh$(.*?)^```$", (ROOT / "docs" / f"{name}.md").read_text())
    commands = re.findall(r"(?m)^foretell (.*)", "".join(blocks))
    assert commands
    for command in commands:
        if "tcp://" in command:
            command = re.sub(r"tcp://\S+", request.getfixturevalue("cluster"), command)
        command = command.replace("ridge.dml", "ridge.dml features=50")  # in full elsewhere
        assert run_command(shlex.split(command, comments=True)) == 0, command


def test_the_plan_levels_are_as_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "reports.md"
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text())
    script, *shown = [text for language, text in blocks if not language]
    Path("fit.dml").write_text(script)
    for level in ("hops", "runtime", "codegen_recompile --fusion always"):
        command = f"explain fit.dml --threads 2 --memory 4GiB --level {level}"
        assert run_command(command.split()) == 0
    exec(compile(python_of(page), page, "exec"), {})
    printed = capsys.readouterr().out
    assert [x for x in shown if x not in printed] == []


def test_the_plan_of_a_function_is_as_shown(tmp_path, monkeypatch, capsys):
    def without_figures(report):
        """Times and the memory of the process depend on the machine."""
        figures = r"\(.*threads\)|[\d.,]+ (?:[µm]?s|[kMG]?B)\b|█"
        return [re.sub(figures, "", line).split() for line in report.strip().splitlines()]

    monkeypatch.chdir(tmp_path)
    section = (ROOT / "docs" / "python.md").read_text().partition("says of a function\n")[2]
    script, shown = re.findall(r"(?ms)^```\w*\n(.*?)^```$", section)[:2]
    (tmp_path / "heat.py").write_text(script)
    runpy.run_path(str(tmp_path / "heat.py"))
    assert without_figures(capsys.readouterr().out) == without_figures(shown)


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
