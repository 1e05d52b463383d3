"""What a new user can tell from the page alone."""

import runpy

import nbformat
from nbclient import NotebookClient
from playwright.sync_api import expect

import foretell as ft
from foretell.costgraph import CostGraph, DataType, InputInfo, Node, OutputInfo, Recording, Shape
from foretell.reports.html import graph_page
from tests.reports.external.records import network, plan_of

FILLING = """small = rand(rows=1e6, cols=10)
large = rand(rows=1e6, cols=100)
flipped = rev(cbind(large, small))
print(flipped)
print(large)
print(small)
"""
CALL = "X = rand(rows=9e5, cols=3000)\nB = lmDS(X=X, y=X[, 1], verbose=FALSE)\nprint(B)"
SECRETS = """import numpy as np
import foretell as ft

PASSWORD = "hunter2"


def login():
    return "swordfish"


@ft.jit
def spread(X):
    gram = np.exp(
        X @ X.T
    )
    return np.sort(gram)


plans = [spread.explain(ft.placeholder((3000, 20))), (ft.placeholder((90, 9)) + 1).explain()]
"""


def page_of(text, **options):
    settings = ft.Settings(threads=2, memory="99GB")
    return ft.compile(text, settings=settings).explain(**options).to_html()


def rows(page, question):
    return page.get_by_role("region", name=question).get_by_role("row")


def test_what_fills_memory_at_the_peak_of_a_plan(visit):
    page = visit(page_of(FILLING))
    held = rows(page, "What fills memory at the peak")
    expect(held.first).to_be_in_viewport()
    expect(held.filter(has_text="large")).to_have_text("800 MBlarge 1,000,000 x 100 float64line 2")
    expect(held.locator(".of-size").first).to_have_text("880 MB")
    expect(held.nth(-2)).to_contain_text("small")
    held.get_by_role("button", name="line 2").click()
    expect(page.locator("#rows [aria-selected=true]").first).to_contain_text("large = rand")


def test_what_fills_memory_at_the_peak_of_an_imported_graph(visit):
    def output(*lengths):
        return [OutputInfo(4 * Shape.of(*lengths).elements, -1, Shape.of(*lengths), DataType.FLOAT)]

    nodes = [Node(f"n{x}", "cpu", x, [], output(x + 1, 1000), [], 99 - x) for x in range(9)]
    nodes.append(Node("sum", "cpu", 9, [InputInfo(x) for x in range(9)], output(1)))
    page = visit(graph_page(Recording(CostGraph(nodes))))
    held = rows(page, "What fills memory at the peak")
    expect(held.get_by_role("button")).to_have_text([*(f"n{x}" for x in range(8, -1, -1)), "sum"])
    expect(held.first).to_have_text("36 kBn8 9 x 1,000 float32")
    held.get_by_role("button").first.click()
    expect(page.locator(".card.selected .label")).to_have_text("n8")


def test_the_peak_of_a_network_by_purpose(visit):
    held = rows(visit(plan_of(network(3)).to_html()), "What fills memory at the peak")
    expect(held.nth(1)).to_have_text("60 MBparameters")


def test_which_line_inside_a_library_call_is_slow(visit):
    page = visit(page_of(CALL))
    slowest = rows(page, "Where the time goes").first
    expect(slowest).to_be_in_viewport()
    expect(slowest).to_contain_text("t(X) %*% X")
    expect(slowest).to_contain_text("in line 2")
    inside = page.locator("#rows tr", has_text="t(X) %*% X").first
    expect(inside).to_contain_text("lmDS.dml:")
    page.get_by_role("button", name="Lines inside this call").click()
    expect(inside).to_be_hidden()
    slowest.get_by_role("button").click()
    expect(inside).to_be_visible()
    expect(inside).to_have_attribute("aria-selected", "true")


def test_what_to_change_and_what_does_not_fit(visit):
    page = visit(plan_of().to_html())
    expect(rows(page, "What to change").locator("b")).to_have_text(
        ["Could save 76% of the time: ", "Could save 50% of the peak: "]
    )
    for figure in page.locator("#figures .warns dd").all():
        expect(figure).to_have_css("color", "rgb(184, 56, 26)")
    expect(page.locator("#legend")).to_contain_text("~ extrapolated")


def test_it_opens_at_the_costliest_line_and_cuts_none_off(visit):
    long = "Y = cumsum(rand(rows=9000, cols=9000))" + " + 1" * 60 + " # the end"
    page = visit(page_of("# a comment\n" * 200 + f"{long}\nprint(Y)"))
    cell = page.locator("#rows td", has_text="cumsum")
    expect(cell).to_be_in_viewport(ratio=1)
    assert cell.evaluate("x => x.scrollWidth <= x.clientWidth")
    expect(cell).to_contain_text("the end")


def test_a_line_that_never_ran_has_no_measured_time(visit):
    text = "X = rand(rows=90, cols=90)\nif (sum(X) < 0) X = inv(X)\nprint(sum(X))"
    page = visit(page_of(text.replace("X = inv", "\nX = inv"), analyze=True))
    expect(page.locator("#rows tr", has_text="X = inv").locator(".of-actual")).to_have_text(
        "not run"
    )


def test_a_gpu_has_its_own_curve(visit):
    text = "X = rand(rows=2e4, cols=2e4)\nprint(max(X %*% X))"
    plan = ft.compile(text, settings=ft.Settings(threads=2, gpu="a100", memory="99GB")).explain()
    start_up = plan._summary.forecast.startup.bytes
    assert min(level for _, level in plan._graph().memory) == start_up > 300e6
    expect(visit(plan.to_html()).locator("figcaption").last).to_contain_text("the GPU: 6.")


def test_the_timeline_follows_the_selection(visit):
    page = visit(page_of(FILLING))
    page.locator("#rows tr", has_text="small = rand").first.click()
    for _ in range(6):
        page.locator("#time-in").click()
    page.locator("#rows tr", has_text="flipped = rev").first.click()
    expect(page.locator("#timeline .span.selected")).to_have_count(1)
    expect(page.locator("#timeline .name").first).not_to_contain_text("small = rand")


def test_of_a_python_file_only_the_code_that_takes_part_is_there(tmp_path):
    (tmp_path / "job.py").write_text(SECRETS)
    jitted, lazy = (x.to_html() for x in runpy.run_path(str(tmp_path / "job.py"))["plans"])
    assert all(code in jitted for code in ("gram = np.exp(", "X @ X.T", "np.sort(gram)"))
    assert "(90, 9)" in lazy
    assert not [x for x in ("hunter2", "swordfish") if x in jitted + lazy]


def test_a_notebook_shows_the_answers(visit, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SECRETS + "plans[0]")])
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    shown = notebook.cells[0].outputs[-1]["data"]["text/html"]
    assert "hunter2" not in shown
    report = visit(f'<!doctype html><meta charset="utf-8">{shown}', 900).frame_locator("iframe")
    assert report.locator("td.of-name").first.bounding_box()["width"] > 100
    expect(report.locator("h1")).to_have_text("In[1]")
    expect(rows(report, "What fills memory").first).to_contain_text("3,000 x 3,000 float64")
    rows(report, "Where the time goes").filter(has_text="np.sort").get_by_role("button").click()
    expect(report.locator("#details h3")).to_contain_text("np.sort(gram)")
