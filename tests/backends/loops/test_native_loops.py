import itertools
import math
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import foretell as ft
from foretell import catalog
from foretell.backends.cpu.loops import core, matrices, scalars
from foretell.ops.matrices.core_expansions import EXPANSIONS
from foretell.ops.roles import Role
from foretell.runtime import native_loops as native
from tests.backends.generated_plans import ELEMENT_OPERATORS
from tests.backends.loops.tiers import NATIVE, agreed, wholly_native

RNG = np.random.default_rng(1)
AUTO = ft.Settings(disable=NATIVE.disable)
EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -2.0, 2.5, 800.0, -1e300, math.inf, -math.inf, math.nan]


def test_the_planner_and_the_code_generator_know_the_same_operators():
    tables = (scalars.FORMS, matrices.FOR_ANY_SHAPE, matrices.ON_ANY_VALUES, matrices.ON_MATRICES)
    written = {x for table in (*tables, core.BY_NAME) for x in table}
    roles = {*core.BY_ROLE, *core.BY_FUNCTION, Role.UPDATE, Role.SCATTER, Role.CONVERSION}
    assert roles == native.ROLES
    operators = map(catalog.operator, written | {"<assign>"})
    named = {x.name for x in operators if not x.fusion and x.role not in roles}
    assert named == native.SYSTEMS | native.SORTS | native.LENGTHS | native.OTHER_OPERATORS


def test_scalar_operators_on_edge_values():
    forms = [f"x {op} y" for op in ("+", "-", "*", "/", "^", "%%", "%/%", "<", "!=", "&", "|")]
    forms += [f"{op}(x, y)" for op in ("min", "max", "xor", "bitwAnd", "bitwShiftL", "bitwShiftR")]
    forms += [f"{op}(x)" for op, n in ELEMENT_OPERATORS.items() if n == 1 and op[0] != "<"]
    forms += ["-x", "as.integer(x)", "as.logical(x)"]
    # The reciprocal shows the sign of a zero.
    lines = "".join(f"R[i, {n}] = {x}; Q[i, {n}] = 1 / ({x})\n" for n, x in enumerate(forms, 1))
    pairs = np.array([*itertools.product(EDGES, repeat=2)])
    text = f"""for (i in 1:nrow(P)) {{
        x = -as.scalar(P[i, 1]); y = -as.scalar(P[i, 2])
        {lines} }}"""
    blank = np.zeros((len(pairs), len(forms)))
    wholly_native(text, ["R", "Q"], tolerance=0, P=pairs, R=blank, Q=blank)


@pytest.mark.parametrize(
    ("start", "update"),
    [
        (0, "s + 0.5"),
        (0, "s + i"),
        (0, "ifelse(i > 9, 0.5, s * 3 + 1)"),
        (2**62 + 1, "ifelse(i > 9, 0.5, s %/% 1 - i)"),
        (-7, "s %% (i + 1) + (i > 2)"),
        (True, "xor(s, i > 2)"),
    ],
)
def test_a_scalar_has_the_type_that_it_would_have(start, update):
    text = f"for (k in 1:2) {{ s = start + 0 * k; for (i in 1:5) s = {update} }}"
    if start is True:
        text = f"s = start; for (i in 1:5) s = {update}"
    wholly_native(text, ["s"], tolerance=0, start=start)


@pytest.mark.parametrize(
    "body",
    [
        "n = n * 1000",
        "n = n + 2; X[n, 1] = 1",
        "X[1, 1] = as.scalar(X[1, 1]) + 1; n = as.scalar(X[as.scalar(X[1, 1]), 1])",
        "X[1:2, ] = X[1:2, ] + 1; X[as.scalar(X[2, 1]), ] = X[1, ]",
        "n = sum(X[i:(i + 2), ])",
        "n = sum(X[3:(6 - i), ])",
        "X[1:i, ] = X[1:2, ]",
        "n = as.scalar(X[0 / (i - 1), 1])",
        "if (i > 3) { if (i > 5) late = 1; n = late }",
        "for (j in seq(1, 3, 4 - i)) n = n + j",
        "n = sum(inv(X[1:2, ] + diag(matrix(4 - i, 2, 1))))",
        'if (i == 5) stop("at " + i); n = n + 1',
    ],
)
def test_errors_are_those_of_the_reference(body):
    text = f"for (i in 1:9) {{ {body}\n if (n < 0) print(n) }}"
    result, _ = agreed(text, ["n", "X"], n=1, X=np.ones((5, 2)))
    assert "error" in result


