import csv
import datetime
import gzip
import io
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import foretell as ft
from foretell.errors import ScriptError
from foretell.io.formats.csv import frame as csv_frame
from foretell.io.options import Options
from foretell.io.source import Source
from foretell.ir.info import Kind
from foretell.ops.frame_schema import arrow_type, type_name, type_names
from tests.io.files import read, read_with_warnings, saved, write
from tests.support.damage import search
from tests.support.operators import matrix
from tests.support.scripts import failure

MARKS = '",; \t\n#b'
FRAME = pa.table(
    {
        "text, quoted": ['say "hi"', "a,b\nc", None, "é😀\0z"],
        "double": [0.1, None, -1e-9, 3.0],
        "float": pa.array([0.1, 2, None, 1e10], pa.float32()),
        "long": [None, 2**62 + 1, -3, 0],
        "int": pa.array([1, 2, 3, None], pa.int32()),
        "flag": [True, False, None, True],
    }
)


def rows_of(frame):
    return [list(row) for row in zip(*[x.to_pylist() for x in frame.columns], strict=True)]


@pytest.fixture
def read_csv(tmp_path):
    return lambda content, **options: read_with_warnings(
        saved(tmp_path / "data.csv", content), data_type="frame", **options
    )


def test_type_names():
    assert type_names(FRAME) == ["STRING", "FP64", "FP32", "INT64", "INT32", "BOOLEAN"]
    assert type_name(arrow_type("double")) == "FP64"
    with pytest.raises(ScriptError, match="did you mean STRING"):
        arrow_type("strng")


@pytest.mark.parametrize("name", ["f.csv", "f.tsv.gz", "f.bin", "f.parquet"])
@pytest.mark.parametrize("rows", [0, 4, 2400])
def test_round_trip(tmp_path, name, rows):
    frame = pa.concat_tables([FRAME] * 600).slice(0, rows)
    assert read(write(frame, tmp_path / name, header=True)).equals(frame)


def test_round_trip_as_text(tmp_path):
    frame = pa.table({"C1": ["two words", None], "C2": [0, 7], "C3": [False, True]})
    assert read(write(frame, tmp_path / "f")).equals(frame)


@pytest.mark.parametrize(
    "columns", [{"C1": [None, "a", None]}, {"C1": ["a", None, "b"], "C2": ["c", None, None]}]
)
def test_missing_rows_survive(tmp_path, columns):
    assert read(write(pa.table(columns), tmp_path / "f.csv")).to_pydict() == columns


def test_a_frame_of_numbers_stays_a_frame_in_parquet(tmp_path):
    frame = pa.table({"x": [1.5]})
    assert read(write(frame, tmp_path / "f.parquet")).equals(frame)


@pytest.mark.parametrize("name", ["m.bin", "m.npy", "m.mtx", "m.parquet"])
def test_a_matrix_reads_as_a_frame(tmp_path, name):
    frame = read(write(matrix([[1, 0.5]]), tmp_path / name), data_type="frame")
    assert frame.to_pydict() == {"C1": [1.0], "C2": [0.5]}


@pytest.mark.parametrize(
    ("frame", "name", "message"),
    [
        (FRAME, "f.npy", "holds only matrices"),
        (FRAME, "f.ijv", "cannot hold a line break"),
        (FRAME.select(["long"]), "f.ijv", "cannot hold a missing INT64"),
    ],
)
def test_what_a_format_cannot_hold(tmp_path, frame, name, message):
    with pytest.raises(ScriptError, match=message):
        write(frame, tmp_path / name)


def test_strings_stay_as_written(read_csv):
    frame, warnings = read_csv('a,,c\r\n007, 1.0 ,NA\r\n\r\n5" nail, "x, y",\r\n', header=True)
    assert (frame.column_names, warnings) == (["a", "C2", "c"], [])
    assert rows_of(frame) == [["007", "1.0", "NA"], ['5" nail', "x, y", None]]


TOWNS = {"town": ["Leeds", "York", "Bath"], "size": ["1200.5", None, "60"]}


