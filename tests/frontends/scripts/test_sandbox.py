"""Real child processes try to change a folder and to reach servers, all of the test's own."""

import os
import select
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from textwrap import dedent

import pytest

from foretell.frontends.scripts.sandbox import STDERR, missing_support

pytestmark = pytest.mark.skipif(
    bool(missing_support()) and "CI" not in os.environ, reason=str(missing_support())
)

PRELUDE = """
import ctypes, os, sys
from foretell.frontends.scripts.sandbox import confine, kernel
SCRATCH = sys.argv[1]
libc = ctypes.CDLL(None)

def fails(kind, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        return error
    raise AssertionError(f"{function} went through")
"""
KERNELS = {
    "this kernel": "",
    "first Landlock": "kernel._landlock_version = lambda: 1",  # a kernel serves older versions too
}


def state(folder):
    """The time of the last change covers owners, modes, links and extended attributes."""
    return {
        x: (x.stat().st_ctime_ns, x.is_file() and x.stat().st_size < 10**6 and x.read_bytes())
        for x in [folder, *folder.rglob("*")]
    }


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    (folder / "data" / "deep").mkdir(parents=True)
    (folder / "empty").mkdir()
    for name in ("a.txt", "b.txt", "data/c.txt", "data/deep/d.txt"):
        (folder / name).write_text(name)
    (folder / "link").symlink_to("data")
    return folder


