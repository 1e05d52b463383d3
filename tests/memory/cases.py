"""At least one case for each operator, for each of its forms on frames, and for each format."""

import math
from typing import NamedTuple

import numpy as np

from foretell import catalog
from foretell.io.format_table import FORMATS
from foretell.io.options import AS_ARRAY
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.ops.frame_columns import make_frame, text_row
from foretell.ops.operator import Operator
from tests.memory.values import (
    BLOCK,
    COLUMN,
    DIGITS,
    DISTINCT,
    DOCUMENTS,
    ELEMENTS,
    FRAME_ROWS,
    LONG_FRAME,
    MATRICES,
    MIXED,
    NUMBERS,
    OTHER_SPARSE,
    ROW,
    SIDE,
    SPARSE,
    SPARSE_TALL,
    SPARSE_WIDE,
    SQUARE,
    STAR,
    TALL,
    TEXT,
    TEXTS,
    WIDE,
    WIDE_FRAME,
    Input,
    array,
    changed,
    dense,
    frame,
    labels,
    mask,
    positive_definite,
    row_of,
    sparse,
    stack,
    viewed,
    with_nan,
)


class Case(NamedTuple):
    """An operand is an Input, a constant, or a tuple for a list of constants."""

    operator: str
    operands: tuple
    named: dict
    before: "Case | None" = None
    """It writes the file that this one reads."""

    @property
    def title(self):
        shown = [*map(repr, self.operands), *[f"{k}={x!r}" for k, x in self.named.items()]]
        source = f" of {self.before.operands[0]}" if self.before else ""
        return f"{self.operator}({', '.join(x[:40] for x in shown)}){source}"


OPERATORS = {x.name: x for x in catalog.definitions() if isinstance(x, Operator)}
CASES = []

NOT_MEASURED = {
    "they need federated sites, whose own tests hold their budget": ("federated", "<collected>"),
    "they only run other operators": ("<eval>", "<evalList>", "<traced eval>"),
    "it only marks a place in a report": ("<python>",),
    "they only raise an error": ("stop", "<unsupported>"),
    "only a kernel may read or feed them": ("<view>", "<surround>", "<result>"),
    "placement adds them, and so they run in the other cases": (
        *("<reblock>", "<checkpoint>", "<upload>", "<download>"),
    ),
    "a traced plan has no bound, and these steps hold no cells": (
        *("lineage", "<lineage>", "<lineage step>", "<lineage of value>", "<lineage of file>"),
        *("<lineage path>", "<lineage text>", "<lineage data>", "<lineage save>"),
        *("<lineage link>", "<lineage iteration>", "<lineage chained>"),
        *("<entry>", "<first result>"),
    ),
    "it reads a few small files of categories": ("transformmeta",),
}


def add(names, *operands, **named):
    """A list stands for a case with each of its entries."""
    lists = [at for at, x in enumerate(operands) if type(x) is list]
    if lists:
        for entry in operands[lists[0]]:
            add(names, *operands[: lists[0]], entry, *operands[lists[0] + 1 :], **named)
        return
    CASES.extend(Case(name, operands, named) for name in names.split(", "))


SHAPES = [TALL, WIDE, SPARSE, SPARSE_TALL, SPARSE_WIDE]
VECTORS = [COLUMN, sparse(1, ELEMENTS, 2**18)]
LINE, ACROSS = dense(SIDE, 1), dense(1, SIDE)
GROUPS = labels(ELEMENTS, 1, 10)
# Counting by many groups is slow, and takes far more than its operands.
FEWER = ELEMENTS // 4
SHORT, SHORT_GROUPS, MANY_GROUPS = dense(FEWER, 1), labels(FEWER, 1, 10), labels(FEWER, 1, FEWER)

# Elementwise operators share their code, so a few of them meet each mixture of operands.
for name, operator in OPERATORS.items():
    if operator.specialize is not None and name != "replace":
        add(name, *[BLOCK] * len(operator.parameters))
