import foretell as ft


def page_bytes(branches):
    lines = [f"if (s > {x}) X = X + {x}" for x in range(1, branches)]
    script = "\n".join(["X = rand(rows=9, cols=9); s = sum(X)", *lines, "print(sum(X))"])
    return len(ft.compile(script).explain().to_html())


def test_the_page_grows_in_proportion_to_the_branches():
    small, medium, large = map(page_bytes, (60, 120, 180))
    assert large - medium < 1.1 * (medium - small)
