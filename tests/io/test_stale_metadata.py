"""Data and its `.mtd` belong together, also after another writer has been at them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import foretell as ft
from foretell.errors import ScriptError
from foretell.lineage import files
from tests.io.files import read, saved, write

TABLE = np.array([[1.0, 0], [0, 2]])

WRITER = """
import os, sys, time, numpy
from foretell.io.options import Options
from foretell.io.writing import write_value
def replace(*names, real=os.replace):
    real(*names)
    time.sleep(0.002 * os.urandom(1)[0] / 128)
os.replace = replace
number = int(sys.argv[1])
for path in sys.stdin:
    write_value(numpy.full((2, 2), float(number)), path.strip(), Options(header=number == 1), 1)
    print(flush=True)
"""


@pytest.mark.parametrize(
    ("value", "name", "options", "other"),
    [
        (TABLE, "x.csv", {"header": True}, "5,5\n6,0\n0,7\n"),
        (TABLE, "x.csv", {"sparse": True}, "3,\n,4\n"),
        (TABLE, "x.ijv", {}, "1 1 5\n1 2 6\n"),
        (pa.table({"town": ["Leeds"]}), "x.csv", {"header": True}, "York\nBath\n"),
    ],
)
def test_metadata_of_other_contents_is_refused(tmp_path, value, name, options, other):
    path = saved(write(value, tmp_path / name, **options), other)
    with pytest.raises(ScriptError, match=rf"{name}\.mtd was written for other contents; delete"):
        read(path)


def test_other_line_ends_are_the_same_contents(tmp_path):
    path = write(elements := np.arange(3000.0).reshape(-1, 2), tmp_path / "x.csv", header=True)
    np.testing.assert_equal(read(saved(path, path.read_bytes().replace(b"\n", b"\r\n"))), elements)


def test_a_header_of_numbers_is_not_taken_on_the_word_of_another_program(tmp_path):
    saved(tmp_path / "x.csv.mtd", json.dumps({"header": True, "rows": 1, "cols": 2}))
    path = saved(tmp_path / "x.csv", "5,5\n6,6\n")
    with pytest.raises(ScriptError, match=r'x.csv.mtd says that it has a header, .* is "5,5"'):
        read(path)
    np.testing.assert_equal(read(path, header=True), [[6, 6]])


def test_elements_that_a_sparse_file_lacks_do_not_become_zeros(tmp_path):
    saved(tmp_path / "x.ijv.mtd", json.dumps({"rows": 2, "cols": 2, "nnz": 2}))
    with pytest.raises(ScriptError, match="says 2 non-zeros, found 1"):
        read(saved(tmp_path / "x.ijv", "1 1 5\n"))


def test_two_processes_leave_the_data_and_the_metadata_of_one(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command, path = [sys.executable, "-c", WRITER], tmp_path / "x.csv"
    with (
        subprocess.Popen([*command, "1"], **pipes) as first,
        subprocess.Popen([*command, "2"], **pipes) as second,
    ):
        for _ in range(40):
            for writer in (first, second):
                print(path, file=writer.stdin)
            assert [x.stdout.readline() for x in (first, second)] == ["\n", "\n"]
            assert read(path).tolist() in ([[1, 1], [1, 1]], [[2, 2], [2, 2]])
    assert sorted(x.name for x in tmp_path.iterdir()) == ["x.csv", "x.csv.mtd"]


def test_a_trace_is_not_left_beside_the_result_of_another_writer(tmp_path, monkeypatch):
    def save_late(path, trace, real=files.save_beside):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write, TABLE, path).result()
        real(path, trace)

    monkeypatch.setattr(files, "save_beside", save_late)
    ft.compile(f'write(seq(1, 3), "{tmp_path}/x.csv")', lineage=True).run()
    np.testing.assert_equal(read(tmp_path / "x.csv"), TABLE)
    assert not (tmp_path / "x.csv.lineage").exists()
