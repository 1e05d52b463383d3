"""Random functions with loops, branches, early exits, aliases and updates in place.

Their numbers stay whole or halves, so that no branch depends on rounding.
"""

import runpy
import warnings
from random import Random

import numpy as np
import pytest

import foretell as ft
from foretell.frontends.python.capture import loops
from tests.frontends.python.outcomes import assert_same, outcome
from tests.support.seeds import seeds

HEADER = """import math
import numpy as np

def clipped(x, most):
    if x > most:
        return most
    elif x < -most:
        return -most
    return x

def first_above(v, least):
    for at, x in enumerate(v):
        if x > least:
            return at
    return -1

def bump(v, at):
    v[at] += 1
    return v

def f(a, b, M, k, n):
    s, t, c = 0, 1.5, 1
    u, v, w = a * 2, np.zeros(5), b
    numbers = [1]
    rows = [u + 1]
"""
VECTORS, NUMBERS = "abuvw", "stcn"


class Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.counters, self.loops = [], 0
        self.last_results = self.pick(
            "", " + w", ", numbers", ", np.array(rows), np.array(numbers)"
        )
        self.risk = self.pick(0, 0, 0.06)

    def pick(self, *choices):
        return self.random.choice(choices)

    def one_of(self, *makers):
        return self.pick(*makers)()

    def is_risky(self):
        return self.random.random() < self.risk

    def index(self):
        i = self.pick("c % 5", "2", "-1", *self.counters * 3)
        if self.is_risky():
            return self.pick(f"{i} + 2", "c", "int(s)")
        return self.pick(i, i, f"k[{i}]", f"({i} + n) % 5", f"-1 - {i}" if i != "-1" else i)

    def number(self, depth=2):
        if not depth:
            return self.one_of(
                lambda: self.pick(*NUMBERS, *self.counters, "1", "0.5", "-2"),
                lambda: f"{self.pick(*VECTORS, 'k')}[{self.index()}]",
                lambda: f"M[{self.index()}{self.pick(', ', '][')}{self.index()}]",
            )

        def x():
            return self.number(self.random.randrange(depth))

        if self.is_risky():
            return self.pick(f"({x()} // {x()})", f"math.sqrt({x()} * 0 - c % 2)", "late")
        return self.one_of(
            lambda: f"({x()} {self.pick('+', '-', '*')} {x()}) % 7",
            lambda: f"({x()} {self.pick('+', '-')} {x()})",
            lambda: f"{self.pick('min', 'max')}({x()}, {x()})",
            lambda: f"{self.pick('abs', 'int', 'float', 'math.floor', 'round')}({x()})",
            lambda: f"({x()} if {self.test(0)} else {x()})",
            lambda: f"clipped({x()}, 3)",
            lambda: f"first_above({self.pick(*VECTORS)}, {x()})",
            lambda: f"{self.pick(*VECTORS)}[:{self.index()}].sum()",
            lambda: f"(int({x()}) {self.pick('>> 1', '<< 2', '& 3', '^ c', '// 2', '** 2 % 5')})",
            lambda: f"({x()} or {x()})",
            lambda: self.pick(
                "len(numbers)",
                "numbers[-1]",
                "rows[-1][1]",
                f"(3, 0, 1, 2, 2)[{self.index()}]",
                f"sum(b[j] * {x()} for j in range({self.index()}) if k[j])",
            ),
        )

    def test(self, depth=1):
        def x():
            return self.number(depth)

        return self.one_of(
            lambda: f"{x()} {self.pick('<', '>=', '==', '!=')} {x()}",
            lambda: f"{x()} > {x()} {self.pick('and', 'or', 'and not')} {x()} < 2",
            lambda: f"0 <= {x()} < {x()}",
            lambda: f"({self.pick(*VECTORS)} > {x()}).any()",
        )

    def simple(self):
        x, y, z = (self.pick(*VECTORS) for _ in range(3))
        i, j = self.index(), self.index()
        if self.is_risky():
            return self.pick(
                f"late = {self.number(0)}", f"assert {self.test(0)}", f"{x}[:{i}] = {y}[:2]"
            )
        return self.one_of(
            lambda: f"{self.pick('s', 't')} = {self.number()}",
            lambda: f"s += {self.number(1)} % 3",
            lambda: f"c = (c * 3 + int({self.number(0)})) % 11",
            lambda: f"{x}[{i}] {self.pick('=', '+=', '-=')} {self.number(1)} % 5",
            lambda: f"M[{i}{self.pick(', ', '][')}{j}] = {self.number(1)} % 5",
            lambda: f"k[{i}] = int({self.number(1)}) % 5",
            lambda: f"{x}[{i}], {y}[{j}] = {y}[{j}], {x}[{i}]",
            lambda: f"{x}[1:] = ({y}[:-1] + {z}[1:]) % 4",
            lambda: f"M[{i}, :{j}] += {y}[:{j}] % 2",
            lambda: self.pick(
                f"{x}[{i}:] = {y}[{i}:][::-1] % 5",
                f"{x}[{y} > 0] = {z}[{y} > 0] - 1",
                f"{x}[{y} < 1] = {self.number(0)}",
                f"s = M[{i} : {j}, 0] @ {y}[{i} : {j}] % 7",
            ),
            lambda: f"{x} {self.pick('+=', '-=')} {y} % 2",
            lambda: self.pick(
                f"numbers.append({self.number(1)})", f"rows.append({y}{self.pick('', ' + 1')})"
            ),
            lambda: f"{self.pick(*'uvw')} = ({y} + {self.number(0)}) % 6",
            lambda: self.pick(
                "u, v = v, u", "a, b = b, a", f"w = {y}", f"w = M[{i}]", f"{x} = bump({x}, {i})"
            ),
        )

    def body(self, depth):
        return [line for _ in range(self.pick(1, 1, 2, 2)) for line in self.statement(depth)]

    def indented(self, depth):
        return [f"    {line}" for line in self.body(depth - 1)]

    def statement(self, depth):
        kind = self.pick("simple", *["simple", "if", "for", "for", "while", "exit"] * bool(depth))
        if kind == "simple":
            return [self.simple()]
        if kind == "exit":
            jumps = ["break", "continue"] * 2 * bool(self.loops)
            may_return = self.last_results != ", numbers" or self.is_risky()
            jumps += [self.result(self.number(0)) if may_return else "c += 1"]
            return [f"if {self.test()}: {self.pick(*jumps)}"]
        if kind == "if":
            otherwise = ["else:", *self.indented(depth)] * self.pick(0, 1)
            return [f"if {self.test()}:", *self.indented(depth), *otherwise]
        i, outer = f"i{depth}", self.pick("4", "n % 5", *self.counters)
        if kind == "while":
            head = [
                f"{i} = 0",
                f"while {i} < {outer}{self.pick('', ' and s < 4')}:",
                f"    {i} += 1",
            ]
        else:
            sources = "5", outer, f"{outer}, 5", "4, -1, -1", "0, 5, 2"
            head = self.pick(
                *[[f"for {i} in range({x}):"] for x in sources],
                [f"for {i}, t in enumerate({self.pick(*VECTORS)}):"],
                [f"for {i}, t in zip(reversed(range(4)), b):"],
            )
        self.counters.append(i)
        self.loops += 1
        lines = head + self.indented(depth)
        self.counters.pop()
        self.loops -= 1
        return lines + ["else:", f"    {self.simple()}"] * self.pick(0, 0, 0, 1)

    def result(self, number):
        return f"return s, t, {number}, u + v{self.last_results}"

    def module(self):
        lines = [*self.body(3), *self.body(1), self.result("c")]
        return HEADER + "".join(f"    {line}\n" for line in lines)


