import numpy as np
import pytest

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ops.matrices.random_elements import RandomElements
from foretell.ops.values import is_sparse
from tests.support.operators import RecordingContext, as_dense, assert_same, run
from tests.support.threads import on_threads


def test_the_stream_does_not_change():
    def last_elements(**options):
        return as_dense(run("rand", 300, 1000, seed=7, **options))[-1, -3:].tolist()

    assert last_elements() == [0.05986902512407177, 0.2608733349261796, 0.10671148070160374]
    assert last_elements(pdf="normal") == pytest.approx(
        [0.326643516586579, -0.29532114914083346, 0.3109862352662076], rel=1e-14
    )
    assert last_elements(pdf="poisson", **{"lambda": 20}) == [19.0, 18.0, 13.0]
    assert np.flatnonzero(run("rand", 1, 30, sparsity=0.2, seed=7)).tolist() == [0, 7, 10, 11, 24]
    assert run("sample", 100, 4, False, 7).ravel().tolist() == [41.0, 99.0, 100.0, 89.0]


@pytest.mark.parametrize(
    ("options", "mean", "variance"),
    [
        ({"min": -1, "max": 5}, 2, 3),
        ({"min": 3, "max": 3}, 3, 0),
        ({"pdf": "Normal", "min": 50}, 0, 1),
        ({"pdf": "poisson", "lambda": 2.5}, 2.5, 2.5),
        ({"min": 1, "sparsity": 0.5}, 0.5, 0.25),
        ({"min": 1, "sparsity": 0.1}, 0.1, 0.09),
        ({"sparsity": 0}, 0, 0),
    ],
)
def test_moments(options, mean, variance):
    elements = as_dense(run("rand", 700, 400, seed=1, **options))
    assert elements.mean() == pytest.approx(mean, abs=0.01)
    assert elements.var() == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("pdf", ["uniform", "normal", "poisson"])
@pytest.mark.parametrize("sparsity", [1, 0.6, 0.1])
def test_blocks_threads_and_formats_agree(pdf, sparsity):
    elements = RandomElements(0, 1, sparsity, pdf, 3, 1)
    with on_threads(3):
        whole = elements.dense(range(1100), 1000)
    for rows in (range(1), range(65, 66), range(600, 700)):
        assert_same(elements.dense(rows, 1000), whole[rows.start : rows.stop], 0)
        if sparsity < 1:
            assert_same(elements.sparse(rows, 1000), whole[rows.start : rows.stop], 0)


@pytest.mark.parametrize(("side", "sparsity"), [(10**6, 1e-6), (10**5, 1e-300)])
def test_a_huge_sparse_matrix_costs_only_its_entries(side, sparsity):
    kernel = catalog.operator("rand").bind(RecordingContext())
    result = kernel(side, side, 0, 1, sparsity, "uniform", 1, 1)
    assert is_sparse(result)
    assert result.nnz == pytest.approx(side**2 * sparsity, rel=0.01)


def test_seeds():
    assert run("<seed>", 5) == 5
    assert len({run("<seed>", -1), run("<seed>", -1), run("<seed>")}) == 3
    assert (run("rand", 2, 2, seed=1) != run("rand", 2, 2, seed=-2)).all()
    assert run("rand", 0, 2).shape == (0, 2)


def test_sample():
    assert sorted(run("sample", 8, 8, False, 1).ravel()) == [*range(1, 9)]
    assert set(run("sample", 3, 200, True, 1).ravel()) == {1, 2, 3}
    assert len(set(run("sample", 10**12, 50, False, 1).ravel())) == 50
    assert run("sample", 0, 0).shape == (0, 1)


def test_the_third_argument_of_sample_is_read_by_its_type():
    assert (run("<sample replace>", True), run("<sample seed>", True)) == (True, -1)
    assert (run("<sample replace>", 1), run("<sample seed>", 1)) == (False, 1)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (("rand", -1, 1), {}, "0 or more"),
        (("rand", 1e10, 1e10), {}, "addressed"),
        (("rand",), {"sparsity": 1.5}, "sparsity"),
        (("rand",), {"pdf": "gamma"}, "pdf"),
        (("rand",), {"pdf": "poisson", "lambda": 0}, "lambda"),
        (("sample", 3, 4), {}, "replacement"),
        (("sample", 0, 1, True), {}, "range"),
    ],
)
def test_refusals(call, options, message):
    with pytest.raises(ScriptError, match=message):
        run(*call, **options)
