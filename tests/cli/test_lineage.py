from pathlib import Path

import fsspec
import numpy as np
import pytest

from foretell.cli.commands import run_command
from foretell.reports import LineageItem, explain, explain_lineage_items

SCRIPT = """X = read($X)
w = matrix(1, ncol(X), 1)
for (i in 1:2)
  w = t(X) %*% (X %*% w) / $scale
write(w, $out)
"""


@pytest.fixture
def foretell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("s.dml").write_text(SCRIPT)
    Path("x.csv").write_text("1,2\n3,4\n")

    def run(line):
        return run_command(line.split()), *capsys.readouterr()

    assert run("run s.dml X=x.csv scale=10 out=w.csv --lineage") == (0, "", "")
    return run


def test_show_has_systemds_grammar_with_names_and_lines(foretell):
    status, text, _ = foretell("lineage show w.csv")
    lines = text.splitlines()
    assert (status, text) == (0, explain(LineageItem.load("w.csv.lineage")) + "\n")
    assert lines[0].startswith(f"(0) (C) CP°createvar°pREADxxx°{Path.cwd() / 'x.csv'}°xxh3=")
    assert lines[-1] == "(9) (I) / (8) (5)  # w, s.dml:4"
    assert (
        "w_3 = (tmp %*% (X %*% w_2)) / 10  # s.dml:4"
        in foretell("lineage show w.csv --format dml")[1]
    )
    assert foretell("lineage show w.csv --format dedup")[1].count("(I) /") == 1
    assert foretell("lineage show w.csv --format dot")[1].count(" -> ") == 11


def test_several_items_share_their_lines(foretell):
    item = LineageItem.load("w.csv")
    assert explain_lineage_items([item.inputs[0], item]) == explain(item)
    assert explain(item, 1).startswith("--(0)")


def test_diff_names_the_first_cause(foretell):
    foretell("-f s.dml -nvargs X=x.csv scale=10 out=same.csv -lineage dedup")
    assert foretell("lineage diff w.csv same.csv")[1] == "the histories are the same\n"
    foretell("run s.dml X=x.csv scale=20 out=scaled.csv --lineage")
    assert foretell("lineage diff w.csv scaled.csv")[1].splitlines() == [
        "the histories first differ at an operand, 3 operations before the result",
        "< s.dml:4: w = (... / 10)",
        "> s.dml:4: w = (... / 20)",
    ]
    Path("x.csv").write_text("1,2\n3,5\n")
    foretell("run s.dml X=x.csv scale=20 out=both.csv --lineage")
    assert "first differ at the contents of an input" in foretell("lineage diff w.csv both.csv")[1]


def test_diff_does_not_vouch_for_an_input_without_a_fingerprint(foretell):
    for out, elements in (("a.csv", b"1,2\n"), ("b.csv", b"3,4\n")):
        fsspec.filesystem("memory").pipe("diffed.csv", elements)
        assert foretell(f"run s.dml X=memory://diffed.csv scale=1 out={out} --lineage")[0] == 0
    assert foretell("lineage diff a.csv b.csv")[1].splitlines() == [
        "the histories are the same, but an input has no fingerprint, and its contents may differ",
        '= s.dml:1: X = read("memory://diffed.csv")',
    ]


def test_replay_prints_or_writes_the_value(foretell):
    assert foretell("lineage replay w.csv") == (0, "7.160\n10.160\n", "")
    assert foretell("lineage replay w.csv.lineage -o again.npy")[0] == 0
    np.testing.assert_allclose(np.load("again.npy"), [[7.16], [10.16]])
    Path("w.csv").unlink()
    assert foretell("lineage replay w.csv -o w.csv")[0] == 0
    assert Path("w.csv").exists()
    assert Path("w.csv.lineage").exists()


def test_replay_refuses_a_changed_input_and_follows_a_moved_one(foretell):
    Path("x.csv").rename("moved.csv")
    assert "x.csv is gone" in foretell("lineage replay w.csv")[2]
    assert foretell("lineage replay w.csv --input x.csv=moved.csv")[:2] == (0, "7.160\n10.160\n")
    Path("x.csv").write_text("1,2\n3,5\n")
    status, _, errors = foretell("lineage replay w.csv -o again.csv")
    assert (status, Path("again.csv").exists()) == (1, False)
    assert f"the input {Path.cwd() / 'x.csv'}, or its .mtd, has changed" in errors


@pytest.mark.parametrize("victim", ["x.csv", "w.csv.lineage"])
def test_replay_overwrites_neither_an_input_nor_the_trace(foretell, victim):
    before = Path(victim).read_bytes()
    assert foretell(f"lineage replay w.csv -o {victim}")[0] == 1
    assert Path(victim).read_bytes() == before


def test_a_write_without_lineage_removes_the_stale_trace(foretell):
    foretell("run s.dml X=x.csv scale=20 out=w.csv")
    assert not Path("w.csv.lineage").exists()


def test_systemds_words(foretell):
    line = "-f s.dml -nvargs X=x.csv scale=1 out=v.csv -lineage"
    assert foretell(f"{line} reuse_full policy_costnsize") == (0, "", "")
    assert Path("v.csv.lineage").exists()
    assert "debugger has no effect" in foretell(f"{line} debugger")[2]
    assert foretell(f"{line} resue")[0] == 2