def test_a_block_that_is_replayed_has_its_writes_undone():
    text = """for (i in 1:5) {
        X[1, 1] = as.scalar(X[1, 1]) + 1
        X[2:3, ] = X[2:3, ] * 2
        n = as.integer(sum(X)) %/% (i - 3)
    }"""
    _, outcomes = agreed(text, ["X", "n"], X=np.ones((4, 3)))
    assert outcomes[0].block is not None


def test_a_rare_print_leaves_and_comes_back():
    text = """s = 0
    for (i in 1:3) { j = 0
        while (j < 200) { j += 1
            for (k in 1:2) { s += k; if (i == 2 & j == 7) print(s + " at " + k) } } }"""
    result, outcomes = agreed(text, ["s"])
    assert result["printed"].count("at") == 2
    assert outcomes[-1].block is None


def test_other_names_for_a_matrix_keep_their_elements():
    text = "Y = X; V = X[1:3, ]; for (i in 1:4) { X[i, ] = X[5 - i, ] + 1; Z = X; Z[1, 1] = i }"
    wholly_native(text, ["X", "Y", "V", "Z"], X=RNG.random((4, 3)))


def test_rows_of_a_large_matrix_are_swapped_in_place():
    text = "for (i in 1:9) { T = X[i, ]; X[i, ] = X[2 * i, ]; X[2 * i, ] = T }"
    wholly_native(text, ["X"], X=RNG.random((900, 100)))


def test_one_compilation_serves_matrices_of_any_size(monkeypatch):
    text = """total = function(Matrix[Double] X) return (Double s) { s = 0.0
        for (i in 1:nrow(X)) for (j in 1:ncol(X)) s = s / 2 + as.scalar(X[i, j]) }
    for (n in 1:6) print(total(A[1:n, n:6]))"""
    _, outcomes = agreed(text, A=RNG.random((6, 6)))
    assert [outcome.block for outcome in outcomes] == [None] * 6


@pytest.mark.parametrize("side", [1, 2, 5, 12])
def test_a_kalman_filter(side):
    text = """for (k in 1:nrow(Z)) {
        x = F %*% x; P = F %*% P %*% t(F) + 0.01 * I
        S = H %*% P %*% t(H) + diag(matrix(1, nrow(H), 1))
        K = P %*% t(H) %*% inv(S); e = t(Z[k, ]) - H %*% x
        x = x + K %*% e; P = (I - K %*% H) %*% P
        fit = fit + as.scalar(t(e) %*% solve(S, e)) + trace(P) + mean(rowMeans(K)) }"""
    square, eye = RNG.random((side, side)) / side, np.eye(side)
    given = {"F": square, "H": RNG.random((3, side)), "Z": RNG.random((20, 3)), "I": eye, "P": eye}
    wholly_native(text, ["x", "P", "fit"], x=np.ones((side, 1)), fit=0, **given)


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (1, 6), (7, 13)])
def test_aggregates(shape):
    names = [x for x in EXPANSIONS if x not in ("var", "sd", "<gram>")] + ["rowMeans", "colMeans"]
    lines = [f"R{n} = {name}(X * i)" for n, name in enumerate([*names, "var", "sd", "mean"])]
    lines.append(f"R{len(lines)} = outer(X[, 1] * i, X[1, ], '<')")
    elements = RNG.integers(0, 4, shape) * 1.0
    if min(shape) > 1:
        elements[0], elements[1, :3], elements[2], elements[3, 5] = (
            math.nan,
            math.nan,
            -math.inf,
            math.inf,
        )
        elements = np.vstack([elements[4:], elements[:4]])
    text = f"for (i in 1:2) {{ {'; '.join(lines)} }}"
    wholly_native(text, [f"R{n}" for n in range(len(lines))], X=elements)


@pytest.mark.parametrize("scale", [1, 1e-90, 1e90])
def test_determinants(scale):
    text = "for (i in 1:30) D[i] = 1 / det(X[i:(i + 4), ])"
    elements = RNG.integers(-9, 9, (34, 5)) * float(scale)
    elements[20] = elements[19]
    agreed(text, ["D"], X=elements, D=np.zeros((30, 1)))


def test_slices_whose_size_changes():
    text = """for (j in 2:(n - 1)) {
        L[j, j] = sqrt(as.scalar(A[j, j]) - sum(L[j, 1:(j - 1)] ^ 2))
        L[(j + 1):n, j] = (A[(j + 1):n, j] - L[(j + 1):n, 1:(j - 1)] %*% t(L[j, 1:(j - 1)])) / 9
        s = s + mean(L[1:j, 1:j] %*% t(A[j:n, 1:j])) + max(colMeans(A[1:j, j:n])) }"""
    wholly_native(text, ["L", "s"], n=19, s=0, A=RNG.random((19, 19)) + 99, L=np.eye(19))


