import linecache
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from textwrap import dedent

import numpy as np
import psutil
import pytest

import foretell as ft
from foretell.forecast.external import Place
from foretell.frontends.scripts.command import Command
from foretell.frontends.scripts.measuring import measure_call, measure_command

MB = 1 << 20


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="job.py"):
    with open(name, "w") as file:
        file.write(dedent(text).lstrip())


def measure(text, threads=None):
    write(text)
    return measure_command(Command("job.py"), threads)


def by_code(measured):
    return {x.code: x for x in measured.lines.values()}


def plain(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_calls_and_iterations_are_exact():
    write("def half(n):\n    return n // 2\n", "helper.py")
    measured = measure("""
        from helper import half
        for i in range(4):
            n = 2 ** i
            while n > 1:
                n = half(n)
                if n == 2:
                    continue
                last = n
            try:
                a = i
                b = 1 / (i % 2)
                c = b
            except ZeroDivisionError:
                d = 0
        else:
            for x in []: never = 1
        if not i:
            never = 2
    """)
    job, helper = os.path.abspath("job.py"), os.path.abspath("helper.py")
    calls = {x.line: line.calls for x, line in measured.lines.items() if x.file == job}
    assert [calls.get(x, 0) for x in range(1, 19)] == [
        *(1, 1, 4, 4, 6, 6, 2, 4),
        *(4, 4, 4, 2, 0, 2, 0, 1, 1, 0),
    ]
    assert measured.lines[Place(helper, 2)][:2] == ("return n // 2", 6)
    assert measured.iterations == {Place(job, 2): 4, Place(job, 4): 1.5, Place(job, 16): 0}
    assert measured.failure is None
    assert all(0 < x.peak_bytes <= measured.peak_bytes for x in measured.lines.values())


def test_time_lands_on_the_line_that_spends_it():
    """Sleeping takes at least its time on any machine."""
    write("import time\n", "helper.py")
    measured = measure("""
        import functools, time
        class Slow:
            __add__ = staticmethod(time.sleep)
        def quick():
            return 0.1
        def looks_at_locals():
            return len(locals()) + 0.1
        def items():
            yield 0.1
            time.sleep(0.1)
        a = Slow() + 0.1
        time.sleep(quick())
        time.sleep(looks_at_locals())
        __import__("helper").time.sleep(0.1)
        list(map(time.sleep, items()))
        for _ in map(time.sleep, [0, 0.1]):
            continue
    """)
    seconds = {place.line: x.seconds for place, x in measured.lines.items()}
    assert min(seconds[x] for x in range(10, 17)) > 0.05
    assert sum(x.seconds for x in measured.lines.values()) <= measured.seconds


def test_peaks_are_those_of_each_line_and_temporaries_are_still_reused():
    measured = measure("""
        import numpy as np
        before = 1
        total = (np.ones(100 << 17) * 2 + 1).sum()
        between = 1
        total = np.ones(50 << 17).sum()
    """)
    _, before, large, _, small = (x.peak_bytes for x in measured.lines.values())
    assert 95 * MB < large - before < 120 * MB
    assert 20 * MB < small - before < 70 * MB
    assert measured.peak_bytes == pytest.approx(large, abs=2 * MB)


def test_a_script_without_numpy_gets_none_and_has_its_threads(capfd):
    measured = measure(
        "import os, sys\nprint('numpy' in sys.modules, os.getenv('OMP_NUM_THREADS'))", 3
    )
    assert capfd.readouterr() == ("", "False 3\n")
    assert measured.peak_bytes < 40 * MB


def test_a_script_behaves_as_it_would(capfd):
    write('''
        """The module."""
        from __future__ import annotations
        import asyncio, contextlib, dataclasses, enum, inspect, multiprocessing, sys, threading

        class Colour(enum.Enum):
            """The class."""
            RED = 1
            BLUE = 2

        @dataclasses.dataclass
        class Point:
            x: Unknown = 0
            def __del__(self):
                print("gone at exit")

        def square(x):
            """The function."""
            return x * x

        def only_words():
            """Nothing else."""

        def names(a, b=2):
            c = 3
            return locals()

        def echo():
            global total
            total = (yield) + (yield 1)
            try:
                yield from [x for x in (yield total)]
            finally:
                print("closed")

        async def count():
            for i in range(2):
                yield await asyncio.sleep(0, i)

        async def collect():
            return [x async for x in count()]

        if __name__ == "__main__":
            print(__doc__, Colour.__doc__, square.__doc__, only_words.__doc__, list(Colour))
            print(names(1), inspect.signature(square), sys.argv, asyncio.run(collect()))
            talk, point = echo(), Point()
            print(next(talk), talk.send(2), talk.send(3), talk.send("ab"), talk.close())
            match point:
                case Point(x=0):
                    print([x for x in globals() if not x.startswith("__")])
            with contextlib.suppress(KeyError):
                {}[0]
                print("never")
            thread = threading.Thread(target=square, args=[2])
            thread.start(), thread.join()
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, range(3)))
            sys.exit(0)
    ''')
    measured = measure_command(Command("job.py", ["-x", "a b"]), None)
    assert measured.failure is None
    assert capfd.readouterr().err == plain("job.py", "-x", "a b").stdout
    assert by_code(measured)["return x * x"].calls == 1


def test_code_at_pythons_limit_of_nesting_still_runs(capfd):
    loops = "".join(f"{' ' * x}for _ in [1]:\n" for x in range(20))
    assert measure(f"{loops}{' ' * 20}print('deep')").failure is None
    assert capfd.readouterr().err == "deep\n"


def test_jit_sees_the_function_as_it_was_written(capfd):
    write("def double(x):\n    y = x * 2\n    return y\n", "helper.py")
    write("""
        import numpy as np, foretell as ft
        from helper import double
        @ft.jit
        def step(x):
            for _ in range(3):
                if x.sum() > 0:
                    x = double(x) + 1
            return x
        x = np.ones(100_000)
        print(step(x).sum(), step.explain(x))
    """)
    assert measure_command(Command("job.py"), None).failure is None
    assert capfd.readouterr().err == plain("job.py").stdout


def test_numba_still_compiles(capfd):
    if not find_spec("numba"):
        pytest.skip("Numba is not installed")
    measured = measure("""
        import numba
        def double(x):
            return 2 * x
        double = numba.njit(double)
        @numba.njit
        def twice(x):
            return double(double(x))
        print(twice(3))
    """)
    assert (measured.failure, capfd.readouterr().err) == (None, "12\n")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("def f(x):\n    y = 1 / x\n    return y\nfor x in (1, 0):\n    f(x)\n", 2),
        ("try:\n    import none\nexcept ImportError as e:\n    raise KeyError(1) from e\n", 4),
        ("def g():\n    x = yield 1\ni = g()\nnext(i)\ni.throw(ValueError('x'))\n", 2),
        ("x = 1\ny = (\n", 2),
        ("x = 1\nreturn x\n", 2),
    ],
)
def test_an_error_has_pythons_own_traceback(text, line):
    failure = measure(text).failure
    assert failure.is_scripts_error
    assert failure.place == Place(os.path.abspath("job.py"), line)
    assert failure.traceback == plain("job.py").stderr


