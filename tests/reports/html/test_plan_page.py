import html

import pytest
from playwright.sync_api import expect

import foretell as ft

LOOP = """X = rand(rows=2000, cols=200, seed=1)
v = matrix(1, 200, 1)
for (i in 1:20) {
  u = t(X) %*% (X %*% v)
  v = u / sqrt(sum(u ^ 2))
}
print(sum(v))
"""


def page_of(text, memory=None, **options):
    settings = ft.Settings(threads=2, memory=memory)
    return ft.compile(text, settings=settings).explain(**options).to_html()


@pytest.fixture(scope="module")
def measured():
    return page_of(LOOP, analyze=True)


def line(page, code):
    return page.locator("tr:has(.of-code)", has_text=code)


def test_a_line_selects_its_nodes_and_a_node_its_line(visit, measured):
    page = visit(measured)
    line(page, "v = u / sqrt").click()
    expect(page.locator(".item.selected")).to_contain_text("5: v = u / sqrt")
    expect(page.locator("#details h3")).to_have_text("line 5: v = u / sqrt(sum(u ^ 2))")
    page.locator("#fit").click()
    page.locator(".card", has_text="4: u = t(X)").click()
    expect(line(page, "u = t(X)")).to_have_attribute("aria-selected", "true")
    expect(line(page, "v = u / sqrt")).to_have_attribute("aria-selected", "false")


def test_forecast_stands_against_actual(visit, measured):
    page = visit(measured)
    expect(page.locator("#figures")).to_contain_text("Measured time")
    expect(line(page, "u = t(X)").locator(".of-runs")).to_have_text("20")
    page.locator("#pairs").get_by_role("button", name="line 4").click()
    expect(page.locator("#details dt").nth(0)).to_have_text("forecast")
    expect(page.locator("#details dt").nth(1)).to_have_text("actual")


def test_the_keyboard_reaches_lines_graph_and_timeline(visit, measured):
    page = visit(measured)
    page.locator(".tab").focus()
    for key in ("Tab", "Home", "ArrowDown"):
        page.keyboard.press(key)
    expect(line(page, "X = rand")).to_be_focused()
    expect(line(page, "X = rand")).to_have_css("outline-style", "solid")
    page.locator("#fold").press("Enter")
    page.locator("#canvas").press("ArrowDown")
    expect(page.locator("#details h3")).to_have_text("for at line 3")
    page.keyboard.press("Enter")
    expect(page.locator(".frame")).to_have_count(1)
    page.keyboard.press("Backspace")
    expect(page.locator(".frame")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator(".selected")).to_have_count(0)
    page.locator("#timeline").press("ArrowRight")
    expect(page.locator(".span.selected")).to_have_count(1)


def test_strings_stay_text(visit):
    text = "</script><!--<img src=x onerror=alert(1)> $data a -> b [label=<b>]; }"
    page = visit(page_of(f'print("{text}" + sum(rand(rows=9, cols=9)))'))
    line(page, "print").click()
    expect(page.locator("#details h3")).to_contain_text(text)
    expect(page.locator("img, #rows b, #details b")).to_have_count(0)


def test_what_is_unknown_is_not_shown_as_a_total(visit):
    text = "X = rand(rows=1e5, cols=50)\nwhile (sum(X) > 1) X = X / 2\n"
    page = visit(page_of(text + "print(cumsum(table(X[, 1], X[, 2])))"))
    expect(page.locator("#figures")).to_contain_text("per iteration of the loop at line 2")
    expect(page.locator(".item", has_text="2: while (sum(X)")).to_contain_text("/iter")
    expect(line(page, "table").locator(".of-time")).to_have_text("?")
    page.locator("#notes").get_by_role("button", name="line 3").first.click()
    expect(line(page, "table")).to_have_attribute("aria-selected", "true")


def test_a_peak_over_the_budget_is_marked(visit):
    page = visit(page_of("print(order(target=rand(rows=1e6, cols=100)))", memory=500e6))
    expect(page.locator("#figures .warns")).to_contain_text("over the budget 500 MB")
    expect(page.locator("text.budget")).to_have_text("budget 500 MB")


def test_a_library_function_unfolds_under_its_call(visit):
    page = visit(page_of("X = rand(rows=9000, cols=30)\n[C, Y] = kmeans(X=X, k=5)\nprint(C)"))
    page.locator("[data-call]").first.click()
    expect(page.locator(".frame", has_text="kmeans()")).to_have_count(1)
    expect(line(page, "= kmeans")).to_have_attribute("aria-selected", "true")


def test_dark_and_narrow(visit, measured):
    page = visit(measured, width=380, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 24)")
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 245, 243)")


def test_it_works_in_a_notebooks_sandboxed_frame(visit, measured):
    frame = (
        f'<iframe sandbox="allow-scripts" width=1000 height=800 srcdoc="{html.escape(measured)}">'
    )
    report = visit(f'<!doctype html><meta charset="utf-8">{frame}</iframe>').frame_locator("iframe")
    line(report, "v = u / sqrt").click()
    expect(report.locator(".item.selected")).to_contain_text("5: v = u / sqrt")
