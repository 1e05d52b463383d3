import subprocess
import sys


def test_loading_scipy_leaves_numpy_as_it_was():
    code = """if True:
        import sys, types, numpy
        from foretell.support.lazy import sp
        assert sp.eye_array(2).sum() == 2 and "numpy.f2py" not in sys.modules
        assert isinstance(numpy.testing, types.ModuleType)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_makes_frames_without_loading_pandas(tmp_path):
    (script := tmp_path / "frame.dml").write_text("print(sum(as.matrix(as.frame(seq(1, 2)))))")
    code = f"""if True:
        import sys
        from foretell.cli import main
        sys.argv[1:] = ["run", {str(script)!r}]
        assert main() == 0 and "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
