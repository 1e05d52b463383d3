"""The workloads as explicit loops in Numba, with threads and fast math.

Usage: hand_fused.py numpy WORKLOAD. It prints like `peers.py`, or exits with 3 if the workload has
no such form here. Each runs twice, and the first run, which compiles, is not timed.
"""

import sys
import time

import numba
import numpy as np
from numba import prange
from peers import WORKLOAD, dense, sparse

kernel = numba.njit(parallel=True, fastmath=True)
inlined = numba.njit(fastmath=True, inline="always")
THREADS = numba.get_num_threads()


@inlined
def dot(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@inlined
def add_multiple(target, factor, a):
    for k in range(len(a)):
        target[k] += factor * a[k]


@inlined
def share(length, thread):
    return range(length * thread // THREADS, length * (thread + 1) // THREADS)


def csr_parts(matrix):
    """Unsigned indices spare Numba its test for negative ones."""
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data


@kernel
def gram_times(X, v):
    sums = np.zeros((THREADS, X.shape[1] + 8))
    for thread in prange(THREADS):
        for i in share(len(X), thread):
            add_multiple(sums[thread], dot(X[i], v), X[i])
    return sums[:, : X.shape[1]]


@kernel
def weighted_sum(x, y, z, shift):
    total = 0.0
    for k in prange(len(x)):
        total += abs(x[k] + shift) * y[k] * (z[k] + 1)
    return total


def cell_sum():
    flat = [dense(20000, 500, salt).ravel() for salt in (1, 2, 3)]
    yield
    yield sum(weighted_sum(*flat, i / 100) for i in range(1, 61))


@kernel
def three_reductions(x, y, factor):
    sums, largest = 0.0, -1e300
    for k in prange(len(x)):
        gap = x[k] - factor * y[k]
        sums += gap * gap + abs(gap)
        largest = max(largest, gap * y[k])
    return sums + largest


def multi_agg():
    flat = [dense(20000, 500, salt).ravel() for salt in (1, 2)]
    yield
    yield sum(three_reductions(*flat, i / 100) for i in range(1, 61))


@kernel
def sampled_log_loss(starts, columns, values, U, V):
    loss = 0.0
    for i in prange(len(U)):
        for at in range(starts[i], starts[i + 1]):
            loss += values[at] * np.log(dot(U[i], V[columns[at]]) + 1e-8)
    return loss


def outer_loss():
    X = csr_parts(sparse(50000, 20000, 40))
    U, V = dense(50000, 20, 1) + 0.6, dense(20000, 20, 2) + 0.6
    yield
    yield sum(sampled_log_loss(*X, U + i / 100, V) for i in range(1, 21))


def linreg_cg():
    X = (dense(200000, 100, 1) + 0.1 * dense(200000, 1, 4)) * np.arange(1, 101) / 50
    y = (X @ dense(100, 1, 2) + dense(200000, 1, 3)).ravel()
    yield
    weights, residual = np.zeros(100), -(y @ X)
    direction = -residual
    for _ in range(150):
        bent, before = gram_times(X, direction).sum(0) + 0.001 * direction, residual @ residual
        step = before / (direction @ bent)
        weights += step * direction
        residual = residual + step * bent
        direction = residual @ residual / before * direction - residual
    yield np.square(X @ weights - y).sum()


def power_method():
    A, v = dense(4000, 5000, 1), np.ones(5000)
    yield
    for _ in range(80):
        v = gram_times(A, v).sum(0)
        v /= (norm := np.linalg.norm(v))
    yield norm


@kernel
def hinge_gradient(X, y, w):
    sums, loss = np.zeros((THREADS, 32)), 0.0
    for thread in prange(THREADS):
        gradient = np.zeros(10)
        for i in share(len(X), thread):
            slack = max(1 - y[i] * dot(X[i, :10], w), 0.0)
            loss += slack * slack
            add_multiple(gradient, slack * y[i], X[i, :10])
        sums[thread, :10] = gradient
    return sums[:, :10], loss


def svm():
    X, w = dense(2000000, 10, 1), np.zeros(10)
    y = np.where(X @ dense(10, 1, 2) + 0.1 * dense(2000000, 1, 3) > 0, 1.0, -1.0).ravel()
    yield
    for _ in range(60):
        sums, loss = hinge_gradient(X, y, w)
        w += 4 * sums.sum(0) / len(X)
    yield loss / len(X)


@kernel
def assign(X, centres, squares):
    sums, counts = (
        np.zeros((THREADS, len(centres), X.shape[1])),
        np.zeros((THREADS, len(centres) + 8)),
    )
    cost = 0.0
    for thread in prange(THREADS):
        for i in share(len(X), thread):
            chosen, least = 0, 1e300
            for k in range(len(centres)):
                distance = squares[k] - 2 * dot(X[i], centres[k])
                if distance < least:
                    chosen, least = k, distance
            add_multiple(sums[thread, chosen], 1.0, X[i])
            counts[thread, chosen] += 1
            cost += least
    return sums, counts[:, : len(centres)], cost


def kmeans():
    X = dense(400000, 20, 1)
    centres = X[:10] + 0.01 * np.sin(dense(10, 20, 2))
    yield
    for _ in range(30):
        sums, counts, cost = assign(X, centres, np.square(centres).sum(1))
        centres = sums.sum(0) / counts.sum(0)[:, None]
    yield cost


@inlined
def row_times(starts, columns, values, i, v):
    total = 0.0
    for at in range(starts[i], starts[i + 1]):
        total += values[at] * v[columns[at]]
    return total


@kernel
def spread_ranks(starts, columns, values, ranks, base, result):
    for i in prange(len(ranks)):
        result[i] = base + 0.85 * row_times(starts, columns, values, i, ranks)


def pagerank():
    links, n = sparse(500000, 500000, 10), 500000
    G = csr_parts((links / links.sum(1)[:, None]).T.tocsr())
    yield
    ranks, spare = np.full(n, 1 / n), np.empty(n)
    for _ in range(100):
        spread_ranks(*G, ranks, 0.15 * ranks.mean(), spare)
        ranks, spare = spare, ranks
    yield np.square(ranks).sum() * n


@kernel
def logistic_gradient(starts, columns, values, y, w):
    sums, loss = np.zeros((THREADS, len(w))), 0.0
    for thread in prange(THREADS):
        for i in share(len(y), thread):
            error = 1 / (1 + np.exp(-row_times(starts, columns, values, i, w))) - y[i]
            loss += error * error
            for at in range(starts[i], starts[i + 1]):
                sums[thread, columns[at]] += error * values[at]
    return sums, loss


def sparse_logistic():
    X, y = csr_parts(sparse(200000, 50000, 25)), 1.0 * (dense(200000, 1, 2).ravel() > 0)
    yield
    w = np.zeros(50000)
    for _ in range(60):
        sums, loss = logistic_gradient(*X, y, w)
        w -= 0.0001 * sums.sum(0)
    yield loss


@kernel
def relax(U, result):
    for i in prange(1, len(U) - 1):
        for j in range(1, U.shape[1] - 1):
            result[i, j] = 0.25 * (U[i - 1, j] + U[i + 1, j] + U[i, j - 1] + U[i, j + 1])


def heat():
    U = dense(2500, 2500, 1)
    yield
    spare = U.copy()
    for _ in range(60):
        relax(U, spare)
        U, spare = spare, U
    yield np.einsum("ij,ij", U, U)


@kernel
def adam_step(target, weights, mean, variance):
    for k in prange(len(target)):
        gradient = weights[k] - target[k]
        mean[k] = 0.9 * mean[k] + 0.1 * gradient
        variance[k] = 0.99 * variance[k] + 0.01 * gradient * gradient
        weights[k] -= 0.01 * mean[k] / (np.sqrt(variance[k]) + 1e-8)


def adam():
    target = dense(10000, 500, 1).ravel()
    yield
    state = [np.zeros(len(target)) for _ in range(3)]
    for _ in range(50):
        adam_step(target, *state)
    yield np.einsum("i,i", state[0], state[0])


@kernel
def come_closer(X, point, distances):
    for i in prange(len(X)):
        total = 0.0
        for j in range(len(point)):
            total += (X[i, j] - point[j]) ** 2
        distances[i] = min(distances[i], total)


def nearest_point():
    X = dense(1000000, 16, 1)
    yield
    distances = np.full(len(X), 1e9)
    for i in range(1, 61):
        come_closer(X, X[i * 1000 - 1], distances)
    yield distances.sum()


@numba.njit(fastmath=True)
def train(inputs, targets, first, second):
    loss = 0.0
    for step in range(30000):
        batch = inputs[step % 100]
        hidden = np.tanh(batch @ first)
        errors = 1 / (1 + np.exp(-(hidden @ second))) - targets[step % 100]
        back = (errors @ second.T) * (1 - hidden**2)
        second -= 0.001 * (hidden.T @ errors)
        first -= 0.001 * (batch.T @ back)
        loss += np.square(errors).sum()
    return loss


def minibatch_mlp():
    X = dense(3200, 32, 1)
    batches = X.reshape(100, 32, 32), 1.0 * (X @ dense(32, 4, 2) > 0).reshape(100, 32, 4)
    yield
    yield train(*batches, dense(32, 32, 3) / 2, dense(32, 4, 4) / 2)


def timed(workload):
    steps = workload()
    next(steps)
    start = time.perf_counter()
    return float(next(steps)), time.perf_counter() - start


if __name__ == "__main__":
    if WORKLOAD not in globals():
        sys.exit(3)
    timed(globals()[WORKLOAD])
    print("result {}\nseconds {}".format(*timed(globals()[WORKLOAD])))
