import gzip
import json
import random
import re

import numpy as np
import pytest

from foretell.errors import ScriptError
from foretell.io.formats.csv import elements, first_lines
from foretell.io.text import fields
from foretell.ops.values import is_dense, is_sparse
from tests.io.files import read, read_with_warnings, saved, write
from tests.support.operators import assert_same, matrix

pytestmark = pytest.mark.usefixtures("either_size")

CLEAN = "1.5,-2,3000\n4,5.25,6\n"
TABLE = matrix([[1.5, -2, 3000], [4, 5.25, 6]])
NAN = np.nan


@pytest.fixture
def file(tmp_path):
    return lambda content: saved(tmp_path / "data.csv", content)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n"),
        "\n" + CLEAN,
        *[CLEAN.replace(",", sep) for sep in [";", "\t", "|", " ", "   ", ", ", " ; "]],
        CLEAN.encode("utf-8-sig"),
        '1.5,-2,"3,000"\n4,5.25,6\n',
        gzip.compress(CLEAN.encode(), mtime=0),
        '"1.5","-2","3000"\n"4", "5.25",6\n',
        "sep=:\n" + CLEAN.replace(",", ":"),
        "+1.5,\N{MINUS SIGN}2,3E+3\n4.,.525e1,006\n",
    ],
)
def test_forms_that_need_no_guess(file, content):
    assert_same(read(file(content)), TABLE, 0)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("a,b,c\n" + CLEAN, "took line 1 as a header"),
        ('"a\nb",c,"d, e"\n' + CLEAN, "as a header"),
        ("größe,b,c\n".encode("cp1252") + CLEAN.encode(), "took line 1"),
        ("Sales, by year\n\na,b,c\ncm,kg,s\n" + CLEAN, "took lines 1 to 4"),
        ("Sales,,\n,,\n" + CLEAN, "took line 1"),
        ("1.5,-2,3000\n# checked\n4,5.25,6\n", "line 2: lines that start with #"),
        ("1,5;-2;3000\n4;5,25;6\n", "decimal comma"),
        ('"1,5",-2,3000\n4,"5,25",6\n', "decimal comma"),
        ("1,5;-2;3.000\n4;5,25;6\n", "decimal comma"),
        ("1,5;-2;3 000\n4;5,25;6\n", "decimal comma"),
        (",a,b,c\n0,1.5,-2,3000\n1,4,5.25,6\n", "row labels"),
        (",0,1,2\n7,1.5,-2,3000\n3,4,5.25,6\n", "row labels"),
        ("Unnamed: 0,a,b,c\n0,1.5,-2,3000\n1,4,5.25,6\n", "row labels"),
        (",,a,b,c\nx,p,1.5,-2,3000\nx,q,4,5.25,6\n", "2 columns of row labels"),
        (",2019,2020,2021\nnorth,1.5,-2,3000\nsouth,4,5.25,6\n", "row labels"),
        ('"";"a";"b";"c"\n"x;y";1,5;-2;3000\n"z";4;5,25;6\n', "row labels"),
        ('"a" "b" "c"\n"1" 1.5 -2 3000\n"2" 4 5.25 6\n', "row labels"),
        ('"a" "b" "c"\n"New York" 1.5 -2 3000\n"Bath" 4 5.25 6\n', "row labels"),
        ("a\tb\tc\nx\t1.5\t-2\t3000\ny\t4\t5.25\t6\n", "row labels"),
        (",a,b,c\nx,1.5,-2,3000\ny,4,5.25,6\nAll,5.5,3.25,3006\n", "footer=1"),
        (CLEAN + "Total,3.25,3006\n\n", "footer=2"),
        (CLEAN + "\nSource: the survey of 2020\n", "footer=1"),
        (CLEAN.replace("\n", "\n,,\n"), "line 2: lines without values"),
        ("Run 7\n2 rows follow\n\n" + CLEAN.replace(",", " "), "took lines 1 to 2"),
        ("Rows:,2,\n2020 survey,,\na,b,c\n" + CLEAN, "took lines 1 to 3"),
        (CLEAN.replace("\n", ",\n"), "the separator that ends each line"),
    ],
)
def test_guesses_are_reported(file, content, warning):
    value, warnings = read_with_warnings(file(content))
    assert_same(value, TABLE, 0)
    assert any(warning in text for text in warnings), warnings


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("7,8\n1,2\n", {"header": True}, [[1, 2]]),
        ("t\n7,8\n1,2\n", {"header": True, "skip": 1}, [[1, 2]]),
        ("1::2\n", {"sep": "::"}, [[1, 2]]),
        ("1  2\n", {"sep": " ", "fill": True}, [[1, 0, 2]]),
        ("1,5\n2\n", {"decimal": ","}, [[1.5], [2]]),
        ("x\n1,5\n", {"sep": ",", "header": True}, [[1, 5]]),
        ("1.234;5\n", {"decimal": "."}, [[1.234, 5]]),
        ("1.234;5\n", {"sep": ";"}, [[1.234, 5]]),
        ("1,,\n,,\n", {"default": -1}, [[1, -1, -1], [-1, -1, -1]]),
        ("1,2\n,\n3,4\n", {"fill": False}, [[1, 2], [3, 4]]),
        ("1,-9\n,x\n", {"naStrings": ["-9", "x", ""]}, [[1, NAN], [NAN, NAN]]),
        ("\n1\n\n", {"rows": 3, "fill": True}, [[0], [1], [0]]),
        ("1,2\n,\n", {"rows": 2, "naStrings": [""]}, [[1, 2], [NAN, NAN]]),
        ("0.5,True\n1.5,FALSE\n", {}, [[0.5, 1], [1.5, 0]]),
        ("0,1,2\n3,4,5\n", {}, [[0, 1, 2], [3, 4, 5]]),
        (",a\n7,1\n", {"header": True, "labels": 0}, [[7, 1]]),
        ("x,1\ny,2\n3,3\n", {"labels": 1, "footer": 1}, [[1], [2]]),
        ('a,b,c\n1,"x,\ny",2\n3,z,4\n', {"header": True, "columns": ["c", 1]}, [[2, 1], [4, 3]]),
        (",a\nx,NA\ny,2\n", {"header": True, "labels": 1, "naStrings": "NA"}, [[NAN], [2]]),
        ("x,1\ny,2\n", {"columns": 2}, [[1], [2]]),
        ("1,2\n".encode("utf-16"), {"encoding": "utf-16"}, [[1, 2]]),
        ("1\n2\n\n", {"rows": 2}, [[1], [2]]),
        ("1\n2\n\n \n", {}, [[1], [2]]),
        ("1\n\n2\n", {"fill": False}, [[1], [2]]),
        ("1\n\n2\n", {"naStrings": [""]}, [[1], [NAN], [2]]),
        ("1,2\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [[1, 2]]),
        ("NaN,Infinity,-inf\n", {}, [[NAN, np.inf, -np.inf]]),
        ("", {"rows": 0, "cols": 2}, np.zeros((0, 2))),
    ],
)
def test_options_settle_it(file, content, options, expected):
    assert_same(read(file(content), **options), matrix(expected), 0)


