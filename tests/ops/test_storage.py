import subprocess
import sys


def test_the_command_loads_no_package_that_it_does_not_need(tmp_path):
    text = "print(sum(as.matrix(as.frame(seq(1, 2)))))\nprint(sum(t(diag(seq(1, 999)))[2:9, ] > 3))"
    (script := tmp_path / "frame.dml").write_text(text)
    code = f"""if True:
        import sys, types, numpy
        from foretell.cli import main
        sys.argv[1:] = ["run", {str(script)!r}, "--no-optimize"]
        assert main() == 0 and "scipy.sparse" in sys.modules
        assert not {{"pandas", "numpy.f2py"}} & sys.modules.keys()
        assert isinstance(numpy.testing, types.ModuleType)"""
    subprocess.run([sys.executable, "-c", code], check=True)
