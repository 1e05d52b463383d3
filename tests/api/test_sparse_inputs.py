"""A damaged SciPy matrix is refused wherever it enters, and an untidy one means what SciPy says."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.support.operators import as_dense

ELEMENTS = np.array(
    [[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 0], [5, 0, 0, 6], [0, 7, 0, 0], [8, 0, 0, 9]]
)
FAR = 10**9


def changed(layout, change):
    def make():
        matrix = (
            sp.bsr_array(ELEMENTS, blocksize=(2, 2)) if layout == "bsr" else sp.csr_array(ELEMENTS)
        )
        change(matrix := matrix.asformat(layout))
        return matrix

    return make


def with_entry(layout, name, at, value):
    return changed(layout, lambda x: getattr(x, name).put(at, value))


def with_array(layout, name, new):
    return changed(layout, lambda x: setattr(x, name, new(getattr(x, name))))


DAMAGED = {
    **{
        f"{layout} {fault}": make
        for layout in ("csr", "csc", "bsr")
        for fault, make in {
            "far index": with_entry(layout, "indices", 1, FAR),
            "negative index": with_entry(layout, "indices", 1, -1),
            "falling indptr": with_entry(layout, "indptr", 1, FAR),
            "indptr past the end": with_entry(layout, "indptr", -1, FAR),
            "negative indptr": with_entry(layout, "indptr", 0, -FAR),
            "short indptr": with_array(layout, "indptr", lambda x: x[:-1]),
            "short data": with_array(layout, "data", lambda x: x[:1]),
            "fractional indices": with_array(layout, "indices", lambda x: x + 0.5),
        }.items()
    },
    "csr index of its width": with_entry("csr", "indices", -1, 4),
    "bsr index of its width": with_entry("bsr", "indices", -1, 2),
    "csr with no entries": lambda: sp.csr_array(([1.0], [0], [0, FAR, 0]), shape=(2, 4)),
    "csr_matrix": lambda: sp.csr_matrix(([1.0], [FAR], [0, 1]), shape=(1, 4)),
    "coo far row": with_entry("coo", "row", 0, FAR),
    "coo negative column": with_entry("coo", "col", 0, -1),
    "coo short data": with_array("coo", "data", lambda x: x[:1]),
    "dia short data": with_array("dia", "data", lambda x: x[:1]),
    "dia repeated offset": with_array("dia", "offsets", np.zeros_like),
    "lil far column": changed("lil", lambda x: x.rows[0].__setitem__(0, FAR)),
    "lil long data": changed("lil", lambda x: x.data[0].extend([1.0] * 1000)),
    "dok far key": changed("dok", lambda x: x._dict.update({(FAR, 0): 1.0})),
}


def compiled(example):
    return ft.compile("R = X %*% t(X)", inputs={"X": example}, outputs=["R"])


ENTRANCES = {
    "asarray": lambda x: (ft.asarray(x) @ ft.asarray(x).T).compute(),
    "operand": lambda x: (ft.asarray(np.ones((2, x.shape[0]))) @ x).compute(),
    "jit": lambda x: ft.jit(lambda y: y @ y.T)(x),
    "compile": compiled,
    "run": lambda x: compiled(sp.csr_array(ELEMENTS)).run(X=x),
    "list": lambda x: ft.compile("print(length(L))", inputs={"L": [x, 1]}),
    "library": lambda x: ft.library.scale(x),
}


@pytest.mark.parametrize("entrance", ENTRANCES)
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_matrix_is_refused(damage, entrance):
    with pytest.raises(ft.UsageError, match="is not a valid sparse matrix"):
        ENTRANCES[entrance](DAMAGED[damage]())


def test_each_call_is_checked():
    matrix, total = sp.csr_array(ELEMENTS), ft.jit(lambda x: (x @ np.ones(4)).sum())
    assert [total(matrix) for _ in range(20)] == [45] * 20
    matrix.indices[0] = FAR
    with pytest.raises(
        ft.UsageError, match="index 1,000,000,000 is out of range for a length of 4"
    ):
        total(matrix)


def unsorted_since_scipy_looked():
    matrix = sp.csr_array(ELEMENTS)
    assert matrix.has_canonical_format
    matrix.indices[:2] = 2, 2
    return matrix


def strided():
    tidy = sp.csr_array(ELEMENTS)
    arrays = [np.repeat(x, 2)[::2] for x in (tidy.data, tidy.indices, tidy.indptr)]
    return sp.csr_array(tuple(arrays), shape=tidy.shape)


UNTIDY = {
    **{x: changed(x, id) for x in ("csr", "csc", "bsr", "coo", "dia", "lil", "dok")},
    "unsorted": lambda: sp.csr_array(([1.0, 2, 3], [3, 0, 1], [0, 2, 3])),
    "repeated": lambda: sp.csc_array(([1.0, 2, 3, -3], [1, 1, 0, 0], [0, 2, 4])),
    "repeated booleans": lambda: sp.csr_array(([True, True], [1, 1], [0, 2])),
    "changed in place": unsorted_since_scipy_looked,
    "strided arrays": strided,
    "mixed index types": with_array("csr", "indices", lambda x: x.astype(np.int64)),
    "no entries": lambda: sp.dok_array((3, 2)),
}


@pytest.mark.parametrize("fusion", ["never", "always"])
@pytest.mark.parametrize("case", UNTIDY)
def test_an_untidy_matrix_means_what_scipy_says_and_stays_as_it_is(case, fusion):
    matrix, before = UNTIDY[case](), UNTIDY[case]()
    text = "R = rowSums(X * X * (t(seq(1, ncol(X))) + 1))"
    actual = ft.compile(text, inputs={"X": matrix}, outputs=["R"], fusion=fusion).run()["R"]
    expected = before.toarray().astype(float) ** 2 @ np.arange(2.0, matrix.shape[1] + 2)
    np.testing.assert_array_equal(as_dense(actual).ravel(), expected)
    np.testing.assert_array_equal(getattr(matrix, "indices", 0), getattr(before, "indices", 0))


@pytest.mark.parametrize("layout", ["csr", "coo", "dok"])
def test_a_sparse_vector_is_a_column(layout):
    vector = sp.coo_array(ELEMENTS[0]).asformat(layout)
    np.testing.assert_array_equal(
        as_dense(compiled(vector).run()["R"]), np.outer(*ELEMENTS[[0, 0]])
    )


@pytest.mark.parametrize("execution", ["local", "streamed"])
@pytest.mark.parametrize("damage", [x for x in DAMAGED if x[:3] in ("csr", "csc", "coo")])
def test_a_damaged_file_is_refused(damage, execution, tmp_path):
    sp.save_npz(path := tmp_path / "x.npz", DAMAGED[damage]())
    with pytest.raises(ft.ScriptError, match=r"x\.npz"):
        ft.compile(f'print(sum(read("{path}")))', execution=execution).run()