@pytest.mark.parametrize(
    "content",
    [
        "town,size\nLeeds,1200.5\nYork,\nBath,60",
        "town;size\r\nLeeds;1.200,5\r\nYork;NA\r\nBath;60\r\n",
        "town\tsize\nLeeds\t1200,5\nYork\t#N/A\nBath\t60\n",
        'town, size\nLeeds, "1,200.5"\nYork, ""\n\n , \nBath , 60\n,\n',
        ",town,size\n0,Leeds,1200.5\n1,York,\n2,Bath,60\n",
        '"","town","size"\n"1","Leeds",1200.5\n"2","York",NA\n"3","Bath",60\n',
        '"town" "size"\n"1" "Leeds" 1200.5\n"2" "York" NA\n"3" "Bath" 60\n',
        "town,size,\nLeeds,1200.5,\nYork,,\nBath,60,\n",
        "Towns\nYear:,2020\n\ntown,size\nLeeds,1200.5\nYork,\nBath,60\n",
        "# of 2020, by size\ntown,size\nLeeds,1200.5\nYork,\nBath,60\n",
        "Towns,\n,\ntown,size\nLeeds,1200.5\nYork,\nBath,60\nTotal,1260.5\n,\nSource: a map,\n",
    ],
)
@pytest.mark.parametrize("options", [{}, {"header": True}])
def test_tables_as_tools_save_them(read_csv, content, options):
    assert read_csv(content, **options)[0].to_pydict() == TOWNS


def test_the_fuller_line_of_a_header_names_the_columns(read_csv):
    frame, _ = read_csv("Place,Sizes,Sizes\ntown,area,height\nYork,1,2\nEly,3,4\n")
    assert frame.to_pydict() == {"town": ["York", "Ely"], "area": ["1", "3"], "height": ["2", "4"]}


