"""Loops, branches and updates in place that `jit` makes part of a plan."""

import math
import tracemalloc
import warnings

import numpy as np
import pytest

import foretell as ft
from foretell.frontends.python.trace import Trace
from foretell.ir.blocks import For, While
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

RNG = np.random.default_rng(0)
V, M = RNG.normal(size=12), RNG.random((12, 12)) + 12 * np.eye(12)


def agreeing(function, *calls):
    """Each call is a function that makes fresh arguments."""
    jitted = ft.jit(function, fusion="always")
    for arguments in calls:
        with warnings.catch_warnings(action="ignore"):
            assert_same(outcome(jitted, *arguments()), outcome(function, *arguments()))
    return jitted


def copies(*values):
    return lambda: [x.copy("K") if isinstance(x, np.ndarray) else x for x in values]


def loops_in(jitted):
    (plan,) = plans_of(jitted)
    return sum(isinstance(x, For | While) for x in plan._state[0].plan.blocks())


def factor(a):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = math.sqrt(a[i, i] - a[i, :i] @ a[i, :i])


def sort(v):
    for i in range(1, v.size):
        x, j = v[i], i - 1
        while j >= 0 and v[j] > x:
            v[j + 1] = v[j]
            j -= 1
        v[j + 1] = x
    return v


def search(v, wanted):
    low, high = 0, len(v)
    while True:
        if low >= high:
            return -1
        middle = (low + high) // 2
        if v[middle] == wanted:
            return middle
        low, high = (middle + 1, high) if v[middle] < wanted else (low, middle)


def escape_times(v):
    times = np.zeros(len(v), np.int32)
    for at, x in enumerate(v):
        z, c = 0j, complex(x, 0.25)
        for iteration in range(50):
            z = z * z + c
            if z.real**2 + z.imag**2 > 4:
                times[at] = iteration
                break
        else:
            times[at] = -1
    return times


def diffuse(u, other):
    for _ in range(21):
        other[1:-1] = (u[:-2] + u[2:]) / 2
        u, other = other, u
    return u


def relax(start):
    u, other, change = start.copy(), start.copy(), 1.0
    while change > 1e-3:
        other[1:-1] = (u[:-2] + u[2:]) / 2
        change = abs(other - u).max()
        u, other = other, u
    return u


def checksum(v):
    total = 1
    for x in v:
        total = (total * 31 + int(abs(x) * 100)) % 65521
    return total ^ (total << 3)


class Grid:
    def __init__(self, elements):
        self.elements = elements

    def around(self, i, j):
        total = 0
        for k in range(max(i - 1, 0), min(i + 2, len(self.elements))):
            total += self.elements[k][j]
        return total


def smoothed(elements):
    grid, result = Grid(elements), np.empty_like(elements)
    for i, row in enumerate(result):
        for j in reversed(range(row.size)):
            row[j] = grid.around(i, j)
    return result


def spread(v):
    if v[1] < 9:
        if v[0] > 0:
            return v * 2
        for i in range(12):
            v[i] += i
    return v * 3


def trajectory(v):
    times, states, time = [0], [v], 0
    for _ in range(40):
        time += 0.5
        times.append(time)
        states.append(np.sin(states[-1]) + 1 / len(times))
    return times, np.stack(states), np.mean(times)


def peaks(v):
    return [i for i in range(60) if v[i % 12] > v[i % 12 - 1]]


def windows(v):
    means = np.array([v[i % 9 : i % 9 + 4].mean() for i in range(40)])
    return means, sum(v[i] * v[j] for i in range(12) for j in range(i))


def neighbours(elements):
    weights, steps, total = [0.5, 0.25, 2.0], [(0, 1), (1, 0), (-1, -1)], 0
    for i, j in np.ndindex(elements.shape):
        down, across = steps[(i + j) % 3]
        total += weights[j % 3] * elements[(i + down) % 12, (j + across) % 12]
    return total


