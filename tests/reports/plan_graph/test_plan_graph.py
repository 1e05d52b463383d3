import numpy as np
import pytest

import foretell as ft
from foretell import costgraph
from foretell.cli.commands import run_command
from foretell.reports.summary.wording import Rows

X = "X = rand(rows=1250000, cols=100)\n"
LOOP = X + "v = matrix(1, 100, 1)\nfor (i in 1:50) v = t(X) %*% (X %*% v) / i\nprint(sum(v))"


def plan_of(text, **options):
    return ft.compile(text, settings=ft.Settings(threads=2, **options)).explain()


def named(graph, ending):
    (node,) = [x for x in graph.nodes if x.name.endswith(ending)]
    return node


def producers(graph, node):
    return [(graph.nodes[x.preceding_node].name, x.preceding_port) for x in node.input_info]


@pytest.mark.parametrize("optimize", [True, False])
def test_the_graph_adds_up_to_the_forecast(optimize):
    plan = plan_of(LOOP, optimize=optimize)
    graph = plan.cost_graph()
    totals = {x.dimension: x.cost for x in graph.costs}
    assert sum(x.compute_cost for x in graph.nodes) / 1e6 == pytest.approx(plan.seconds, abs=1e-4)
    assert totals["seconds"] == plan.seconds
    assert totals["bytes"] > 50e9
    assert totals["flops"] > 50 * 2 * 1.25e8
    assert all(x.compute_cost == x.compute_time + x.memory_time for x in graph.nodes)
    assert not any(x.inaccurate for x in graph.nodes)
    analysis = costgraph.analyze(graph)
    (memory,) = analysis.memory.values()
    assert memory.peak_bytes == pytest.approx(plan.peak_bytes, rel=0.05)
    assert any(edge.is_back for edge in analysis.structure.edges)


def test_each_result_has_a_port_and_a_shape():
    graph = plan_of("[d, V] = eigen(rand(rows=9, cols=9))\nprint(rev(V))\nprint(d)").cost_graph()
    assert producers(graph, named(graph, "rev")) == [("line 1/eigen", 1)]
    shapes = [[x.size for x in port.shape.dims] for port in named(graph, "eigen").output_info]
    assert shapes == [[9, 1], [9, 9]]
    assert named(graph, "line 2/print").id in named(graph, "line 3/print").control_input


def test_an_update_in_place_is_an_alias_and_a_copy_is_not():
    graph = plan_of(X + "Y = exp(X)\nZ = cos(Y)\nprint(Z)\nprint(X)", fusion="never").cost_graph()
    assert named(graph, "exp").output_info[0].alias_input_port == -1
    assert named(graph, "cos").output_info[0].alias_input_port == 0


def test_values_pass_through_calls_and_branches_gate_their_steps():
    function = "f = function(matrix[double] A) return (matrix[double] B) {\n"
    text = function + "B = A\nif (sum(A) > 1) B = rev(A)\n}\n" + X + "print(toString(f(X)))"
    graph = plan_of(text, disable="inlining").cost_graph()
    assert "line 5/rand" in [name for name, _ in producers(graph, named(graph, "toString"))]
    rev = named(graph, "rev")
    assert rev.name == "f()/if at line 3/line 3/rev"
    assert rev.control_input == [named(graph, "/if").id]


def test_a_guess_is_marked_inaccurate():
    text = X + "K = removeEmpty(target=X, margin='rows')\nprint(rev(K))\nprint(table(K[, 1], 1))"
    graph = plan_of(text).cost_graph()
    assert not named(graph, "rand").inaccurate
    assert named(graph, "rev").inaccurate
    assert named(graph, "table").output_info[0].size == -1
    assert graph.costs == []


