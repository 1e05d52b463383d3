"""`explain` shows loops as loops, and says how each line of a jitted function runs, and why."""

import importlib.util
import json
import re
import time
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
import scipy.ndimage

import foretell as ft

SQUARE, LARGE = ft.placeholder((400, 400)), ft.placeholder(10**6)
SCHEMA = json.loads((files("foretell.reports") / "json_plan.schema.json").read_text())


def document(plan):
    found = json.loads(plan.to_json())
    jsonschema.validate(found, SCHEMA)
    return found


def lines_of(function, *args, **options):
    """By their distance from the `def`."""
    lines = document(ft.jit(function).explain(*args, **options))["lines"]
    return {x["line"] - function.__code__.co_firstlineno: x for x in lines}


def triangle(A):
    total = 0.0
    for i in range(len(A)):
        for j in range(i):
            total += A[i, :j] @ A[j, :j]
    return total


def square(A):
    total = 0.0
    for i in range(len(A)):
        for j in range(len(A)):
            total += A[i] @ A[j]
    return total


def test_a_triangular_loop_counts_by_its_average():
    lines = lines_of(triangle, SQUARE)
    assert [(lines[x]["runs"], lines[x]["trips"]) for x in (2, 3)] == [(1, 400), (400, 200)]
    assert lines[4]["runs"] == pytest.approx(400 * 399 / 2, rel=0.01)
    assert {lines[x]["runs_as"] for x in (2, 3, 4)} == {"native"}
    part, whole = (ft.jit(x).explain(SQUARE) for x in (triangle, square))
    assert 1 / 12 < part.seconds_of_later_calls / whole.seconds_of_later_calls < 1 / 3
    assert "assumed" not in str(part)
    assert re.search(
        r"\n +\d+    for j in range\(i\): .* 200 iterations on average, native\n", str(part)
    )


def test_lengths_follow_powers_of_a_counter():
    def butterflies(x):
        for level in range(16):
            x = x.reshape(2**level, 2 ** (16 - level)).T.reshape(2**16) * 2
        return x

    assert ft.jit(butterflies).explain(ft.placeholder(2**16)).seconds is not None


def test_slices_between_data_share_their_array():
    def sums(starts, values, out):
        for i in range(len(out)):
            out[i] = np.exp(values[starts[i] : starts[i + 1]]).sum()

    given = ft.placeholder(1001, int), LARGE, ft.placeholder(1000)
    plan = ft.jit(sums, threads=2).explain(*given)
    (hint,) = re.findall(r'is 1,000 float64; set it with assume=\["(.*)=N"\]', str(plan))
    longer = ft.jit(sums, threads=2).explain(*given, assume=[f"{hint}=100000"])
    assert longer.seconds_of_later_calls > 20 * plan.seconds_of_later_calls


HELPERS = """import numpy as np

def root(a):
    x = a.copy()
    while np.abs(x * x - a).max() > 1e-9:
        x = 0.5 * (
            x + a / x
        )
    return x
"""


def test_the_hint_for_a_while_in_another_file_settles_it(tmp_path):
    (path := tmp_path / "helpers.py").write_text(HELPERS)
    spec = importlib.util.spec_from_file_location("helpers", path)
    spec.loader.exec_module(helpers := importlib.util.module_from_spec(spec))
    function = ft.jit(lambda a: helpers.root(a + 1))
    plan = function.explain(LARGE)
    assert (plan.seconds, plan.seconds_without_jit) == (None, None)
    assert str(plan).splitlines()[0].count("per iteration of the loop at helpers.py:5") == 2
    assert 'assume=["helpers.py:5:trips=N"]' in str(plan)
    settled = document(function.explain(LARGE, assume=["helpers.py:5:trips=7"]))
    own = {x["line"]: x for x in settled["lines"] if x["file"] == str(path)}
    assert (own[5]["trips"], own[6]["runs"], 7 in own) == (7, 7, False)
    assert (
        settled["forecast"]["seconds_without_jit"] > settled["forecast"]["seconds_of_later_calls"]
    )


def limited(x):
    error, count = 1.0, 0
    while error > 1e-9 and count < 500:
        x = np.cos(x) * 0.5
        count += 1
        error = np.abs(x).max()
        print(error)
    return x


def leaving(x):
    for i in range(len(x)):
        if x[i] > 2:
            return i
    return -1


@pytest.mark.parametrize(
    ("function", "line", "iterations"), [(limited, 2, 24), (leaving, 1, 500_000)]
)
def test_a_loop_with_a_limit_says_so(function, line, iterations):
    assert lines_of(function, LARGE)[line]["trips"] == iterations
    (hint,) = re.findall(r'of at most .* assume=\["(.*)=N"\]', str(ft.jit(function).explain(LARGE)))
    assert lines_of(function, LARGE, assume=[f"{hint}=3"])[line + 1]["runs"] == 3


