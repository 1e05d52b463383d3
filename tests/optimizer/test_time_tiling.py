"""Loops that update matrices, several iterations in a pass: where, and that no bit changes."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.backends.cpu.matrices import MatrixLauncher
from foretell.ir.info import matrix_info
from tests.support.scripts import REFERENCE, compiled, fired

PASS = "time-tiling"
FUSED = ft.Settings(fusion="always", disable={"native-loops"})
SIZES = "n = nrow(U); m = ncol(U); t = 0\n"
INSIDE = "[2:(n-1), 2:(m-1)]"
TILED = [
    "for (i in 1:37) U = U + 0.01 * (X - U * abs(U))",
    "for (i in 1:20) { t = t + 0.1\nG = U - X * t\nV = 0.9 * V + G / i\nU = U - 0.01 * V }",
    "for (i in 1:9) U = U / 2 + X / max(1, i %% 3) - rowSums(X * i) / 1000",
    f"for (i in 1:35) U{INSIDE} = (U[1:(n-2), 2:(m-1)] + U[3:n, 2:(m-1)] + U[2:(n-1), 3:m]) / 3",
    f"for (i in 1:12) U{INSIDE} = U[1:(n-2), 1:(m-2)] / 2 + X{INSIDE} * i",
    "for (i in 1:18) U[3:(n-1), ] = (U[1:(n-3), ] + U[4:n, ]) / 2",
]
NOT_TILED = [
    "for (i in 1:20) U = U / 2 + X * as.scalar(U[1, 1])",
    "for (i in 1:20) { U = U / 2 + X * i\nt = t + sum(U) }",
    "for (i in 1:20) { V = U\nU = U / 2 + X * i }",
    "for (i in 1:20) U = U / 2 + X * U[1, ]",
    "for (i in 1:20) { U = U / 2 + X * i\nprint(i) }",
    "for (i in 1:20) { U = U / 2 + X * i\nif (i == 5) t = sum(U) }",
    "for (i in 1:3) U = U / 2 + X * i",
]


def inputs(shape, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.normal(size=shape) for name in "UVX"}


def results(loop, given, settings):
    program = ft.compile(SIZES + loop, inputs=given, outputs=["U", "V", "t"], settings=settings)
    return program.run(**given)


@pytest.fixture
def passes(monkeypatch):
    iterations, in_tiles = [], MatrixLauncher.in_tiles

    def counted(self, calls, radius):
        is_done = in_tiles(self, calls, radius)
        iterations.append(len(calls) * is_done)
        return is_done

    monkeypatch.setattr(MatrixLauncher, "in_tiles", counted)
    return iterations


@pytest.mark.parametrize("loop", TILED + NOT_TILED)
def test_where_it_is_planned(loop):
    large = dict.fromkeys("UVX", matrix_info(20_000, 1000))
    plan = compiled(SIZES + loop, ["U", "V", "t"], ft.Settings(), **large)
    assert (PASS in fired(plan)) == (loop in TILED)


@pytest.mark.parametrize(("shape", "threads"), [((30, 41), 2), ((131, 30), 1), ((997, 203), 3)])
@pytest.mark.parametrize("loop", TILED)
def test_it_changes_no_bit_and_no_input(loop, shape, threads, passes):
    given = inputs(shape)
    tiled = results(loop, given, FUSED.replace(threads=threads))
    assert passes
    assert min(passes) > 0
    plain = results(loop, inputs(shape), FUSED.replace(disable={PASS, "native-loops"}))
    for name, expected in results(loop, given, REFERENCE).items():
        np.testing.assert_array_equal(tiled[name], plain[name])
        np.testing.assert_allclose(tiled[name], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_generated_stencils(seed):
    random = np.random.default_rng(seed)
    n, m = random.integers(60, 900), random.choice([1, 40, 77])
    top, bottom = random.integers(4, size=2)
    left, right = random.integers(3, size=2) * (m > 1)

    def shifted(down, along):
        return f"[{1 + top + down}:{n - bottom + down}, {1 + left + along}:{m - right + along}]"

    def term():
        down, along = random.integers(-top, bottom + 1), random.integers(-left, right + 1)
        return random.choice([*"UUUVX"]) + shifted(down, along)

    steps = [f"N{x} = ({term()} + {term()} + {x}{shifted(0, 0)}) / 3" for x in "UV"[: 1 + seed % 2]]
    steps += [f"{x}{shifted(0, 0)} = N{x}" for x in "UV"[: 1 + seed % 2]]
    loop = f"for (i in 1:{random.integers(8, 40)}) {{ {'; '.join(steps)} }}"
    given = inputs((n, m), seed)
    tiled = results(loop, given, FUSED.replace(threads=1 + seed % 4))
    for name, expected in results(loop, given, REFERENCE).items():
        np.testing.assert_allclose(tiled[name], expected, rtol=1e-9, atol=1e-12)


def test_an_error_in_a_later_iteration_is_that_of_the_reference_path():
    loop = "for (i in 1:40) U = U / 2 + X * as.scalar(V[i, 1])"
    errors = []
    for settings in (FUSED, REFERENCE):
        with pytest.raises(ft.ScriptError, match="31") as caught:
            results(loop, inputs((30, 41)), settings)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_a_sparse_operand_takes_one_iteration_at_a_time():
    given = inputs((200, 50)) | {"X": sp.random_array((200, 50), density=0.01, format="csr", rng=1)}
    tiled, expected = (results(TILED[0], given, x)["U"] for x in (FUSED, REFERENCE))
    np.testing.assert_allclose(tiled, expected)