def arguments(seed, call):
    rng = np.random.default_rng([seed, call])
    dtype = Random(seed).choice(["float64", "float64", "float32"])
    elements = rng.integers(-3, 4, (8, 5)).astype(dtype)
    a, b, M = elements[0].copy(), elements[1].copy(), elements[2:7].copy(Random(seed).choice("CCF"))
    if call == 3:
        a, b = Random(seed).choice(
            [(a, a), (M[1], b), (elements[:5, 0], elements[:5, 1]), (a, a[::-1])]
        )
    return a, b, M, rng.integers(0, 5, 5), 3 + (call == 2)


def is_one_plan(seed, folder):
    (path := folder / f"module{seed}.py").write_text(text := Writer(seed).module())
    function = runpy.run_path(str(path))["f"]
    jitted = ft.jit(function, fusion=Random(seed).choice(["always", "never"]))
    for call in range(4):
        try:
            with warnings.catch_warnings(action="ignore"):
                actual, expected = (outcome(f, *arguments(seed, call)) for f in (jitted, function))
            assert_same(actual, expected)
        except AssertionError as error:
            error.add_note(f"seed {seed}, call {call}:\n{text.partition('def f(')[2]}")
            raise
    return bool(jitted._whole.versions)


@pytest.mark.slow
@pytest.mark.parametrize("batch", seeds(4))
def test_control_flow_does_the_same_under_jit(batch, tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "_MOST_ITERATIONS_ON_A_LIST", 3)
    planned = [is_one_plan(seed, tmp_path) for seed in range(batch * 15, batch * 15 + 15)]
    assert sum(planned) > len(planned) / 3