def test_a_shorter_last_batch():
    text = """for (epoch in 1:3) for (i in 1:11) {
        B = X[((i - 1) * size + 1):min(nrow(X), i * size), ]
        w = w - t(B) %*% tanh(B %*% w) / nrow(B) }"""
    agreed(text, ["w"], X=RNG.random((84, 5)), w=np.ones((5, 1)), size=8)


@pytest.mark.parametrize(
    "text",
    [
        "for (i in seq(0, 1, 0.125)) s = s * 0.5 + i",
        "for (i in seq(3, 1, 1)) s = 0.5",
        "while (s > 5) s = s - 1",
        "for (i in 1:5) { X = rbind(X, X[1, ] + i); s = sum(X) }",
        "for (i in 1:5) { s = s + as.scalar(S[i, i]); S[i, i + 1] = s }",
        "for (i in 1:5) { if (i > 2) s = 'text' else s = i }",
        "for (i in 1:5) s = s + X",
        "for (i in 1:5) { if (exists(last)) s = s + last; last = i }",
    ],
)
def test_unusual_loops(text):
    agreed(text, ["s"], s=1, X=np.ones((2, 2)), S=scipy.sparse.eye_array(600, format="csr"))


@pytest.mark.parametrize(
    ("text", "settings", "calls"),
    [
        ("for (i in 1:100) s = s / 2 + i", AUTO, 0),
        ("while (s != 100) s = s + 1", AUTO, 0),
        ("for (i in 1:300000) s = s / 2 + i", AUTO, 1),
        ("while (s != 200000) s = s + 1", AUTO, 1),
        ("for (i in 1:9) s = s / 2 + i", NATIVE.replace(fusion="never"), 0),
        ("for (i in 1:9) s = s / 2 + i", NATIVE.replace(disable="native-loops"), 0),
    ],
)
def test_a_loop_is_compiled_only_where_that_pays(text, settings, calls):
    assert len(agreed(text, ["s"], settings=settings, s=0)[1]) == calls


def test_large_work_in_a_rare_branch_is_still_fused():
    text = "for (i in 1:9) { s = s / 2 + i; if (i == 5) s = sum(exp(X / s)) }"
    inputs = {"X": RNG.random((400, 400)), "s": 0}
    _, outcomes = agreed(text, ["s"], **inputs)
    assert [outcome.block is None for outcome in outcomes] == [False, True]
    program = ft.compile(text, inputs=inputs, outputs=["s"], settings=NATIVE)
    assert "spoof" in str(program.explain("runtime"))


def test_workers_of_a_parfor_share_a_native_loop():
    text = """parfor (i in 1:8) { Y = X %*% (X + i); s = 0
        for (j in 1:500) { s = s * 0.9 + as.scalar(Y[j, j]); Y[j, 501 - j] = s }
        R[i] = sum(Y) }"""
    inputs = {"X": RNG.random((500, 500)), "R": np.zeros((8, 1))}
    assert len(agreed(text, ["R"], settings=NATIVE.replace(threads=2), **inputs)[1]) == 8


def test_explain_shows_a_native_loop():
    text = "for (i in 1:1e6) w = w - 0.1 * tanh(w * i)"
    program = ft.compile(text, inputs={"w": np.ones((8, 1))}, outputs=["w"])
    assert "native loop" in str(program.explain())
    assert "[native=true]" in str(program.explain("runtime"))
    assert "spoof" not in str(program.explain("runtime"))
    assert "define void @loop" in str(program.explain("codegen"))
    assert program.explain().seconds < 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_an_endless_loop():
    # The thread can print only once native code has given up the GIL.
    script = """
import signal, sys, threading
import foretell as ft
from foretell.backends.cpu.loops.launch import Launcher

def announce(main=threading.get_ident()):
    while sys._current_frames()[main].f_code is not Launcher._run.__code__:
        threading.Event().wait(0.05)
    print("running", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=announce, daemon=True).start()
try:
    ft.compile("x = 1; while (x > 0) for (i in 1:1e15) x = x / 2 + i; print(x)").run()
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as run:
        try:
            assert run.stdout.readline() == "running\n"
            run.send_signal(signal.SIGINT)
            assert run.communicate(timeout=20)[0] == "interrupted\n"
        finally:
            run.kill()