@pytest.mark.parametrize(
    ("function", "arguments", "loops"),
    [
        (factor, copies(M @ M.T), 2),
        (factor, copies(np.asfortranarray(M @ M.T)), 2),
        (sort, copies(V), 2),
        (search, copies(np.arange(9.0), 6.0), 1),
        (search, copies(np.arange(9.0), 6.5), 1),
        (escape_times, copies(V), 2),
        (diffuse, copies(V, V), 1),
        (relax, copies(V), 1),
        (checksum, copies(V), 1),
        (spread, copies(V), 1),
        (spread, copies(-V), 1),
        (trajectory, copies(V), 1),
        (peaks, copies(V), 1),
        (peaks, copies(V * 0), 1),
        (windows, copies(V), 3),
        (neighbours, copies(M), 1),
        (smoothed, copies(M.astype(np.float32)), 3),
    ],
)
def test_a_function_with_loops_is_one_plan(function, arguments, loops):
    assert loops_in(agreeing(function, arguments)) == loops


def largest(v, count):
    best = 0
    for x in v[:count]:
        if x > best:
            best = x
    return best


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_a_number_has_the_class_of_the_path_that_was_taken(dtype):
    calls = [copies(np.array(x, dtype), 3) for x in ([-1, 5, 2], [-1, -5, -2])]
    assert loops_in(agreeing(largest, *calls)) == 1


def test_a_count_that_changes_needs_no_new_plan():
    def repeated(v, count):
        for _ in range(count):
            v = np.cos(v)
        return v.sum()

    assert len(plans_of(agreeing(repeated, *[copies(V, x) for x in (50, 60, 70, 0, 90)]))) == 2


def out_of_bounds(v):
    for i in range(20):
        v[i] = i


def divided(v):
    for i in range(12):
        v[i] = 7 // (i - 5)


def checked(v):
    for i in range(12):
        if v[i] < -0.6:
            raise ValueError(f"too small at {i}")
        v[i] = 0


def rooted(v):
    for i in range(12):
        v[i] = math.sqrt(v[i])


def narrowed(v):
    small = np.zeros(12, np.int8)
    for i in range(12):
        v[i] = small[i] = i * 20
    return small


def never_set(v):
    for i in range(12):
        v[i] += 1
        if v[i] > 99:
            found = i
    return found


def huge(v):
    total = 1
    for i in range(12):
        v[i], total = i, total * 1000 + int(v[i])
    return total


@pytest.mark.parametrize(
    "function", [out_of_bounds, divided, checked, rooted, narrowed, never_set, huge]
)
def test_python_runs_a_call_that_fails_midway(function):
    assert loops_in(agreeing(function, copies(V))) == 1


def shifted(target, source):
    for i in range(1, len(target)):
        target[i] += source[i - 1]


def overlapping():
    elements = V.copy()
    return elements[1:], elements[:-1]


def read_only():
    return np.broadcast_to(V[:11], 11), V[:11]


def interleaved():
    elements = np.tile(V[:11], (2, 1)).T.copy()
    return elements[:, 0], elements[:, 1]


def test_arguments_may_overlap():
    same = lambda: [V[:11].copy()] * 2  # noqa: E731
    agreeing(shifted, copies(V[:11], V[:11]), overlapping, read_only, interleaved, same)


def running(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]


def triangular(a):
    for i in range(len(a)):
        a[i, : i + 1] *= 0.5
        a[i, i] -= a[i, :i] @ np.flip(a[:i, i]) + (a[i + 1 :, i] * a[i, i + 1 :]).sum()


def masked(a):
    count = 0
    while a[0, 0] < 40:
        a[a > 50] = 0
        a[a < 50] = a[a < 50] + 1
        count += 1
    return count


@pytest.mark.parametrize("function", [running, triangular, masked])
def test_an_argument_is_updated_where_it_lies(function):
    elements = RNG.random((700, 700)) / 700
    jitted = agreeing(function, copies(elements))
    tracemalloc.start()
    jitted(elements)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < elements.nbytes / 2


def eliminate(a, k):
    pivot = a[k] / a[k, k]
    for i in range(len(a)):
        if i != k:
            a[i] -= a[i, k] * pivot


def test_one_plan_serves_each_position_in_an_argument_that_changes():
    jitted = agreeing(eliminate, *[copies(M, k) for k in range(8)])
    assert len(plans_of(jitted)) == 2


def uneven(a):
    for i in range(len(a)):
        a[i, :i] += a[i, 1 : min(i, 9) + 1]