add("sqrt, exp, round, is.nan", SPARSE)
add("+, *, /, ==", SPARSE, [SPARSE, OTHER_SPARSE, SQUARE, LINE, 2.0])
add("*", [SPARSE, STAR], [with_nan(SQUARE), with_nan(LINE), labels(SIDE, 1, 3)])
add("*", STAR, changed("partly infinite", LINE, lambda x: np.where(x > 0.3, x, np.inf)))
add("*, ^, %/%", LINE, ACROSS)
add("<remainder float64 float64>, <add float32 float32>, <gcd int64 int64>", [BLOCK, SPARSE], 3.0)
add("<astype float64 int8>, <log1p float64>", [BLOCK, SPARSE])
add("ifelse", SPARSE, [OTHER_SPARSE, SQUARE], [0.0, 1.0])
add("replace", [BLOCK, SPARSE], [0.0, math.nan], 1.0)
add("outer", LINE, ACROSS, ["/", "log"])
add("ppred", [BLOCK, SPARSE], 0.5, "<")
add("<outer>", COLUMN, dense(1, 2), False)
add("<shifted-lines>", [SPARSE, STAR], changed("few", ACROSS, lambda x: x * (x < 0.003)))
add("<plus-diagonal>", SQUARE, LINE)
add("t%*%", sparse(20_000, 500, 10**6), sparse(20_000, 400, 10**6))
TOP_ROWS = changed("top rows of", dense(500, 8), lambda x: x * (np.arange(500) < 100)[:, None])
add("%*%", sparse(10**5, 500, 10**6), TOP_ROWS)
add("<product-sum>", TALL, TALL)
add("<product-diagonal>", [SQUARE, SPARSE], SQUARE)
add("<exact sum>", BLOCK, BLOCK, "f")
add("<provided>", BLOCK, True, "message")

