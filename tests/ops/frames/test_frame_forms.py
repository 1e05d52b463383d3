import numpy as np
import pyarrow as pa
import pytest

import foretell as ft
from foretell.errors import ScriptError
from foretell.ops.frame_schema import type_names
from tests.support.operators import matrix, run

GAPS = pa.table({"a": ["x", None, "0"], "b": [2.0, None, 0.0]})


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("R = F[2:3, 1:2]", [["moss", 40], ["ivy", 8]]),
        ('R = F[1, "leaves":"height"]', [[8, 12.5]]),
        ('F[2, 1] = 3.0; F[1, 2] = "7"; R = F[1:2, 1:2]', [["fern", 7], ["3.0", 40]]),
        ('F[, "height"] = 2; R = F[, 3]', [[2.0]] * 3),
        ("F[1, 2:3] = matrix(5, 1, 2); R = F[1, 2:3]", [[5, 5.0]]),
        ("G = F; G[1, ] = F[2, ]; R = cbind(F[1, 1], G[1, 1])", [["fern", "moss"]]),
        ("R = rbind(F[1, 1], F[1, 3], F[1, 4])", [["fern"], ["12.5"], ["true"]]),
        ("R = t(F[1:2, 2:3])", [[8.0, 40.0], [12.5, 1.5]]),
        ("R = rev(F[, 1])", [["ivy"], ["moss"], ["fern"]]),
        ("R = order(target=F, by=2, decreasing=TRUE)[, 1]", [["moss"], ["fern"], ["ivy"]]),
        ("R = F[, 1:2] < rev(F[, 1:2])", [[True, False], [False, False], [False, False]]),
        ("R = F[1, 2:3] == 8", [[True, False]]),
        ('R = replace(target=F[3, ], pattern="8", replacement="0.5")', [["ivy", 0.5, 0, True]]),
        ("R = replace(target=F[3, 3:4], pattern=1, replacement=2)", [[0.0, True]]),
        ('R = removeEmpty(target=F[3, ], margin="cols")', [["ivy", 8, True]]),
        ('R = removeEmpty(target=F, margin="rows", select=matrix(0, 3, 1))', [[None, 0, 0, False]]),
        ("R = frame(data=[1, 2], rows=2, cols=2)", [["1", "2"]] * 2),
        ("R = as.frame(list(1, 2.5))", [[1.0], [2.5]]),
        ("R = as.frame(list(F[1, 1]))", [["fern"]]),
        ("R = freplicate(frame(0, 2, 2), F[1, 1:2])", [["fern", "8"]] * 2),
        ("R = colnames(F[, 2:3])", [["leaves", "height"]]),
        ("R = colnames(cbind(F[, 1], F[, 1]))", [["C1", "C2"]]),
        ("R = colnames(frame(0, 1, 3)[, 2:3])", [["C1", "C2"]]),
        ('R = colnames(as.frame(matrix(1, 1, 2), list("a", "b")))', [["a", "b"]]),
    ],
)
def test_elements(rows, script, expected):
    assert rows(script) == expected


def test_casts(result):
    elements = result(
        "R = list(as.scalar(F[1, 1]), as.scalar(F[1, 2]), as.double(F[1, 4]), ncol(F))"
    )
    assert list(map(repr, elements)) == ["'fern'", "8", "1.0", "4"]
    texts = 'frame(data=[" 1", "true", "", "-Infinity"], rows=1, cols=4)'
    np.testing.assert_equal(result(f"R = as.matrix(list({texts}))"), [[1, 1, np.nan, -np.inf]])
    assert result('R = as.scalar(frame("0.1", 1, 1, "FP32"))') == 0.1


def test_a_value_of_unknown_kind_may_be_a_frame(rows):
    script = """
        if (time() > 0) G = F else G = 0
        G = replace(target=rev(G), pattern="ivy", replacement="oak")
        R = t(removeEmpty(target=G, margin="rows")[, 1])
    """
    assert rows(script) == [["oak", "moss", "fern"]]


def test_printing(result, capsys):
    result('print(F[1, ]); print(toString(F, rows=1, cols=2, sep="|")); R = 0')
    assert capsys.readouterr().out == (
        "# FRAME: nrow = 1, ncol = 4\n# kind leaves height potted\n# STRING INT64 FP64 BOOLEAN\n"
        "fern 8 12.500 TRUE\n\n"
        "# FRAME: nrow = 3, ncol = 4\n#|kind|leaves\n#|STRING|INT64\nfern|8\n\n"
    )


