"""Whatever a file holds, reading it gives what the file says, or an error that names the file."""

import io
import json
import re
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from foretell.errors import ScriptError
from foretell.io import frames
from foretell.io.format_table import FORMATS
from foretell.io.formats.csv import frame as csv_frame
from foretell.io.operators import sample
from foretell.io.text import fields, lines
from foretell.ops.storage import dense
from foretell.ops.values import ListValue, is_frame, is_matrix
from tests.io.files import format_of, operand_infos, read, read_with_warnings, saved, write
from tests.support.damage import damaged_bytes, damaged_json, damaged_text, search

pytestmark = pytest.mark.filterwarnings("error")

MATRIX = np.block([[np.arange(16.0).reshape(4, 4), np.eye(4)], [np.zeros((4, 7)), np.eye(4, 1)]])
FRAME = pa.table({"a": ["x", "y z", None], "b": [1.5, None, 2], "c": [True, False, True]})
LIST = ListValue((MATRIX[:2, :2], 3, ListValue(("x",))), ("m", "n", "inner"))
CASES = {
    **{f"{entry.name} matrix": (MATRIX, "x", entry.name) for entry in FORMATS},
    **{f"{name} frame": (FRAME, "x", name) for name in ("csv", "text", "binary", "parquet")},
    "gzip": (MATRIX, "x.gz", "csv"),
    "scalar": (2.5, "x", "text"),
    "list": (LIST, "x", "csv"),
}
BANNER = "%%MatrixMarket matrix "
TEXTS = {
    "commas": ('a,b,c\n1,"2.5", 3\n4,,NA\n7,8e1,-9\n', {}),
    "decimal commas": ("Title\n\nx;y\n1,5;1.234,5\n-2;3,25\n", {"format": "csv"}),
    "one column": ("1\n\n2.5\n3\n", {"format": "csv", "fill": True}),
    "blanks": ("1  2 3\n4\t5 6\n# note\n7 8 9\n", {"format": "csv"}),
    "long separator": ("1::2\n3::?\n", {"sep": "::", "naStrings": ["?"]}),
    "frame": ('sep=;\na;b\n"x;""y\nz";1\n;2\n', {"data_type": "frame", "header": True}),
    "schema": ("7,1.5,true\n8,NA,f\n", {"data_type": "frame", "schema": "int,double,boolean"}),
    "notes": ("#Meta·MV,null,2\n#Meta·ND,2,-1\nb·1,\nc·2,\n", {"data_type": "frame"}),
    "symmetric": (BANNER + "coordinate real symmetric\n% note\n3 3 2\n2 1 5\n3 3 1\n", {}),
    "pattern": (BANNER + "coordinate pattern general\n3 4 2\n2 1\n3 4\n", {}),
    "array": (BANNER + "array real general\n2 2\n1\n2\n3\n4\n", {}),
    "skew": (BANNER + "array real skew-symmetric\n3 3\n1\n2\n3\n", {}),
    "labels": ("# note\n1 2:0.5 7:1 # why\n-1\n2,1:3\n", {"format": "libsvm"}),
}
OPTIONS = {"naStrings": ["?"], "default": 1, "fill": True, "skip": 0, "encoding": "utf-8"}


def outcome(path, **options):
    """The value and its warnings, or None and the error."""
    format_of(path, **options)
    sample(*operand_infos(path, **options))
    try:
        return read_with_warnings(path, **options)
    except ScriptError as error:
        message = error.message
    assert str(path) in message
    return None, message


