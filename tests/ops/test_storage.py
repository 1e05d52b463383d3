import subprocess
import sys


def test_loading_scipy_leaves_numpy_as_it_was():
    code = """if True:
        import sys, types, numpy
        from foretell.support.lazy import sp
        assert sp.eye_array(2).sum() == 2 and "numpy.f2py" not in sys.modules
        assert isinstance(numpy.testing, types.ModuleType)"""
    subprocess.run([sys.executable, "-c", code], check=True)