@pytest.mark.parametrize(
    ("content", "options", "expected", "warning"),
    [
        ("a,b\nx,1\n", {"schema": "string,int"}, [["x", 1]], "line 1 as a header"),
        ("a,b\nx,2020-01-02\n", {}, [["x", "2020-01-02"]], "line 1 as a header"),
        ("a,b\n" + "x,y\n" * 20, {}, [["x", "y"]] * 20, "line 1 as a header"),
        ("a,b\nx,y\n", {"format": "csv"}, [["a", "b"], ["x", "y"]], "line 1: read as a row"),
        ("a,b,c\n,kg,m\n" + "x,1,2\n" * 2, {}, [["x", "1", "2"]] * 2, "lines 1 to 2 as a header"),
        ("a,b\nlost,lost\n" + "1,2\n" * 2, {}, [["lost"] * 2, *[["1", "2"]] * 2], "line 1 "),
        ("Towns\na,1\nb,2\n", {}, [["a", "1"], ["b", "2"]], "skip=1"),
        ("a,1\nb,2\nTotal:,3\n", {}, [["a", "1"], ["b", "2"]], "footer=1"),
        ('"a","b"\nNA,1\n"NA",2\nNA,NA\n', {}, [[None, "1"], ["NA", "2"], [None, None]], "head"),
    ],
)
def test_guesses_are_reported(read_csv, content, options, expected, warning):
    frame, (text,) = read_csv(content, **options)
    assert rows_of(frame) == expected
    assert warning in text


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;1,5\n", {"sep": ";", "decimal": ",", "schema": "string,double"}, [["x", 1.5]]),
        ("é,?\n".encode("cp1252"), {"encoding": "cp1252", "naStrings": ["?"]}, [["é", None]]),
        ("#Meta·MV,null,null\n#Meta·ND,1,-1\nred·1,\n", {}, [["red·1", None]]),
        ("x,y\n,\nx,z\n", {}, [["x", "y"], ["x", "z"]]),
        ("x,y\n,\n", {"rows": 2}, [["x", "y"], [None, None]]),
        ("a,1\nb,2\nTotal,3\n", {"footer": 0}, [["a", "1"], ["b", "2"], ["Total", "3"]]),
        ("a,1\ntotal,1\nb,2\ntotal,2\n", {"columns": [2]}, [["1"], ["1"], ["2"], ["2"]]),
        ("a,b\nx,1\n", {"header": True, "columns": ["b", "a"], "schema": "int,*"}, [[1, "x"]]),
        ('"1,200.5"\n3\n', {"schema": "double"}, [[1200.5], [3]]),
        ("1.000\n2,0\n", {"schema": "int", "decimal": ",", "sep": ";"}, [[1000], [2]]),
        ("9007199254740993.0\nNA\n", {"schema": "int"}, [[2**53 + 1], [None]]),
        ("1\n\n2\n", {"naStrings": [""]}, [["1"], [None], ["2"]]),
        ("1\n\n2\n", {"fill": False}, [["1"], ["2"]]),
        ("a;b\nc\nd\n", {"header": False}, [["a;b"], ["c"], ["d"]]),
        ('"a" , "b""" \n"c  \nd"\t,e\n', {"header": False}, [["a", 'b"'], ["c  \nd", "e"]]),
        ('"a::b" ::c\x01d\n', {"sep": "::"}, [["a::b", "c\x01d"]]),
        (f'"{"a" * 200_000}"\n', {}, [["a" * 200_000]]),
        ('x,y\nx,"' + "a; b\n" * 99 + 'c"\n', {}, [["x", "y"], ["x", "a; b\n" * 99 + "c"]]),
        ("\n" * 99 + "a,b\nx,y\n", {"header": True, "cols": 2}, [["x", "y"]]),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_no_guess(read_csv, content, options, expected):
    frame, warnings = read_csv(content, **options)
    assert (rows_of(frame), warnings) == (expected, [])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('a,b\n"x\ny",z\n\nc\nd,e\n', {"header": True}, "line 5: expected 2 fields, found 1"),
        ('a,b\nc,"d\ne,f\n', {"header": True}, "line 2: a quoted field is not closed"),
        ("a,b\né,c\n".encode("cp1252"), {"header": True}, "line 2: .*encoding="),
        ("1,2\n\n3,2.5\n", {"schema": "int,int"}, 'line 3, column 2: expected INT64, found "2.5"'),
        ("1\n3000000000\n", {"schema": "INT32"}, "expected INT32"),
        ("1\n0xFFFFFFFF\n", {"schema": "INT32"}, 'expected INT32, found "0xFFFFFFFF"'),
        ('1\n"1,200"\n', {"schema": "FP64"}, "line 2, column 1: .* or a thousands separator"),
        ("2.5\n3\n", {"schema": "int"}, 'line 1, column 1: expected INT64, found "2.5"'),
        ("1\nnan(7)\n", {"schema": "FP64"}, "line 2, column 1: expected FP64"),
        ('a,b\n"c"d,e\n', {"header": True}, "line 2: .* has text after its closing quote"),
        ("name,town\nAnn,Leeds\n", {}, "line 1: .*header=TRUE or header=FALSE"),
        ("town,2019,2020\nLeeds,1,2\n", {}, "line 1: .*header=TRUE or header=FALSE"),
        ("Leeds,unknown,1\nYork,2,3\n", {}, "line 1: .*header=TRUE or header=FALSE"),
        ("a,1\nb,2\nTotal,7\n", {}, "may be totals; pass footer=0"),
        ("a,1\nb,2\nTotal,3\nMean,1.5\n", {}, '"Total, 3" may be totals'),
        ("a,1\nSubtotal,1\nb,2\nSubtotal,2\nTotal,3\n", {}, '"Subtotal, 1" may be totals'),
        ("size\n1\n\n2\n", {}, "line 3: a blank line may be a missing value"),
        ("cost ($),name\nlow,Ann\n", {}, "line 1: .*header=TRUE or header=FALSE"),
        ("x;1.234\ny;2\n", {}, "line 1: .* or a thousands separator"),
        ("1,2,3\n", {"schema": "int,int"}, "schema of 2 columns, found 3"),
    ],
)
def test_faults(read_csv, content, options, message):
    with pytest.raises(ScriptError, match=message):
        read_csv(content, **options)


