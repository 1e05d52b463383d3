"""A cached `ft.jit` call on tiny inputs beside JAX's, a lazy loop, and the time to import.

Batches of the systems are interleaved, and the best batch of each counts.
"""

import subprocess
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.experimental.sparse import BCSR

import foretell as ft

jax.config.update("jax_enable_x64", True)
RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(8, 4)), RNG.random(8), RNG.normal(size=4)


def add(xp, x, y):
    return x + y


def gradient(xp, X, y, w):
    return X.T @ (1 / (1 + xp.exp(-X @ w)) - y)


def step(xp, X, y, w, rate):
    return w - rate * gradient(xp, X, y, w)


def loss_and_step(xp, X, y, w, *, rate):
    return xp.sum((X @ w - y) ** 2), step(xp, X, y, w, rate)


def three_steps(xp, X, y, w):
    for _ in range(3):
        w = step(xp, X, y, w, 0.1)
    return w


def counts(xp, x, y):
    return x + y, x > y


def hits(xp, X, w, labels):
    return xp.mean(X.argmax(axis=1) == labels) + w[labels].sum()


def ordered(xp, w):
    return xp.sort(w) + 1


def scores(xp, X, w):
    return xp.tanh(X @ w)


def for_jax(value):
    return BCSR.from_scipy_sparse(value) if sp.issparse(value) else value


CASES = {
    "x + y": (add, (W, W + 1), {}),
    "gradient": (gradient, (X, Y, W), {}),
    "with a scalar": (step, (X, Y, W, 0.1), {}),
    "keyword, tuple result": (loss_and_step, (X, Y, W), {"rate": 0.1}),
    "30 operators": (three_steps, (X, Y, W), {}),
    "float32": (gradient, tuple(x.astype(np.float32) for x in (X, Y, W)), {}),
    "integers, booleans": (counts, (np.arange(4), np.arange(4)[::-1].copy()), {}),
    "argmax, an index array": (hits, (X, W, RNG.integers(0, 4, 8)), {}),
    "sort": (ordered, (W,), {}),
    "a sparse argument": (scores, (sp.csr_array(np.maximum(X, 0)), W), {}),
}


def best_microseconds(calls, batches=40, size=200):
    best = [float("inf")] * len(calls)
    for _ in range(batches):
        for at, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(size):
                call()
            best[at] = min(best[at], (time.perf_counter() - start) / size * 1e6)
    return best


def waiting(function, args, kwargs):
    if isinstance(function(*args, **kwargs), tuple):  # one computation gives all results
        return lambda: function(*args, **kwargs)[0].block_until_ready()
    return lambda: function(*args, **kwargs).block_until_ready()


def compare(name, function, args, kwargs):
    ours, theirs = ft.jit(partial(function, np)), jax.jit(partial(function, jnp))
    given = tuple(map(for_jax, args))
    leaves = map(jax.tree.leaves, (ours(*args, **kwargs), theirs(*given, **kwargs)))
    for mine, other in zip(*leaves, strict=True):
        np.testing.assert_allclose(np.asarray(mine, float), np.asarray(other, float), rtol=1e-4)
    times = best_microseconds(
        [
            lambda: ours(*args, **kwargs),
            waiting(theirs, given, kwargs),
            waiting(theirs, *jax.tree.map(jnp.asarray, (given, kwargs))),
            lambda: function(np, *args, **kwargs),
        ]
    )
    cells = " | ".join(f"{x:.1f}" for x in times)
    print(f"| {name} | {cells} | {times[0] / min(times[1:3]):.2f} |")


def lazy_loop(iterations=600):
    lazy_x, w = ft.asarray(X), ft.asarray(W)
    start = time.perf_counter()
    for _ in range(iterations):
        w = step(np, lazy_x, Y, w, 0.1)
        w.compute()
    return (time.perf_counter() - start) / iterations * 1e6


def import_seconds(statements, rounds=9):
    """Each in a new process, without the interpreter's own start."""
    script = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
    runs = [
        [
            float(subprocess.check_output([sys.executable, "-c", script.format(x)]))
            for x in statements
        ]
        for _ in range(rounds)
    ]
    return map(min, zip(*runs, strict=True))


def main():
    print("| µs a call | foretell | JAX, NumPy arrays | JAX, its own | NumPy | Ratio |")
    for name, case in CASES.items():
        compare(name, *case)
    print(f"A lazy step with compute(): {min(lazy_loop() for _ in range(8)):.0f} µs")
    statements = ["import numpy", "import foretell", "import foretell; foretell.jit(abs)"]
    seconds = list(import_seconds(statements))
    for statement, taken in zip(statements, seconds, strict=True):
        print(f"{statement}: {taken * 1e3:.0f} ms, {taken / seconds[0]:.2f}x")


if __name__ == "__main__":
    main()