def test_gaps_are_reported_once_with_their_first_line(file):
    value, warnings = read_with_warnings(file("1,2\n" * 20 + "NA,\n#N/A,\n" * 20))
    assert_same(value[19:22], matrix([[1, 2], [NAN, NAN], [NAN, NAN]]))
    assert len(warnings) == 2
    assert all("line 21:" in text for text in warnings)


def test_a_quoted_gap_in_a_single_column_is_missing(file):
    assert_same(read_with_warnings(file('a\n1\n""\n2\n\n'))[0], matrix([[1], [NAN], [2]]))


@pytest.mark.parametrize(("entries", "gap"), [({"nnz": 1}, 0), ({"default": 7}, 7), ({}, NAN)])
def test_what_a_gap_is_under_metadata(file, entries, gap):
    path = file("1,\n")
    saved(path.with_suffix(".csv.mtd"), json.dumps({"rows": 1, "cols": 2, **entries}))
    assert_same(read_with_warnings(path)[0], matrix([[1, gap]]))


@pytest.mark.parametrize("sep", [",", " ", "::"])
def test_lines_too_long_to_split_at_once(tmp_path, monkeypatch, sep):
    for module in (first_lines, elements):
        monkeypatch.setattr(module, "WIDE_LINE", 5000)
    monkeypatch.setattr(fields, "CHUNK_BYTES", 700)
    monkeypatch.setattr(elements.Parser, "_field_by_field", None)
    value = np.arange(6000).reshape(3, -1) / 4
    text = [sep.join(f"c{at}" for at in range(2000))]
    text += [sep.join([f'"r{at}"', *map(str, row)]) for at, row in enumerate(value)]
    path = saved(tmp_path / "x.csv", "\n".join(text))
    assert_same(read_with_warnings(path, **({"sep": sep} if sep == "::" else {}))[0], value, 0)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,2,3\n" * 70 + "\n7,8\n", {}, "data.csv, line 72: expected 3 fields, found 2"),
        ("a\n" + "1\n" * 70 + "\n2\n", {}, "line 72: a blank line .*naStrings.*fill=FALSE"),
        (",a\nTotal,3\nx,1\ny,2\n", {}, '"Total, 3" may be totals'),
        ("1,2\n3,4,5\n6\n", {}, "line 2: expected 2 fields, found 3"),
        ("1,2\n3,x\n", {}, 'line 2: expected a number in column 2, found "x"'),
        ("a,b\n1,cat\n2,dog\n", {}, 'line 2: .*"cat".*data_type="frame"'),
        ("1,2x\n3,4\n", {}, 'line 1: .*found "2x".*header=TRUE'),
        ("0,1\n0.5,2.5\n", {}, "line 1: .*header=TRUE or header=FALSE"),
        ("2019,2020\n5,7\n", {}, "line 1: .*header=TRUE or header=FALSE"),
        ("a b\n1 0.5 3\n2 1.5 4\n", {"format": "csv"}, "labels=1"),
        ("a,b\n1,cat\n2,dog\n3,4\n", {}, 'line 2: .*"cat"(?!.*skip).*columns'),
        ("a,b\n1,2\n2,3\n4,4\n,9\n", {}, "may be totals; pass footer=0"),
        ("a,b\n1,2\n", {"columns": ["c"]}, 'no column is named "c"'),
        ("1,2\n", {"columns": [3]}, "asks for column 3, found 2"),
        ("1,2\n", {"columns": [0]}, "column numbers from 1 up"),
        ('1,"x,y"\n2,z,4\n3,z,4\n', {"columns": [1]}, "expected 2 fields, found 3"),
        ("1,2\n".encode("utf-16"), {}, 'encoding="utf-16"'),
        ("size\nabout 3\n4\n", {}, "line 2: expected a number"),
        ("#DIV/0!\n4\n", {}, "line 1: expected a number"),
        ("a,b\n1,2\n", {"header": False}, "line 1: expected a number"),
        ("1,2\n3,1_0\n", {}, 'found "1_0"'),
        ("1,2\n3,nan(1)\n", {}, "line 2: expected a number"),
        ("1,NA\n", {"naStrings": ["?"]}, 'found "NA"'),
        ("1,\n2,3\n", {"fill": False}, "line 1: column 2 is empty"),
        ('1,2\n3,"4\n', {}, "line 2: a quoted field is not closed"),
        ('1,2,3\n"4,5",6\n', {}, "line 2: expected 3 fields, found 2"),
        ("x\n1,5\n2,5\n", {}, 'sep="," or decimal=","'),
        ("1,05\n2,50\n", {}, 'sep="," or decimal=","'),
        ("1,234;5\n", {}, "decimal mark or a thousands separator"),
        ("1.234;5\n", {}, "decimal mark or a thousands separator"),
        ("1;2\n" * 70 + "1,234;5\n", {}, "line 71: .*decimal mark or a thousands separator"),
        ("1,5;2\n1.5;2\n", {}, 'line 2: .*found "1.5"'),
        ("1,2\n".encode("utf-16-le"), {}, "encoding="),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "gzip data is cut short"),
        ("", {}, "found none"),
        (CLEAN, {"rows": 10**12}, "says 1,000,000,000,000 rows, found 2"),
    ],
)
def test_faults(file, content, options, message):
    with pytest.raises(ScriptError, match=message):
        read_with_warnings(file(content), **options)


