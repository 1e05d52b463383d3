"""The workloads as a competent NumPy/SciPy user and a competent JAX user would write them.

Usage: peers.py numpy|jax|cupy WORKLOAD [SCALE RUNS]. Prints `result` and `seconds` like the DML
scripts do, or exits with 3 where a JAX user would turn to SciPy or plain Python instead.
JAX compiles each function once, inside the first timed region. SCALE multiplies the dense rows.
"""

import importlib
import sys
import time

import numpy as np

SYSTEM, WORKLOAD = sys.argv[1:3]
SCALE, RUNS = map(int, sys.argv[3:] or (1, 1))
if SYSTEM == "jax":
    import jax
    import jax.numpy as xp

    jax.config.update("jax_enable_x64", True)
    compiled = {}

    def jit(function):
        return compiled.setdefault(function.__code__, jax.jit(function))

    if WORKLOAD in ("outer_loss", "pagerank", "poisson_nmf", "scalar_loop", "sparse_logistic"):
        sys.exit(3)
else:
    xp = importlib.import_module(SYSTEM)

    def jit(function):
        return function


def dense(n, m, salt):
    r = (np.arange(1.0, n + 1) * 7919 + salt * 611) % 1000003
    c = (np.arange(1.0, m + 1) ** 2 * 104729 + salt * 977) % 999983 + 1
    return (xp.outer(xp.asarray(r), xp.asarray(c)).astype(np.int64) % 10007 + 0.5) / 10007 - 0.5


def sparse(n, m, k):
    import scipy.sparse

    e = np.arange(n * k)
    i = e // k + 1
    j = ((e % 1000003) * (e % 7919 + 31) + i * 17) % m
    return scipy.sparse.csr_array((e % 5 + 1.0, (i - 1, j)), shape=(n, m))


def sampled(X, U, V):
    """U @ V.T at the stored elements of X, in cache-sized pieces."""
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    elements = np.empty(X.nnz)
    for at in range(0, X.nnz, 4096):
        part = slice(at, at + 4096)
        elements[part] = np.einsum("ij,ij->i", U.take(rows[part], 0), V.take(X.indices[part], 0))
    return elements


# Each workload is a generator: it yields its inputs when they are ready, then its result.


def cell_sum():
    X, Y, Z = (dense(SCALE * 20000, 500, s) for s in (1, 2, 3))
    yield X, Y, Z
    step = jit(lambda X, Y, Z, c: xp.sum(abs(X + c) * Y * (Z + 1)))
    yield sum(step(X, Y, Z, i / 100) for i in range(1, 61))


def cell_logloss():
    X, Y = (dense(SCALE * 20000, 500, s) for s in (1, 2))
    yield X, Y
    step = jit(lambda X, Y, c: xp.sum(xp.log(1 + xp.exp(-(X + c) * Y))))
    yield sum(step(X, Y, i / 100) for i in range(1, 26))


def multi_agg():
    X, Y = (dense(SCALE * 20000, 500, s) for s in (1, 2))
    yield X, Y

    @jit
    def step(X, Y, c):
        D = X - c * Y
        return xp.vdot(D, D) + xp.sum(abs(D)) + xp.max(D * Y)

    yield sum(step(X, Y, i / 100) for i in range(1, 61))


def row_softmax():
    X = dense(SCALE * 200000, 50, 1)
    yield X

    @jit
    def step(X, c):
        S = X * c
        E = xp.exp(S - S.max(1, keepdims=True))
        return (E / E.sum(1, keepdims=True)).sum(0).max()

    yield sum(step(X, float(i)) for i in range(1, 26))


def outer_loss():
    X, U, V = sparse(50000, 20000, 40), dense(50000, 20, 1) + 0.6, dense(20000, 20, 2) + 0.6
    yield X
    yield sum(X.data @ np.log(sampled(X, U + i / 100, V) + 1e-8) for i in range(1, 21))


