import inspect

import numpy as np
import pandas as pd
import pytest

import foretell as ft

X = np.random.default_rng(0).random((60, 3))
WEIGHTS = np.array([1.0, -2, 3])


@pytest.fixture
def own(tmp_path):
    (tmp_path / "shift.dml").write_text(
        "# Adds to each cell.\n"
        "shift = function(Matrix[Double] X, Double lambda = 1, String note = '')\n"
        "  return (Matrix[Double] Y, String echo) {\n"
        "  Y = X + lambda\n  if (note != '') echo = note\n}"
    )
    return ft.library.using(library=tmp_path)


def test_one_result_is_itself_and_a_vector_is_a_column():
    model = ft.library.lm(pd.DataFrame(X), y=pd.Series(X @ WEIGHTS), verbose=False)
    np.testing.assert_allclose(model, WEIGHTS[:, None], atol=1e-5)


def test_several_results_are_named():
    result = ft.library.pca(X, 2)
    assert result._fields == ("Z", "V", "Centering", "ScaleFactor")
    np.testing.assert_allclose(result.Centering, X.mean(axis=0, keepdims=True))


def test_a_folder_adds_functions_with_their_descriptions(own):
    assert {"shift", "lm"} <= set(dir(own))
    assert "shift" not in dir(ft.library)
    assert own.shift.__doc__ == "Adds to each cell."
    assert inspect.signature(own.shift).parameters["lambda_"].default == 1
    assert own.shift([1, 2], lambda_=2)[0].tolist() == [[3], [4]]


def test_strings_are_data_and_an_unassigned_result_is_none(own):
    assert own.shift(X).echo is None
    assert own.shift(X, note='"); stop("').echo == '"); stop("'


def test_calls_share_their_plans(own):
    assert [own.shift([0], k / 2).Y.item() for k in range(6)] == [k / 2 for k in range(6)]
    ((call, _),) = own.shift._calls.values()
    assert len(call._compiled) == 2


def test_a_forecast_needs_no_data_and_shows_this_line():
    big = ft.placeholder((10**7, 100))
    plan = ft.library.lm.explain(big, ft.placeholder(10**7), memory="64GB")
    assert plan.peak_bytes > 8e9
    assert "plan = ft.library.lm.explain(big" in str(plan)
    assert "budget 64 GB" in str(plan)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ft.library.kmean, "did you mean kmeans"),
        (lambda: ft.library.lm(X, X, rge=1), "did you mean reg"),
        (lambda: ft.library.lm(X), "needs a value for y"),
        (lambda: ft.library.lm(X, WEIGHTS), "y must be 60 x 1"),
        (lambda: ft.library.cor(pd.DataFrame({"city": ["Graz"]})), 'column "city" of X'),
    ],
)
def test_errors_point_at_the_call(call, words):
    with pytest.raises(ft.ForetellError, match=words) as caught:
        call()
    assert str(caught.value).startswith(f"{__file__}:{call.__code__.co_firstlineno}:")


def test_systemds_functions_are_there_with_the_extra():
    pytest.importorskip("systemds")
    assert "License" not in ft.library.normalize.__doc__
    scaled, *_ = ft.library.normalize(X)
    np.testing.assert_allclose(scaled, (X - X.min(axis=0)) / np.ptp(X, axis=0))


def test_a_function_of_the_jar_loads_unless_its_file_does_not_define_it():
    pytest.importorskip("systemds")
    assert "X_train" in inspect.signature(ft.library.sherlock).parameters
    with pytest.raises(ft.ScriptError, match=r"postprocessing\.dml, which SystemDS's package"):
        ft.library.deepWalk(np.ones((3, 3)), 1, 2, 1, 2)
    with pytest.raises(AttributeError, match="defines no function xdummy1"):
        ft.library.xdummy1  # noqa: B018