@pytest.mark.parametrize(
    ("ending", "words"),
    [("os.kill(os.getpid(), 9)", "killed"), ("os._exit(3)", "3"), ("sys.exit(4)", "4")],
)
def test_an_abrupt_end_gives_what_ran(ending, words):
    measured = measure(
        f"import os, sys\nfor i in range(5):\n    if i == 2:\n        {ending}\nx = 1"
    )
    assert words in measured.failure.reason
    assert measured.failure.place.line == 4
    assert [x.calls for x in measured.lines.values()] == [1, 1, 3, 1]


def test_a_module_reads_our_input_and_ctrl_c_leaves_nothing():
    write("""
        import os, subprocess, time
        worker = subprocess.Popen(["sleep", "60"])
        try:
            print(input(), os.getpid(), worker.pid, flush=True)
            time.sleep(60)
        finally:
            open("cleaned", "w").close()
    """)
    code = f"from {Command.__module__} import *; from {measure_command.__module__} import *\n"
    code += "measure_command(Command('job', is_module=True), None)"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **pipes) as parent:
        print("hello", file=parent.stdin, flush=True)
        word, *ids = parent.stderr.readline().split()
        family = [psutil.Process(int(x)) for x in ids]
        parent.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in parent.communicate(timeout=30)[1]  # all have closed the pipe
    assert word == "hello"
    assert os.path.exists("cleaned")
    assert not family[0].is_running()


def element(text, name):
    text = dedent(text).lstrip()
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    namespace = {"ft": ft, "np": np}
    exec(compile(text, name, "exec"), namespace)
    return namespace


def test_a_call_is_measured_and_its_arguments_stay():
    text = """
        class Model:
            def bump(self, x):
                x += 1
        @ft.jit
        def total(x):
            return x.sum()
        def run(x, y, trips):
            for _ in range(trips):
                Model().bump(x), Model().bump(y)
            assert total(x) == 30
    """
    run = element(text, "<cell 1>")["run"]
    x, y, code = np.zeros(10), np.memmap("cells", float, "w+", shape=10), run.__code__
    measured = measure_call(run, (x, y), {"trips": 3})
    assert measured.failure is None
    assert measured.lines[Place("<cell 1>", 3)][:2] == ("x += 1", 6)
    assert measured.iterations == {Place("<cell 1>", 8): 3}
    assert (x.sum(), y.sum(), run.__code__) == (0, 0, code)
    failure = measure_call(run, (x, y, 1), {}).failure
    assert (failure.place, failure.reason) == (Place("<cell 1>", 10), "AssertionError")


def test_a_calls_peak_is_this_process_and_what_the_call_adds():
    function = element("def f():\n    return np.ones(100 << 17).sum()", "<cell 3>")["f"]
    before = psutil.Process().memory_info().rss
    measured = measure_call(function, (), {})
    assert 90 * MB < measured.peak_bytes - before < 120 * MB
    assert measured.lines[Place("<cell 3>", 2)].peak_bytes > before + 50 * MB


def test_a_call_runs_its_own_code_and_not_an_edited_source():
    function = element("def f():\n    assert 1", "<cell 2>")["f"]
    element("def f():\n    assert 0", "<cell 2>")
    assert measure_call(function, (), {}).failure is None