def linreg_cg():
    X = (dense(SCALE * 200000, 100, 1) + 0.1 * dense(SCALE * 200000, 1, 4)) * xp.arange(1, 101) / 50
    y = (X @ dense(100, 1, 2) + dense(SCALE * 200000, 1, 3)).ravel()
    yield X, y

    @jit
    def step(X, w, r, p, norm):
        q = (X @ p) @ X + 0.001 * p
        alpha = norm / (p @ q)
        w, r = w + alpha * p, r + alpha * q
        return w, r, -r + (r @ r) / norm * p, r @ r

    r = -(y @ X)
    state = xp.zeros(100), r, -r, r @ r
    for _ in range(150):
        state = step(X, *state)
    yield xp.sum((X @ state[0] - y) ** 2)


def linreg_direct():
    X, y = dense(SCALE * 40000, 800, 1), dense(SCALE * 40000, 1, 2).ravel()
    yield X, y

    @jit
    def step(X, y, ridge):
        w = xp.linalg.solve(X.T @ X + ridge * xp.eye(800), y @ X)
        return w @ w

    yield sum(
        step(X[i - 1 : len(X) - 4 + i], y[i - 1 : len(X) - 4 + i], float(i)) for i in range(1, 5)
    )


def svm():
    X = dense(SCALE * 2000000, 10, 1)
    y = (2.0 * (X @ dense(10, 1, 2) + 0.1 * dense(SCALE * 2000000, 1, 3) > 0) - 1).ravel()
    yield X, y

    @jit
    def step(X, y, w):
        slack = xp.maximum(1 - y * (X @ w), 0)
        return w + 4 * ((slack * y) @ X) / len(X), slack @ slack / len(X)

    w = xp.zeros(10)
    for _ in range(60):
        w, loss = step(X, y, w)
    yield loss


def multinomial():
    X = dense(SCALE * 200000, 50, 1)
    Y = xp.eye(5)[4 - (X @ dense(50, 5, 2))[:, ::-1].argmax(1)]
    yield X, Y

    @jit
    def step(X, Y, B):
        S = X @ B
        E = xp.exp(S - S.max(1, keepdims=True))
        P = E / E.sum(1, keepdims=True)
        return B - 5 * (X.T @ (P - Y)) / len(X), -xp.sum(Y * xp.log(P)) / len(X)

    B = xp.zeros((50, 5))
    for _ in range(60):
        B, loss = step(X, Y, B)
    yield loss


def kmeans():
    X = dense(SCALE * 400000, 20, 1)
    C = X[:10] + 0.01 * xp.sin(dense(10, 20, 2))
    yield X, C

    @jit
    def step(X, C):
        D = -2 * (X @ C.T) + (C**2).sum(1)
        nearest = D.min(1, keepdims=True)
        P = (nearest >= D).astype(float)
        P = P / P.sum(1, keepdims=True)
        return (P.T @ X) / P.sum(0)[:, None], nearest.sum()

    for _ in range(30):
        C, cost = step(X, C)
    yield cost


def pagerank():
    G = sparse(500000, 500000, 10)
    G = (G / G.sum(1)[:, None]).T.tocsr()
    yield G
    n = G.shape[0]
    p = np.full(n, 1 / n)
    for _ in range(100):
        p = 0.85 * (G @ p) + 0.15 * p.sum() / n
    yield p @ p * n


def poisson_nmf():
    X, W, V = sparse(50000, 20000, 40), dense(50000, 10, 1) + 0.6, dense(20000, 10, 2) + 0.6
    yield X
    Q = X.copy()
    for _ in range(10):
        Q.data = X.data / (sampled(X, W, V) + 1e-8)
        V = V * (Q.T @ W) / W.sum(0)
        Q.data = X.data / (sampled(X, W, V) + 1e-8)
        W = W * (Q @ V) / V.sum(0)
    yield W.sum(0) @ V.sum(0) - X.data @ np.log(sampled(X, W, V) + 1e-8)


