"""What makes the GPU's kernels quick, as far as it shows without a GPU."""

import pytest

from foretell.backends.cuda.launch import expected
from foretell.backends.cuda.schedule import SECTOR_BYTES, THREADS, Kernel, sector_bytes
from foretell.backends.cuda.stages import LibraryCall
from foretell.kernels.loops.matrix_plans import array_plan
from tests.backends.cuda.kinds import KINDS, Arrays

ROWS = 1_000_000
IN_ONE_PASS = KINDS.keys() - {"too long for a total", "a large matrix"}


def calls_of(kind, rows=ROWS):
    return expected(array_plan(KINDS[kind], rows)).schedule.calls


@pytest.mark.parametrize("kind", sorted(IN_ONE_PASS))
def test_row_folds_thin_products_and_totals_take_one_pass(kind):
    (kernel,) = [x for x in calls_of(kind) if 0 in x.inputs]
    assert kernel.blocks.min() > 200
    for loops in kernel.stages:
        reads = [access for access, (array,) in enumerate(loops.sources) if array == 0]
        assert all(sector_bytes(loops, loops.lanes_are_adjacent)[reads] < SECTOR_BYTES)


@pytest.mark.parametrize("kind", ["a vector", "a small matrix"])
def test_what_only_one_kernel_reads_stays_in_shared_memory(kind):
    kernel = calls_of(kind)[0]
    assert kernel.shared
    assert {*kernel.outputs} == {*kernel.parts.values()}


@pytest.mark.parametrize("width", [3, 1000, 5000, 100_000])
@pytest.mark.parametrize("axis", ["0", "1", "0,1"])
def test_a_mean_keeps_the_card_busy_and_reads_whole_sectors(axis, width):
    build = Arrays()
    x = build.given((10**8 // width, width), "float32")
    total = build("np.reduce", x, "add", axis, "float32", False)
    mean = build("np.divide", total, build.given((), "float32"))
    kernel = expected(build.giving(mean)).schedule.calls[0]
    loops = kernel.stages[0]
    assert kernel.blocks[0] > 128
    if not loops.lanes_are_adjacent:
        assert THREADS // loops.lanes >= min(width, 32)


def test_large_products_go_to_cublas():
    assert [type(x) for x in calls_of("a large matrix")].count(LibraryCall) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_one_kernel_serves_many_heights(kind):
    sources = [{*expected(array_plan(KINDS[kind], x)).sources} for x in (5_000_011, 7_000_003)]
    assert sources[0] == sources[1]


def test_the_leading_axes_of_an_array_are_its_rows():
    build = Arrays()
    x = build.given((2, 8, 500, 512), "float32")
    scaled = build(
        "np.exp", build("np.subtract", x, build("np.reduce", x, "maximum", "3", "float32", True))
    )
    shares = build("np.divide", scaled, build("np.reduce", scaled, "add", "3", "float32", True))
    (kernel,) = expected(build.giving(shares)).schedule.calls
    assert isinstance(kernel, Kernel)
    assert (kernel.rows.tolist(), len(kernel.stages), len(kernel.shared)) == ([8000], 3, 2)
