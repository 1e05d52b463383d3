"""`.npy` files of any rank and dtype, whole and in blocks."""

import gzip
import io
import json

import numpy as np
import pytest

import foretell as ft
from foretell.ir.info import DTYPE_BYTES
from tests.frontends.arrays.test_generated_types import some_array
from tests.support.processes import python

SHAPES = [(), (5,), (5, 3), (5, 2, 3), (0, 2, 2), (3, 0), (4, 1, 2, 2)]
STREAMED = ft.Settings(execution="streamed", block_rows=2, verify=True)


def saved(array, path):
    np.save(content := io.BytesIO(), array)
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(content.getvalue()))
    return path


def loaded(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        return np.load(stream)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPE_BYTES)
@pytest.mark.parametrize("settings", [ft.Settings(verify=True), STREAMED], ids=["whole", "blocks"])
def test_a_file_keeps_its_shape_and_dtype(tmp_path, dtype, settings):
    random = np.random.default_rng([*dtype.encode()])
    for shape in SHAPES:
        elements, ending = some_array(random, shape, dtype), random.choice([".npy", ".npy.gz"])
        stored = elements.astype(elements.dtype.newbyteorder(random.choice(["<", ">"])))
        lazy = ft.read(saved(stored, tmp_path / f"in{ending}"))
        assert (lazy.shape, lazy.dtype) == (shape, elements.dtype)
        ft.write(lazy, out := tmp_path / f"out{ending}", settings=settings)
        np.testing.assert_array_equal(loaded(out), elements, strict=True)
        np.testing.assert_array_equal(lazy.compute(settings=settings), elements, strict=True)


@pytest.mark.parametrize("order", "CF")
def test_workers_read_and_write_an_array(tmp_path, cluster, order):
    elements = (np.arange(42).reshape(7, 2, 3) + 2**60).copy(order)
    settings = ft.Settings(execution="distributed", cluster=cluster, block_rows=2)
    ft.write(
        ft.read(saved(elements, tmp_path / "x.npy")) + 1, tmp_path / "y.npy", settings=settings
    )
    np.testing.assert_array_equal(loaded(tmp_path / "y.npy"), elements + 1, strict=True)


def test_a_file_can_be_replaced_by_its_own_result(tmp_path):
    path = saved(elements := np.arange(24, dtype="f4").reshape(6, 2, 2), tmp_path / "x.npy")
    ft.write(ft.read(path)[::-1] * 2, path, settings=STREAMED)
    np.testing.assert_array_equal(loaded(path), elements[::-1] * 2, strict=True)


def header_only(path, shape, descr="<f4"):
    with path.open("wb") as stream:
        header = {"descr": descr, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
    return path


def test_the_header_alone_is_explained(tmp_path):
    total = ft.read(header_only(tmp_path / "x.npy", (10**5, 100, 100))).max((1, 2))
    assert 4e9 < total.explain(memory="20GB").peak_bytes < 4.5e9
    assert total.explain(memory="500MB").peak_bytes < 5e8
    with pytest.raises(ft.ScriptError, match="promises 100,000 x 100 x 100 elements"):
        total.compute(memory="500MB")


@pytest.mark.parametrize(
    ("shape", "descr", "message"),
    [
        ((2,), "|O", "expected an array of numbers"),
        ((2,), "<U3", "expected an array of numbers"),
        ((2,), "<M8[s]", "expected an array of numbers"),
        ((2, -1, 2), "<f4", "damaged"),
        ((0, 2**62, 4), "<f4", "damaged"),
        ((1,) * 65, "<f4", "damaged"),
    ],
)
def test_other_contents_are_refused(tmp_path, shape, descr, message):
    with pytest.raises(ft.ScriptError, match=message):
        ft.read(header_only(tmp_path / "x.npy", shape, descr))


@pytest.mark.parametrize("array", [np.ones((2, 2, 2)), np.ones(3, complex)])
def test_other_formats_refuse_what_is_no_matrix(tmp_path, array):
    with pytest.raises(ft.UnsupportedError, match=r'"csv" holds only real numbers .* \.npy'):
        ft.write(array, tmp_path / "x.csv")
    assert not [*tmp_path.iterdir()]


def test_dml_reads_a_matrix(tmp_path):
    def run(array):
        path = saved(array, tmp_path / "x.npy")
        return ft.compile("X = read($X)", args={"X": path}, outputs="X").run()["X"]

    np.testing.assert_array_equal(run(np.arange(3, dtype="u1")), [[0.0], [1.0], [2.0]], strict=True)
    with pytest.raises(ft.ScriptError, match="up to two dimensions"):
        run(np.ones((2, 2, 2)))
    (tmp_path / "x.npy.mtd").write_text(json.dumps({"data_type": "<array>"}))
    with pytest.raises(ft.ScriptError, match="data_type must be"):
        run(np.ones(2))


def test_stated_sizes_are_held_against_an_array(tmp_path):
    ft.write(np.ones((4, 2, 3), "i2"), path := tmp_path / "x.npy", description="ones")
    assert ft.read(path).sum().compute() == 24
    with pytest.raises(ft.ScriptError, match="says 5 rows, found 4"):
        ft.read(path, rows=5).compute()


LARGER_THAN_THE_BUDGET = """
import numpy as np, foretell as ft
settings = ft.Settings(memory="150MB")
x = ft.read("x.npy")
ft.write((x.astype(np.float32) + 2).transpose(0, 2, 1)[::-1], "y.npy", settings=settings)
y = ft.read("y.npy")
flat = y.reshape(-1, 100)
for result in ft.compute(y.max(), y.sum((1, 2)).argmax(), (flat.T @ flat)[0, 1], settings=settings):
    print(result)
try:
    y.compute(settings=settings)
except ft.ScriptError as error:
    print(int("use write() to put it in a file" in str(error)))
"""


@pytest.mark.slow
def test_files_larger_than_the_budget(tmp_path):
    elements = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.uint8, (10_000, 100, 100))
    elements[7, 50, 3] = 9
    elements.flush()
    done = python("-c", LARGER_THAN_THE_BUDGET, cwd=tmp_path)
    (tmp_path / "y.npy").unlink(missing_ok=True)
    assert done.numbers == [11, 9992, 4e6, 1]
    assert done.peak_bytes <= 150e6
