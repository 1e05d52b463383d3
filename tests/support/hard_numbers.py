"""Formulas that the optimizer rearranges, on numbers that overflow, underflow and cancel.

A formula is Python, which is evaluated in extended precision, and is DML after two replacements.
"""

import re

import numpy as np
import scipy.sparse as sp

SIDE = 400
SHAPES = {
    **dict.fromkeys("ABC", (SIDE, SIDE)),
    **dict.fromkeys("UV", (SIDE, 60)),
    **dict.fromkeys("vd", (SIDE, 1)),
    "W": (SIDE, 3),
    "S": (1200, 2500),
    "y": (1200, 1),
    **dict.fromkeys("xs", (2500, 1)),
    "X": (2500, 3),
    "k": (),
}
# For each rule or kernel, formulas on which it fires.
FORMULAS = {
    "chain-order": [
        "(A @ B) @ v",
        "(t(A) @ A) @ W",
        "t(v) @ (A @ B)",
        "((U @ t(V)) @ A) @ v",
        "(A @ diag(d)) @ (B @ v) + (A @ B) @ d",
        "((t(B) @ A) @ t(A)) @ B",
    ],
    "common-factor": ["A @ B + A @ C", "A @ C - B @ C"],
    "product-of-sum": ["(A - t(B) @ B) @ v", "t(W) @ (k * (A @ B) + C - A)"],
    "aggregate-of-sum": ["rowSums(A - B @ C)", "mean((A @ B) / k)"],
    "diagonal-of-cells": ["diag(A - t(B) @ B)"],
    "aggregate-of-product": [
        "sum(A @ B)",
        "rowSums(A @ B)",
        "colMeans(A @ B)",
        "mean(U @ t(V))",
        "sum((A / d) @ B)",
    ],
    "diagonal-of-product": ["diag(A @ B)", "trace(t(A) @ B)"],
    "diagonal-as-scaling": ["diag(d) @ U"],
    "scale-outside-product": [
        "(A / rowSums(A)) @ v",
        "t(A / rowSums(A)) @ v",
        "(A * t(d)) @ v",
        "t(v) @ (A / t(d))",
        "(A / k) @ W",
        "((S - colMeans(S)) / t(s)) @ x",
    ],
    "shift-outside-product": [
        "(S - colMeans(S)) @ X",
        "t(S - colMeans(S)) @ y",
        "t(S - colMeans(S)) @ ((S - colMeans(S)) @ x)",
        "(S - rowMeans(S)) @ x",
        "(S - colMaxs(S)) @ x",
        "t(y) @ (S + k)",
    ],
    "shift-outside-aggregate": [
        "colSums((S - colMeans(S)) ** 2)",
        "colMeans(abs(S - colMaxs(S)))",
        "colSums(S - colMaxs(S))",
        "sum((S - k) ** 2)",
        "colSums(((S - colMeans(S)) / t(s)) ** 2)",
    ],
    "small-power": ["U ** 3", "U ** 4"],
    "fusion": ["sum(log(abs(A)))", "mean(log(abs(v * d)))", "colSums(U * V)"],
}
_EXPONENTS = [0, 0, 0, 100, -100, 160, -160, 200, -200, 300, -300]
_OFFSETS = [1e3, 1e6, 1.7e9, 1e12, 1e15]


def dml(formula):
    return formula.replace("@", "%*%").replace("**", "^")


def inputs_for(formula, rng):
    names = sorted(set(re.findall(r"\b[A-Za-z]\b", formula)) & SHAPES.keys())
    extreme = rng.random() < 0.5
    made = {name: _values(name, rng, extreme) for name in names}
    return {x: float(elements) if x == "k" else elements for x, elements in made.items()}


def _values(name, rng, extreme):
    shape = SHAPES[name]
    elements = rng.normal(size=shape)
    if name == "S":
        return _sparse(elements, rng, extreme)
    if not shape:
        return elements * 10.0 ** rng.choice(_EXPONENTS) if extreme else rng.choice(_OFFSETS)
    lines = [(1, 1), (shape[0], 1), (1, shape[1])][rng.integers(3)]
    if extreme:
        elements = abs(elements) if rng.random() < 0.5 else elements
        return elements * 10.0 ** (rng.choice(_EXPONENTS) * (rng.random(lines) < 0.8))
    match rng.integers(4):
        case 0:
            return elements + rng.choice(_OFFSETS) * rng.choice([-1, 1], lines)
        case 1:  # nearly equal
            return 1 + elements / rng.choice(_OFFSETS)
        case 2 if shape[0] == shape[1]:  # differences of neighbours, which cancel offsets exactly
            return np.eye(*shape) - np.roll(np.eye(*shape), 1, axis=0)
    return elements


def _sparse(elements, rng, extreme):
    """Mostly zeros, but for a few columns such as timestamps, some with gaps."""
    elements *= rng.random(elements.shape) < 0.002
    for column in rng.choice(elements.shape[1], rng.integers(4), replace=False):
        stored = rng.random(len(elements)) < rng.choice([1, 1, 0.999, 0.3])
        elements[:, column] = stored * (rng.choice(_OFFSETS) + 10 * rng.normal(size=len(elements)))
    return sp.csr_array(elements * 10.0 ** (extreme * min(rng.choice(_EXPONENTS), 280)))


def _along(function, axis):
    return lambda x: function(x, axis=axis, keepdims=True)


_FUNCTIONS = {
    **{name: getattr(np, name) for name in ("sum", "mean", "abs", "log", "trace")},
    "t": np.transpose,
    "diag": lambda x: np.diagflat(x) if x.shape[1] == 1 else np.diag(x)[:, None],
    "rowSums": _along(np.sum, 1),
    "colSums": _along(np.sum, 0),
    "rowMeans": _along(np.mean, 1),
    "colMeans": _along(np.mean, 0),
    "colMaxs": _along(np.max, 0),
}


def in_extended_precision(formula, inputs):
    wide = {x: np.longdouble(y.toarray() if sp.issparse(y) else y) for x, y in inputs.items()}
    with np.errstate(all="ignore"):
        return np.atleast_2d(eval(formula, _FUNCTIONS | wide))
