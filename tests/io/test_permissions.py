"""A new file has no more readers than the one that it replaces or describes, and is on the disk."""

import errno
import os
import stat
import struct
from pathlib import Path

import numpy as np
import pytest

import foretell as ft
from foretell.cost.machine import Machine
from foretell.cost.profiles import save_profile
from foretell.io.formats import csv
from tests.support.processes import foretell

ACL = "system.posix_acl_access"
ANOTHER_GROUP = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file any group")


@pytest.fixture(autouse=True)
def _usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def write(path="out", value="X", **settings):
    text = f'X = rand(rows=9, cols=2, seed=1)\nwrite({value}, "{path}", format="csv")'
    ft.compile(text, lineage=True, **settings).run()


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def modes(path="out"):
    return [mode(path + ending) for ending in ("", ".mtd", ".lineage")]


def earlier(path="out", permissions=0o600):
    Path(path).touch()
    os.chmod(path, permissions)


@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_new_files_follow_the_umask(umask, expected):
    os.umask(umask)
    write()
    assert modes() == [expected] * 3


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o604])
@pytest.mark.parametrize("value", ["X", "sum(X)", "as.frame(X)"])
def test_a_trace_and_metadata_follow_their_result(value, permissions):
    write(value=value)
    os.chmod("out", permissions)
    write(value=value)
    assert modes() == [permissions] * 3


@pytest.mark.parametrize("execution", ["streamed", "distributed"])
def test_so_do_those_of_a_write_in_blocks(execution, cluster):
    earlier()
    write(execution=execution, cluster=cluster, block_rows=2)
    assert modes() == [0o600] * 3


def test_private_metadata_stays_private():
    write()
    os.chmod("out.mtd", 0o600)
    write()
    assert modes() == [0o644, 0o600, 0o644]


@pytest.mark.parametrize(
    ("first", "private", "second", "expected"),
    [
        ("X", "out", "list(X, 1)", 0o700),
        ("list(X, 1)", "out", "list(X, 1)", 0o700),
        ("list(X, 1)", "out", "X", 0o600),
        ("list(X, 1)", "out/0_null", "list(X, 1)", 0o700),
        ("list(list(X))", "out/0_null/0_null", "X", 0o600),
    ],
)
def test_a_folder_is_as_private_as_anything_in_it(first, private, second, expected):
    write(value=first)
    os.chmod(private, mode(private) & 0o700)
    write(value=second)
    assert modes() == [expected, 0o600, 0o600]


def test_a_public_list_stays_public():
    for _ in range(2):
        write(value="list(X, 1)")
        assert modes() == [0o755, 0o644, 0o644]


def test_a_link_into_a_private_folder():
    os.mkdir("private", 0o700)
    os.mkdir("private/data")
    os.symlink("private/data/x", "out")
    write()
    assert modes() == [0o644, 0o600, 0o600]


@pytest.mark.parametrize("array", [np.arange(3), np.ones((2, 2))])
def test_the_trace_of_a_python_array(array):
    earlier("x.npy")
    ft.write(ft.asarray(array) + 1, "x.npy", settings=ft.Settings(lineage=True))
    assert (mode("x.npy"), mode("x.npy.lineage")) == (0o600, 0o600)


def test_a_replay_onto_its_own_result():
    write("out.csv")
    os.chmod("out.csv", 0o600)
    assert foretell("lineage", "replay", "out.csv", "-o", "out.csv").status == 0
    assert modes("out.csv") == [0o600] * 3


def test_a_draft_lies_in_a_private_folder(monkeypatch):
    def write_matrix(matrix, sink, real=csv.write_matrix):
        seen.append(mode(os.path.dirname(sink.stream.name)))
        return real(matrix, sink)

    seen = []
    monkeypatch.setattr(csv, "write_matrix", write_matrix)
    write()
    assert seen == [0o700]


@as_root
def test_the_group_is_kept():
    earlier(permissions=0o640)
    os.chown("out", -1, ANOTHER_GROUP)
    write()
    assert modes() == [0o640] * 3
    assert {os.stat(x).st_gid for x in os.listdir()} == {ANOTHER_GROUP}


@as_root
@pytest.mark.parametrize(("before", "after"), [(0o640, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_a_group_that_cannot_be_kept_passes_nothing_to_another(before, after, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    earlier(permissions=before)
    os.chown("out", -1, ANOTHER_GROUP)
    monkeypatch.setattr(os, "chown", refuse)
    write()
    assert modes() == [after] * 3


def share_with_one_user(path, attribute):
    """The owner may do anything, user 4321 may read, and the group and the others nothing."""
    nobody = 2**32 - 1
    entries = [(1, 7, nobody), (2, 5, 4321), (4, 0, nobody), (16, 5, nobody), (32, 0, nobody)]
    try:
        os.setxattr(path, attribute, struct.pack("<I" + "HHI" * 5, 2, *sum(entries, ())))
    except (AttributeError, OSError):
        pytest.skip("needs access control lists")


def test_an_access_control_list_is_kept():
    earlier()
    share_with_one_user("out", ACL)
    os.chmod("out", 0o640)
    before = os.getxattr("out", ACL)
    write()
    assert [os.getxattr(x, ACL) for x in os.listdir()] == [before] * 3


def test_a_folders_default_list_adds_no_reader_to_an_earlier_file():
    earlier(permissions=0o640)
    share_with_one_user(".", "system.posix_acl_default")
    write()
    assert [ACL in os.listxattr(x) for x in os.listdir()] == [False] * 3
    for _ in range(2):
        write("shared", "list(X)")
        assert modes("shared") == [0o750, 0o640, 0o640]


WRITERS = {
    "matrix": write,
    "list": lambda: write(value="list(X, list(1))"),
    "npy": lambda: ft.write(ft.asarray(np.arange(3)), "out", format="npy"),
    "report": lambda: ft.compile("print(1)").explain().save("out", format="json"),
    "profile": lambda: save_profile(Machine(threads=1), "out"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_replacement_is_private_and_on_the_disk_before_it_is_renamed(writer, monkeypatch):
    def fsync(file, real=os.fsync):
        flushed.add(os.fstat(file if type(file) is int else file.fileno()).st_ino)
        real(file)

    def replace(source, target, real=os.replace):
        if os.path.basename(target) in ("out", "out.mtd"):
            assert {x.stat().st_ino for x in (Path(source), *Path(source).rglob("*"))} <= flushed
            assert mode(source) & 0o077 == mode(os.path.dirname(source)) & 0o077 == 0
            flushed.discard(os.stat(".").st_ino)
            renamed.append(os.path.basename(target))
        real(source, target)

    flushed, renamed = set(), []
    earlier()
    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(os, "replace", replace)
    WRITERS[writer]()
    assert "out" in renamed
    assert os.stat(".").st_ino in flushed
