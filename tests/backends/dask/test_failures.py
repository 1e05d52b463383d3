"""What goes wrong with real processes gives the right answer, or a clear error."""

import os
import signal
import socket
import sys
import threading
import time
from subprocess import DEVNULL, PIPE
from types import SimpleNamespace

import dask.config
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from distributed.versions import VersionMismatchWarning

import foretell as ft
from foretell.backends.blocks.dask.access import connect
from foretell.blocked.store import GATHER, Capacity
from foretell.blocked.thunks import Call
from tests.support.processes import foretell
from tests.support.scripts import REFERENCE, printed_with

SUM = "print(sum(seq(1, 100)))"
ROUNDS = """
X = X + rand(rows=nrow(X), cols=ncol(X), seed=1)
for (i in 1:4) {
  X = sqrt(X + colMeans(X) + i)
  print(sum(X))
}"""
WORKER = """
import asyncio, os, sys
{before}
from distributed import Worker
HOST = "127.0.0.1"
async def main():
    worker = await Worker(sys.argv[1], nthreads=1, host=HOST, dashboard_address=HOST + ":0")
    await worker.finished()
asyncio.run(main())
"""
SCHEDULER = """
import asyncio
{before}
from distributed import Scheduler
async def main():
    scheduler = await Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0")
    print(scheduler.address, flush=True)
    await scheduler.finished()
asyncio.run(main())
"""


def run_on(cluster, text=SUM):
    return printed_with(ft.Settings(execution="distributed", cluster=cluster), text)


@pytest.fixture
def empty():
    """A client of a scheduler that has no workers yet."""
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**options) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
    ):
        yield client


@pytest.fixture
def hire(empty, spawn):
    def start(before="", **options):
        code, count = WORKER.format(before=before), len(empty.nthreads())
        worker = spawn("-c", code, empty.scheduler.address, stderr=DEVNULL, **options)
        empty.wait_for_workers(count + 1, timeout=60)
        return worker

    return start


def test_a_killed_worker_leaves_the_answer_right(cluster, monkeypatch):
    elements, lines = np.random.default_rng(0).random((4000, 20)), []
    options = {"execution": "distributed", "cluster": cluster, "block_rows": 500}
    with Client(cluster, set_as_default=False) as client:

        def write(line):
            lines.append(line)
            if len(lines) == 2:  # the worker with most has the only copies of its blocks
                held = client.has_what()
                victim = max(held, key=lambda x: len(held[x]))
                assert held[victim]
                os.kill(client.run(os.getpid)[victim], signal.SIGKILL)

        monkeypatch.setattr("sys.stdout", SimpleNamespace(write=write, flush=lambda: None))
        ft.compile(ROUNDS, inputs={"X": elements}, **options).run(X=elements)
        client.wait_for_workers(2, timeout=60)  # it is replaced
    ft.compile(ROUNDS, inputs={"X": elements}, settings=REFERENCE).run(X=elements)
    assert list(map(float, lines[:4])) == pytest.approx(list(map(float, lines[4:])), rel=1e-12)


def test_no_workers_from_the_start_or_in_the_end(empty, hire):
    with pytest.raises(ft.ScriptError, match="has no workers"):
        run_on(empty)
    hire()
    assert run_on(empty) == ["5050.0"]
    store = connect(SimpleNamespace(settings=ft.Settings(cluster=empty)), Capacity(1e8, 1e7))
    with pytest.raises(ft.ScriptError, match="has no workers"):
        store.run([Call(os._exit, 1)], [GATHER])


def test_a_worker_of_another_version_that_joins_later(empty, hire, tmp_path):
    first = hire()
    store = connect(SimpleNamespace(settings=ft.Settings(cluster=empty)), Capacity(1e8, 1e7))
    (tmp_path / "foretell-0.0.1.dist-info").mkdir()
    (tmp_path / "foretell-0.0.1.dist-info/METADATA").write_text("Name: foretell\nVersion: 0.0.1\n")
    hire(f"sys.path.insert(0, {str(tmp_path)!r})")
    first.kill()
    with pytest.raises(ft.ScriptError, match=r"worker at .* has foretell 0\.0\.1; install"):
        store.run([Call(tuple, [1])], [GATHER])


def pretending(package, version):
    """Code that makes a node report another version."""
    return f"""
import distributed.versions as versions
real = versions.get_package_info
versions.get_package_info = lambda names: real(names) | {{{package!r}: {version!r}}}
"""


OTHER_VERSIONS = [
    ("python", "3.99.1.final.0", f"Python 3.99, .* Python 3.{sys.version_info.minor};"),
    ("dask", "2020.1.0", f"Dask 2020.1.0, .* Dask {dask.__version__};"),
    ("distributed", "2020.1.0", f"distributed 2020.1.0, .* distributed {dask.__version__};"),
]


