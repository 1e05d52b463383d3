"""Speeds up a function with loops: the distance of two signals under dynamic time warping."""

import time

import numpy as np

import foretell as ft


def warped_distance(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(len(a)):
        for j in range(len(b)):
            cheapest = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + cheapest
    return cost[-1, -1]


compiled = ft.jit(warped_distance)  # the same as @ft.jit above the function
a, b = np.random.default_rng(0).random((2, 600))
print(compiled.explain(a, b), end="\n\n")

calls = {"Python": warped_distance} | {f"jit, call {number}": compiled for number in (1, 2, 3)}
for name, function in calls.items():
    start = time.perf_counter()
    distance = function(a, b)
    print(f"{name}: {distance:.6f} in {1000 * (time.perf_counter() - start):.1f} ms")
