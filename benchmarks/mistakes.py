"""Naive linear algebra through foretell, beside an expert's rewriting of it in NumPy.

Runs are interleaved, and the best of each counts. Where the expert has several ways, the quickest
counts. The goal is 1.3 times the expert's time, plus 100 µs.
"""

import sys
import time
from functools import partial

import numpy as np
import scipy.linalg

import foretell as ft

N = 3000
SECONDS_FOR_EACH = 1.5
FEWEST_ROUNDS = 4


def gram_of_product(A, B):
    product = A.T @ B
    return product.T @ product


CASES = {
    "H.T @ H @ x": ("Ax", lambda H, x: H.T @ H @ x, [lambda H, x: H.T @ (H @ x)]),
    "(A @ B)[2, 2]": ("AB", lambda A, B: (A @ B)[2, 2], [lambda A, B: A[2] @ B[:, 2]]),
    "A @ B + A @ C": ("ABC", lambda A, B, C: A @ B + A @ C, [lambda A, B, C: A @ (B + C)]),
    "np.trace(A @ B)": (
        "AB",
        lambda A, B: np.trace(A @ B),
        [partial(np.einsum, "ij,ji->"), lambda A, B: np.einsum("ij,ji->i", A, B).sum()],
    ),
    "np.diag(A @ B)": ("AB", lambda A, B: np.diag(A @ B), [partial(np.einsum, "ij,ji->i")]),
    "np.diag(d) @ A": ("xA", lambda d, A: np.diag(d) @ A, [lambda d, A: d[:, None] * A]),
    "np.linalg.inv(A) @ b": (
        "Ax",
        lambda A, b: np.linalg.inv(A) @ b,
        [np.linalg.solve, lambda A, b: scipy.linalg.lu_solve(scipy.linalg.lu_factor(A.T), b, 1)],
    ),
    "(A.T @ B).T @ (A.T @ B)": ("AB", lambda A, B: (A.T @ B).T @ (A.T @ B), [gram_of_product]),
}


def best_seconds(calls):
    best, rounds, end = [float("inf")] * len(calls), 0, time.perf_counter() + SECONDS_FOR_EACH
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds += 1
        for at, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[at] = min(best[at], time.perf_counter() - start)
    return best


def compare(name, arrays, naive, experts):
    calls = [
        partial(ft.jit(naive), *arrays),
        lambda: naive(*map(ft.asarray, arrays)).compute(),
        *[partial(expert, *arrays) for expert in experts],
    ]
    expected = calls[2]()
    for call in calls[:2]:
        assert np.linalg.norm(call() - expected) <= 1e-8 * np.linalg.norm(expected)
    jitted, lazy, *others = best_seconds(calls)
    expert = min(others)
    cells = [
        f"{x * 1e3:.3f} ({x / expert:.2f}x{'' if x <= 1.3 * expert + 1e-4 else ', MISSED'})"
        for x in (jitted, lazy)
    ]
    print(f"| `{name}` | {expert * 1e3:.3f} | {' | '.join(cells)} |", flush=True)


def main(wanted):
    """`wanted` are parts of the cases' names; by default, all run."""
    random = np.random.default_rng(0)
    arrays = {name: random.normal(size=(N, N)) for name in "ABC"} | {"x": random.normal(size=N)}
    print("| ms | Expert | jit | Lazy |")
    for name, (letters, naive, experts) in CASES.items():
        if not wanted or any(part in name for part in wanted):
            compare(name, [arrays[x] for x in letters], naive, experts)


if __name__ == "__main__":
    main(sys.argv[1:])
