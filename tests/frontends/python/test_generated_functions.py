"""Generated functions with state do the same with and without `jit`, call after call.

For a longer search, set HYPOTHESIS_PROFILE=long.
"""

import warnings
from random import Random

import numpy as np
import pytest

import foretell as ft
from tests.frontends.python.outcomes import assert_same, outcome, plans_of
from tests.support.seeds import seeds

MODULE = """
import math
import numpy as np
from scipy.ndimage import median_filter

RATE, COUNT, LOG = 0.5, 0, []
TABLE = np.arange(9.0).reshape(3, 3) / 4
OPTIONS = {{"shift": 1.0, "deep": [np.ones((3, 3))]}}

class Model:
    def __init__(self):
        self.w, self.rate, self.seen = np.eye(3) / 2, 0.25, []

    @property
    def doubled(self):
        return 2 * self.w

    def apply(self, x):
        return np.tanh(x @ self.w) * self.rate

    def learn(self, x):
        self.w = self.w - np.tanh(x) * self.rate
        return self.w * 2 + x

def pure(x, scale=2):
    return np.sin(x) * scale + RATE

def in_place(x):
    x[0] = x[1] * 0.5 + 1
    return x

def f(a, b, n, s, model, box):
    {declaration}
    c = d = b
{body}
"""
ARRAYS = """
    {v} | {v} | {v} | {v} | {v} | TABLE | model.w | model.doubled | box["x"] | OPTIONS["deep"][0]
    ({a} + {a}) | ({a} - {s}) | ({s} * {a}) | np.tanh({a} @ {a}) | {a}.T | {a}[::-1] | {a}[:]
    {a}.copy() | np.asarray({a}) | np.array({a}) | np.ones((3, 3)) | np.where({a} > 0.123, {a}, {s})
    pure({a}) | pure({a}, scale={s}) | model.apply({a}) | {a}.ravel().reshape(3, 3) | {a}[[2, 0, n]]
    ({a} - {a}.mean(axis=0)) | ({a} + {a}[n]) | np.stack([x * 2 for x in {a}])
    ({a} * {a}[:, n:n + 1]) | np.roll({a}, n, axis=0)
    ({a} if {test} else {a}) | (lambda x: x + {v})({a}) | sum([{a}, {a}])
"""
IMPURE_ARRAYS = """
    model.learn({a}) | in_place({a}) | median_filter({a}, size=2) | np.random.rand(3, 3)
    np.fft.fft({a}).real.copy() | np.add({a}, 1, out={v})
    np.linalg.cholesky({a} * np.eye(3) + 0.01)
"""
SCALARS = """
    s | n | RATE | 0.5 | 2 | model.rate | OPTIONS["shift"] | ({s} + {s}) | (1 / (n - 1)) | len({a})
    math.cos({s}) | np.cos({s}) | {a}.max() | {a}[1, n] | {a}.shape[0] | np.float32(0.5) | max(s, n)
"""
IMPURE_SCALARS = "float({a}.sum()) | np.random.rand() | len(LOG) | COUNT"
TESTS = """
    n > 1 | s < 0.3 | {v} is {v} | isinstance({s}, float) | type({a}) is np.ndarray
    np.isscalar({s}) | "y" in box | hasattr(model, "extra") | n
"""
IMPURE_TESTS = "{a}.sum() > 0.123"
STATEMENTS = """
    {v} = {a} | {v} = {a} | {v} = {a} | {v} = {a} | c, d = {a}, {a} | s = {s} | c = {a} * 1.0
    if {test}: {v} = {a} | for i in range(n): {v} = np.tanh({a}) + i | c = {a} + 0.0; c[n] = {s}
    c = {a} + 0.0; d = c.T; d += 1 | {a}[[0, n]]
"""
IMPURE_STATEMENTS = """
    {v} += np.tanh({a}) | {v}[n] = {s} | {v}[1:] *= 0.5 | model.w = {a} | box["x"] = {a}
    TABLE[0] = {a}[1] | LOG.append({a}) | model.seen.append({s}) | model.rate = {s} | COUNT += 1
    box["y"] = lambda: c; d = box.pop("y")() | late = lambda: c * 2; c = {a}; d = late() + {a}
    try:\\ c = {a} + 1\\ np.linalg.solve({a} * 0.0, {a})\\ d = c * 2\\<except ValueError:\\ s = 3.0
    while {a}.max() > 0.123 and n < 2:\\ n += 1\\ c = {a} * 0.5 - 1\\ d = c * 2
    for i in range(3):\\ d = np.tanh(c) + {a}\\ c = d * 0.5 + i\\ LOG.append(i)
    with np.errstate(all="raise"): c = 1 / ({a} * 0.0)
"""
RESULTS = """{a} | {a}, {a}, {s} | [c, d, c] | {{"c": c, "a": a, "s": s}} | c, c[n], d | None"""
CHANGES = """
    pass | pass | pass | RATE = RATE + 0.25 | TABLE[1, 2] += 1 | TABLE = TABLE.T * 2
    model.w[2] = 1 | a = TABLE
    model.rate *= 3 | OPTIONS["shift"] += 1 | OPTIONS["deep"][0] = TABLE | model.extra = 1
    box["y"] = 1 | pure.__defaults__ = (5,) | Model.apply = lambda self, x: x + 1 | b = a
    b = a.T | n = (n + 1) % 4 | n = (n + 1) % 4 | s = s * 0.5 | s = np.float64(s) | a = a.copy("F")
"""