@pytest.fixture
def guarded(work, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def run(body, before="", enforce=True, **options):
        start = f"writes = confine(SCRATCH, enforce={enforce})" * ("confine(" not in body)
        code = "\n".join([PRELUDE, dedent(before), start, dedent(body)])
        files = state(work)
        command = [sys.executable, "-c", code, scratch]
        done = subprocess.run(command, cwd=work, capture_output=True, timeout=50, **options)
        assert done.returncode == 0, done.stderr.decode() + "".join(
            x.read_text() for x in scratch.glob(STDERR)
        )
        assert state(work) == files
        return done

    return run


@pytest.mark.parametrize("version", KERNELS.values(), ids=KERNELS)
def test_writers_in_c_and_other_programs_change_nothing(guarded, version):
    body = """
    import fcntl, subprocess
    for flags in (os.O_WRONLY, os.O_RDWR, os.O_RDONLY | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC):
        assert libc.open(b"a.txt", flags) == -1
    assert libc.creat(b"new", 0o644) == libc.mkdir(b"new", 0o755) == libc.mkfifo(b"new", 0) == -1
    assert libc.unlink(b"a.txt") == libc.rmdir(b"empty") == libc.truncate(b"a.txt", 0) == -1
    assert libc.rename(b"a.txt", b"b.txt") == libc.symlink(b"a.txt", b"new") == -1
    inside = os.fsencode(SCRATCH + "/inside")
    assert libc.link(b"a.txt", inside) == libc.rename(b"a.txt", inside) == -1
    file = libc.open(b"a.txt", os.O_RDONLY)
    assert libc.open(b"/proc/self/fd/%d" % file, os.O_WRONLY) == -1
    libc.chmod(b"a.txt", 0), libc.fchmod(file, 0), libc.chown(b"a.txt", os.getuid(), -1)
    libc.utimes(b"a.txt", None), libc.futimens(file, None)
    libc.setxattr(b"a.txt", b"user.note", b"x", 1, 0)
    SET_FLAGS, NO_DUMP = 0x40086602, 0x40
    fails(OSError, fcntl.ioctl, file, SET_FLAGS, NO_DUMP.to_bytes(8, "little"))
    shell = "rm -r data; mv a.txt z; echo x >> b.txt; touch a.txt; chmod 0 b.txt; cat a.txt"
    assert subprocess.run(["sh", "-c", shell], capture_output=True).stdout == b"a.txt"
    assert subprocess.run("echo x > $TMPDIR/x && echo x > /dev/null", shell=True).returncode == 0
    """
    guarded(body, before=version)


@pytest.mark.parametrize("version", KERNELS.values(), ids=KERNELS)
def test_another_process_is_left_alone(guarded, version):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        body = f"""
        import resource, signal
        fails(PermissionError, os.kill, {other.pid}, signal.SIGTERM)
        fails(PermissionError, resource.prlimit, {other.pid}, resource.RLIMIT_NOFILE, (9, 9))
        os.kill(os.getpid(), 0)
        assert libc.shmget(0, 4096, 0o600) == -1
        """
        guarded(body, before=version)
    assert other.returncode == 0


@pytest.mark.parametrize("version", KERNELS.values(), ids=KERNELS)
def test_nothing_is_sent(guarded, version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the path of a socket must be short
    with ExitStack() as stack:
        servers, targets = [], []
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            for family, address in (
                (socket.AF_INET, ("127.0.0.1", 0)),
                (socket.AF_UNIX, kind.name),
            ):
                servers.append(server := stack.enter_context(socket.socket(family, kind)))
                server.bind(address)
                if kind == socket.SOCK_STREAM:
                    server.listen()
                where = f"../{address}" if family == socket.AF_UNIX else server.getsockname()
                targets.append((int(family), int(kind), where))
        sending = """if True:
        def send(family, kind, address):
            sender = socket.socket(family, kind)
            sender.connect(address)
            sender.send(b"x")
        """
        before = f"""
        {version}
        import asyncio, socket, subprocess
        early = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        early.connect({targets[2][2]})
        """
        body = f"""
        left, right = socket.socketpair()
        left.send(b"x")
        assert right.recv(1) == b"x" and asyncio.run(asyncio.sleep(0, 7)) == 7
        fails(PermissionError, socket.socketpair, socket.AF_UNIX, socket.SOCK_DGRAM)
        fails(OSError, early.send, b"x")
        assert not writes.tried_network
        exec({sending!r})
        for target in {targets}:
            fails(PermissionError, send, *target)
            assert libc.socket(*target[:2], 0) == -1
            code = {sending!r} + f"\\nimport socket\\nsend(*{{target}})"
            done = subprocess.run([sys.executable, "-S", "-c", code], capture_output=True)
            assert b"PermissionError" in done.stderr
        assert writes.tried_network
        """
        guarded(body, before)
        assert select.select(servers, [], [], 0)[0] == []


ORDINARY_WRITES = """
import glob, gzip, logging, pathlib, shutil, tarfile, tempfile
Path, seen = pathlib.Path, []

def note(function, *args):
    try:
        seen.append(function(*args))
    except OSError as error:
        seen.append((type(error).__name__, error.filename))

def look():
    seen.append(sorted((x, sorted(y), sorted(z)) for x, y, z in os.walk(".")))
    seen.append({x: Path(x).read_text() for x in sorted(glob.glob("**/*.txt", recursive=True))})

with open("a.txt", "a") as file:
    seen.append((file.name, file.write("+")))
with open("link/c.txt", "r+") as file:
    file.write("D")
os.makedirs("out/x/y")
Path("out/x/new.txt").write_text("new")
os.replace("out/x/new.txt", "b.txt")
os.truncate("data/deep/d.txt", 4)
os.chmod("a.txt", 0o600), os.utime("a.txt"), Path("touched").touch()
look()
for call in [(os.mkdir, "data"), (os.rmdir, "data"), (os.remove, "data"), (os.remove, "none"),
             (open, "none/x", "w"), (open, "a.txt", "x"), (open, "data", "w"), (open, "no", "r+"),
             (os.rmdir, "a.txt"), (os.rename, "none", "x"), (os.rename, "empty", "data"),
             (os.listdir, "none"), (os.chmod, "none", 0), (os.stat, ""), (os.rmdir, "empty"),
             (os.listdir, b"out"), (os.path.getsize, "a.txt"), (os.readlink, "link")]:
    note(*call)
shutil.copytree("data", "out/copy")
os.remove("data/c.txt")
os.rename("data", "out/moved")
note(os.path.exists, "link/deep")
look()
os.mkdir("data")
os.symlink("../out/moved", "data/back")
shutil.copytree("data", "with_link", symlinks=True)
os.chdir("out/moved/deep")
seen.append((os.getcwd().split("/")[-3:], os.listdir()))
os.chdir("../../x")
seen.append((os.getcwd().split("/")[-3:], Path("../../data/back/deep/d.txt").read_text()))
logging.basicConfig(filename="log.txt"), logging.error("logged")
with tempfile.NamedTemporaryFile(dir=".", delete=False) as file, tempfile.TemporaryFile(dir="."):
    file.write(b"temporary")
shutil.move(file.name, "../kept.txt")
os.chdir("../..")
with tempfile.TemporaryDirectory() as folder:
    shutil.move("out/moved", folder)
    shutil.move(folder + "/moved/deep", "returned")
with tarfile.open("all.tgz", "w:gz") as archive:
    archive.add("returned")
with tarfile.open("all.tgz") as archive:
    archive.extractall("unpacked")
shutil.rmtree("out/copy")
look()
"""


@pytest.mark.parametrize(
    ("before", "enforce"),
    [("", False), ("import shutil, tarfile, tempfile", True), (KERNELS["first Landlock"], True)],
)
def test_ordinary_writes_look_as_they_do_without_the_guard(guarded, work, before, enforce):
    guarded(ORDINARY_WRITES + "print(seen, file=sys.stderr)", before, enforce)
    command = [sys.executable, "-c", f"import os\n{ORDINARY_WRITES}\nprint(seen)"]
    plain = subprocess.run(command, cwd=work, capture_output=True, text=True, check=True)
    assert (work.parent / "scratch" / STDERR).read_text().splitlines()[-1] == plain.stdout.strip()


def test_removing_a_real_tree_and_listing_what_changed(guarded):
    guarded("""
    import shutil
    open("passing", "w").close(), os.remove("passing")
    shutil.rmtree("data")
    os.makedirs("new/folder"), open("new/folder/file", "w").write("x")
    assert open("new/folder/file").read() == "x" and not os.path.exists("data/c.txt")
    assert writes.for_reading("a.txt") == os.path.abspath("a.txt")
    assert sorted(map(os.path.relpath, writes.paths)) == [
        "data", "data/c.txt", "data/deep", "data/deep/d.txt", "new", "new/folder", "new/folder/file"
    ]
    """)


def test_libraries_write_to_the_overlay(guarded, work):
    with closing(sqlite3.connect(work / "old.db")) as database:
        database.executescript("create table t(x); insert into t values (1)")
    guarded("""
    import numpy as np, pandas as pd, pyarrow as pa, pyarrow.parquet as pq, sqlite3
    np.save("x.npy", np.arange(3)), np.savetxt("x.csv", np.arange(3)), np.arange(3).tofile("x")
    assert np.load("x.npy").sum() == np.loadtxt("x.csv").sum() == np.fromfile("x", int).sum() == 3
    pd.DataFrame({"x": [1, 2]}).to_csv("a.txt")
    assert pd.read_csv("a.txt").x.sum() == 3
    for name in ("old.db", "file:old.db?mode=rw"):
        with sqlite3.connect(name, uri=True) as database:
            database.execute("insert into t values (2)")
    assert sqlite3.connect("old.db").execute("select sum(x) from t").fetchone() == (5,)
    table = pa.table({"x": [1, 2]})
    fails(OSError, pq.write_table, table, "t.parquet")
    args, kwargs = writes.redirected((table, "t.parquet"), {"compression": "snappy"})
    pq.write_table(*args, **kwargs)
    fails(OSError, pa.OSFile, "t.parquet")
    assert pa.OSFile(*writes.redirected(("t.parquet", "r"), {})[0]).read(4) == b"PAR1"
    assert writes.redirected((1, "mean", "1.5", "s3://bucket/x.csv"), {"mode": "w"}) is None
    assert writes.redirected(args, kwargs) is None
    """)


def test_a_huge_file_is_not_copied_and_none_is_made(guarded, work):
    with open(work / "huge", "wb") as file:
        file.write(b"start")
        file.truncate(20 << 30)
    guarded("""
    assert writes.redirected(("huge", "out.bin"), {})[0][0] == "huge"
    os.rename("huge", "moved")
    assert os.path.getsize("moved") == 20 << 30
    with open("moved", "ab") as file:
        file.write(b"end")
    assert open("moved", "rb").read(5) == b"start" and os.stat("moved").st_blocks < 10_000
    assert writes.shortened == [os.path.abspath("moved")]
    fails(OSError, os.truncate, "a.txt", 20 << 30)
    """)


def test_pools_work(guarded):
    guarded("""
    import multiprocessing.pool, pathlib
    with multiprocessing.pool.ThreadPool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    pool = multiprocessing.get_context("fork").Pool(2)
    pool.apply(pathlib.Path("a.txt").write_text, ["from a worker"])
    pool.close(), pool.join()
    assert open("a.txt").read() == "from a worker"
    """)


def test_a_fork_shares_nothing_with_its_parent(guarded, work):
    (work / "cells").write_bytes(bytes([1] * 8192))
    done = guarded("""
    import mmap, numpy as np
    cells, shared = np.memmap("cells", mode="r+", offset=4096), mmap.mmap(-1, 4096)
    shared[:3] = b"old"
    log, reader, both = open("../log", "w"), open("a.txt", "rb", 0), open("b.txt", "r+b", 0)
    log.write("once"), reader.read(2)
    sys.stdout = open(1, "w")
    print("once")
    result, kept = os.pipe()
    if not (child := os.fork()):
        confine(SCRATCH, keep=[kept])
        assert cells.sum() == 4096 and shared[:3] == b"old" and reader.read() == b"txt"
        cells[:], shared[:3] = 7, b"new"
        cells.flush(), log.write("child"), log.flush(), both.write(b"B"), both.seek(0)
        assert both.read() == b"B.txt"
        np.savetxt("x.csv", cells[:2])
        assert np.loadtxt("x.csv").sum() == 14
        print("child")
        os.write(kept, b"done")
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0 and os.read(result, 9) == b"done"
    assert cells.sum() == 4096 and shared[:3] == b"old" and reader.read() == b"txt"
    log.close()
    """)
    assert done.stdout == b"once\n"
    assert (work.parent / "log").read_text() == "once"


def test_a_pipe_as_input_reads_as_empty(guarded):
    guarded("assert sys.stdin.read() == '' and 'numpy' not in sys.modules", input=b"text")


def test_a_file_as_input_keeps_its_offset(guarded, work):
    with open(work / "a.txt", "rb", buffering=0) as file:
        guarded("assert sys.stdin.read() == 'a.txt'", stdin=file)
        assert file.tell() == 0


def test_a_process_with_threads_is_refused(guarded):
    guarded("""
    import threading
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    assert "threads" in str(fails(OSError, lambda: confine(SCRATCH)))
    """)
