"""Random loops over arrays of any rank, dtype and strides, held against NumPy.

All numbers are small and whole, so that the order of a sum makes no difference.
"""

import random

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu import jit
from tests.backends.loops.tiers import computed_natively
from tests.support.seeds import seeds

DTYPES = "bool int8 uint8 int16 int32 uint32 int64 uint64 float32 float64 float64 complex128"
OPERATORS = "+ - * < == & // %"
SETTINGS = ft.Settings(fusion="always", strict_math=True)
ITERATIONS = 5


class Writer:
    """Each expression is tried on NumPy's arrays, and replaced if NumPy refuses it."""

    def __init__(self, seed):
        self.random, rng = random.Random(seed), np.random.default_rng(seed)
        self.arrays = {}
        sides = [self.pick(1, 2, 3, 5, 6, 9, 19) for _ in range(3)]
        for name in "abcs":
            shape = [self.pick(*sides) for _ in range(0 if name == "s" else self.pick(1, 2, 2, 3))]
            wide = rng.integers(-3, 4, [2 * x for x in shape]).astype(self.pick(*DTYPES.split()))
            steps = [slice(None, None, self.pick(2, -2)) for _ in shape]
            elements = wide[(*steps, ...)]
            self.arrays[name] = self.pick(elements, elements.copy(), elements.copy("F"))

    def pick(self, *choices):
        return self.random.choice(choices)

    def value(self, text):
        with np.errstate(all="ignore"):
            return [
                np.asarray(eval(text, {"np": np, "i": i, **self.arrays})) for i in range(ITERATIONS)
            ]

    def key(self, shape):
        def entry(n):
            n = n or 1
            return self.pick(
                ":", ":", f"i % {n}", f"-1 - i % {n}", ":i", "i:", "i + 1 :: 2", "::-1", "i::-1",
                "1:-1", "i : i + 2", "None, :",
            )  # fmt: skip

        return ", ".join(map(entry, shape)) or "..."

    def expression(self, depth):
        if not depth:
            return self.pick("a", "b", "c", "s", "a", "b", "c")
        while True:
            x, y = self.expression(depth - 1), self.expression(self.random.randrange(depth))
            shape, dtype = self.value(x)[-1].shape, self.pick(*DTYPES.split())
            axis = self.random.randrange(len(shape) or 1)
            keep = f"axis={axis}, keepdims={self.pick(True, False)}"
            text = self.pick(
                f"({x} {self.pick(*OPERATORS.split())} {self.pick(y, y, 'i', 2)})",
                f"np.{self.pick('maximum', 'gcd', 'copysign', 'add')}({x}, {y})",
                f"np.{self.pick('abs', 'sign', 'square', 'negative', 'real')}({x})",
                f"np.where({y} > 0, {x}, i)",
                f"np.real({x}).astype('int16').astype('{dtype}')",
                f"{x}[{self.key(shape)}]",
                f"{x}[{self.key(shape)}]",
                f"np.take({x}, np.real({y}).astype(int) % {(shape or [1])[axis] or 1}, {axis})",
                f"np.{self.pick('sum', 'max', 'argmin', 'argmax', 'any')}({x}, {keep})",
                f"np.sum({x})",
                f"np.{self.pick('add', 'maximum')}.accumulate({x}, {axis})",
                f"({x} @ {y})",
                f"({x} @ np.swapaxes({x}, -1, -2))",
                f"({x}.T @ {x})",
                f"np.{self.pick('sort', 'prod', 'median')}(np.real({x}) * 1.0, {axis})",
                f"np.{self.pick('sort', 'argsort')}({x}, {axis}, kind='stable')",
                f"np.searchsorted(np.sort(np.real({x}), None), np.real({y}))",
                f"np.sum({x}[np.real({x}) > 0][::2])" if shape else x,
                f"{x}.T",
                f"{x}.reshape(-1)",
                f"np.concatenate([{x}, {x} * {x}], {axis})",
                f"({x} + np.arange({(shape or [1])[-1]}))",
            )
            try:
                if all(abs(z.astype(complex)).sum() < 1e4 for z in self.value(text)):
                    return text
            except (ValueError, TypeError, IndexError):
                pass

    def statement(self):
        while True:
            name, value = self.pick(*self.arrays), self.expression(self.pick(1, 2, 3))
            target = self.arrays[name]
            new = f"(np.real({self.pick(value, value, f'np.sum({value})')}).astype(int) % 5)"
            text = f"{name}[{self.key(target.shape)}] = {new}"
            if not target.shape:
                return f"s = np.sum({new}).astype('{target.dtype}')"
            try:
                for i in range(ITERATIONS):
                    exec(text, {"np": np, "i": i, **{k: x.copy() for k, x in self.arrays.items()}})
            except (ValueError, TypeError, IndexError):
                continue
            return text

    def body(self):
        lines = [self.statement() for _ in range(self.pick(1, 2, 3))]
        return "\n    ".join(
            ["def body(i, state):", "a, b, c, s = state", *lines, "return a, b, c, s"]
        )


def is_wholly_native(seed):
    """As one program, or for odd seeds as a loop that the executor calls."""
    writer, scope = Writer(seed), {"np": np}
    exec(text := writer.body(), scope)
    expected = [x.copy() for x in writer.arrays.values()]
    with np.errstate(all="ignore"):
        for i in range(ITERATIONS):
            expected = scope["body"](i, expected)

    lazy = ft.fori_loop(
        0, ITERATIONS, scope["body"], tuple(map(ft.asarray, writer.arrays.values()))
    )
    actual, is_native = computed_natively(lazy, SETTINGS, as_one_program=not seed % 2)
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(mine, theirs, text, strict=True)
    return is_native


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("width", [2, 4, 8])
def test_generated_loops_agree_with_numpy(width, monkeypatch):
    monkeypatch.setattr(jit, "vector_width", lambda: width)
    natively = [is_wholly_native(3 * seed + width // 4) for seed in seeds(30)]
    assert sum(natively) > 0.8 * len(natively)