def choices(*texts):
    return [x.strip() for text in texts for x in text.strip().replace("\n", "|").split("|")]


def some_module(rng):
    is_pure = rng.random() < 0.5
    forms = {
        "v": ["a", "b", "c", "c", "d", "d"],
        "a": choices(ARRAYS, *[IMPURE_ARRAYS] * (not is_pure)),
        "s": choices(SCALARS, *[IMPURE_SCALARS] * (not is_pure)),
        "test": choices(TESTS, *[IMPURE_TESTS] * (not is_pure)),
    }

    def filled(form, depth):
        class Fields(dict):
            def __missing__(self, field):
                options = [x for x in forms[field] if depth < 3 or "{" not in x.replace("{v}", "")]
                return filled(rng.choice(options), depth + 1)

        return form.format_map(Fields())

    statements = choices(STATEMENTS, *[IMPURE_STATEMENTS] * (not is_pure))
    lines = [filled(rng.choice(statements), 0) for _ in range(rng.randint(1, 6))]
    lines.append(f"return {filled(rng.choice(choices(RESULTS)), 1)}")
    body = "\n".join(f"    {x}" for x in lines).replace("\\<", "\n    ").replace("\\", "\n       ")
    return MODULE.format(body=body, declaration="pass" if is_pure else "global COUNT")


def history(path, changes, wrap):
    """All that can be seen after each call. Earlier results stay alive, to be overwritten."""
    scope = {"__name__": "generated"}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    random, function, seen = np.random.default_rng(0), wrap(scope["f"]), []
    scope.update(a=random.random((3, 3)), b=random.random((3, 3)), n=0, s=0.5)
    scope.update(model=scope["Model"](), box={"x": random.random((3, 3))})
    np.random.seed(0)
    for change in changes:
        exec(change, scope)
        called = outcome(function, *[scope[x] for x in ("a", "b", "n", "s", "model", "box")])
        state = [scope[x] for x in ("TABLE", "OPTIONS", "LOG", "COUNT")]
        seen.append(called[0])
        yield function, (called[0], called[1][:4], vars(scope["model"]), called[1][5], state, seen)
    yield function, np.random.rand()


@pytest.mark.slow
@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("batch", seeds(6))
def test_a_function_does_the_same_under_jit(batch, tmp_path):
    planned = 0
    for seed in range(batch * 20, batch * 20 + 20):
        rng, path = Random(seed), tmp_path / f"module{seed}.py"
        path.write_text(some_module(rng))
        changes = ["pass", *rng.choices(choices(CHANGES), k=6)]
        try:
            with warnings.catch_warnings(action="ignore"):
                ours = [(f, snapshot(x)) for f, x in history(path, changes, JIT)]
                theirs = [snapshot(x) for _, x in history(path, changes, lambda f: f)]
            for (_, actual), expected in zip(ours, theirs, strict=True):
                assert_same(actual[0], expected[0])
                assert actual[1] == expected[1]
        except AssertionError as error:
            error.add_note(f"seed {seed}, {changes}:\n{path.read_text().partition('def f(')[2]}")
            raise
        planned += bool(plans_of(ours[0][0]))
    assert planned >= 10


JIT = ft.jit(fusion="never")


def snapshot(tree):
    """A copy, and which of its arrays were the same or shared memory."""
    arrays = []

    def copied(value):
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return value.copy()
        if isinstance(value, dict):
            return {key: copied(x) for key, x in value.items()}
        return type(value)(map(copied, value)) if isinstance(value, list | tuple) else value

    copy = copied(tree)
    return copy, [(x is y, np.shares_memory(x, y)) for x in arrays for y in arrays]