def the_other_way(path, **options):
    """A matrix by Arrow and in many chunks, as if it were large, and a frame as if it were wide."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "ARROW_FROM_BYTES", 0)
        patch.setattr(lines, "CHUNK_BYTES", 200)
        patch.setattr(csv_frame, "_MOST_COLUMNS_FOR_ARROW", 1)
        patch.setattr(frames, "_may_mislead_arrow", lambda _: True)
        return outcome(path, **options)


def comparable(value):
    if is_matrix(value):
        rows, cols = value.nonzero()
        elements = value[rows, cols].tolist() if len(rows) else []
        return value.shape, rows.tolist(), cols.tolist(), repr(elements)
    return repr(value.slice(0, 99).to_pydict()) if value is not None and is_frame(value) else None


def naive_elements(content, format_name):
    """The non-zeros of a file with no surprises, by their places from 1."""
    rows = [x for x in re.split("[\r\n]+", content.decode()) if x.strip()]
    if format_name == "csv":
        numbered = enumerate([x.split(",") for x in rows], 1)
        return {(i, j): float(x) for i, row in numbered for j, x in enumerate(row, 1)}
    if format_name == "libsvm":
        pairs = [(i, x.split(":")) for i, row in enumerate(rows, 1) for x in row.split()[1:]]
        is_from_zero = any(float(j) == 0 for _, (j, _) in pairs)
        return {(i, float(j) + is_from_zero): float(x) for i, (j, x) in pairs}
    triples = [map(float, x.split()) for x in rows[2 * (format_name == "mm") :]]
    return {(i, j): x for i, j, x in triples}


def assert_says(matrix, content, case):
    """Against the checksummed original, NumPy, or the simplest reading of the text."""
    name = CASES[case][2]
    if case == "npz matrix" or content.startswith(b"\x1f\x8b"):
        np.testing.assert_equal(dense(matrix), MATRIX)
    elif name == "npy":
        np.testing.assert_equal(dense(matrix).ravel(), np.load(io.BytesIO(content)).ravel())
    elif (
        name in ("csv", "text", "mm", "libsvm") and b"#" not in content and b"%" not in content[2:]
    ):
        try:
            expected = naive_elements(content, name)
        except ValueError:
            return
        rows, cols = (matrix[:, :-1] if name == "libsvm" else matrix).nonzero()
        found = {(i + 1, j + 1): matrix[i, j] for i, j in zip(rows, cols, strict=True)}
        np.testing.assert_equal(found, {place: x for place, x in expected.items() if x})


@pytest.mark.parametrize("case", CASES)
def test_damaged_files(tmp_path, case):
    value, name, format_name = CASES[case]
    path = write(value, tmp_path / name, format=format_name, rows_in_block=4, description="all")
    files = {x: x.read_bytes() for x in sorted(tmp_path.rglob("*")) if x.is_file()}
    kind = {"data_type": "frame"} if value is FRAME else {}

    def trial(chance):
        for file, content in files.items():
            file.write_bytes(content)
        victim = chance.choice([x for x in files if x.suffix != ".mtd"])
        content = files[victim]
        if content.isascii() and chance.random() < 0.5:
            victim.write_text(damaged_text(content.decode(), chance, '",;:#\n'))
        else:
            victim.write_bytes(damaged_bytes(content, chance))
        if chance.random() < 0.5:
            chance.choice([x for x in files if x.suffix == ".mtd"]).unlink()
        options = kind | chance.choice([{}, {"format": format_name}])
        found, warnings = outcome(path, **options)
        assert comparable(the_other_way(path, **options)[0]) == comparable(found)
        if value is MATRIX and "format" in options and not warnings:
            assert_says(found, victim.read_bytes(), case)

    search(trial, 30, case)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_damaged_arrays_in_a_sound_zip(tmp_path, layout):
    sp.save_npz(path := tmp_path / "x.npz", sp.coo_array(MATRIX).asformat(layout))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def trial(chance):
        victim, content = chance.choice([x for x in members.items() if x[0] != "_is_array.npy"])
        at = chance.randrange(content.index(b"\n") + 1, len(content))
        one_element = (
            content[:at] + chance.choice([b"\0", b"\1", b"\x7f", b"\xff"]) + content[at + 1 :]
        )
        changed = chance.choice([one_element, damaged_bytes(content, chance)])
        with zipfile.ZipFile(path, "w") as archive:
            for name, x in (members | {victim: changed}).items():
                archive.writestr(name, x)
        if (found := outcome(path)[0]) is not None and max(found.shape) < 999:
            np.testing.assert_equal(dense(found), sp.load_npz(path).toarray())

    search(trial, 20, layout)


@pytest.mark.parametrize("case", TEXTS)
def test_damaged_text_as_people_write_it(tmp_path, case):
    text, options = TEXTS[case]
    path = saved(tmp_path / "x", text)
    assert outcome(path, **options)[0] is not None

    def trial(chance):
        by_token = damaged_text(text, chance, ['"', "\r", "NA", "nan(1)", "inf", "\t", "|", "\xa0"])
        saved(path, chance.choice([by_token, damaged_bytes(text.encode(), chance)]))
        assert comparable(the_other_way(path, **options)[0]) == comparable(
            outcome(path, **options)[0]
        )

    search(trial, 20, case)


@pytest.mark.parametrize("case", CASES)
def test_damaged_metadata(tmp_path, case):
    value, name, format_name = CASES[case]
    path = write(value, tmp_path / name, format=format_name, rows_in_block=4, description="all")
    files = {x: json.loads(x.read_bytes()) for x in sorted(tmp_path.rglob("*.mtd"))}

    def trial(chance):
        for file, entries in files.items():
            file.write_text(json.dumps(entries))
        victim = chance.choice(list(files))
        text = json.dumps(files[victim] | dict(chance.sample(list(OPTIONS.items()), 2)))
        by_token = damaged_text(text, chance, ["frame", "scalar", "list", "idna", "mm", "binary"])
        saved(victim, chance.choice([by_token, damaged_json(text, chance)]))
        outcome(path)

    search(trial, 20, case)


@pytest.mark.parametrize(
    ("content", "stated", "message"),
    [
        ("1,2\n", {"format": "cvs"}, 'x.mtd: format "cvs" is not supported'),
        ("1,2\n", {"sep": "\ud800"}, "x.mtd: sep must be valid Unicode"),
        ("1,2\n", {"naStrings": ["\ud800"]}, "x.mtd: naStrings must be valid Unicode"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", {}, "the .npy header is damaged"),
        # A pattern that backtracks would take hours over these.
        ("1,2\n", {"rows": "1" * 10**6 + "!"}, "x.mtd: rows must be a number"),
        ("1,2\n3," + "0" * 10**6 + "!\n", {}, "line 2: expected a number"),
    ],
    ids=["format", "sep", "naStrings", "long header", "long count", "long field"],
)
def test_refusals(tmp_path, content, stated, message):
    saved(tmp_path / "x.mtd", json.dumps(stated))
    assert message in outcome(saved(tmp_path / "x", content))[1]


@pytest.mark.usefixtures("either_size")
def test_a_form_feed_is_a_blank_at_any_size(tmp_path):
    assert read(saved(tmp_path / "x.svm", "1 1:2\f\n")).tolist() == [[2, 1]]


def test_a_comment_between_rows_that_blanks_divide(tmp_path):
    found, (warning,) = outcome(saved(tmp_path / "x.csv", "1 2\n# a note\n3 4\n"))
    assert found.tolist() == [[1, 2], [3, 4]]
    assert "line 2: lines that start with # are skipped" in warning


def test_parquet_whose_statistics_contradict_its_schema_is_refused(tmp_path):
    path = write(pa.table({"name": ["a", None]}), tmp_path / "x.parquet")
    optional, required = b"\x25\x02\x18\x04name", b"\x25\x00\x18\x04name"
    path.write_bytes(path.read_bytes().replace(optional, required))
    assert "cannot read it as Parquet" in outcome(path, data_type="frame")[1]


def test_a_ragged_row_that_is_not_utf8_gives_only_an_error(tmp_path, monkeypatch):
    unraisable = []
    monkeypatch.setattr("sys.unraisablehook", unraisable.append)
    (path := tmp_path / "x.csv").write_bytes(b"a,1\n" * 50_000 + b"\x8a,1,2\n" + b"a,1\n" * 50_000)
    assert "50001" in outcome(path, data_type="frame", header=False)[1].replace(",", "")
    assert not unraisable
