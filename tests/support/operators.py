"""Runs one operator, and checks everything that its definition promises."""

import math
from functools import reduce

import numpy as np
import scipy.sparse as sp

from foretell import catalog
from foretell.blocked.thunks import stacked
from foretell.errors import ScriptError
from foretell.ir.info import UNKNOWN
from foretell.ops.operator import Effect
from foretell.ops.parameters import REQUIRED
from foretell.ops.values import describe, is_dense, is_frame, is_matrix, is_scalar, is_sparse
from foretell.runtime.verification import contradiction
from foretell.settings import Settings


class RecordingContext:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.printed = []
        self.warnings = []

    def print(self, text):
        self.printed.append(text)

    def warn(self, text):
        self.warnings.append(text)


def matrix(rows):
    return np.array(rows, dtype=np.float64, ndmin=2)


def csr(rows):
    return sp.csr_array(matrix(rows))


def as_dense(value):
    return value.toarray() if is_sparse(value) else value


def assert_same(actual, expected, tolerance=1e-12):
    """Equal in type, shape and, to rounding, value; whatever the storage."""
    actual, expected = as_dense(actual), as_dense(expected)
    assert type(actual) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    elif is_dense(expected) or type(expected) is float:
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        assert actual == expected


def run(name, *operands, context=None, **named):
    """The operator's result, once its rule, cost and partition rule have been held against it."""
    operator = catalog.operator(name)
    operands = [*operands]
    for parameter in operator.parameters[len(operands) :]:
        value = named.pop(parameter.name, parameter.default)
        assert value is not REQUIRED, parameter.name
        operands.append(value)
    assert not named
    before = [x.copy() if is_matrix(x) else None for x in operands]
    kernel = operator.bind(context or RecordingContext())
    infos = [describe(x) for x in operands]
    with np.errstate(all="ignore"):
        try:
            result = kernel(*operands)
        except ScriptError:
            raise
        except Exception:
            operator.infer(infos)  # words the error of a self-checking kernel
            raise
        _check_rule(operator, infos, result)
        if operator.effect is Effect.NONE:
            _check_partition(operator, kernel, operands, infos, result)
    for copy, operand in zip(before, operands, strict=True):
        if is_sparse(copy):
            for part in ("data", "indices", "indptr"):
                np.testing.assert_array_equal(getattr(operand, part), getattr(copy, part))
        elif copy is not None:
            assert_same(operand, copy, 0)
    return result


def run_in_both_formats(name, *operands, **named):
    """The result for dense operands, which CSR operands must give too."""

    def sparse(value):
        return csr(value) if is_dense(value) else value

    expected = run(name, *operands, **named)
    actual = run(name, *map(sparse, operands), **{k: sparse(v) for k, v in named.items()})
    assert_same(actual, expected, 1e-10)
    return expected


def _check_rule(operator, infos, result):
    """It must hold however little is known of the operands."""
    views = [infos, [x if x.is_absent else UNKNOWN for x in infos]]
    views += [
        [*infos[:at], UNKNOWN, *infos[at + 1 :]] for at, x in enumerate(infos) if not x.is_absent
    ]
    for view in views:
        inferred = operator.infer(view)
        assert contradiction(inferred, result) is None, contradiction(inferred, result)
        admitted = operator.admit(view)
        if all(x.is_bounded for x in [inferred, *admitted]):
            work = operator.cost(inferred, *admitted)
            assert all(math.isfinite(x) and x >= 0 for x in (work.flops, work.bytes, work.scratch))


def run_block(partition, kernel, rows, total_rows, operands):
    """The result for one block of rows, given the whole operands."""
    pairs = zip(operands, partition.split, strict=True)
    block = [operand[rows.start : rows.stop] if split else operand for operand, split in pairs]
    if partition.block_kernel is None:
        return kernel(*block)
    return partition.block_kernel(rows, total_rows, *block)


def _check_partition(operator, kernel, operands, infos, result):
    admitted = operator.admit(infos)
    partition = operator.partition(*admitted)
    if partition is None:
        return
    heights = [x.shape[0] for x, split in zip(operands, partition.split, strict=True) if split]
    total = heights[0] if heights else result.shape[0]
    if total < 2:
        return
    operands = [
        x.value if is_scalar(v) and x.value is not None else v
        for x, v in zip(admitted, operands, strict=True)
    ]
    blocks = [range(total // 3 + 1), range(total // 3 + 1, total)]
    parts = [run_block(partition, kernel, rows, total, operands) for rows in blocks]
    (combine,) = partition.combine
    if is_frame(result):
        assert combine == "rbind"
        joined = stacked(*parts)
        assert joined.schema == result.schema
        assert repr(joined.to_pydict()) == repr(result.to_pydict())  # so that NaN equals NaN
        return
    if combine == "rbind":
        if is_sparse(result) and result.shape[0] * result.shape[1] > 10**8:
            assert (sp.vstack(parts) != result).nnz == 0  # too large to compare as dense
            return
        joined = np.vstack([as_dense(part) for part in parts])
    else:
        joined = reduce(catalog.operator(combine).bind(RecordingContext()), parts)
    assert_same(joined, result, 1e-10)