@pytest.mark.parametrize(("package", "version", "message"), OTHER_VERSIONS)
def test_a_worker_with_another_python_or_dask_gets_no_code(package, version, message, empty, hire):
    dies_of_code = "import distributed; distributed.Worker.run = lambda *_, **__: os._exit(1)"
    worker = hire(pretending(package, version) + dies_of_code)
    with pytest.raises(ft.ScriptError, match=f"the worker at .* has {message}"):
        run_on(empty)
    assert worker.poll() is None


def test_another_patch_release_of_python_is_accepted(empty, hire):
    hire(pretending("python", f"3.{sys.version_info.minor}.99.final.0"))
    assert run_on(empty) == ["5050.0"]


def test_a_worker_with_another_dask_that_joins_later_and_never_answers(empty, hire):
    first = hire()
    store = connect(SimpleNamespace(settings=ft.Settings(cluster=empty)), Capacity(1e8, 1e7))
    hire(pretending("dask", "2020.1.0"))
    first.kill()
    with pytest.raises(ft.ScriptError, match=r"the worker at .* has Dask 2020\.1\.0"):
        store.run([Call(time.sleep, 1000)], [GATHER])


@pytest.mark.parametrize(("package", "version", "message"), OTHER_VERSIONS)
def test_a_scheduler_with_another_python_or_dask(package, version, message, spawn):
    code = SCHEDULER.format(before=pretending(package, version))
    address = spawn("-c", code, stdout=PIPE, stderr=DEVNULL).stdout.readline().strip()
    with pytest.raises(ft.ScriptError, match=f"the scheduler at {address} has {message}"):
        run_on(address)
    with (
        pytest.warns(VersionMismatchWarning),
        Client(address, set_as_default=False) as client,
        pytest.raises(ft.ScriptError, match=f"the scheduler at {address} has {message}"),
    ):
        run_on(client)


def test_a_worker_without_foretell(empty, hire):
    hire("sys.path[:] = [x for x in sys.path if not os.path.isdir(x + '/foretell')]")
    with pytest.raises(ft.ScriptError, match=r"worker at .* does not have foretell"):
        run_on(empty)


@pytest.mark.parametrize("listens", [False, True])
@pytest.mark.slow
def test_a_scheduler_that_cannot_be_reached(tmp_path, listens):
    (script := tmp_path / "job.dml").write_text(SUM)
    environment = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if listens:  # as a dashboard's port does
            deaf.listen()
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = foretell("run", script, "--cluster", address, env=environment)
    assert (done.status, done.printed) == (1, [])
    (line,) = done.errors.splitlines()
    assert f"cannot reach a Dask scheduler at {address}" in line


def test_a_failed_connection_leaves_no_thread():
    before = set(threading.enumerate())
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ft.ScriptError, match="cannot reach"):
            run_on(f"127.0.0.1:{deaf.getsockname()[1]}")
    assert [x for x in set(threading.enumerate()) - before if "IO loop" in x.name] == []


def test_dask_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ft.ScriptError, match=r"pip install 'foretell\[distributed\]'"):
        run_on("local")


def test_a_full_disk_is_named_and_nothing_is_left(tmp_path):
    import resource

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, 2**24))

    script, scratch = tmp_path / "job.dml", tmp_path / "scratch"
    script.write_text("X = rand(rows=400000, cols=100, seed=1)" + ROUNDS)
    scratch.mkdir()
    flags = ["--exec", "distributed", "--workers", 1, "--memory", "400MB"]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    done = foretell("run", script, *flags, env=environment, preexec_fn=limit_files)
    assert done.status == 1
    assert f"error: cannot write temporary data to {scratch}" in done.errors
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
@pytest.mark.slow
def test_nothing_outlives_the_driver(how, spawn, tmp_path):
    script, scratch = tmp_path / "job.dml", tmp_path / "scratch"
    script.write_text("X = seq(1, 99)\nwhile (TRUE) { X = sqrt(X)\nprint(sum(X)) }")
    scratch.mkdir()
    command = ["-u", "-m", "foretell", "run", script, "--exec", "distributed", "--workers", 1]
    driver = spawn(*command, env={"TMPDIR": str(scratch)}, stdout=PIPE, stderr=PIPE)
    assert driver.stdout.readline()
    children = psutil.Process(driver.pid).children(recursive=True)
    assert len(children) == 2
    assert {y.laddr.ip for x in children for y in x.net_connections()} == {"127.0.0.1"}
    driver.send_signal(how)
    assert "Traceback" not in driver.communicate(timeout=120)[1]
    assert driver.returncode == (130 if how == signal.SIGINT else -how)
    deadline = time.monotonic() + 30 * (how == signal.SIGKILL)
    while any(map(is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, children))
    assert not list(scratch.iterdir())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
