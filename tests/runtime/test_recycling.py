"""The memory of large arrays that have died serves later results of the same run."""

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import foretell as ft
from foretell.backends.cpu.allocator import allocator
from foretell.runtime.resources import resident_bytes

STENCIL = """for (i in 1:4) {
  A[2:1499, ] = (A[1:1498, ] + A[3:1500, ]) / 2
  B = cbind(A, A * i)
  if (i == last) stop("enough")
}"""


@pytest.fixture
def recycling():
    allocator().start()
    yield
    allocator().stop()


@pytest.mark.usefixtures("recycling")
def test_a_block_serves_the_next_array_of_its_size_but_no_zeros():
    np.full(5_000_000, 7.0)
    assert np.empty(5_000_000)[-1] == 7
    assert not np.zeros(5_000_000).any()


@pytest.mark.usefixtures("recycling")
@pytest.mark.parametrize("pieces", [1, 2000])
def test_what_is_kept_never_adds_to_the_peak(pieces):
    large = np.ones(10_000_000)
    peak = resident_bytes()
    del large
    later = [np.ones(9_000_000 // pieces) for _ in range(pieces)]
    assert resident_bytes() <= peak
    assert len(later) == pieces


@pytest.mark.usefixtures("recycling")
def test_no_two_living_arrays_share_memory():
    random, living = np.random.default_rng(0), {}
    for step in range(1500):
        slot = random.integers(40)
        length = random.choice([9, 2**22, 2**22 + 1], p=[0.1, 0.89, 0.01])
        if slot in living:
            number, array = living.pop(slot)
            assert array[0] == number
        elif step % 400 < 300:
            living[slot] = step, np.empty(length)
            living[slot][1][0] = step


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_leaves_the_usual_allocator_behind(fails):
    given = {"A": np.random.default_rng(0).random((1500, 1500)), "last": 3 * fails}

    def result(**settings):
        options = {"outputs": ["B"], "settings": ft.Settings(**settings)}
        return ft.compile(STENCIL, inputs=given, **options).run(**given)["B"]

    if fails:
        with pytest.raises(ft.ScriptError, match="enough"):
            result(fusion="always", verify=True)
    else:
        fused = result(fusion="always", verify=True)
        assert get_handler_name(fused if fused.base is None else fused.base) == "foretell"
        np.testing.assert_allclose(fused, result(optimize=False))
    assert get_handler_name() == "default_allocator"
