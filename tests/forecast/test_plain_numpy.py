"""The time that NumPy takes for a function as it is written."""

import numpy as np
import pytest
import scipy.sparse

import foretell as ft
from foretell.cost.machine import Machine
from foretell.execution.prepared import Prepared
from foretell.forecast.plain_numpy import numpy_time
from foretell.optimizer.frequencies import GUESSED_ITERATIONS


@pytest.fixture
def time_of(monkeypatch):
    found, plain = [], Prepared.__init__

    def watched(self, executable, infos, *others):
        inputs = dict(zip(executable.program.main.parameters, infos, strict=True))
        found.append(numpy_time(executable.program, inputs, Machine(threads=2)))
        plain(self, executable, infos, *others)

    def time_of(function, *args):
        ft.jit(function, fusion="never")(*args)
        return found[-1]

    monkeypatch.setattr(Prepared, "__init__", watched)
    return time_of


def square(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            total += x[i, j]
    return total


def triangle(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += x[i, j]
    return total


def halving(x):
    while x.sum() > 1:
        x = x / 2
    return x.max()


def test_loops_count_by_their_iterations(time_of):
    whole, half = (time_of(f, np.ones((100, 100))) for f in (square, triangle))
    assert half.seconds == pytest.approx(whole.seconds / 2, rel=0.05)
    assert time_of(square, np.ones((200, 200))).seconds == pytest.approx(4 * whole.seconds, 0.05)


def test_unknown_iterations_are_a_guess(time_of):
    assert [*time_of(halving, np.ones(100)).iterations.values()] == [GUESSED_ITERATIONS]


def test_steps_count_as_they_are_written(time_of):
    a, v = np.ones((300, 300)), np.ones(300)
    dear = time_of(lambda a, v: a @ a @ v, a, v).seconds
    assert dear > 10 * time_of(lambda a, v: a @ (a @ v), a, v).seconds


def test_a_sparse_operand_counts_by_its_entries(time_of):
    thin, v = scipy.sparse.eye_array(2000, format="csr"), np.ones(2000)
    seconds = [time_of(lambda a, v: a @ v + 1, x, v).seconds for x in (thin, thin.toarray())]
    assert 5 * seconds[0] < seconds[1]
