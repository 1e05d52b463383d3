"""Naive linear algebra through foretell, beside an expert's rewriting of it in NumPy.

Runs are interleaved, and the best of each counts. Where the expert has several ways, the quickest
counts. The goal is 1.3 times the expert's time, plus 100 µs.
"""

import sys
import time
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse

import foretell as ft

N = 3000
SECONDS_FOR_EACH = 1.5
FEWEST_ROUNDS = 4
SECONDS_TO_WARM_UP = 1.0
"""Lazy arrays compile a kernel only once their calls show that to pay."""
SECONDS_OF_A_TURN = 0.06
SECONDS_OF_REST = 0.1
"""BLAS's threads spin after a call, and would slow down whoever comes next."""


def gram_of_product(A, B):
    product = A.T @ B
    return product.T @ product


def moments(S):
    mean = S.mean(axis=0)
    return mean, np.sqrt((S * S).mean(axis=0) - mean**2)


def standardized(S):
    """The cases call it Z. As written it is dense, and takes 8 GB."""
    mean, deviation = moments(S)
    return (S - mean) / deviation


def standardized_times(S, v):
    mean, deviation = moments(S)
    return S @ (v / deviation) - mean @ (v / deviation)


def standardized_transposed_times(S, w):
    mean, deviation = moments(S)
    return (S.T @ w - mean * w.sum()) / deviation


def standardized_gram(S):
    mean, deviation = moments(S)
    return ((S.T @ S).toarray() - S.shape[0] * np.outer(mean, mean)) / np.outer(
        deviation, deviation
    )


def power_iteration(S, v):
    Z = standardized(S)
    for _ in range(20):
        v = Z.T @ (Z @ v) / S.shape[0]
    return v


def sparse_power_iteration(S, v):
    mean, deviation = moments(S)
    for _ in range(20):
        w = S @ (v / deviation) - mean @ (v / deviation)
        v = (S.T @ w - mean * w.sum()) / deviation / S.shape[0]
    return v


def solve_tridiagonal(T, b):
    """Like foretell, it has to read the matrix to find the band."""
    band = [np.r_[0, T.diagonal(1)], T.diagonal(), np.r_[T.diagonal(-1), 0]]
    return scipy.linalg.solve_banded(scipy.linalg.bandwidth(T), band, b)


def triangle_times(L, B):
    return scipy.linalg.blas.dtrmm(1.0, L.T, B.T, side=1).T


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
    "B.T @ A @ A.T @ B": ("AB", lambda A, B: B.T @ A @ A.T @ B, [gram_of_product]),
    "(A - H.T @ H) @ x": (
        "ABx",
        lambda A, H, x: (A - H.T @ H) @ x,
        [lambda A, H, x: A @ x - H.T @ (H @ x)],
    ),
    "(H.T @ H + np.diag(d)) @ d": (
        "Ax",
        lambda H, d: (H.T @ H + np.diag(d)) @ d,
        [lambda H, d: H.T @ (H @ d) + d * d],
    ),
    "np.diag(A - H.T @ H)": (
        "AB",
        lambda A, H: np.diag(A - H.T @ H),
        [lambda A, H: A.diagonal() - np.einsum("ij,ij->j", H, H)],
    ),
    "inv(X.T @ X) @ X.T @ y": (
        "Xy",
        lambda X, y: np.linalg.inv(X.T @ X) @ X.T @ y,
        [lambda X, y: np.linalg.solve(X.T @ X, X.T @ y)],
    ),
    "solve(A, B) @ x": (
        "ABx",
        lambda A, B, x: np.linalg.solve(A, B) @ x,
        [lambda A, B, x: np.linalg.solve(A, B @ x)],
    ),
    "Z @ v": ("Sv", lambda S, v: standardized(S) @ v, [standardized_times]),
    "Z.T @ w": ("Sw", lambda S, w: standardized(S).T @ w, [standardized_transposed_times]),
    "Z.T @ Z": ("S", lambda S: standardized(S).T @ standardized(S), [standardized_gram]),
    "Z.T @ (Z @ v), 20 times": ("Sv", power_iteration, [sparse_power_iteration]),
    "solve(L, b), triangular": (
        "Lx",
        lambda L, b: np.linalg.solve(L, b),
        [partial(scipy.linalg.solve_triangular, lower=True)],
    ),
    "solve(T, b), tridiagonal": ("Tx", lambda T, b: np.linalg.solve(T, b), [solve_tridiagonal]),
    "solve(P, b), positive definite": (
        "Px",
        lambda P, b: np.linalg.solve(P, b),
        [lambda P, b: scipy.linalg.cho_solve(scipy.linalg.cho_factor(P.T, lower=True), b)],
    ),
    "inv(L), triangular": (
        "L",
        lambda L: np.linalg.inv(L),
        [lambda L: scipy.linalg.lapack.dtrtri(L.T)[0].T],
    ),
    "L @ B, triangular": ("LB", lambda L, B: L @ B, [triangle_times]),
    "np.tril(A) @ B": (
        "AB",
        lambda A, B: np.tril(A) @ B,
        [triangle_times],
    ),
}


def best_seconds(calls):
    best, rounds, end = [float("inf")] * len(calls), 0, time.perf_counter() + SECONDS_FOR_EACH
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds += 1
        for at, call in enumerate(calls):
            time.sleep(SECONDS_OF_REST)
            turn_ends = time.perf_counter() + SECONDS_OF_A_TURN
            while (start := time.perf_counter()) < turn_ends:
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
    warm = time.perf_counter() + SECONDS_TO_WARM_UP
    while time.perf_counter() < warm:
        calls[1]()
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
    dominant = arrays["A"] + N * np.eye(N)
    arrays |= {
        "L": np.tril(dominant),
        "T": np.triu(np.tril(dominant, 1), -1),
        "P": dominant + dominant.T,
        "X": random.normal(size=(20_000, 500)),
        "y": random.normal(size=20_000),
        "S": scipy.sparse.random_array((500_000, 2000), density=0.001, format="csr", rng=random),
        "v": random.normal(size=2000),
        "w": random.normal(size=500_000),
    }
    print("| ms | Expert | jit | Lazy |")
    for name, (letters, naive, experts) in CASES.items():
        if not wanted or any(part in name for part in wanted):
            compare(name, [arrays[x] for x in letters], naive, experts)


if __name__ == "__main__":
    main(sys.argv[1:])