def test_a_measured_graph_has_the_sizes_and_times_that_were_seen():
    text = "K = removeEmpty(target=A, margin='rows')\nR = rev(K)"
    program = ft.compile(text, inputs={"A": np.eye(300, 7)}, outputs=["R"])
    graph = program.explain(analyze=True).cost_graph()
    rev = named(graph, "rev")
    assert (rev.output_info[0].size, rev.inaccurate, rev.is_final) == (7 * 7 * 8, False, True)
    assert named(graph, "inputs/A").output_info[0].size == 300 * 7 * 8
    assert sum(x.compute_cost for x in graph.nodes) / 1e6 == pytest.approx(
        graph.costs[0].cost, abs=1e-4
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "print(1)",
        "f = function(int n) return (int r) { r = 1\nif (n > time()) r = f(n - 1) }\nprint(f(3))",
        X + "[C, y] = kmeans(X=X, k=3)\nprint(sum(C) + sum(lm(X=X, y=y)))",
        "print(sum(rand(rows=1e9, cols=1e8)))",
    ],
)
def test_any_plan_gives_a_valid_graph(text):
    graph = plan_of(text).cost_graph()
    assert len({x.name for x in graph.nodes}) == len(graph.nodes)
    assert len(costgraph.analyze(graph).structure.order) == len(graph.nodes)


@pytest.mark.parametrize("form", ["pb", "pbtxt", "pbjson"])
def test_the_command_line_writes_a_graph_that_it_can_read(form, tmp_path, capsys):
    script, saved = tmp_path / "fit.dml", tmp_path / "plan"
    script.write_text(LOOP)
    assert run_command(["explain", str(script), "--format", form, "-o", str(saved)]) == 0
    assert named(costgraph.read(saved).graph, "line 1/rand").output_info[0].size == 10**9
    assert run_command(["graph", str(saved)]) == 0
    assert "line 3/spoof" in capsys.readouterr().out


def test_the_time_between_the_steps_of_an_ordinary_loop_counts_as_start_up():
    text = LOOP.replace("1250000", "200")
    plan = ft.compile(text, settings=ft.Settings(disable="native-loops")).explain(analyze=True)
    start_up, *steps = plan._graph().steps
    (head,) = [x for x in steps if x.joins_line]
    assert (head.actual_seconds, head.actual_calls) == (0, 1)
    assert start_up.actual_seconds == pytest.approx(Rows(plan._summary).rest)


@pytest.mark.parametrize(
    "text", ["", "print(1)", LOOP, X + "for (i in 1:9) X = cbind(X, rev(X[, 1]))\nprint(X)"]
)
def test_the_memory_curve_reaches_the_forecast_peak(text):
    plan = plan_of(text)
    assert max(level for _, level in plan._graph().memory) == plan.peak_bytes


def test_only_the_steps_of_an_open_loop_are_per_iteration():
    text = X + "while (sum(X) > 1) {\nif (max(X) > 2) X = rev(X)\nX = X / 2\n}; print(X)"
    steps = plan_of(text)._graph().steps
    assert {x.per_iteration for x in steps if "while at line 2" in x.scope} == {True}
    assert {x.per_iteration for x in steps if "while at line 2" not in x.scope} == {False}


def test_a_later_call_in_a_loop_is_shown_with_its_own_line():
    function = "f = function(matrix[double] A) return (matrix[double] B) { B = rev(A) }\n"
    text = function + X + "X = f(X)\nfor (i in 1:3) {\nX = f(X)\n}\nprint(X)"
    steps = plan_of(text, disable="inlining")._graph().steps
    assert [(x.span.line, x.joins_line) for x in steps if x.joins_line] == [(4, 4), (5, 5)]


def test_the_memory_curve_peaks_where_the_most_is_resident():
    text = "print(sum(rev(rand(rows=999, cols=99))))\n"
    text += "s = 0\nfor (k in 1:3e7) s = s + k %% 7\nprint(s)"
    levels = [level for _, level in plan_of(text)._graph().memory]
    assert min(levels[levels.index(max(levels)) :]) > 0.9 * max(levels)


def test_a_loop_on_one_line_is_labelled_once():
    page = plan_of(LOOP).to_html()
    assert "3: for (i in 1:50)" in page
    assert "for at line 3: 3" not in page


def test_a_measured_row_shows_no_forecast_that_was_never_made():
    function = "g = function(matrix[double] A) return (matrix[double] B) { B = A * 2 }\n"
    text = function + "Y = eval(ifelse(time() > 0, 'g', 'h'), list(rand(rows=5, cols=5)))\n"
    text += "print(as.frame(Y))"
    summary = ft.compile(text).explain(analyze=True)._summary
    inside, _, last = map(Rows(summary).row, summary.lines[:3])
    assert (inside["time"], inside["calls"]) == ("", "1")
    assert (last["time"], last["how"]) == ("?", "")