def logging(x, iterations):
    for step in range(iterations):
        x = np.exp(-x * x) + 1
        if step % 10 == 0:
            print(f"{step}: {x[0]}")
    return x


def guarded(x, iterations):
    for _ in range(iterations):
        x = np.exp(-x * x) + 1
        try:
            print(x[0])
        except OSError:
            continue
    return x


def gathering(x, iterations):
    for step in range(iterations):
        x = np.exp(-x * x) + 1
        HISTORY.append({"step": step, "mean": x.mean()})
    return x


def choosing(x, iterations):
    for step in range(iterations):
        x = np.exp(-x * x) + 1
        x *= RATES[NAMES[step % 2]]
    return x


HISTORY, NAMES, RATES = [], ["even", "odd"], {"even": 0.5, "odd": 0.25}


@pytest.mark.parametrize("function", [logging, guarded, gathering, choosing])
def test_a_loop_of_pythons_is_followed_once_and_multiplied(function, capsys):
    start = time.process_time()
    few, many = (lines_of(function, LARGE, x) for x in (10**6, 10**12))
    assert time.process_time() - start < 20
    assert (many[1]["runs_as"], many[1]["trips"]) == ("python", 10**12)
    assert many[1]["why"].startswith("Python runs the loop")
    assert (many[2]["runs_as"], many[2]["runs"]) == ("fused", 10**12)
    total = [sum(x["seconds"] for x in lines.values()) for lines in (few, many)]
    assert total[1] == pytest.approx(10**6 * total[0], rel=0.01)
    assert (capsys.readouterr().out, HISTORY) == ("", [])


def test_a_loop_names_the_line_that_keeps_it_in_python():
    lines, first = lines_of(logging, LARGE, 1000), logging.__code__.co_firstlineno
    assert f"because of line {first + 4}" in lines[1]["why"]
    assert (lines[4]["runs"], lines[4]["runs_as"]) == (100, "python")


def test_what_comes_before_an_unknown_call_in_a_loop_has_its_time():
    def blurred(image):
        for _ in range(50):
            image = np.sqrt(np.exp(image) + 1)
            image = scipy.ndimage.gaussian_filter(image, 1.0)
        return image

    plan, lines = ft.jit(blurred).explain(SQUARE), lines_of(blurred, SQUARE)
    assert (plan.seconds, plan.seconds_without_jit) == (None, None)
    assert lines[2]["runs"] == lines[3]["runs"] == 50
    assert lines[2]["seconds"] > 0


class Model:
    def __init__(self):
        self.w = np.ones((400, 400))

    def predict(self, x):
        for _ in range(20):
            scores = np.tanh(x @ self.w)
            if scores.max() > 2:
                break
            x = scores + x
        return x

    def fit(self, x):
        best, least = None, np.inf
        for _ in range(1000):
            error = np.tanh(x @ self.w) - x
            self.w = self.w - 0.1 * x.T @ error
            if (error * error).sum() < least:
                best, least = self.w, (error * error).sum()
        return x @ self.w, best


def test_a_loop_may_assign_attributes_and_objects():
    model = Model()
    plan = ft.jit(model.fit).explain(SQUARE)
    assert "1,000 iterations, Python" in str(plan)
    assert plan.seconds > 0.1
    assert (model.w == 1).all()


def test_arrays_have_the_names_of_their_variables():
    function = ft.jit(Model().predict, threads=2)
    (peak,) = document(function.explain(SQUARE))["forecast"]["memory"]
    assert "self.w 1.3 MB" in peak
    for level in ("plan", "hops", "runtime"):
        plan = function.explain(SQUARE, level=level)
        assert "self.w" in str(plan)
        assert not re.search(r"_(value|state|counter)\d|_foretell", str(plan) + plan.to_dot())


def test_each_line_says_what_runs_it():
    def steps(a, x):
        product = a @ a
        spectrum = np.fft.rfft(x)
        solved = np.linalg.solve(product, a)
        scaled = np.exp(x) * 2
        shifted = np.sqrt(scaled + 1)
        for _ in range(3):
            shifted = shifted * x + 1
        return solved, spectrum, shifted

    lines = document(ft.jit(steps, threads=2).explain(SQUARE, LARGE))["lines"]
    assert [x["how"].split(",")[0] for x in lines[:3]] == ["BLAS", "FFT", "LAPACK"]
    kinds = ["library"] * 3 + ["fused", "fused", "unrolled", "fused"]
    assert [x["runs_as"] for x in lines] == kinds
    assert "it is short" in lines[5]["why"]


