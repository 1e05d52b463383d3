import subprocess
import sys

import numpy as np

from foretell.ir.info import matrix_info
from foretell.ops.storage import prefers_sparse, stays_sparse


def test_a_format_chosen_from_measured_numpy_numbers_is_a_bool_that_reports_can_write():
    density = np.float64(0.001)
    assert prefers_sparse(10_000, 10_000, density * 10**8) is True
    assert stays_sparse(density) is True
    assert matrix_info(10_000, 10_000, density=density, sparse=density < 0.1).sparse is True


def test_loading_scipy_leaves_numpy_as_it_was():
    code = """if True:
        import sys, types, numpy
        from foretell.support.lazy import sp
        assert sp.eye_array(2).sum() == 2 and "numpy.f2py" not in sys.modules
        assert isinstance(numpy.testing, types.ModuleType)"""
    subprocess.run([sys.executable, "-c", code], check=True)
