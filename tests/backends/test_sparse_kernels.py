import numpy as np
import pytest
import scipy.sparse as sp

from foretell.backends.cpu import kernel_source
from foretell.backends.cpu.sparse import launch
from foretell.backends.reference import evaluate
from foretell.errors import InternalError
from foretell.ir.info import UNKNOWN
from foretell.kernels.sparse_chunks import chunk_count
from foretell.runtime.instructions import instructions_of
from foretell.runtime.verification import contradiction
from tests.backends.plans import prepare
from tests.support.operators import RecordingContext, as_dense
from tests.support.scripts import FUSED, compiled
from tests.support.sparse_programs import operands, with_long_indices

WIDE = """
E = (X > -0.5) * X * exp(U %*% H / 8 - Y)
a = E
b = E %*% V - U
c = t(U) %*% E
d = sum(E * E)
e = rowSums(E)
"""
NARROW = """
E = abs(X * c)
a = 1 / (1 + exp(E %*% v)) - r
b = t(X) %*% a
c = colSums(X * r)
d = max(a)
e = mean(exp(X))
"""


def planned(text, inputs, outputs="abcde"):
    """The script's one CPlan, and the names of its operands."""
    (step,) = instructions_of(compiled(text, list(outputs), FUSED, **inputs).plan)
    return step.fusion.cplan, [operand.name for operand in step.operands]


def example(rows=70, columns=45, width=5, density=0.15):
    values = operands(np.random.default_rng(rows + width), rows, columns, width, density)
    return values | {"v": values["V"][:, :1].copy()}


def assert_agrees(cplan, values, vector_width=None, threads=1):
    actual = prepare(cplan, vector_width, threads)(*values)
    for found, wanted in zip(actual, evaluate(cplan, values, RecordingContext()), strict=True):
        assert contradiction(UNKNOWN, found) is None
        np.testing.assert_allclose(as_dense(found), as_dense(wanted), 1e-10, 1e-10, strict=True)
    return actual


@pytest.fixture
def no_fallback(monkeypatch):
    monkeypatch.delattr(launch, "evaluate")


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize("vector_width", [2, 4, 8])
@pytest.mark.parametrize(("text", "width"), [(NARROW, 1), (WIDE, 7), (WIDE, 64), (WIDE, 75)])
def test_each_vector_width(text, width, vector_width):
    inputs = example(width=width)
    cplan, names = planned(text, inputs)
    assert_agrees(cplan, [inputs[name] for name in names], vector_width)


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize("text", [NARROW, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("rows", "columns", "density"), [(2, 20_000, 0.35), (900, 3, 0.1), (9, 9, 0), (5, 4, 9)]
)
def test_long_short_empty_and_full_rows_with_either_type_of_index(text, rows, columns, density):
    cplan, names = planned(text, example())
    inputs = example(rows, columns, density=density)
    for driver in (inputs["X"], with_long_indices(inputs["X"])):
        assert_agrees(cplan, [(inputs | {"X": driver})[name] for name in names])


@pytest.mark.usefixtures("no_fallback")
@pytest.mark.parametrize("text", [NARROW, WIDE], ids=["narrow", "wide"])
def test_the_number_of_threads_does_not_change_a_bit(text):
    cplan, names = planned(text, example())
    inputs = example(4000, 300, density=0.2)
    assert chunk_count(cplan, 4000, 300, inputs["X"].nnz) > 2
    one, two = (assert_agrees(cplan, [inputs[x] for x in names], threads=n) for n in (1, 2))
    for first, second in zip(one, two, strict=True):
        np.testing.assert_array_equal(as_dense(first), as_dense(second))


@pytest.mark.parametrize("text", [NARROW, WIDE], ids=["narrow", "wide"])
def test_any_operand_may_come_in_the_other_format(text):
    inputs = example()
    cplan, names = planned(text, inputs)
    for name in names:
        other = as_dense if sp.issparse(inputs[name]) else sp.csr_array
        assert_agrees(cplan, [other(inputs[x]) if x == name else inputs[x] for x in names])


@pytest.mark.parametrize(("rows", "columns"), [(0, 5), (5, 0)])
def test_a_matrix_without_elements(rows, columns):
    cplan, names = planned(WIDE, example())
    inputs = example(rows, columns)
    assert_agrees(cplan, [inputs[name] for name in names])


def test_operands_of_another_shape_are_refused():
    inputs = example()
    cplan, names = planned(WIDE, inputs)
    for name in names:
        with pytest.raises(InternalError, match="a kernel needs"):
            prepare(cplan)(*[inputs[x][:-1] if x == name else inputs[x] for x in names])


def test_a_plan_with_the_wrong_widths_is_refused():
    cplan, _ = planned(WIDE, example())
    assert "sparse kernel" in kernel_source(cplan)
    for at, node in enumerate(cplan.nodes):
        nodes = (*cplan.nodes[:at], node._replace(width=node.width + 1), *cplan.nodes[at + 1 :])
        with pytest.raises(InternalError):
            prepare(cplan._replace(nodes=nodes))
