"""simulate.py in less memory: float32 arrays, and sums that are built in place."""

import argparse

import numpy as np


def spread(c):
    total = -6 * c
    for axis in range(3):
        total += np.roll(c, 1, axis)
        total += np.roll(c, -1, axis)
    return total


def advance(u, v):
    reaction = u * v * v
    u += 0.1 * spread(u) - reaction + 0.035 * (1 - u)
    v += 0.05 * spread(v) + reaction - 0.1 * v


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grid", type=int, default=64, help="points along each side")
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()

    u = np.ones((options.grid,) * 3, np.float32)
    v = np.float32(0.25) * (np.random.default_rng(0).random(u.shape) < 0.3)
    for step in range(options.steps):
        advance(u, v)
        if step % 100 == 0:
            print(f"step {step}: mean {v.mean():.4f}")
    np.save("pattern.npy", v)


if __name__ == "__main__":
    main()
