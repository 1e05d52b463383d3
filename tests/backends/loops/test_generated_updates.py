"""Random nests of loops that update arrays in place, with keys that change, held against NumPy.

The arrays have one shape and hold small whole numbers, so they can be swapped and compared exactly.
"""

import random

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu.loops import homes, launch, looping, reductions, sharing
from tests.backends.loops.tiers import computed_natively
from tests.support.seeds import seeds

STATE = "a, b, c, s"


def in_python(lower, upper, body, state):
    for index in range(lower, upper):
        state = body(index, state)
    return state


def either(holds, yes, no, state):
    return (yes if holds else no)(state)


class Writer:
    def __init__(self, seed):
        self.random, rng = random.Random(seed), np.random.default_rng(seed)
        self.n = n = self.pick(5, 8, 19, 37)
        dtype = self.pick("float64", "float64", "float32", "int32")
        self.inputs = [rng.integers(0, 7, (n, n)).astype(dtype) for _ in "abc"]
        self.inputs += [np.zeros((), dtype), rng.integers(-n, n, n)]

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self, counters):
        i, j = self.pick(*counters), self.pick(*counters)
        near = self.pick(
            f"{i} - 1", f"{i} - {j}", f"-1 - {i}", f"({i} + {j}) % {self.n}", f"p[{i}]"
        )
        return self.pick(i, i, near, self.pick("0", "-1", "2", f"({i} + 1) % {self.n}"))

    def parts(self, counters):
        """Keys for an axis that all have one length."""
        i, n = self.pick(*counters), self.n
        return self.pick(
            [":", "::-1"],
            [":", "p"],
            ["1:-1", "2:", ":-2"],
            [f":{i}", f":{i}", f"{n} - {i}:"],
            [f"{i}:", f"{i}::1", f":{n} - {i}"],
            [f"{i} + 1:", f":-1 - {i}"],
            [f"p[{i}] : p[{i} - 1]"],
            [f"{i} :: 3"],
            [f"1 :: {i} + 1"],
            ["p > 0"],
        )

    def assignment(self, counters):
        axes = [self.parts(counters) for _ in range(self.pick(0, 1, 1, 1, 2, 2))]
        if len(axes) == 2:
            axes[1] = [x for x in axes[1] if x not in ("p", "p > 0")] or [":"]

        def key(rank):
            entries = [self.pick(*x) for x in axes[len(axes) - rank :]]
            while len(entries) < 2:
                entries.insert(self.pick(0, 1), self.index(counters))
            return entries

        def part():
            return f"{self.pick(*'abc')}[{', '.join(key(self.random.randint(0, len(axes))))}]"

        name, (first, second) = self.pick(*"abc"), key(len(axes))
        value = self.pick(part(), f"({part()} + {part()} * {part()}) % 7", f"({part()} + s) % 7")
        if len(axes) == 1 and self.pick(True, False, False):
            return (
                f"s = ((s + {name}[{first}, {second}] @ a[{first}, {second}]) % 7).astype(s.dtype)"
            )
        if "p" in (first, second) and self.pick(True, False):
            key_text = f"np.s_[{first}, {second}]"
            return f"np.add.at({name}, {key_text}, {value} + 0); {name} = {name} % 7"
        is_row = not (":" in first or first in ("p", "p > 0"))
        return self.pick(
            f"{name}[{first}, {second}] = {value} + 0",
            f"{name}[{first}][{second}] = {value} + 0" if is_row else f"{name}[0] = {name}[1]",
            f"{name}.T[{second}, {first}] = ({value} + 0).T if {len(axes) < 2} else 3",
        )

    def body(self, name, counters, depth):
        lines = [f"{STATE} = state"]
        for _ in range(self.pick(1, 2, 3)):
            lines += self.statement(counters, depth)
        head = f"def {name}({f'{counters[-1]}, ' * (name == 'trip')}state):"
        return [head, *[f"    {x}" for x in (*lines, f"return {STATE}")]]

    def elements(self, i):
        """A loop over single elements, whose iterations may or may not depend on each other."""

        def element():
            j = self.pick("j", "j", "j", "j + 1", "j - 1", f"{self.n - 1} - j", i)
            key = [j, self.pick(i, i, i, "0", "j", f"{i} // 2")]
            return f"{self.pick(*'abc')}[{', '.join(key[:: self.pick(1, -1, -1)])}]"

        def line():
            left, right = element(), f"{element()} + {element()} * {self.pick(element(), 's', 'j')}"
            return f"    {left} = ({right}) % 7"

        lines = [line() for _ in range(self.pick(1, 1, 2))]
        bounds = self.pick(f"1, {self.n - 1}", f"{i} + 1, {self.n - 1}", f"1, {i}")
        head, end = ["def trip(j, state):", "    a, b, c = state"], "    return a, b, c"
        return [*head, *lines, end, f"a, b, c = loop({bounds}, trip, (a, b, c))"]

    def statement(self, counters, depth):
        i, n, (x, y, z) = self.pick(*counters), self.n, self.random.sample("abc", 3)
        kind = self.pick(
            *["assign"] * 5, "move", "cells", *["loop", "loop", "branch"] * (depth > 0)
        )
        if kind == "loop":
            bounds = self.pick(f"0, {i}", f"{i} + 1, {n}", "1, 4", f"{i}, {i} + 1")
            inner = self.body("trip", [*counters, f"i{len(counters)}"], depth - 1)
            return [*inner, f"{STATE} = loop({bounds}, trip, ({STATE}))"]
        if kind == "cells":
            return self.elements(i)
        if kind == "branch":
            arms = [line for arm in ("yes", "no") for line in self.body(arm, counters, depth - 1)]
            test = self.pick(f"{i} % 2 == 0", f"{x}[{i}, 0] > 2")
            return [*arms, f"{STATE} = branch({test}, yes, no, ({STATE}))"]
        if kind == "move":
            return [
                self.pick(
                    f"{x}, {y} = {y}, {x}",
                    f"{x}, {y}, {z} = {y}, {z}, {x}",
                    f"{x}, {y} = {y}.copy(), ({x} + {y}[::-1]) % 7",
                    f"{x} = {y}.copy()",
                    f"{x}[1:-1, 1:] = ({x}[2:, :-1] + {y}[:-2, 1:]) % 7",
                    f"w = {x}.copy(); {x}[1:] = w[:-1]; {y}[:, :-1] = ({y}[:, 1:] + w[:, 1:]) % 7",
                    f"{x} = ({x}.T + {x}[::-1]) % 7",
                    f"w = np.zeros_like({x}); w[1:] = {x}[:-1]; {x}, {y} = w, {x}",
                    f"{x} = {x} @ {y} % 7",
                    f"{x}[:] = np.minimum({x}, {x}[:, {i}, None] + {x}[{i}])",
                    f"{x}[{y} > 3] = ({x}[{y} > 3] + {z}[{y} > 3]) % 7",
                    f"{x}[{y} > {i}] = 1",
                    f"s = (({x}[{y} < 3] * 2).sum() % 7).astype(s.dtype)",
                )
            ]
        return [self.assignment(counters)]