def minibatch_mlp():
    X = dense(3200, 32, 1)
    Y = (X @ dense(32, 4, 2) > 0).astype(float)
    state = dense(32, 32, 3) / 2, dense(32, 4, 4) / 2, 0.0
    yield X, Y, state

    def update(Xb, Yb, W1, W2, loss):
        H = xp.tanh(Xb @ W1)
        E = 1 / (1 + xp.exp(-(H @ W2))) - Yb
        G = (E @ W2.T) * (1 - H * H)
        return W1 - 0.001 * (Xb.T @ G), W2 - 0.001 * (H.T @ E), loss + xp.vdot(E, E)

    Xs, Ys = X.reshape(100, 32, 32), Y.reshape(100, 32, 4)
    if SYSTEM == "jax":
        state = jax.lax.fori_loop(
            0, 30000, lambda i, s: update(Xs[i % 100], Ys[i % 100], *s), state
        )
    else:
        for i in range(30000):
            state = update(Xs[i % 100], Ys[i % 100], *state)
    yield state[2]


def scalar_loop():
    n = 1200
    a, b = (np.floor((dense(n, 1, s) + 0.5) * 4).ravel().tolist() for s in (1, 2))
    yield a, b
    D = [[i + j if i * j == 0 else 0 for j in range(n + 1)] for i in range(n + 1)]
    for i in range(n):
        above, row = D[i], D[i + 1]
        for j in range(n):
            row[j + 1] = min(above[j] + (a[i] != b[j]), min(above[j + 1], row[j]) + 1)
    yield D[n][n]


def heat():
    U = dense(2500, 2500, 1)
    yield U

    @jit
    def step(U):
        inner = 0.25 * (U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])
        if SYSTEM == "jax":
            return U.at[1:-1, 1:-1].set(inner)
        U[1:-1, 1:-1] = inner
        return U

    for _ in range(60):
        U = step(U)
    yield xp.vdot(U, U)


def adam():
    T = dense(SCALE * 10000, 500, 1)
    yield T

    @jit
    def step(T, W, M, V):
        G = W - T
        M, V = 0.9 * M + 0.1 * G, 0.99 * V + 0.01 * G * G
        return W - 0.01 * M / (xp.sqrt(V) + 1e-8), M, V

    state = [xp.zeros_like(T) for _ in range(3)]
    for _ in range(50):
        state = step(T, *state)
    yield xp.vdot(state[0], state[0])


def power_method():
    A = dense(SCALE * 4000, 5000, 1)
    yield A

    @jit
    def step(A, v):
        v = (A @ v) @ A
        return v / xp.linalg.norm(v), xp.linalg.norm(v)

    v = xp.ones(5000)
    for _ in range(80):
        v, norm = step(A, v)
    yield norm


def sparse_logistic():
    X, y = sparse(200000, 50000, 25), dense(200000, 1, 2).ravel() > 0
    yield X
    w = np.zeros(50000)
    for _ in range(60):
        r = 1 / (1 + np.exp(-(X @ w))) - y
        w -= 0.0001 * (X.T @ r)
    yield r @ r


def nearest_point():
    X = dense(SCALE * 1000000, 16, 1)
    yield X

    @jit
    def step(X, D, point):
        offsets = X - point
        return xp.minimum(D, xp.einsum("ij,ij->i", offsets, offsets))

    D = xp.full(len(X), 1e9)
    for i in range(1, 61):
        D = step(X, D, X[i * 1000 - 1])
    yield D.sum()


def main(workloads):
    steps = workloads[WORKLOAD]()
    inputs = next(steps)
    if SYSTEM == "jax":
        jax.block_until_ready(inputs)
    elif SYSTEM == "cupy":
        xp.cuda.Device().synchronize()
    start = time.perf_counter()
    print("result", float(next(steps)))
    print("seconds", time.perf_counter() - start)


if __name__ == "__main__":
    for _ in range(RUNS):
        main(globals())
