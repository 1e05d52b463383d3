import re
from pathlib import Path

import numpy as np
import pytest

import foretell.frontends.dml
from foretell import ScriptError
from tests.frontends.dml.library.calls import call

X = np.array([[1.0, 2], [3, 5], [4, 1]])
Y = np.array([1.0, 2, 1])
WITH_NAN = np.where(X == 3, np.nan, X)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("lm", (X, Y[:2]), "y must be 3 x 1, but is 2 x 1"),
        ("lmDS", (X, Y, 3), "icpt must be 0, 1 or 2, but is 3"),
        ("lmDS", (WITH_NAN, Y), "NaN, infinite or overflowing values in X or y"),
        ("lmDS", (X * [0, 1], Y, 0, 0.0), "a column of X is zero"),
        ("lmCG", (X, Y, 0, -1.0), "reg must be at least 0"),
        ("lmCG", (WITH_NAN, Y), "NaN"),
        ("lmPredict", (X, np.ones(4)), "B must have 2 or 3 rows, but has 4"),
        ("multiLogReg", (X, 0 * Y), "at least two classes"),
        ("multiLogReg", (WITH_NAN, Y), "found NaN, infinite or overflowing values in X"),
        ("multiLogReg", (X, np.array([-1.0, 0, 1])), "only one label may be 0 or less.*-1.0 and 0"),
        ("multiLogReg", (X, np.array([1.2, 1.7, 2])), "labels must be whole numbers"),
        ("multiLogRegPredict", (WITH_NAN, Y), "NaN"),
        ("multiLogRegPredict", (X, Y, np.array([-1.0, 0, 1])), "only one label may be 0 or less"),
        ("multiLogRegPredict", (X, Y, np.array([0.0, 1, 2])), "both 0.0 and 2 for the last class"),
        ("multiLogRegPredict", (X, Y, WITH_NAN[:, 0]), "NaN"),
        ("l2svmPredict", (WITH_NAN, Y), "NaN"),
        ("naiveBayes", (X, Y + 0.5), "labels must be whole numbers"),
        ("confusionMatrix", (Y + 0.5, Y), "labels must be whole numbers"),
        ("components", (np.full((2, 2), np.nan),), "found NaN in G"),
        ("kmeansPredict", (WITH_NAN, X), "NaN"),
        ("lmDS", (X * 1e-160, Y, 0, 0.0), "its squares underflow"),
        ("multiLogRegPredict", (X, Y, Y[:2]), "Y must be 3 x 1"),
        ("l2svm", (X, np.arange(3.0)), "two distinct labels, but holds 3"),
        ("l2svm", (X, np.ones(3)), "two distinct labels, but holds 1"),
        ("l2svm", (WITH_NAN, Y), "NaN"),
        ("naiveBayes", (-X, Y), "D must not be negative"),
        ("naiveBayes", (X, Y - 1), "labels start at 1"),
        ("naiveBayesPredict", (X, Y, X.T), "C must be 2 x 2"),
        ("kmeans", (X, 4), "k is 4, but X has only 3 rows"),
        ("kmeans", (WITH_NAN, 2), "NaN"),
        ("kmeansPredict", (X, X.T), "C must be 2 x 2"),
        ("pca", (X, 0), "K must be at least 1"),
        ("pca", (WITH_NAN,), "NaN"),
        ("scaleApply", (X, Y, Y), "Centering must be 1 x 2"),
        ("split", (X, Y, 1.5), "f must be between 0 and 1"),
        ("cor", (X[:0],), "X is empty"),
        ("confusionMatrix", (Y, X), "Y must be 3 x 1"),
        ("pageRank", (X,), "G must be square"),
        ("components", (np.tri(3),), "edges that lack their reverse"),
        ("pnmf", (-X, 1), "X must not be negative"),
        ("als", (X, 1, "L1"), "regType must be"),
    ],
)
@pytest.mark.slow
def test_a_bad_argument_is_named(name, arguments, message):
    with pytest.raises(ScriptError, match=message):
        call(name, 1, *arguments)


def test_a_parameter_has_an_effect_or_is_described_as_unused():
    for path in Path(foretell.frontends.dml.__file__).with_name("library").glob("*.dml"):
        text = path.read_text()
        signature, body = re.search(
            rf"(?ms)^{path.stem} = function(.*?)return(.*?)^}}", text
        ).groups()
        body = re.sub(r"(#|check::).*", "", body)
        idle = {
            x for x in re.findall(r"[\w\]] (\w+)", signature) if not re.search(rf"\b{x}\b", body)
        }
        described = " ".join(re.findall(r"(?m)^# ([\w, ]+?)[ \n#]+unused", text))
        assert idle == set(re.findall(r"\w+", described)), path.name
