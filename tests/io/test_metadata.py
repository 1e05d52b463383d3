import json
import os
import subprocess
import sys
import zlib

import pytest

from foretell.errors import ScriptError
from foretell.io.operators import READ, WRITE, peek
from foretell.ir.info import INTEGER, STRING, UNKNOWN, Kind, constant, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.work import Pace
from tests.io.files import format_of, operand_infos, peek_at, read, read_with_warnings, saved, write
from tests.support.operators import assert_same, matrix

TABLE = matrix([[1, 0, 2], [0, 3, 0]])


def described(path, **entries):
    saved(path.with_name(path.name + ".mtd"), json.dumps(entries))
    return path


def test_what_write_records(tmp_path):
    write(TABLE, tmp_path / "x", format="csv", sep=";", description="notes")
    checksum = zlib.crc32((tmp_path / "x").read_bytes().rstrip())
    assert json.loads((tmp_path / "x.mtd").read_text()) == {
        "data_type": "matrix",
        "value_type": "double",
        "rows": 2,
        "cols": 3,
        "nnz": 3,
        "format": "csv",
        "header": False,
        "sep": ";",
        "description": "notes",
        "author": f"foretell, for data whose start has the checksum {checksum:08x}",
    }


def test_arguments_win(tmp_path):
    path = described(saved(tmp_path / "x", "1;\n3;4\n"), format="csv", sep=",", nnz=3, rows=-1)
    assert_same(read(path, sep=";", default=9), matrix([[1, 9], [3, 4]]))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"rows": 3}, "x.csv.mtd says 3 rows, found 2"),
        ({"cols": 2}, "says 2 columns, found 3"),
        ({"rows": "many"}, "x.csv.mtd: rows must be a number"),
        ({"rows": 1e30}, "rows must be a whole number"),
        ({"format": "cvs"}, "did you mean csv"),
        ({"format": "binary"}, 'expected format "binary"'),
    ],
)
def test_contradictions(tmp_path, entries, message):
    with pytest.raises(ScriptError, match=message):
        read(described(write(TABLE, tmp_path / "x.csv"), **entries))


@pytest.mark.parametrize("nnz", [0, 99])
@pytest.mark.parametrize("name", ["x.csv", "x.mtx"])
def test_a_wrong_count_of_non_zeros_is_only_a_warning(tmp_path, name, nnz):
    path = described(write(TABLE, tmp_path / name), rows=2, cols=3, nnz=nnz)
    value, (warning,) = read_with_warnings(path)
    assert_same(value, TABLE)
    assert f"says {nnz} non-zeros, found 3" in warning


def test_file_addresses_are_paths(tmp_path):
    write(TABLE, f"file://{tmp_path}/x")
    assert_same(read(f"file:{tmp_path}/x"), TABLE)


def test_broken_json(tmp_path):
    path = saved(tmp_path / "x", "1,2\n")
    saved(tmp_path / "x.mtd", '{"format": "csv",\n}')
    assert read(path).shape == (1, 2)
    saved(tmp_path / "x.mtd", '{"format": "csv",\n rows')
    with pytest.raises(ScriptError, match=r"x.mtd, line 2: not valid JSON"):
        read(path)


def test_a_missing_file(tmp_path):
    saved(tmp_path / "train.csv", "1\n")
    assert peek_at(tmp_path / "trian.csv") == UNKNOWN
    assert format_of(tmp_path / "trian.csv") is None
    with pytest.raises(ScriptError, match=r"no such file; did you mean train.csv"):
        read(tmp_path / "trian.csv")


@pytest.mark.parametrize(
    ("content", "entries", "cols"),
    [
        ("1 1:2\n", {}, 3),
        ("1 1:2\n", {"nnz": 2, "sep": " "}, 3),
        ("1 1:2\n", {"nnz": 2}, 2),
        ("1 2:2\n", {"nnz": 2}, 3),
    ],
)
def test_whether_libsvm_cols_count_the_label(tmp_path, content, entries, cols):
    path = described(saved(tmp_path / "x", content), format="libsvm", rows=1, cols=2, **entries)
    assert read(path).shape == (1, cols)


def test_peek_needs_only_the_metadata(tmp_path):
    path = described(tmp_path / "x", format="binary", rows=10**9, cols=10**4, nnz=10**10)
    info = peek_at(path)
    assert (info.shape, info.density, info.sparse) == ((10**9, 10**4), 1e-3, True)
    assert format_of(path) == "binary"


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.mtx", "x.parquet", "x.npy.gz"])
def test_peek_reads_headers(tmp_path, name):
    path = write(TABLE, tmp_path / name)
    assert os.listdir(tmp_path) == [name]
    assert peek_at(path).shape == (2, 3)
    assert_same(read(path, format=format_of(path)), TABLE)


def test_peek_claims_no_more_than_it_knows(tmp_path):
    path = write(TABLE, tmp_path / "x.csv")
    assert peek_at(saved(tmp_path / "y.csv", "1,2\n")) == matrix_info(None, None)
    assert peek_at(write(7, tmp_path / "n")) == INTEGER
    assert peek(STRING, *operand_infos(path)[1:]) == UNKNOWN
    assert peek(*[INTEGER if x.value == 5 else x for x in operand_infos(path, rows=5)]) == UNKNOWN
    stated = peek(STRING, *operand_infos(path, data_type="frame", rows=5)[1:])
    assert (stated.kind, stated.rows) == (Kind.FRAME, Size.of(5))


def test_peek_leaves_a_pipe_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert peek_at(tmp_path / "pipe") == UNKNOWN
    assert format_of(tmp_path / "pipe") is None


def test_text_costs_more_than_its_bytes():
    value, path = matrix_info(1_000_000, 10), constant("x")
    parse = READ.cost(value, path, constant("csv"))
    spell = WRITE.cost(UNKNOWN, value, path, constant("text"))
    assert (parse.pace, parse.flops) == (Pace.PARSE, 10_000_000)
    assert (spell.pace, spell.flops) == (Pace.FORMAT, 30_000_000)
    load = READ.cost(value, path, constant("npy"))
    assert (load.pace, load.flops) == (Pace.READ, 80_000_000)


def test_small_files_load_no_more_than_they_need(tmp_path):
    program = """
import sys
from foretell.io import operators, options, reading, writing
def copy(old, new, plain=options.Options()):
    writing.write_value(reading.read_value(old, plain, print, 2), new, plain, 2)
    print(*sorted({"numpy", "pyarrow", "scipy"} & set(sys.modules)), end=";")
copy("n", "m"), copy("x.csv", "y.ijv"), copy("y.ijv", "z.csv")
"""
    write(7, tmp_path / "n")
    write(TABLE, tmp_path / "x.csv")
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert loaded == ";numpy;numpy;"