def runs_natively(seed):
    """As one program, or for odd seeds as a loop that the executor calls."""
    writer = Writer(seed)
    text, iterations = "\n".join(writer.body("trip", ["i0"], 2)), min(writer.n, 9)

    def result(loop, branch, inputs):
        exec(text, scope := {"np": np, "loop": loop, "branch": branch, "p": inputs[-1]})
        return loop(0, iterations, scope["trip"], tuple([x.copy() for x in inputs[:-1]]))

    expected = result(in_python, either, writer.inputs)
    settings = ft.Settings(fusion="always", strict_math=True, threads=1 + seed % 3)
    lazy = result(ft.fori_loop, ft.cond, [*map(ft.asarray, writer.inputs)])
    actual, is_native = computed_natively(lazy, settings, as_one_program=not seed % 2)
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(mine, theirs, text, strict=True)
    return is_native


@pytest.fixture(autouse=True)
def _small_arrays_as_large_ones(monkeypatch):
    monkeypatch.setattr(sharing, "LEAST_SHARED_SECONDS", 1e-8)
    monkeypatch.setattr(looping, "_LEAST_WORK_OF_SHARED_ITERATIONS", 0)
    monkeypatch.setattr(homes, "_FEWEST_SPARE_BYTES", 200)
    monkeypatch.setattr(reductions, "_FEWEST_ELEMENTS_IN_PARTS", 100)
    monkeypatch.setattr(launch, "_LEAST_WORK_FOR_A_TEAM", 0)


@pytest.mark.slow
def test_generated_updates_agree_with_numpy():
    natively = [*map(runs_natively, seeds(60))]
    assert sum(natively) > 0.8 * len(natively)
