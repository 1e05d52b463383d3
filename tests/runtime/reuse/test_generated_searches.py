"""Reuse never changes a result: generated programs, run again as their inputs change."""

import io
from contextlib import redirect_stdout
from random import Random

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import foretell as ft
from foretell.runtime import parfor_plan
from foretell.runtime.reuse.cache import CACHE
from tests.support.operators import as_dense
from tests.support.programs import ProgramMaker

# Each calls itself, in a branch that is never taken, so that it is not inlined.
FUNCTIONS = """
fit = function(matrix[double] X, matrix[double] y, double reg) return (matrix[double] w) {
  if (reg > 1e9) w = fit(X, y, 1)
  else w = solve(t(X) %*% X + diag(matrix(reg, ncol(X), 1)), t(X) %*% y)
}
loud = function(matrix[double] X, boolean says) return (double s) {
  if (nrow(X) > 1e9) s = loud(X, says)
  s = sum(X ^ 2)
  if (says) print("loud " + round(s))
}
noise = function(int n, int seed) return (matrix[double] R) {
  if (n > 1e9) R = noise(n, seed)
  R = rand(rows=n, cols=3, seed=seed)
}
stored = function(string path) return (matrix[double] F) {
  if (path == "") F = stored("-")
  F = read(path)
}
poked = function(matrix[double] X, int at) return (matrix[double] X) {
  if (at > 1e9) X = poked(X, 1)
  X[at, 1] = at
}
"""
START = "A = X + 0; B = stored($file); C = X[, 1]; total = matrix(0, 4, 1); fresh = 0"
STATEMENTS = [
    "{m} = {n} * 0.5 + {k}",
    "{m} = tanh({m}) - {n}",
    "{m}[{k}, 2] = sum({n}) / 100",
    "{m}[, {k}] = y * {k}",
    "{m} = poked({n}, {k})",
    "{m} = read($file)",
    "{m} = stored($file) + X",
    "write({n}, $scratch); {m} = stored($scratch)",
    "{m} = noise(nrow(X), {k})",
    "fresh = fresh + sum(noise(9, -1) == noise(9, -1))",
    "for (i in 1:40) {m}[i %% 12 + 1, {k}] = as.scalar({m}[{k}, 1]) / 2 + 1",
    "total = total + loud({m}, TRUE) + loud({n}, FALSE)",
    "total = total + sum(fit({m}, y, {k}))",
    "total = total + sum(t({m}) %*% {n}) + sum({m} == rowMins({m}))",
    "C = cbind(C, {m}[, {k}])",
    "J = cbind(C, {m}[, {k}]); total = total + sum((y - J %*% fit(J, y, 1)) ^ 2)",
    "J = cbind({m}, y, {n}); J[1, 1] = 2; total = total + sum(t(J) %*% J)",
    "total = total + sum(fit(rbind({m}, {n}), rbind(y, y), {k}))",
    "J = rbind(list({m}, {n}, X)); total = total + sum(J %*% t(X[{k}, ])) + sum(t(J) %*% J)",
    "{m} = cbind({n}[, 1:2], y)",
    "{m} = rbind({n}[1:5, ], {m}[6:12, ])",
    "parfor (i in 1:4) total[i, 1] = sum(fit(cbind({m}, y ^ 2), y, i %% 2 + 1)) + loud({n}, i > 2)",
    "parfor (i in 1:3) {m}[, i] = X %*% fit(X, y, i)",
    'total = total + eval("loud", list({m}, TRUE)) + sum(eval("fit", list({n}, y, {k})))',
    "L = list({m}, {k}); {m}[1, 1] = 7; {n} = as.matrix(L[1])",
]
OUTPUTS = ["A", "B", "C", "total", "fresh", "drawn"]
PLANS = [{}, {"fusion": "always"}, {"optimize": False}, {"lineage": True}]


def search(random):
    def statement():
        m, n = random.choices("AB", k=2)
        return random.choice(STATEMENTS).format(m=m, n=n, k=random.randint(1, 3))

    before, repeated = ("\n".join(statement() for _ in range(count)) for count in (2, 4))
    loop = f"for (trip in 1:{random.randint(1, 3)}) {{\n{repeated}\n}}"
    return "\n".join([FUNCTIONS, START, before, loop, "drawn = noise(2, -1)"])


def outcome(program):
    with redirect_stdout(io.StringIO()) as output:
        values = program.run()
    return values, output.getvalue()


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 5)
@given(seed=st.integers(0, 2**32))
def test_reuse_changes_nothing_while_files_and_arrays_change(tmp_path_factory, seed):
    random, elements = Random(seed), np.random.default_rng(seed)
    note(text := search(random))
    folder = tmp_path_factory.mktemp("search")
    path = folder / "data.npy"
    X, y, first = elements.random((12, 3)), elements.random((12, 1)), elements.random((12, 3))
    np.save(path, first)
    args = {"file": path, "scratch": folder / "scratch.npy"}
    given = {"args": args, "inputs": {"X": X, "y": y}, "outputs": OUTPUTS, "threads": 2}
    plain = ft.compile(text, **given, optimize=False)
    reusing = ft.compile(text, **given, reuse=True, **PLANS[seed % len(PLANS)])
    original, draws = X.copy(), []
    changes = [
        lambda: None,
        lambda: np.save(path, elements.random((12, 3))),
        lambda: X.__setitem__((random.randrange(12), 0), elements.random()),
        lambda: (np.save(path, first), np.copyto(X, original)),
        lambda: CACHE.shrink(CACHE.bytes / 2),
    ]
    for change in [changes[0], *random.sample(changes, 3)]:
        change()
        expected, said = outcome(plain)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(parfor_plan.IterationCost, "pays_for_threads", lambda *_: True)
            patch.setattr(parfor_plan, "_SMALLEST_UNSIZED_BYTES", 0)
            actual, text_said = outcome(reusing)
        assert text_said == said
        for name in OUTPUTS[:-1]:
            np.testing.assert_allclose(actual[name], expected[name], 1e-7, 1e-9, err_msg=name)
        draws.append(actual["drawn"][0, 0])
        for name in ("A", "B", "C", "total"):  # they are the caller's
            actual[name][:] = np.nan
    assert len(set(draws)) == len(draws)
    assert CACHE.bytes > 0


@settings(max_examples=settings().max_examples // 4)
@given(seed=st.integers(0, 2**32))
def test_every_operator_gives_the_same_from_the_cache(seed):
    special = seed % 2 == 0
    maker = ProgramMaker(Random(seed), special_values=special, sparse=seed % 3 == 0)
    note(text := maker.program())
    given = {"inputs": maker.inputs, "outputs": maker.outputs, "strict_math": special}
    expected = ft.compile(text, **given, optimize=False).run()
    plan = [{"fusion": "always"}, {}, {"execution": "streamed", "block_rows": 4}][seed // 6 % 3]
    program = ft.compile(text, **given, reuse=True, **plan)
    for actual in (program.run(), program.run()):
        for name, bound in maker.outputs.items():
            values = as_dense(actual[name]), as_dense(expected[name])
            np.testing.assert_allclose(*values, 1e-9, 1e-12 * max(bound, 1), strict=True)
