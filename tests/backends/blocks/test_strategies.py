"""Each strategy against the reference kernel, on both stores."""

import zlib

import numpy as np
import pytest
import scipy.sparse as sp

from foretell import catalog
from foretell.backends.reference import evaluate
from foretell.errors import ScriptError
from foretell.ops.values import is_dense, is_matrix
from tests.backends.blocks.running import by_rows, on_blocks, stored, with_defaults
from tests.backends.test_sparse_kernels import NARROW, WIDE, example, planned
from tests.support.operators import RecordingContext, assert_same


class Draw:
    def __init__(self, rng, special):
        self.rng, self.special = rng, special
        self.n, self.m, self.k = (int(rng.integers(1, x)) for x in (14, 8, 8))

    def __call__(self, rows=None, cols=None):
        shape = rows or self.n, cols or self.m
        elements = (
            self.rng.integers(-8, 9, shape) / 4 * (self.rng.random(shape) < self.rng.random())
        )
        if self.special:
            elements.flat[self.rng.integers(elements.size)] = self.rng.choice(
                [np.nan, np.inf, -np.inf]
            )
        return elements

    def labels(self, rows=None, cols=1):
        return self.rng.integers(2, 14, (rows or self.n, cols)) / 2

    def counts(self):
        return self.rng.integers(0, 3, (self.n, 1)) + 0.0


PRODUCTS = {
    "%*%": lambda d: [d(), d(d.m, d.k)],
    "t%*%": lambda d: [d(), d(d.n, d.k)],
    "%*%t": lambda d: [d(), d(d.k, d.m)],
}
UNARY = "t rev as.matrix var sd colVars colSds cumsum cummin cummax cumprod toString <gram>"
SUMMARIES = ("count", "sum", "mean", "min", "max", "variance", "centralmoment")
CASES = [
    *[
        (opcode, name, make)
        for opcode, make in PRODUCTS.items()
        for name in ("mapmm", "mapmm-left", "cpmm", "rmm", "cpmm-bands")
    ],
    *[(opcode, "", lambda d: [d()]) for opcode in UNARY.split()],
    ("<gram>", "tsmm-bands", lambda d: [d()]),
    ("cumsumprod", "", lambda d: [d(d.n, 2)]),
    ("moment", "", lambda d: [d(d.n, 1), 2 + d.k % 3, d.counts() if d.m % 2 else None]),
    ("cov", "", lambda d: [d(d.n, 1), d(1, d.n), d.counts() if d.m % 2 else None]),
    ("<weighted mean>", "", lambda d: [d(1, d.n), d.counts()]),
    ("rbind", "", lambda d: [d(), np.zeros((0, d.m)), d(d.k), d(1)]),
    ("roll", "", lambda d: [d(), d.k - 3]),
    ("diag", "", lambda d: [d(d.n, 1)]),
    ("diag", "", lambda d: [d(d.n, d.n)]),
    ("<plus-diagonal>", "", lambda d: [d(d.n, d.n), d(d.n, 1)]),
    ("matrix", "", lambda d: [d(d.n, d.m * d.k), d.n * d.m, d.k, d.k % 2 == 0]),
    ("matrix", "", lambda d: [d(), d.m, d.n, True]),
    ("matrix", "", lambda d: [d.k % 3, d.n, d.m]),
    ("rand", "", lambda d: [d.n, d.m, 0, 1, 1 / d.k, "normal" if d.special else "uniform", 7]),
    ("table", "ctable-sized", lambda d: [d.labels(), d.labels(1, d.n), d(d.n, 1)]),
    ("table", "ctable-sized", lambda d: [d.labels(d.n, 2), 2, 0.5, d.k, d.m]),
    ("table", "ctable-sized", lambda d: [np.arange(1.0, d.n + 1)[:, None], d.labels(), d(d.n, 1)]),
    *[
        ("aggregate", "groupedagg-sized", make)
        for fn in SUMMARIES
        for make in (
            lambda d, fn=fn: [d(), d.labels(), fn, None, None, 3],
            lambda d, fn=fn: [d(1, d.n), d.labels(), fn, d.counts(), d.k, 4],
        )
    ],
    ("removeEmpty", "", lambda d: [d(), "rows", None, d.k % 2 == 0]),
    ("removeEmpty", "", lambda d: [d(), "rows", d(d.n, 1), d.k % 2 == 0]),
    ("removeEmpty", "", lambda d: [d(), "rows", d(1, d.n), d.k % 2 == 0]),
    ("removeEmpty", "", lambda d: [d(), "cols", None, d.k % 2 == 0]),
    ("removeEmpty", "", lambda d: [d(), "cols", d(1), d.k % 2 == 0]),
    ("toString", "", lambda d: [d(), d.k - 1, 2, 3, d.special]),
    ("/", "", lambda d: [d(), d(1)]),
    ("-", "", lambda d: [d(), d(d.n, 1)]),
    ("<cell>", "", lambda d: [d(), d.n, 1]),
    ("<assign>", "", lambda d: [d(), d(1), 1 + d.k % d.n, None, None, None]),
    ("<assign>", "", lambda d: [d(), 2.5, 1 + d.k % d.n, d.n, d.m, None]),
]
MIRRORED = [
    *[(x, "by-columns", lambda d: [d()]) for x in ("mean", "sd", "rowVars", "colMaxs", "exp")],
    ("*", "by-columns", lambda d: [d(), d(d.n, 1)]),
    ("<index>", "by-columns", lambda d: [d(), 1 + d.k % d.n, d.n, 1, None]),
    ("<gram>", "rmm", lambda d: [d()]),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opcode", "name", "make"), CASES + MIRRORED, ids=[f"{x[0]} {x[1]}" for x in CASES + MIRRORED]
)
def test_a_strategy_gives_what_the_kernel_gives(make_store, opcode, name, make):
    for seed in range(2 if make_store().is_remote else 16):
        rng = np.random.default_rng([seed, zlib.crc32(f"{opcode} {name}".encode())])
        store = make_store(*[(2, 1e6), (None, 200), (5, 1e6), (1, 1e6)][seed % 4])
        # A product may skip an unstored zero, and the workers' settings are not strict.
        special = seed % 3 == 1 and opcode not in (*PRODUCTS, "<gram>")
        operands = with_defaults(opcode, make(Draw(rng, special)))
        with np.errstate(all="ignore"):
            expected = catalog.operator(opcode).bind(RecordingContext())(*operands)
        given = []
        for at, x in enumerate(operands):
            place = 0 if at == 0 and (opcode, name, make) in MIRRORED else rng.integers(4)
            stays = place == 3 or not (is_matrix(x) and x.size)
            given.append(x if stays else stored(store, x, rng, turned=place == 0))
        (actual,) = on_blocks(store, opcode, name, given, strict_math=seed % 5 == 4)
        assert_same(by_rows(actual), expected, 1e-10)


