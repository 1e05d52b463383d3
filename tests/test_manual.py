"""The Python in the manual, and the notebook, run as written."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent


def python_of(page):
    """With the prose blanked, so that an error has the page's line numbers."""
    parts = re.split(r"(?ms)^```python$(.*?)^```$", page.read_text())
    return "".join(x if at % 2 else "\n" * x.count("\n") for at, x in enumerate(parts))


@pytest.mark.parametrize(
    "name", ["README.md", "docs/tutorial.md", "docs/python.md", "docs/lineage.md"]
)
def test_a_page_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    exec(compile(python_of(ROOT / name), ROOT / name, "exec"), names)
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
