"""As a library, foretell leaves the state of the process alone, and needs no more stack for it."""

import csv
import json
import signal
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

import foretell as ft
from foretell.support.silencing import ignoring_warnings
from tests.support.scripts import FUSED, printed, printed_with

# It looks at the state on every 50th call of a function, and on each call of one in `contextlib`.
WATCHED_CALLS = """
import contextvars, gc, itertools, logging, os, signal, sys, threading, warnings
# What libraries set as they load is their own affair.
import numpy as np, pyarrow, scipy.linalg, scipy.sparse, scipy.special, threadpoolctl

def filters_in_force():
    kinds = UserWarning, RuntimeWarning, DeprecationWarning, SyntaxWarning
    return [x for x in warnings.filters if any(issubclass(kind, x[2]) for kind in kinds)]

def state():
    return {
        "recursion limit": sys.getrecursionlimit(),
        "streams": (sys.stdin, sys.stdout, sys.stderr),
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, sys.gettrace()),
        "imports": (sys.path[:], sys.meta_path[:]),
        "threads": (sys.getswitchinterval(), threading.stack_size()),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "signals": [signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM)],
        "environment": dict(os.environ._data),
        "folder": os.getcwd(),
        "logging": (logging.root.level, logging.root.handlers[:]),
        "warnings": in_host(filters_in_force),
        "NumPy's errors": in_host(np.geterr),
    }

def watch(frame, event, argument):
    if event == "call" and (next(calls) % 50 == 0 or "contextlib" in frame.f_code.co_filename):
        changed.update(name for name, value in state().items() if value != before[name])

def smooth(x):
    for _ in range(3):
        x = np.tanh(x) + x.mean()
    return x

in_host = contextvars.copy_context().run
before, changed, calls, seed = state(), set(), itertools.count(), np.random.get_state()[1]
filters = warnings.filters[:]
sys.setprofile(watch)
import foretell as ft
X = np.ones((40, 3))
np.save("X.npy", X)
program = ft.compile("print(sum(read('X.npy') / 0))", fusion="always", threads=1)
program.run()
str(program.explain())
ft.jit(smooth, settings=ft.Settings(fusion="always"))(X)
smooth(ft.asarray(X)).compute()
sys.setprofile(None)
assert not changed and state() == before, changed
assert warnings.filters == filters and np.geterr() == before["NumPy's errors"]
assert (np.random.get_state()[1] == seed).all()
"""


def test_the_state_is_the_same_before_during_and_after_calls(tmp_path):
    (tmp_path / "host.py").write_text(WATCHED_CALLS)
    ran = subprocess.run([sys.executable, "host.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.stdout, ran.returncode) == ("Infinity\n", 0), ran.stderr


def test_reading_a_long_field_leaves_the_csv_modules_limit(tmp_path):
    limit = csv.field_size_limit()
    (path := tmp_path / "notes.csv").write_text(f'note,size\n"{"a, " * limit}",1\nshort,2\n')
    assert printed(f"print(nrow(read('{path}', data_type='frame', header=TRUE)))") == ["2"]
    assert csv.field_size_limit() == limit


def test_only_the_thread_that_asks_has_its_warnings_ignored():
    other = threading.Thread(target=warnings.warn, args=["from the host"])
    with warnings.catch_warnings(record=True, action="always") as seen, ignoring_warnings():
        warnings.warn("from foretell", stacklevel=1)
        other.start()
        other.join()
    assert [str(x.message) for x in seen] == ["from the host"]


def test_a_deep_script_is_run_and_explained():
    depth = 300  # which takes several times the usual limit of 1,000 frames
    arms = "".join(f"if (x < {i}) y = {i} else " for i in range(depth))
    script = f"x = sum(X)\n{arms}y = -1\nprint(y)"
    program = ft.compile(script, inputs={"X": np.full((1, 1), depth - 2.0)}, outputs=["y"])
    assert program.run() == {"y": depth - 1}
    plan = program.explain()
    assert all([str(plan), plan.to_dot(), plan.to_html(), str(program.explain("runtime"))])


def test_a_long_chain_in_a_loop_is_compiled():
    terms = " + ".join(["X"] * 1024)
    script = f"X = seq(1, 3)\nfor (i in 1:5) X = ({terms}) / 512\nprint(sum(X))"
    assert printed_with(FUSED, script) == ["192.0"]


COUNT_DOWN = """
f = function(int n) return (int r) {
  if (n == 0) { %s; r = 0 } else { r = f(n - 1); r = r + 1 }
}
print(f(2000))
"""


def test_an_error_comes_back_from_a_deep_recursion():
    assert printed(COUNT_DOWN % "print(n)") == ["0", "2000"]
    with pytest.raises(ft.ScriptError, match="at the bottom") as caught:
        ft.compile(COUNT_DOWN % "stop('at the bottom')").run()
    assert len(caught.value.calls) == 2001


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_ends_a_deep_recursion(monkeypatch):
    class Interrupting:
        def write(self, text):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    program = ft.compile(COUNT_DOWN % "print(1); while (time() != 0) n = 0", fusion="never")
    monkeypatch.setattr(sys, "stdout", Interrupting())
    with pytest.raises(KeyboardInterrupt):
        program.run()
    for _ in range(6000):
        files = [x.f_code.co_filename for x in sys._current_frames().values()]
        if not any("foretell block" in x or "executor" in x for x in files):
            return
        threading.Event().wait(0.01)
    pytest.fail("the script still runs")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands a parent's peak on")
def test_the_measured_peak_is_not_that_of_the_parent(tmp_path):
    (tmp_path / "s.dml").write_text("print(1)")
    parent = """if True:
        import os, sys
        large = b"x" * 300_000_000
        os.execv(sys.executable, [sys.executable, "-m", "foretell", *sys.argv[1:]])"""
    command = [sys.executable, "-c", parent, "explain", "s.dml", "--analyze", "--format", "json"]
    plan = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert plan["actual"]["peak_bytes"] < 200e6