def test_missing_elements():
    assert run("is.nan", GAPS).column(1).to_pylist() == [False, True, False]
    assert run("==", GAPS, GAPS).column(0).to_pylist() == [True] * 3
    assert run("!=", GAPS, "x").column(0).to_pylist() == [False, True, True]
    assert run("removeEmpty", GAPS, "rows").num_rows == 1
    assert run("order", GAPS, 2).column(1).to_pylist() == [0, 2, None]
    assert run("replace", GAPS, np.nan, 7).column(1).to_pylist() == [2, 7, 0]


@pytest.mark.parametrize("shape", [(0, 0), (0, 2), (2, 0), (2, 2)])
def test_rules_hold_at_any_size(shape):
    frame = run("as.frame", np.zeros(shape))
    assert frame.shape == shape
    assert set(type_names(frame)) <= {"FP64"}
    for name in ("t", "rev", "is.nan", "as.matrix", "colnames", "detectSchema", "toString"):
        run(name, frame)
    for name in ("cbind", "rbind", "=="):
        run(name, frame, frame)
    for margin in ("rows", "cols"):
        run("removeEmpty", frame, margin, None, False)
        run("removeEmpty", frame, margin, matrix([[0, 0]]), True)
    for margin in range(3):
        run("map", frame, "x -> x", margin)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("R = F[4, ]", "has no row 4"),
        ('R = F[, "hight"]', "did you mean height"),
        ('R = F[, "height":"kind"]', "runs backward"),
        ("F[1, 2] = 2.5; R = F", "2.5 in column leaves is not of type INT64"),
        ("F[1, ] = F[, 1]; R = F", "to a 1 x 4 block"),
        ("R = as.matrix(F)", '"fern" in column kind is not a number'),
        ("R = cbind(F, F[1, ])", "same number of rows"),
        ("R = cbind(F, matrix(1, 3, 1))", "needs a frame"),
        ("R = F + 1", r"\+ needs a scalar or a matrix"),
        ('R = mean(F[, "height"])', "convert it with as.matrix"),
        ('R = F[F[, "leaves"] > 9, ]', 'to filter, use removeEmpty.*margin="rows"'),
        ('R = F[, ["kind", "height"]]', "join them with cbind"),
        ("R = F$height", r'F\[, "height"\] for a frame'),
        ("R = F == F[1, ]", "frames of one shape"),
        ("R = frame(data=[1, 2, 3], rows=2, cols=2)", "needs 1, 2 or 4 values"),
        ('R = frame(1, 1, 1, "REAL")', "not a column type"),
        ('R = setNames(F, "a")', "1 names were given for 4 columns"),
    ],
)
def test_errors(result, script, message):
    with pytest.raises(ScriptError, match=message):
        result(script)


@pytest.mark.parametrize("execution", ["hybrid", "streamed"])
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('F[, "price"] > 10', [0, 1, 0, 0, 1, 0]),
        ('F[, "price"] <= 10', [1, 0, 0, 0, 0, 1]),
        ('F[, "price"] == 10', [0, 0, 0, 0, 0, 1]),
        ('F[, "price"] != 10', [1, 1, 1, 1, 1, 0]),
        ('F[, "count"] < F[, "price"]', [0, 1, 0, 0, 1, 1]),
        ('F[, "price"] > F[, "cost"]', [0, 1, 0, 1, 1, 0]),
        ('F[, "price"] == F[, "cost"]', [0, 0, 0, 0, 0, 0]),
        ('F[, "price"] > "10"', [1, 0, 0, 1, 0, 1]),
        ('F[, "key"] == 9007199254740993', [0, 1, 0, 0, 0, 0]),
        ('F[, "key"] > 9007199254740992', [0, 1, 0, 0, 0, 1]),
        ("order(target=F, by=1, index.return=TRUE)", [1, 6, 2, 5, 4, 3]),
        ("order(target=F, by=1, decreasing=TRUE, index.return=TRUE)", [5, 2, 6, 1, 4, 3]),
        ("order(target=F, by=seq(4, 3), index.return=TRUE)", [5, 3, 4, 1, 2, 6]),
        ("order(target=F, by=5, index.return=TRUE)", [6, 2, 3, 1, 5, 4]),
    ],
)
def test_numbers_in_text_are_compared_and_sorted_by_value(expression, expected, execution):
    table = pa.table(
        {
            "price": ["9", " 10.5", None, "unknown", "1,234.5", "10.00"],
            "cost": ["10", "2", "1", "free", "999", "10"],
            "count": [10, 2, 3, 4, 1, 6],
            "key": ["9007199254740992", "9007199254740993", "1.0", "1", "01", "1e400"],
            "name": ["Nan", "9", "Ann", "ivy", "Zoe", "10"],
        }
    )
    settings = ft.Settings(execution=execution, block_rows=2)
    script = f"R = as.matrix({expression})"
    result = ft.compile(script, inputs={"F": table}, outputs=["R"], settings=settings).run()
    assert result["R"].ravel().tolist() == expected