@pytest.mark.parametrize("width", [1, 3])
def test_any_text_that_python_quotes(read_csv, width):
    def trial(chance):
        texts = [f"a{''.join(chance.choices(MARKS, k=4))}z" for _ in range(4 * width)]
        rows = [texts[at : at + width] for at in range(0, len(texts), width)]
        sep, quoting = chance.choice(",; \t"), chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(content := io.StringIO(), delimiter=sep, quoting=quoting).writerows(rows)
        assert rows_of(read_csv(content.getvalue(), sep=sep, header=False)[0]) == rows

    search(trial, 20)


def test_parquet_from_other_programs(tmp_path):
    columns = {
        "day": [datetime.date(2020, 1, 2)],
        "kind": pa.array(["x"]).dictionary_encode(),
        "small": pa.array([3], pa.uint8()),
        "__index_level_0__": [9],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t")
    assert rows_of(read(tmp_path / "t")) == [["2020-01-02", "x", 3]]
    with pytest.raises(ScriptError, match='expected numbers in column "day"'):
        read(tmp_path / "t", data_type="matrix")


@pytest.mark.parametrize("use", ["as.matrix(F)", 'transformapply(target=F, spec="{}", meta=F)'])
def test_text_becomes_the_numbers_that_a_matrix_would_hold(tmp_path, use):
    path = saved(tmp_path / "a.csv", "1,5;True\n1.200;NA\n0,35;false\n")
    text = f'F = read("{path}", data_type="frame")\nX = {use}'
    found = ft.compile(text, outputs=["X"]).run()["X"]
    np.testing.assert_equal(found, [[1.5, 1], [1200, np.nan], [0.35, 0]])
    np.testing.assert_equal(found, read_with_warnings(path)[0])


def test_text_with_two_readings_names_the_option(tmp_path):
    path = saved(tmp_path / "a.csv", '1\n"1,234"\n')
    text = f'print(sum(as.matrix(read("{path}", data_type="frame"))))'
    assert 'decimal="," or decimal="."' in failure(text).message


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("as_wide", [False, True])
def test_any_frame_comes_back_unchanged(tmp_path, monkeypatch, width, as_wide):
    monkeypatch.setattr(csv_frame, "_MOST_COLUMNS_FOR_ARROW", 1 if as_wide else 9)
    words = ["", " ", "\t", "\r", "\r\n", '"', ",", ":", "sep=;", "NA", "1,5", "Total", "\ufeff"]
    words += ["#Meta·MV", "%%MatrixMarket", "PK\x03\x04", "\0", "é"]

    def trial(chance):
        def text():
            return "".join(chance.choices(words, k=chance.randint(1, 2)))

        columns = [[chance.choice([text(), text(), None]) for _ in range(4)] for _ in range(width)]
        names = [text() or "a" for _ in columns]
        frame = pa.table([pa.array(x, pa.string()) for x in columns], names)
        options = {"header": chance.random() < 0.5, "sep": chance.choice([",", "\t", " ", "::"])}
        assert read(write(frame, tmp_path / "f.csv", **options)).equals(frame), frame

    search(trial, 60)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_tasks_give_the_rows_in_order(tmp_path, pack):
    rows = [[f'{at}" of\n"a", b', str(at)] for at in range(60)]
    for at in range(3):
        csv.writer(text := io.StringIO()).writerows([["a", "b"], *rows[20 * at :][:20]])
        saved(tmp_path / f"part-{at}", pack(text.getvalue().encode()))
    source = Source(str(tmp_path), Options(kind=Kind.FRAME))
    tables = [task() for task in pickle.loads(pickle.dumps(csv_frame.frame_tasks(source, 300)))]
    assert max(table.nbytes for table in tables) <= 300
    assert rows_of(pa.concat_tables(tables)) == rows


def test_a_task_names_the_true_line(tmp_path):
    path = saved(tmp_path / "x.csv", "a,b\n" + '"x\ny",1\n' * 50 + "z\n" + "x,1\n")
    *good, bad = csv_frame.frame_tasks(Source(str(path), Options(kind=Kind.FRAME)), 300)
    assert all(task().num_rows for task in good)
    with pytest.raises(ScriptError, match="line 102: expected 2 fields"):
        bad()
