"""Traces of arrays of any rank and dtype."""

import numpy as np
import pytest

import foretell as ft
from foretell.cli.commands import run_command
from foretell.ir.hops import LITERAL
from foretell.lineage.patches import Patch
from foretell.lineage.trace import Application
from foretell.reports import LineageItem
from tests.frontends.arrays.test_generated_types import some_program
from tests.support.seeds import seeds

ELEMENTS = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(40))
def test_a_generated_program_replays(seed):
    program, inputs, story = some_program(seed)
    expected, lazy = program(*inputs)[-1], program(*map(ft.asarray, inputs))[-1]
    actual = ft.replay(lazy.lineage())
    if expected.dtype == np.float64 and expected.ndim < 2:
        expected = expected.reshape(-1, 1)
    np.testing.assert_array_equal(actual, expected, story, strict=True)


def test_an_input_is_known_by_its_shape_dtype_and_elements(tmp_path):
    (ft.asarray(ELEMENTS) * 2).sum(1).lineage().save(path := tmp_path / "x.lineage")
    for same in (ELEMENTS.copy("F"), ELEMENTS.astype(">f4")):
        np.testing.assert_array_equal(ft.replay(path, [same]), ELEMENTS.sum(1) * 2, strict=True)
    for other in (
        ELEMENTS.view(np.int32),
        ELEMENTS.reshape(3, 2, 4),
        ELEMENTS + 1,
        ELEMENTS.astype(float),
    ):
        with pytest.raises(ft.ScriptError, match="has changed"):
            ft.replay(path, [other])


def test_the_command_shows_compares_and_replays(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", ELEMENTS)
    for axis in (1, 2):
        ft.write(ft.read("x.npy").max(axis) + 1, f"{axis}.npy", settings=ft.Settings(lineage=True))
    ft.asarray(ELEMENTS).argmax(0).lineage().save("given.lineage")

    def run(line):
        assert run_command(["lineage", *line.split()]) == 0
        return capsys.readouterr().out

    assert "np.reduce" in run("show 1.npy")
    for form in ("dedup", "dml", "dot"):
        assert "maximum" in run(f"show 1.npy --format {form}")
    assert "the histories first differ at an operand" in run("diff 1.npy 2.npy")
    assert run("replay 2.npy") == f"{ELEMENTS.max(2) + 1}\n"
    run("replay given.lineage --input input1=x.npy -o again.npy")
    np.testing.assert_array_equal(np.load("again.npy"), ELEMENTS.argmax(0), strict=True)
    assert run_command(["lineage", "replay", "given.lineage", "--input", "input1=1.npy"]) == 1
    assert "has changed" in capsys.readouterr().err


def edited(item, old, new):
    """As by one who also mends the checksum."""

    def patch_of(patch):
        is_meant = [x.op == LITERAL and repr(x.value) == repr(old) for x in patch.nodes]
        nodes = [
            x._replace(value=new) if y else x for x, y in zip(patch.nodes, is_meant, strict=True)
        ]
        return Patch(nodes, patch.outputs)

    steps = [Application(patch_of(x.patch), x.arguments) for x in item._trace.steps]
    changed = LineageItem._of(item._trace._replace(steps=steps))
    assert changed != item
    return changed


@pytest.mark.parametrize(
    ("old", "damages"),
    [
        ("int16", ["O", "U9", "V8", "", 3, None]),
        ("add", ["load", "sqrt", 1.5]),
        ("0,2", ["0,0", "0,7", "-1", "x", 0, "0," * 99]),
        ("2,0,1", ["0,1", "2,0,1,3", ""]),
        (":s:", ["::::s", "s:i", "?", "aaa", "mmm", 4]),
    ],
)
def test_a_damaged_attribute_is_an_error(old, damages):
    lazy = ft.asarray(ELEMENTS).transpose(2, 0, 1)[:, ::-1].astype(np.int16).sum((0, 2))
    for new in damages:
        with pytest.raises(ft.ScriptError, match=r"the trace is damaged: \S+ has wrong"):
            ft.replay(edited(lazy.lineage(), old, new), [ELEMENTS])
