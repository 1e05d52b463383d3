"""Each way of the kernel for running totals gives NumPy's."""

import numpy as np
import pytest

from foretell.ops.core.reductions import SCAN
from foretell.ops.values import ArrayValue


@pytest.mark.parametrize("shape", [(40_000,), (9000, 5), (150, 300), (3, 50, 300), (70, 60, 9)])
@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        *[(x, "float32") for x in ("add", "subtract", "maximum")],
        *[("add", x) for x in ("int8", "bool", "float16", "complex64")],
        ("multiply", "uint16"),
        ("less", "bool"),
    ],
)
def test_along_each_axis(shape, function, dtype):
    elements = np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)
    for x in (elements, elements.T, elements[::2]):
        for axis in range(x.ndim):
            expected = getattr(np, function).accumulate(x, axis, dtype)
            for kernel, given in ((SCAN.kernel, x), (SCAN.in_place, x.copy("K"))):
                actual = kernel(ArrayValue(given), function, axis, dtype).array
                np.testing.assert_array_equal(actual, expected, strict=True)
                assert actual.flags.c_contiguous or not x.flags.c_contiguous
