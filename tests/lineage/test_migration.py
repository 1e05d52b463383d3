"""Traces that name operators which are gone."""

import json
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import foretell as ft
from foretell import catalog
from foretell.cli.commands import run_command
from foretell.lineage import migration
from foretell.reports import LineageItem
from tests.lineage.released.programs import CONSTANTS, INPUTS, PROGRAMS
from tests.lineage.test_files import one_operation

FOLDER = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python_loop(start, stop, step, state):
    return reduce(lambda so_far, i: step(i, so_far), range(start, stop), state)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_released_trace_replays_as_numpy_computes(program):
    expected, path = program(*INPUTS, python_loop), FOLDER / f"{program.__name__}.lineage"
    item = LineageItem.load(path)
    item.save("again.lineage")
    assert LineageItem.load("again.lineage") == item
    for optimize in (False, True):
        actual = ft.replay(item, [*INPUTS, *CONSTANTS], optimize=optimize, verify=True)
        np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-9, atol=1e-12)
    for form in ("text", "dedup", "dml", "dot"):
        assert run_command(["lineage", "show", str(path), "--format", form]) == 0


def test_a_file_is_read_with_the_options_that_the_release_had(tmp_path):
    (tmp_path / "x.csv").write_text("a;b\n1;2\n3;NaN\n")
    item = LineageItem.load(FOLDER / "read.lineage")
    assert "°sep=;°" in str(item)
    np.testing.assert_array_equal(ft.replay(item, {"x.csv": "x.csv"}), [[2, 4], [6, np.nan]])


def test_the_released_traces_name_each_operator_that_the_release_had():
    lines = [x for path in FOLDER.glob("*.lineage") for x in path.read_text().splitlines()]
    named = {node[0] for x in lines if '"nodes"' in x for node in json.loads(x)["nodes"]}
    assert migration._RETIRED.keys() - named <= {"<det>", "<unsigned>"}


@pytest.mark.parametrize(
    ("operation", "expected"),
    [(("<det>", 2.5), 2.5), (("<mod>", -1, 4), 3.0), (("<unsigned>", -0.0), 0.0)],
)
def test_a_scalar_stays_a_scalar(operation, expected):
    assert repr(ft.replay(one_operation(*operation))) == repr(expected)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (("<exact>", 2.0**53, "add"), r"beyond 2\^53"),
        (("<exact>", np.nan, "add"), "NaN"),
        (("<natural>", -1), "negative integer powers"),
    ],
)
def test_a_check_still_fails(operation, message):
    with pytest.raises(ft.ScriptError, match=message):
        ft.replay(one_operation(*operation))


@pytest.mark.parametrize("op", migration._RETIRED)
def test_wrong_operands_are_an_error(op):
    assert catalog.find_operator(op) is None
    for count in range(7):
        with pytest.raises(ft.ScriptError):
            ft.replay(one_operation(op, *["x"] * count))