# These take the factor for the rows, or give their result, with a column for each row.
ACROSS = """
E = X * (t(W) %*% H)
a = H %*% t(E)
b = W %*% E
c = mean(E)
"""


@pytest.mark.parametrize(
    ("text", "width", "outputs"),
    [(NARROW, 1, "abcde"), (WIDE, 7, "abcde"), (ACROSS, 3, "abc")],
    ids=["narrow", "wide", "across"],
)
def test_a_sparse_kernel_runs_on_blocks(make_store, text, width, outputs):
    inputs, store, rng = example(width=width), make_store(25), np.random.default_rng(0)
    inputs["W"] = inputs["U"].T.copy()
    cplan, names = planned(text, inputs, outputs)
    assert cplan.sparse
    operands = [inputs[name] for name in names]
    given = [
        stored(store, x, rng, formats=[np.array if is_dense(x) else sp.csr_array]) for x in operands
    ]
    actual = on_blocks(store, "<fused>", None, given, cplan)
    assert_same(tuple(map(by_rows, actual)), evaluate(cplan, operands, RecordingContext()), 1e-10)


@pytest.mark.parametrize(
    ("opcode", "name", "others"),
    [("table", "ctable-sized", []), ("aggregate", "groupedagg-sized", ["sum"])],
)
def test_an_error_names_the_row_of_the_whole(make_store, opcode, name, others):
    labels = np.ones((9, 1))
    labels[[6, 8]] = 0
    operands = with_defaults(opcode, [np.ones((9, 1)), labels, *others])
    with pytest.raises(ScriptError, match=r"\{1\} has 0.0 at \[7, 1\]"):
        on_blocks(make_store(2), opcode, name, operands)


def test_a_spread_survives_a_large_mean(make_store):
    elements = np.column_stack([1e9 + np.arange(30) % 3, np.full(30, 0.1)])
    (actual,) = on_blocks(make_store(7), "colVars", "", [elements])
    assert actual.tolist() == [[pytest.approx(20 / 29, rel=1e-13), 0.0]]


def test_a_running_product_does_not_overflow_within_a_block(make_store):
    elements = np.array([[1e-300], [1.0], [1e300], [1e300], [1.0], [1.0]])
    (actual,) = on_blocks(make_store(2), "cumprod", "", [elements])
    assert_same(by_rows(actual), np.cumprod(elements, 0))


def test_an_error_names_the_column_of_a_row_vector(make_store):
    labels = np.ones((1, 9))
    labels[0, 6] = 0
    operands = with_defaults("table", [np.ones((9, 1)), labels])
    with pytest.raises(ScriptError, match=r"\{1\} has 0.0 at \[1, 7\]"):
        on_blocks(make_store(2), "table", "ctable-sized", operands)
