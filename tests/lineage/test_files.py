"""Traces that are long, damaged, or edited to do harm."""

import json
import os
from random import Random

import numpy as np
import pytest

import foretell as ft
from foretell.lineage import files
from foretell.lineage.patches import ITEM, Node, Patch
from foretell.lineage.trace import Application, Output, Trace
from foretell.reports import LineageItem, explain
from foretell.reports.levels.lineage import lineage_dot

# It must stay readable.
VERSION_1 = """\
{"foretell_lineage":1,"result":[1,0]}
{"patch":0,"nodes":[["<literal>",[],{"double":"inf"},"",0,""],["as.matrix",[0],null,"a.dml",1,"x"]],"outputs":[1]}
[0]
{"patch":1,"nodes":[["<item>",[],0,"",0,""],["<value>",[],1,"",0,""],["pmin",[0,1],null,"a.dml",2,"x"]],"outputs":[2]}
[1,[0,0],2.5]
{"checksum":"023d5631fb1d2322"}
"""
SCRIPT = """X = read($data); L = list(X, 2); [q, r] = qr(X); R = X[1:2, ]
for (i in 1:2) R[i, 1] = sum(as.matrix(L[1]) %*% t(R)) + as.scalar(r[1, 1])
write(R + rand(rows=2, cols=2), $out)"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lines(tmp_path):
    np.save("x.npy", np.arange(6.0).reshape(3, 2))
    ft.compile(SCRIPT, args={"data": "x.npy", "out": "R.csv"}, lineage=True).run()
    return (tmp_path / "R.csv.lineage").read_text().splitlines()


def encoded(trace):
    return "".join(files.Records.of(trace).lines())


def written(text):
    with open("edited.lineage", "w", newline="", encoding="utf-8") as file:
        file.write(text)
    return "edited.lineage"


def one_operation(op, *operands):
    """With a right checksum."""
    nodes = [Node("<literal>", value=x) for x in operands]
    patch = Patch([*nodes, Node(op, tuple(range(len(nodes))))], [len(nodes)])
    return written(encoded(Trace([Application(patch, ())], Output(0, 0))))


@pytest.mark.parametrize("text", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n") + "\r\n"])
def test_version_1_opens(text):
    assert ft.replay(written(text)).tolist() == [[2.5]]


@pytest.mark.slow
def test_a_million_steps_are_written_shown_and_read_back():
    """Each of 125,000 iterations has eight."""
    chain = [Node(ITEM, value=0), *[Node("exp" if at % 2 else "<minus>", (at,)) for at in range(8)]]
    body = Patch(chain, [8])
    steps = [Application(Patch([Node("<literal>", value=0.5)], [0]), ())]
    steps += [Application(body, (Output(at, 0),)) for at in range(125_000)]
    files.save("long.lineage", files.Records.of(Trace(steps, Output(125_000, 0))))
    assert explain(LineageItem.load("long.lineage")).endswith("\n(1000000) (I) exp (999999)")


def test_a_long_loop_is_traced_compared_and_replayed():
    text = "x = matrix(0, 1, 1)\nfor (i in 1:12000) x = x + i\nwrite(x, 'x.csv')"
    ft.compile(text, lineage=True).run()
    item = LineageItem.load("x.csv")
    assert ft.replay(item).item() == 12000 * 12001 / 2
    assert item != item.inputs[0]
    assert item.to_dml().endswith("x_12001 = x_12000 + 12000  # <script>:2")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: [], "is empty"),
        (lambda x: x[:-1], "damaged: it is cut short"),
        (lambda x: [*x[:2], x[2][:-3]], "line 3: the trace is damaged"),
        (lambda x: [*x, x[2]], "data after its checksum"),
        (lambda x: [x[0], *x[2:]], "line 2: the trace is damaged: a step names no patch"),
        (lambda x: [y.replace('"sum"', '"max"') for y in x], "checksum does not match"),
        (lambda x: [x[0].replace(":1,", ":2,"), *x[1:]], "has version 2 of the format"),
        (lambda x: [x[0], "[" * 100_000], "line 2: the trace is damaged"),
        (lambda x: [*x[:2], f'[0,{{"double":{10**400}}},""]'], "line 3: .*is not a scalar"),
        (lambda x: ["(0) (L) 1·SCALAR·INT64·true"], "SystemDS's text form"),
        (lambda x: ["1,2", "3,4"], "is no trace"),
    ],
)
def test_a_damaged_trace_gets_a_clear_error(lines, change, message):
    with pytest.raises(ft.ScriptError, match=f"edited.lineage.*{message}"):
        LineageItem.load(written("\n".join(change(lines))))


@pytest.mark.parametrize(
    "operation",
    [
        ("write", 1.0, "victim", *[None] * 8),
        ("print", "hello"),
        ("stop", "now"),
        ("<eval>", "lm", None, ""),
        ("<traced eval>", "lm", None, "", 0, True),
        ("<lineage save>", "victim", 0),
        ("<seed>", -1),
        ("transformmeta", "{}", ".", ","),
        ("__import__('os').mkdir('victim')",),
    ],
    ids=lambda operation: operation[0][:14],
)
def test_a_trace_cannot_write_or_run_anything(operation, capsys):
    with pytest.raises(ft.ScriptError, match=r"replay cannot run|this release lacks"):
        ft.replay(one_operation(*operation))
    assert (os.listdir(), capsys.readouterr().out) == (["edited.lineage"], "")


def test_several_results_are_not_taken_for_a_value():
    nodes = [Node("<literal>", value=1.0), Node("as.matrix", (0,)), Node("qr", (1,))]
    for more in ([], [Node("<list>", (0, 2))]):
        patch = Patch([*nodes, *more], [2 + len(more)])
        with pytest.raises(ft.ScriptError, match="damaged: qr has several results"):
            ft.replay(written(encoded(Trace([Application(patch, ())], Output(0, 0)))))


@pytest.mark.parametrize("operation", [("<literal>",), ("as.matrix", None)])
def test_an_operand_that_was_left_out_is_not_taken_for_a_value(operation, monkeypatch):
    monkeypatch.setattr("foretell.api.replaying._MOST_ITEMS_PLANNED", 0)
    with pytest.raises(ft.ScriptError, match="the trace is damaged"):
        ft.replay(one_operation(*operation))


@pytest.mark.parametrize("fingerprint", ["", "0" * 32])
def test_a_trace_reads_only_what_it_has_the_fingerprint_of(fingerprint):
    np.save("other.npy", np.ones((1, 1)))
    with pytest.raises(ft.ScriptError, match=r"other\.npy"):
        ft.replay(one_operation("read", "other.npy", *[None] * 22, fingerprint))


def test_any_edit_gives_a_value_or_a_clear_error(lines, monkeypatch):
    records, random = [json.loads(x) for x in lines[:-1]], Random(0)
    names = sorted({node[0] for x in records if "nodes" in x for node in x["nodes"]})
    values = [None, -1, 0, 1, 3, 2.5, "x", True, [], [0], [0, 0], [1, 0, 1], {}, *names]
    before, refused = sorted(os.listdir()), 0
    for trial in range(300):
        holder = edited = json.loads(json.dumps(records))
        while True:
            key = random.choice(list(holder) if type(holder) is dict else range(len(holder)))
            if not (type(holder[key]) in (list, dict) and holder[key] and random.random() < 0.95):
                break
            holder = holder[key]
        holder[key] = random.choice(values)
        monkeypatch.setattr("foretell.api.replaying._MOST_ITEMS_PLANNED", 1000 * (trial % 2))
        try:
            item = LineageItem.load(written("".join(files._sealed(map(json.dumps, edited)))))
            assert str(item) and item.to_dml() and lineage_dot(item)  # noqa: PT018
            ft.replay(item)
        except ft.ScriptError:
            refused += 1
    assert 100 < refused < 300
    assert sorted(os.listdir()) == sorted([*before, "edited.lineage"])