def test_a_loop_says_why_it_is_not_native():
    def powers(matrix, x):
        for _ in range(100):
            x = matrix @ x
        return x

    thin = ft.placeholder((10**6, 10**6), sparsity=1e-5)
    assert re.search(
        r"not native: .* takes a sparse array", str(ft.jit(powers, threads=2).explain(thin, LARGE))
    )


def product(a):
    return a @ a


def chain(a):
    return np.exp(a * a) + 1


@pytest.mark.parametrize("function", [product, chain, triangle])
def test_it_makes_the_choice_that_a_call_makes(function):
    jitted, a = ft.jit(function), np.ones((400, 400))
    plan = jitted.explain(a)
    jitted(a)
    is_numpys = "NumPy runs all of the function" in str(plan)
    assert is_numpys == (not jitted._whole.versions) == (function is product)
    assert is_numpys == (plan.seconds_of_later_calls == pytest.approx(plan.seconds_without_jit))
    assert "without jit" in str(plan).splitlines()[0]
    assert "without jit" in plan.to_html()


@pytest.mark.parametrize(("length", "kind"), [(10, "python"), (10**6, "fused")])
def test_it_makes_plans_of_the_parts_that_a_call_does(length, kind, capsys):
    jitted, x = ft.jit(logging), np.ones(length)
    assert lines_of(logging, x, 20)[2]["runs_as"] == kind
    jitted(x, 20)
    parts = [x for split in jitted._parts.functions.values() for x in split.plans.values()]
    assert any(x._state[2].versions for x in parts) == (kind == "fused")


def test_only_a_plan_that_may_fail_copies_its_arguments():
    def sure(a, at):
        for i in range(len(a)):
            a[i] += at[i]

    def unsure(a, at):
        for i in range(len(a)):
            a[at[i]] += 1

    given = ft.placeholder(10**8), ft.placeholder(10**8, np.int32)
    in_place, copying = (ft.jit(x).explain(*given) for x in (sure, unsure))
    assert 1.2e9 < in_place.peak_bytes < 1.4e9
    assert copying.peak_bytes - in_place.peak_bytes == pytest.approx(8e8, rel=0.01)
    assert "works on a copy of a" in str(copying)
    assert "copy" not in str(in_place)


def test_measuring_changes_no_argument_and_keeps_the_lines_of_a_loop():
    def smooth(a):
        for i in range(1, len(a)):
            a[i] += 0.5 * a[i - 1]

    a = np.ones(10**5)
    lines = lines_of(smooth, a, analyze=True)
    assert (a == 1).all()
    assert lines[1]["actual"]["calls"] == lines[2]["runs"] == 10**5 - 1


def test_a_while_that_python_steers_is_not_run():
    def waiting(x):
        while np.random.random() < 0.9:
            x = x * 2
        return x

    assert "per iteration" in str(ft.jit(waiting).explain(np.ones(9)))
    with pytest.raises(ft.UsageError, match="cannot measure a `while`"):
        ft.jit(waiting).explain(np.ones(9), analyze=True)


def test_a_long_generator_gets_a_time_per_iteration():
    def batches(x):
        for start in range(0, len(x), 10):
            yield x[start : start + 10]

    def total(x, sums):
        for batch in batches(x):
            sums = sums + batch
        return sums

    line = total.__code__.co_firstlineno + 1
    assert f'assume=["{line}:trips=N"]' in str(ft.jit(total).explain(LARGE, np.zeros(10)))
    assert lines_of(total, LARGE, np.zeros(10), assume=[f"{line}:trips=50"])[2]["runs"] == 50


def test_a_placeholder_cannot_be_measured():
    with pytest.raises(ft.NoValueError, match="placeholder"):
        ft.jit(chain).explain(SQUARE, analyze=True)


def test_a_line_runs_once_an_iteration_though_it_uses_an_operator_twice():
    def smallest_neighbours(A):
        for i in range(1, len(A)):
            for j in range(1, len(A)):
                A[i, j] += min(A[i - 1, j], A[i, j - 1], A[i - 1, j - 1])

    assert lines_of(smallest_neighbours, SQUARE)[3]["runs"] == 399 * 399


def test_a_loop_that_python_runs_gains_nothing():
    def stretches(x):
        found, start = [], None
        for i in range(len(x)):
            if x[i] > 1 and start is None:
                start = i
            elif x[i] <= 1 and start is not None:
                found.append((start, i))
                start = None
        return found

    plan = ft.jit(stretches).explain(LARGE)
    assert plan.seconds_of_later_calls == pytest.approx(plan.seconds_without_jit, rel=0.5)