@pytest.mark.parametrize("above", ["Sales\n\na,b,c\n", "a,b,c\ncm,kg,s\n", "Sales\na,b,c\ng,m,s\n"])
@pytest.mark.parametrize("options", [{}, {"header": True}])
def test_a_skip_that_is_suggested_drops_no_row(file, above, options):
    path = file(above + CLEAN)
    value, warnings = read_with_warnings(path, **options)
    for skip in re.findall(r"skip=(\d+)", " ".join(warnings)):
        value, _ = read_with_warnings(path, skip=int(skip), **options)
    assert_same(value, TABLE, 0)


def test_notes_with_colons_are_no_libsvm(tmp_path):
    path = saved(tmp_path / "x.dat", "Taken at:  noon\nFrom 12:30\n\n" + CLEAN.replace(",", " "))
    assert_same(read_with_warnings(path)[0], TABLE, 0)


def test_parts_are_in_order_and_may_repeat_the_header(tmp_path):
    parts = {"part-10": "5,6\n", "part-2": "a,b\n3,4", "part-1": "a,b\n1,2\n", "part-0": ""}
    for name, content in {**parts, "_SUCCESS": "", ".part-1.crc": "x"}.items():
        saved(tmp_path / name, content)
    assert_same(read(tmp_path, header=True), matrix([[1, 2], [3, 4], [5, 6]]))


@pytest.mark.parametrize("dense_rows", [0, 200])
def test_storage_follows_the_density_of_the_whole(tmp_path, dense_rows):
    value = np.eye(520)
    value[520 - dense_rows :] = 2
    found = read(write(value, tmp_path / "x.csv"))
    assert is_dense(found) if dense_rows else is_sparse(found)
    assert_same(found, value)


def test_whole_chunks_and_single_fields_read_alike(file, monkeypatch):
    chance = random.Random(0)
    words = ["1", "-2.5", "3e2", "", " 4 ", '"5"', "NA", "6,5", '""', "1.234", '"', "x", "\t7"]

    def outcome(path, options):
        try:
            value, warnings = read_with_warnings(path, **options)
        except ScriptError as error:
            return error.message
        return repr(value), sorted(warnings)

    for _ in range(120):
        sep, width = chance.choice(",; "), chance.randint(1, 3)
        rows = [sep.join(chance.choices(words[: chance.randint(4, 13)], k=width)) for _ in range(3)]
        path = file("\n".join(rows) + "\n")
        options = chance.choice([{}, {"fill": True}, {"naStrings": ["1", "NA"]}, {"sep": sep}])
        quick = outcome(path, options)
        with monkeypatch.context() as patch:
            patch.setattr(elements.Parser, "_split", lambda *_: None)
            assert outcome(path, options) == quick, (rows, options)