def counted_past_the_end(a):
    count = 2**63 - 5
    for i in range(len(a)):
        count += 1 if a[i, i] > 0 else 0
        a[i] += 1
    return count


@pytest.mark.parametrize("function", [uneven, counted_past_the_end])
def test_a_plan_that_fails_midway_leaves_the_arguments_to_python(function):
    agreeing(function, copies(M))


def stale(v):
    states, x = [], v * 2
    for _ in range(40):
        x += 1
        states.append(x)
    return np.array(states)


def stale_when_carried(v):
    states, x = [], v * 2
    for i in range(40):
        x += 1
        x = x if i % 3 else x * 0.5
        states.append(x)
    return np.array(states)


def shared_list(v):
    found = []
    same = found
    for i in range(40):
        found.append(v[i % 12] + len(same))
    return same


def layered(v):
    layers = [M, M.T, M * 2]
    for k in range(3):
        v = np.tanh(layers[k] @ v)
    return v


def counted_by_a_closure(v):
    calls = 0

    def count():
        nonlocal calls
        calls += 1

    for i in range(12):
        count()
        v[i] = calls
    return calls


def padded(v):
    length = 1
    while length < len(v):
        length *= 2
    return np.concatenate([v, np.zeros(length - len(v))]), str(length)


def aliased(v):
    current, first = v * 2, None
    for i in range(12):
        current = v if i % 2 else current
        current[i] += 1
    return current, first


def consumed(v):
    numbers = iter(range(100))
    for i in range(12):
        v[i] = next(numbers)


@pytest.mark.parametrize(
    "function",
    [
        stale,
        stale_when_carried,
        shared_list,
        layered,
        counted_by_a_closure,
        padded,
        aliased,
        consumed,
    ],
)
def test_a_loop_that_cannot_be_captured_still_works(function):
    agreeing(function, copies(V), copies(-V))


def test_a_loop_beside_side_effects_is_a_part(small_parts):
    def logged(v, log):
        for sweep in range(3):
            total = 0.0
            for i in range(1, len(v)):
                v[i] += v[i - 1] / 2
                total += v[i]
            log.append((sweep, total))

    jitted = agreeing(logged, lambda: (V.copy(), []))
    assert loops_in(jitted) == 1


def test_a_function_with_no_source_is_unrolled():
    scope = {}
    exec("def f(v):\n    for i in range(1, 12):\n        v[i] += v[i - 1]", scope)
    assert loops_in(agreeing(scope["f"], copies(V))) == 0


def test_an_arm_that_holds_a_loop_is_not_computed_beforehand():
    def first_above(v, least):
        for at, x in enumerate(v):
            if x > least:
                return at
        return -1

    def hashed(v, w):
        code, iterations = 1, 0
        while iterations < 3:
            iterations += 1
            if 0 <= v[1] < first_above(v, w[code % 5]):
                code = (code * 3 + int(w[-1 - code % 5])) % 11
        return code

    jitted, v, w = ft.jit(hashed, fusion="never"), np.arange(5.0), np.arange(5.0)[::-1] - 1
    assert jitted(v, w) == hashed(v, w)
    assert jitted._whole.versions


def sift(v, at=0):
    largest = at
    for child in (2 * at + 1, 2 * at + 2):
        if child < len(v) and v[child] > v[largest]:
            largest = child
    if largest != at:
        v[at], v[largest] = v[largest], v[at]
        sift(v, largest)


def shrinking(v):
    v = np.tile(v, 20)
    while len(v) > 1:
        v = v[1:]
        v[0] += 1
    return v


def on_a_table(v):
    table = [[1] * 300 for _ in range(300)]
    for i in range(300):
        for j in range(1, 300):
            table[i][j] += table[i][j - 1] % 7 + table[i - 1][j] % 5
    return v * table[-1][-1]


@pytest.mark.parametrize("function", [sift, shrinking, on_a_table])
def test_code_that_suits_no_plan_is_given_up_early(function, monkeypatch):
    steps, release = [], Trace.release
    monkeypatch.setattr(Trace, "release", lambda x: (steps.append(x.steps), release(x)))
    agreeing(function, copies(np.sort(V)))
    assert 0 < sum(steps) < 3000