# Aggregates
add("sum, rowSums, colSums, rowMins, colMaxs, rowProds, colProds, rowVars, colVars", SHAPES)
add("rowIndexMax, rowCountDistinct, colCountDistinct, countDistinct", SHAPES)
add("mean, rowMeans, colMeans, min, max, colMins, rowMaxs, prod, var, sd, range", [TALL, SPARSE])
add("rowSds, colSds, rowIndexMin, countDistinctApprox", BLOCK)
add("rowCountDistinctApprox, colCountDistinctApprox", BLOCK)
add("prod, rowProds, rowIndexMax", with_nan(WIDE))
add("trace", [SQUARE, SPARSE])
add("contains", [BLOCK, SPARSE], 2.0)
add("contains", [SQUARE, SPARSE], ACROSS)
add("<argmax>", [TALL, WIDE, SPARSE, sparse(2**15, 64, 2**19)], [0, 1])
add("<argmin>", changed("infinite", SPARSE, lambda x: x * math.inf), 0)
add("cumsum, rowcumsum", [COLUMN, ROW, SPARSE])
add("cumprod, cummin, cummax", BLOCK)
add("cumsumprod", dense(ELEMENTS // 4, 2))

# Products
add("%*%, t%*%, %*%t", STAR, STAR)
add("<gram>", [STAR, TALL, dense(8, SIDE), SPARSE_TALL])
add("%*%", LINE, ACROSS)
add("%*%", sparse(SIDE, SIDE, 25_000), sparse(SIDE, SIDE, 25_000))
add("%*%, t%*%", STAR, BLOCK)
add("%*%t", STAR, SQUARE)
add("%*%, %*%t", dense(1024, SIDE), STAR)
add("t%*%", BLOCK, STAR)
add("t%*%", SPARSE_TALL, [SPARSE_TALL, TALL])
add("%*%t", SPARSE_WIDE, [SPARSE_WIDE, WIDE])
add("einsum", "ij,jk->ik", STAR, STAR)
add("einsum", "ij,ij,ij->i", [SQUARE, SPARSE], SQUARE, SPARSE)
add("einsum", "ij->ji", [BLOCK, SPARSE])
add("einsum", "i,j,ij->", LINE, LINE, STAR)
add("einsum", "ij,ik,il,jk,jl,kl->", *[dense(64, 64)] * 6)
add("<fallback>", 0.0, False, LINE, ACROSS, '[0,["%*%",0,1],["cumsum",2],["sum",3]]')

# Generators
add("<matrix>, matrix", 1.0, SIDE, SIDE)
add("matrix", [SQUARE, SPARSE], SIDE // 2, SIDE * 2, [True, False])
add("matrix", SPARSE, SIDE**2, 1)
add("matrix", Input("digits", lambda: "12 " * 2**18), 2**18, 1)
add("seq", 1, ELEMENTS)
add("rand", SIDE, SIDE, 0.0, 1.0, [1.0, 0.5, 0.14], ["uniform", "normal", "poisson"], 1)
add("rand", ELEMENTS, 64, 0.0, 1.0, 0.005, "uniform", 1)
add("sample", [ELEMENTS, 3 * ELEMENTS, 2**40], ELEMENTS // 2, [True, False], 1)
add("<seed>, <sample replace>, <sample seed>", 1)

# Moving elements
add("t, rev", [*SHAPES, BLOCK])
add("roll", [TALL, SPARSE, SPARSE_TALL], 1)
add("diag", [COLUMN, SQUARE, SPARSE])
add("lower.tri", [*SHAPES, COLUMN], True, [True, False])
add("upper.tri", BLOCK)
add("cbind, rbind", [SQUARE, SPARSE, STAR], [SPARSE, STAR])
add("cbind, rbind", SQUARE, SQUARE)
add("cbind", STAR, dense(SIDE, 1000))
add("cbind", SPARSE_TALL, SPARSE_TALL)
add("cbind, rbind", MATRICES)
add("<index>", [SQUARE, SPARSE], 2, SIDE, 2, SIDE)
add("<index>", SPARSE_TALL, None, None, 2, None)
add("<cell>", [SQUARE, SPARSE], 1, 1)
add("<assign>", [SQUARE, SPARSE], [1.0, SPARSE], 1, SIDE, 1, SIDE)
add("<assign>", sparse(8192, 8192, 2**19), [1.0, dense(100, 8192)], 1, 100)
add("<slice>", [TALL, SPARSE, SPARSE_TALL], None, None, -1, [0, 1])
add("<take>", [SQUARE, SPARSE], labels(SIDE, 1, SIDE - 1), [0, 1])
add("<take>", STAR, changed("zeros", LINE, lambda x: x * 0), [0, 1])
add("<pick>", [SQUARE, SPARSE], GROUPS, GROUPS)
add("<pick>", SPARSE, labels(SIDE, 1, 9), labels(1, SIDE, 9))
add("<position>", 1, 2, 0)
add("<dense>, compress, decompress", SPARSE)

# Sorting and grouping
add("order", labels(ELEMENTS // 2, 2, 9), [1, labels(2, 1, 2)], True, True)
add("order", [COLUMN, TALL, SPARSE, SPARSE_TALL], 1, True, [True, False])
add(
    "removeEmpty",
    [changed("half empty", TALL, lambda x: x * (x > 0.5)), *SHAPES[1:]],
    ["rows", "cols"],
)
add("unique", [TALL, OTHER_SPARSE], ["rc", "r", "c"])
add("<sort>, <argsort>", [TALL, OTHER_SPARSE], [0, 1])
add("<coordinates>", [BLOCK, SPARSE])
add("<searchsorted>", [BLOCK, SPARSE], dense(9, 1), True)
add("<isin>", [BLOCK, SPARSE], dense(9, 1))
add("<isin>", dense(9, 1), [BLOCK, SPARSE])
ASCENDING = changed("sorted", MANY_GROUPS, lambda x: np.arange(1.0, len(x) * 2, 2)[:, None])
add("table", GROUPS, [GROUPS, 1.0], [1.0, with_nan(COLUMN)])
add("table", MANY_GROUPS, [SHORT_GROUPS, 1.0], [1.0, with_nan(SHORT)])
add("table", MANY_GROUPS, MANY_GROUPS, 1.0, FEWER, FEWER)
add("table", ASCENDING, MANY_GROUPS, [1.0, SHORT])
add("table", GROUPS, GROUPS, COLUMN, 5, 5)
add("table", labels(9, 1, 2**23), 1.0)
add("aggregate", COLUMN, GROUPS, ["sum", "min", "variance"], [None, COLUMN], 10)
add("aggregate", SHORT, MANY_GROUPS, ["mean", "variance"], None, [None, FEWER])
add(
    "aggregate",
    [dense(SIDE, 256), sparse(SIDE, 512, 300_000)],
    labels(SIDE, 1, SIDE),
    ["sum", "max", "variance"],
    None,
    SIDE,
)
add("<group sum>, <group count>", COLUMN, labels(ELEMENTS, 1, ELEMENTS), ELEMENTS)
add("<weighted mean>", COLUMN, COLUMN)
add("moment", VECTORS, 4)
add("cov", COLUMN, COLUMN, [None, COLUMN])
add("median, interQuartileMean", VECTORS)
add("median, interQuartileMean", COLUMN, GROUPS)
add("quantile", dense(9, 1), COLUMN)
add("quantile, interQuantile", COLUMN, 0.1)
add("interQuantile", dense(9, 1), 0.1, labels(9, 1, 2**19))

# Linear algebra
DEFINITE, TALL_SYSTEM = positive_definite(800), dense(2**16, 16)
add("inv, det, cholesky, sqrtMatrixJava, eigen, lu", DEFINITE)
add("<inv>", DEFINITE)
add("<solve>, <solve transposed>", DEFINITE, [dense(800, 1), dense(800, 1600)])
add("<solve transposed>", with_nan(DEFINITE), dense(800, 1))
add("svd, qr", [TALL_SYSTEM, dense(16, 2**16), dense(640, 640)])
add("solve", DEFINITE, [dense(800, 1), dense(800, 1600)])
TRIANGLE = changed("lower", DEFINITE, np.tril)
BAND = changed("band", TRIANGLE, lambda x: np.triu(x, -90))
add("inv, <inv>", [TRIANGLE, BAND])
add("solve, <solve>, %*%", [TRIANGLE, BAND], dense(800, 1600))
add("solve", TALL_SYSTEM, dense(2**16, 1))
add("fft, ifft, fft_linearized, ifft_linearized", dense(1024, 1024))
add("fft", [dense(1, 2**20), sparse(1024, 1024, 1000)])
add("stft", dense(1, 2**19), None, 64, 32)

SQUARE_STACKS = [stack(700, 700, dtype="float32"), stack(3, 400, 400, dtype="complex128")]
SQUARE_STACKS.append(stack(2**14, 8, 8, dtype="float32"))
for name in ("inv", "det", "slogdet", "cholesky", "eigvalsh", "eigh", "eigh_upper"):
    add(f"np.linalg.{name}", SQUARE_STACKS)
add("np.linalg.eig, np.linalg.eigvals", [stack(500, 500), stack(2**15, 4, 4, dtype="float32")])
add("np.linalg.solve", SQUARE_STACKS[0], stack(3, 700, 700, dtype="float32"))
add("np.linalg.solve", stack(2**14, 8, 8), stack(8, 8))
OTHER_STACKS = [stack(2**15, 16, dtype="complex64"), stack(16, 2**16), stack(2, 450, 450)]
OTHER_STACKS.append(stack(2**14, 8, 4, dtype="float32"))
add("np.linalg.svdvals", OTHER_STACKS)
add("np.linalg.svd, np.linalg.qr", OTHER_STACKS, False)
add("np.linalg.svd, np.linalg.qr", stack(2, 900, 8, dtype="float32"), True)
add("np.linalg.pinv", OTHER_STACKS, 1e-15)
add("np.linalg.lstsq", OTHER_STACKS[0], stack(2**15, 32, dtype="complex64"), 1e-15)
add("np.linalg.lstsq", OTHER_STACKS[1], stack(16, 32), 1e-15)

SIGNAL, SPECTRUM = stack(1024, 1024, dtype="float32"), stack(1024, 1024, dtype="complex128")
add("np.fft.fftn, np.fft.ifftn", [SIGNAL, SPECTRUM], "0,1", "ortho", 1024, [1024, 1100])
add("np.fft.rfftn", SIGNAL, "1,0", "backward", 1024, [1024, 2000])
add("np.fft.irfftn", SPECTRUM, "0,1", "backward", [512, 1100], 2046)
# Long lines have large tables, and a prime length has larger ones.
for points in (2**19, 2**19 - 1):
    for lines in (1, 4):
        add("np.fft.fftn, np.fft.rfftn", stack(lines, 2**19), "1", "backward", points)
        add("np.fft.ifftn, np.fft.irfftn", stack(lines, 9, dtype="complex64"), "1", "ortho", points)

# Arrays of any rank and dtype
CUBE, BYTES = array(256, 128, 128), array(256, 128, 128, dtype="uint8")
TURNED = viewed("turned", CUBE, np.transpose)
GAPPED = viewed("gapped", array(256, 128, 256), lambda x: x[::-1, :, ::2])
READ_ONLY = viewed("read-only", CUBE, lambda x: np.broadcast_to(x, x.shape))
LAYOUTS, COMPLEX = [CUBE, TURNED, GAPPED], array(128, 128, 128, dtype="complex64")
LINE_OF_FLOATS = array(2 * ELEMENTS)
SMALL_INTEGERS, INTEGERS = (
    array(ELEMENTS, dtype="int16"),
    array(ELEMENTS, dtype="int64", below=2**40),
)
for name, function in FUNCTIONS.items():
    add(f"np.{name}", *[array(ELEMENTS // 4, dtype="int16", below=9)] * function.arity)
add("np.add, np.power", [*LAYOUTS, BYTES], array(1, 128, 1, dtype="float64"))
add("np.less", array(SIDE, 1), array(8 * SIDE))
add("np.where", [mask(256, 128, 128), GAPPED], BYTES, [array(dtype="float64"), GAPPED])
add("np.real, np.imag, np.absolute", COMPLEX)
add("np.astype", [*LAYOUTS, COMPLEX], ["float64", "bool"])
add("<as array>", [BLOCK, SPARSE], 2, ["float64", "float32", "complex128"])
add("<as matrix>", [SMALL_INTEGERS, INTEGERS, viewed("turned", array(SIDE, SIDE), np.transpose)])
add("<as scalar>", array())
add("np.size", CUBE, 0)
add("np.arange", ELEMENTS)
add(
    "np.ascontiguousarray",
    [*LAYOUTS, viewed("a third", array(3 * 256, 128, 128), lambda x: x[:256])],
)
add("np.reshape", LAYOUTS, 2 * ELEMENTS)
add("np.transpose", CUBE, "2,0,1")
add("np.broadcast_to", CUBE, 9, 256, 128, 128)
add("np.concatenate", [0, 2], CUBE, GAPPED)
add("np.reduce", [array(2, ELEMENTS), GAPPED, BYTES], "add", ["0", "0,1"], "float64", False)
add("np.accumulate", [*LAYOUTS, BYTES], "add", [0, 2], ["float32", "float64"])
add("np.argmax", [*LAYOUTS, array(2, ELEMENTS), READ_ONLY], [0, 1], False)
add("np.argmin", [CUBE, READ_ONLY], 2, True)
add(
    "np.matmul",
    [CUBE, GAPPED],
    [array(128, 128), viewed("gapped", array(128, 256), lambda x: x[:, ::2])],
)
add(
    "np.matmul",
    [array(2**14, 256), viewed("gapped", array(2**14, 512), lambda x: x[:, ::2])],
    array(256, 64),
)
add("np.matmul", array(64, 2**16), viewed("gapped", array(2**16, 128), lambda x: x[:, ::2]))
add("np.matmul", array(2**16, 4, 4, dtype="int64"), array(4, 16, dtype="int64"))
FEW_ROWS = array(100, 2)
POSITIONS, NARROW_POSITIONS = array(ELEMENTS, dtype="int64"), array(ELEMENTS, dtype="uint8")
add("np.view", CUBE, "s:i", 1, None, 2, 5)
add("np.take", [FEW_ROWS, LINE_OF_FLOATS], "a", [POSITIONS, NARROW_POSITIONS])
add("np.take", [CUBE, TURNED], ":a", array(200, dtype="int16"))
add("np.take", GAPPED, "aaa", *[NARROW_POSITIONS] * 3)
add("np.take", array(128, 128), "aa", array(SIDE, 1, dtype="int64"), array(SIDE, dtype="int64"))
add("np.compress", [CUBE, GAPPED], "m", [mask(256), mask(256, 128), mask(256, 128, 128)])
add("np.compress", array(ELEMENTS, 1), "m:", mask(ELEMENTS))
add("np.compress", array(1, SIDE, SIDE), ":m", mask(SIDE, SIDE))
add("np.update", LAYOUTS, [array(), array(128, 1)], "s", 1, None, None)
add("np.put", CUBE, array(), "m", [mask(256, 128), mask(256, 128, 128)])
add("np.put", [FEW_ROWS, array(100)], array(1), "a", [POSITIONS, NARROW_POSITIONS])
add("np.put", array(100), viewed("gapped", array(2 * ELEMENTS), lambda x: x[::2]), "a", POSITIONS)

# Sorting and searching in arrays
FLOATS, PAIRS = array(ELEMENTS), array(ELEMENTS, 2, dtype="int16")
LINES = [FLOATS, PAIRS, viewed("gapped", array(2 * ELEMENTS, dtype="complex64"), lambda x: x[::2])]
CLASSES = viewed("gapped", array(2 * ELEMENTS, dtype="int32", below=9), lambda x: x[::2])
QUANTILES, QUANTILE = array(3, dtype="float64", below=1), array(dtype="float64", below=1)
add("np.sort, np.argsort", LINES, 0, [True, False])
add("np.partition, np.argpartition", LINES, 0, "5,-9")
add("np.quantile", FLOATS, 0, QUANTILES, "linear", False, "float64")
add("np.quantile", PAIRS, [0, 1], QUANTILES, "linear", False, "float64")
add("np.quantile", PAIRS, [0, 1], QUANTILE, "median", True, "float64")
add("np.searchsorted", [CLASSES, FLOATS], [array(9, dtype="float64"), CLASSES], True)
EDGES = viewed("sorted", array(999, dtype="float64"), np.sort)
TABLES = [array(9, dtype="int8"), array(999, dtype="int64", below=2**40)]
add("np.isin", [INTEGERS, CLASSES, FLOATS], TABLES)
add("np.isin", array(9, dtype="int64", below=2**40), [INTEGERS, CLASSES, FLOATS])
add("np.nonzero", [*LINES, mask(128, 128, 128)])
SLICES = viewed("gapped", array(2**18, 2, 4), lambda x: x[..., ::2])
for name in ("np.unique", "np.unique_counts", "np.unique_inverse", "np.unique_all"):
    add(name, [INTEGERS, CLASSES, LINES[2], SLICES], True)
add("np.bincount", CLASSES, [None, FLOATS], [9, ELEMENTS])
add("np.ufunc.at", FLOATS, [FLOATS, CLASSES], "add", "a", CLASSES)
add("np.ufunc.at", PAIRS, None, "negative", "a", CLASSES)
add("np.histogram", [FLOATS, CLASSES], [None, FLOATS], EDGES, [True, False])
add("np.windows", FLOATS, 0, 9)
add("np.view_as", LINES, "uint8")
add("np.view_as", GAPPED, "complex64")

# Distributions
SHARES = dense(1024, 1024)
add("pnorm, qnorm, pexp, qexp", [SHARES, SPARSE])
add("pt, pchisq, qt", SHARES, 2.0)
add("qchisq", with_nan(dense(512, 512)), 2.0)
add("pf, qf", dense(512, 512), 2.0, 2.0)
add("cdf, icdf", SHARES, "exp")

# Neural networks
IMAGES, ONE_IMAGE = dense(256, 8192), dense(1, 2**20)
for images, shape in ((IMAGES, (256, 8, 32, 32)), (ONE_IMAGE, (1, 1, 1024, 1024))):
    channels = shape[1]
    filters, same = dense(channels, channels * 9), ((1, 1), (1, 1), shape)
    add("conv2d", images, filters, *same, (channels, channels, 3, 3))
    add("conv2d_backward_filter", images, images, *same, (channels, channels, 3, 3))
    add("conv2d_backward_data", filters, images, *same, (channels, channels, 3, 3))
    add("max_pool, avg_pool", images, *same, (3, 3))
    add("max_pool_backward, avg_pool_backward", images, images, *same, (3, 3))
    each = dense(channels, 1)
    add("batch_norm2d", images, *[each] * 4, "train", 1e-5, 0.9)
    add("batch_norm2d_backward", images, images, each, 1e-5, each, each)
    add("rowClassMeet", images, images)
add("bias_add, bias_multiply", [SQUARE, SPARSE], [dense(8, 1), with_nan(dense(8, 1))])
LAYER = dense(512, 1024), dense(128, 256), dense(1, 256), dense(512, 64), dense(512, 64), True
add("lstm", *LAYER)
add("lstm_backward", *LAYER, dense(512, 1024), dense(512, 64))

# Scalars, text and lists
add("+, cbind, rbind", TEXT, TEXT)
add("print", [TEXT, TEXTS, SPARSE])
add("print", "%1$s%1$s%1$s", TEXT)
add("toString", [dense(2**17, 2), dense(2, 2**17)], ELEMENTS, ELEMENTS, 3, [True, False])
add("toString", STAR, 600, 600)
add("toString", dense(100, 100), 100, 100, 3, False, "," * 2000)
add("toString", TEXTS)
add("as.scalar, as.list", TEXT)
add("as.double, as.integer, as.logical, <condition>, <number>, <widen>, assert", 1)
add("time")
add("<declared>", BLOCK, "matrix", "x")
add("nrow, ncol, length, as.matrix", BLOCK)
add("<list>", None, BLOCK, TEXT)
add("remove", MATRICES, 1)

# Frames
add("as.frame", [BLOCK, TALL, SPARSE, dense(2, 10_000), TEXT, TEXTS])
add("as.matrix", [LONG_FRAME, DIGITS, WIDE_FRAME])
add("frame", "some words " * 5, FRAME_ROWS, 2)
add("frame", "1", 2, 10_000, "FP64")
add("frame", DISTINCT, FRAME_ROWS // 4, 2)
add("toString", MIXED, FRAME_ROWS // 4)
add("<, <=, >, >=, !=", LONG_FRAME, 0.5)
add("==", [MIXED, NUMBERS], "some words " * 5)
add(">", [DIGITS, DISTINCT], 0.5)
add("is.nan, rev", [LONG_FRAME, WIDE_FRAME])
add("colnames, typeof", changed("twice", WIDE_FRAME, lambda x: make_frame(x.columns * 2, 2)))
add("replace", MIXED, "w1".ljust(40, "x"), "long " * 2000)
add("replace", frame("flags", x=lambda: [True] * ELEMENTS), True, "some words")
add("t", [changed("short", MIXED, lambda x: x[:20_000]), WIDE_FRAME])
add("cbind, rbind", LONG_FRAME, LONG_FRAME)
add("rbind", NUMBERS, DISTINCT)
add("rbind", WIDE_FRAME, WIDE_FRAME)
add("order", [MIXED, LONG_FRAME], 2, True)
add("order", [DIGITS, DISTINCT], 1)
add("removeEmpty", [MIXED, LONG_FRAME], ["rows", "cols"])
add("<index>", LONG_FRAME, 2, ELEMENTS)
add("<assign>", MIXED, "some words " * 5, 2, FRAME_ROWS, 3)
add("<assign>", LONG_FRAME, 1.0, 2, None, 1)
add("setNames", LONG_FRAME, ("a", "b"))
add("setNames", WIDE_FRAME, changed("names of", WIDE_FRAME, lambda x: text_row(x.column_names)))
add("freplicate", DISTINCT, row_of("some words " * 20))
add("detectSchema", [NUMBERS, DIGITS, DISTINCT])
add("applySchema", NUMBERS, row_of("STRING"))
add("applySchema, dropInvalidType", DIGITS, row_of("INT64"))
add("dropInvalidLength", [NUMBERS, DISTINCT], labels(1, 1, 5))
add(
    "valueSwap",
    changed("short", MIXED, lambda x: x[: FRAME_ROWS // 4]),
    row_of("INT64", "FP64", "STRING"),
)
add("map", DISTINCT, "x -> x + x")
add("map", MIXED, "x -> x + x + x + x")
add("map", DISTINCT, "x -> x", [1, 2])
add("map", changed("short", DISTINCT, lambda x: x[:500]), "(x, y) -> x + y")
for options in (
    "algo: split, out: position",
    "algo: ngram, out: count",
    "algo: split, out: hash",
    "algo: split, out: position, format_wide: true, apply_padding: true",
    "algo: split, out: position, apply_padding: true",
):
    add("tokenize", DOCUMENTS, f"{{{options}, id_cols: [1], tokenize_col: 2}}", 500)
FEW_WORDS = frame("few words", word=lambda: ["a", None] * 2**13)
META = frame("meta", word=lambda: ["long " * 20 + "·1"])
add("transformencode", MIXED, ["{dummycode: [word]}", "{recode: [x, word]}"])
add("transformencode", DISTINCT, ["{recode: [word]}", "{hash: [word], K: 9}"])
add("transformencode", NUMBERS, ["{recode: [x]}", "{bin: [{name: x, numbins: 100000}]}"])
add("transformencode", frame("flags", x=lambda: np.arange(ELEMENTS) % 2 > 0), "{dummycode: [x]}")
add("transformencode", frame("letters", x=lambda: ["a b " * 500] * 1000), "{bag_of_words: [x]}")
add("transformencode", FEW_WORDS, "{word_embedding: [word]}", dense(2, 256))
add(
    "transformencode",
    FEW_WORDS,
    f"{{recode: [word], impute: [{{name: word, method: constant, value: {'x' * 4000}}}]}}",
)
add("transformapply", DISTINCT, "{recode: [word]}", META)
add("transformdecode", labels(FRAME_ROWS, 1, 1), "{recode: [word]}", META)
add("transformcolmap, getCategoricalMask", META, "{recode: [word]}")

# Files
SHORT_MIXED = changed("short", MIXED, lambda x: x[: FRAME_ROWS // 2])
FILE_FRAME = changed("narrower", WIDE_FRAME, lambda x: x.select(range(5000)))
for file_format in FORMATS:
    path = f"data{file_format.extensions[0]}"
    # Arrow takes far longer for a column than a text format does.
    wide = dense(8, 10_000) if file_format.needs_arrow else dense(1, 2**19)
    matrices = dense(2**17, 4), wide, sparse(1024, 1024, 140_000)
    frames = (SHORT_MIXED, FILE_FRAME) * file_format.defines("write_frame")
    for value in (*matrices, *frames):
        written = Case("write", (value, path, file_format.name), {})
        kind = {"data_type": "frame"} if value in frames else {}
        CASES += [written, Case("read", (path, file_format.name), kind, written)]
for value in LAYOUTS:
    written = Case("write", (value, "data.npy", "npy"), {})
    CASES += [written, Case("read", ("data.npy", "npy"), {"data_type": AS_ARRAY}, written)]
