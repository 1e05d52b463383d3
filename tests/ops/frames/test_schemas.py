import pyarrow as pa
import pytest

from foretell.errors import ScriptError
from foretell.ops.frame_columns import text_row
from tests.support.operators import matrix, run


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        (["TRUE", "f", "0", "1.0"], "BOOLEAN"),
        (["1", "2.0", "", None], "INT32"),
        (["3000000000", "1"], "INT64"),
        (["0.12345678", "NaN", "2"], "FP32"),
        (["0.123456789"], "FP64"),
        (["1e300"], "FP64"),
        (["16777217", "0.5"], "FP64"),
        (["a", "1"], "CHARACTER"),
        (["a", "12"], "STRING"),
        ([2.0, 3.0], "INT32"),
        ([2.0, 0.5], "FP32"),
        ([2, 3], "INT64"),
    ],
)
def test_detected_types_can_be_applied(elements, expected):
    frame = pa.table({"a": elements})
    schema = run("detectSchema", frame)
    assert schema.column(0).to_pylist() == [expected]
    applied = run("typeof", run("applySchema", frame, schema))
    assert applied.column(0).to_pylist() == [expected.replace("CHARACTER", "STRING")]


@pytest.mark.parametrize(
    ("element", "name"), [("1.5", "INT64"), (1.5, "INT32"), (2**31, "INT32"), (2, "BOOLEAN")]
)
def test_a_schema_never_changes_a_number(element, name):
    with pytest.raises(ScriptError, match=f"is not of type {name}"):
        run("applySchema", pa.table({"a": [element]}), text_row([name]))


def test_a_schema_must_fit():
    with pytest.raises(ScriptError, match="an entry for each column"):
        run("applySchema", text_row("ab"), text_row(["STRING"]))


def test_dropping_invalid_elements():
    frame = pa.table({"a": ["1", "x", "2.5", None], "b": ["1.5", "TRUE", "22", "7.0"]})
    by_type = run("dropInvalidType", frame, text_row(["FP64", "INT64"]))
    assert by_type.to_pydict() == {"a": ["1", None, "2.5", None], "b": [None, "TRUE", "22", "7.0"]}
    by_length = run("dropInvalidLength", frame, matrix([-1, 2]))
    assert by_length.to_pydict() == {"a": ["1", "x", "2.5", None], "b": [None, None, "22", None]}


def test_swapping_values():
    frame = pa.table({"name": ["Ann", "41", "Cy"], "age": ["30", "Bob", "old"]})
    swapped = run("valueSwap", frame, text_row(["STRING", "INT32"]))
    assert swapped.to_pydict() == {"name": ["Ann", "Bob", "Cy"], "age": ["30", "41", "old"]}
