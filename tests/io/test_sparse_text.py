"""LIBSVM and Matrix Market as other programs write them."""

import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from foretell.errors import ScriptError
from foretell.io.costs import BYTES_FOR_A_CHARACTER
from foretell.io.text.fields import split_words
from foretell.ops.storage import dense
from tests.io.blocks import assert_reads_alike, on_disk
from tests.io.files import read, saved


@pytest.mark.parametrize("name", ["x.libsvm", "x.txt"])
@pytest.mark.parametrize(
    "options", [{}, {"zero_based": False}, {"query_id": np.arange(30) // 4, "comment": "a: 1"}]
)
def test_libsvm_from_scikit_learn(tmp_path, name, options):
    elements = np.arange(120.0).reshape(30, 4) % 7
    elements[:-1, 0] = 0  # only the last block shows where the indexes start
    dump_svmlight_file(elements[:, :-1], elements[:, -1], str(path := tmp_path / name), **options)
    np.testing.assert_equal(dense(read(path)), elements)
    np.testing.assert_equal(dense(read(path, cols=3)), elements)
    assert_reads_alike(on_disk(), path)


def test_where_libsvm_indexes_start_can_be_stated(tmp_path):
    path = saved(tmp_path / "x.svm", "7 1:5\n")
    np.testing.assert_equal(read(path), [[5, 7]])
    np.testing.assert_equal(read(path, zero_based=True), [[0, 5, 7]])
    with pytest.raises(ScriptError, match="line 1: expected a feature number from 1 up"):
        read(saved(path, "7 0:5 2:1\n"), zero_based=False)
    with pytest.raises(ScriptError, match="says 2 features, found indexes from 0 to 2"):
        read(path, cols=2)


@pytest.mark.parametrize("options", [{}, {"format": "mm"}])
@pytest.mark.parametrize(
    "banner",
    [
        "%MatrixMarket matrix coordinate real general",
        "\n  %% Matrix Market matrix coordinate real general % by hand",
        "%%MatrixMarket matrix coordinate real",
        "%%matrixmarket coordinate general float",
    ],
)
def test_loose_banners(tmp_path, banner, options):
    path = saved(tmp_path / "x", f"{banner}\n2 2 1\n2 1 2.5\n")
    np.testing.assert_equal(dense(read(path, **options)), [[0, 0], [2.5, 0]])


@pytest.mark.parametrize("words", ["complex general", "real symetric", "real general symmetric"])
def test_a_banner_is_not_guessed_at(tmp_path, words):
    with pytest.raises(ScriptError, match="line 1: expected %%MatrixMarket"):
        read(saved(tmp_path / "x", f"%%MatrixMarket matrix coordinate {words}\n2 2 1\n2 1 2\n"))


def test_fortran_exponents(tmp_path, either_size):
    values = {"1.5D+02": 150, "-2.d-1": -0.2, "0.25-100": 0.25e-100, "1.5E 02": 150, "3e1": 30}
    text = "%%MatrixMarket matrix array real general\n5 1\n" + "\n".join(values)
    assert read(saved(tmp_path / "x.mtx", text))[:, 0].tolist() == [*values.values()]


def test_short_numbers_take_no_more_to_parse_than_was_claimed():
    text = b"12 34 1\n" * 2**15
    tracemalloc.start()
    try:
        numbers = split_words(text).numbers(with_arrow=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_equal(numbers, np.tile([12, 34, 1], 2**15))
    assert peak <= BYTES_FOR_A_CHARACTER * len(text)
