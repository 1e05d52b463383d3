"""Random loop nests. Their arithmetic is exact or in a fixed order, so branches go the same way."""

import math
import random

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu import jit
from tests.backends.loops.tiers import agreed
from tests.support.seeds import seeds

# Rewrites may round differently, and may drop the work that would have failed.
SETTINGS = ft.Settings(
    fusion="always", strict_math=True, disable=frozenset({"vectorization", "dead-code"})
)
SCALARS = ("a", "b", "c")
UNARY = ("abs", "floor", "ceil", "round", "sign", "-", "as.integer", "as.double", "sqrt", "tanh")
BINARY = ("+", "+", "-", "*", "/", "%%", "%/%", "<", ">=", "==", "!=", "&", "|")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []
        self.loops = 0
        self.risk = self.pick(0, 0, 0.03)
        n, m = self.pick(2, 3, 4, 5, 9), self.pick(1, 2, 4, 7, 11, 33)
        self.shapes = {"A": (n, m), "B": (n, m), "S": (n, n), "v": (n, 1), "w": (1, m)}

    def pick(self, *choices):
        return self.random.choice(choices)

    def one_of(self, *makers):
        return self.pick(*makers)()

    def rarely(self):
        return self.random.random() < self.risk

    def inputs(self):
        rng = np.random.default_rng(self.random.randrange(2**32))
        values = {name: rng.integers(-3, 4, shape) * 1.0 for name, shape in self.shapes.items()}
        if self.risk:
            values["B"][0, 0] = self.pick(math.nan, math.inf, 1)
        numbers = (0, 1, -7, 2.5, -0.0, *[2**62, 2**53 + 1, -(2**63), math.nan] * bool(self.risk))
        return values | {name: self.pick(*numbers) for name in SCALARS}

    def index(self, size):
        if self.rarely():
            return self.pick("a - 1", "b + 1", *[f"{x} + 1" for x in self.counters])
        moving = [f"abs({x} + {self.pick(0, 1, 2)}) %% {size} + 1" for x in self.counters]
        return f"({self.pick(self.random.randint(1, size), *moving, *moving)})"

    def span(self, count, size):
        if count == size and self.pick(True, False):
            return ""
        first = self.index(size - count + 1)
        return first if count == 1 else f"{first}:({first} + {count - 1})"

    def part(self, shape):
        names = [x for x, (n, m) in self.shapes.items() if n >= shape[0] and m >= shape[1]]
        if not names:
            return None
        name = self.pick(*names)
        return f"{name}[{', '.join(map(self.span, shape, self.shapes[name]))}]"

    def ragged(self):
        name = self.pick("A", "B", "S")
        rows, cols = self.shapes[name]
        return f"{name}[{self.index(rows)}:{rows}, 1:{self.index(cols)}]"

    def scalar(self, depth=2):
        if depth == 0:
            return str(self.pick(*SCALARS, *SCALARS, *self.counters, 0, 1, 3, 0.5, -2))

        def inner():
            return self.scalar(depth - 1)

        return self.one_of(
            inner,
            lambda: f"({inner()} {self.pick(*BINARY[:7])} {inner()})",
            lambda: f"(({inner()} {self.pick(*BINARY)} {inner()}) + {inner()})",
            lambda: f"{self.pick(*UNARY)}({inner()})",
            lambda: f"{self.pick('min', 'max', 'bitwXor')}({inner()}, {inner()})",
            lambda: f"ifelse({inner()} > 0, {inner()}, {inner()})",
            lambda: f"as.scalar({self.part((1, 1))})",
            lambda: f"{self.pick('sum', 'min', 'max')}(round({self.ragged()}) %% 9)",
        )

    def matrix(self, shape, depth=2):
        rows, cols = shape
        if depth == 0:
            whole = [name for name, other in self.shapes.items() if other == shape]
            filled = f"matrix({self.pick(1, 2, *self.counters)}, {rows}, {cols})"
            return self.pick(*whole, *whole, self.part(shape) or filled)

        def of(rows, cols):
            return self.matrix((rows, cols), depth - 1)

        k = self.pick(1, 3, self.shapes["S"][0])
        other = self.pick(shape, shape, (rows, 1), (1, cols))
        makers = [
            lambda: of(*shape),
            lambda: f"({of(*shape)} {self.pick('+', '-', '*', '>')} {of(*other)})",
            lambda: f"({of(*shape)} + {self.pick(1, *self.counters)})",
            lambda: f"t({of(cols, rows)})",
            lambda: f"rev({of(*shape)})",
            lambda: f"({of(rows, k)} %*% {of(k, cols)})",
            lambda: f"(t({of(k, rows)}) %*% t({of(cols, k)}))",
            lambda: f"matrix({of(cols, rows)}, {rows}, {cols}, {self.pick('TRUE', 'FALSE')})",
        ]
        makers += [lambda: f"rbind({of(1, cols)}, {of(rows - 1, cols)})"] * (rows > 1)
        makers += [lambda: f"cbind({of(rows, cols - 1)}, {of(rows, 1)})"] * (cols > 1)
        makers += [lambda: f"row{self.pick('Sums', 'Maxs')}({of(rows, k)})"] * (cols == 1)
        makers += [lambda: f"col{self.pick('Sums', 'Mins')}({of(k, cols)})"] * (rows == 1)
        return self.one_of(*makers)

    def statement(self, depth):
        name = self.pick(*self.shapes)
        shape = self.shapes[name]
        part = tuple(self.random.randint(1, size) for size in self.pick(shape, (1, 1)))
        ragged = self.ragged()
        makers = [
            lambda: f"{self.pick(*SCALARS)} = {self.scalar()}",
            lambda: f"{self.pick(*SCALARS)} = {self.scalar(1)}",
            lambda: f"{name} = {self.matrix(shape)} %% 7",
            lambda: f"{self.part(part)} = {self.matrix(part, 1)} %% 5",
            lambda: f"{self.part(part)} = {self.matrix(part, 0)}",
            lambda: f"{self.part((1, 1))} = round({self.scalar(1)}) %% 5",
            lambda: f"{ragged} = ({ragged} * 2 + 1) %% 5",
            lambda: self.pick("A = B", "T = A; A = B; B = T", "T = A; A[1, 1] = 4; B = T"),
        ]
        if depth:
            makers += [
                lambda: f"if ({self.scalar(1)} > 0) {self.body(depth - 1)}",
                lambda: f"if ({self.scalar(1)}) {self.body(depth - 1)} else {self.body(0)}",
                lambda: f'if ({self.scalar(1)} == 1) print("a is " + a)',
                lambda: self.loop(depth - 1),
            ]
        return self.one_of(*makers)

    def body(self, depth):
        statements = [self.statement(depth) for _ in range(self.random.randint(1, 4))]
        return "{\n" + "\n".join(statements) + "\n}"

    def loop(self, depth):
        self.loops += 1
        counter = f"i{self.loops}"
        first, last = self.pick(1, 0, *self.counters), self.pick(0, 3, 5, 5, *self.counters)
        self.counters.append(counter)
        body = self.body(depth)
        self.counters.pop()
        return self.pick(
            f"for ({counter} in {first}:{last}) {body}",
            f"for ({counter} in seq({first}, {last}, {self.pick(1, 2, -1)})) {body}",
            f"{counter} = {first}\nwhile ({counter} < {last}) {body[:-1]}{counter} += 1\n}}",
        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(60))
def test_a_generated_loop_agrees_with_the_reference(seed, monkeypatch):
    monkeypatch.setattr(jit, "vector_width", lambda: (4, 2, 8)[seed % 3])
    writer = Writer(seed)
    inputs = writer.inputs()
    text = f"for (i in 1:4) {{\n{writer.loop(1)}\n{writer.body(2)[1:]}"
    agreed(text, list(inputs), settings=SETTINGS, tolerance=0, **inputs)
