"""Fitting from blocks of rows, with little room for what it gathers."""

import json
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from foretell.errors import ResourceError
from foretell.ops.frame_schema import notes_of
from foretell.ops.frames.transforms.fitting import Scan, fit
from foretell.ops.frames.transforms.spec import parse_spec, treatments
from tests.support.seeds import seeds


def fitted(elements, spec, block_rows, room=math.inf):
    """The metadata of one column named x, and the number of passes."""
    frame, passes = pa.table({"x": elements}), []

    def each_block(function):
        passes.append(function)
        return (function(frame.slice(x, block_rows)) for x in range(0, len(elements), block_rows))

    planned = treatments(parse_spec(json.dumps(spec)), ["x"])
    return fit(Scan(len(elements), each_block, room), planned), len(passes)


def equal_heights(count):
    return {"bin": [{"name": "x", "method": "equi-height", "numbins": count}]}


@pytest.mark.parametrize("seed", seeds(40))
def test_edges_of_equal_height_are_exact_without_holding_the_column(seed):
    rng = np.random.default_rng(seed)
    count, bins = int(rng.integers(5000, 9000)), int(rng.integers(1, 6))
    elements = rng.normal(size=count).round(rng.choice([0, 1, 9])) + 0.0
    elements = np.sort(elements) if seed % 3 == 0 else elements
    elements[rng.integers(count, size=4)] = [math.inf, -math.inf, math.nan, math.nan]
    meta, passes = fitted(
        elements, equal_heights(bins), int(rng.integers(700, 3000)), elements.nbytes
    )
    ordered = np.sort(elements[~np.isnan(elements)])
    expected = [
        ordered[math.ceil(Fraction(x * len(ordered), bins)) - 1] for x in range(1, bins + 1)
    ]
    edges = [[float(x) for x in element.split("·")] for element in meta["x"].to_pylist()]
    assert [edges[0][0], *[high for _, high in edges]] == [ordered[0], *expected]
    assert passes == 2


def test_a_column_that_fits_is_ranked_in_one_pass():
    meta, passes = fitted([4.0, 1.0, 3.0, 2.0], equal_heights(2), 3)
    assert (meta["x"].to_pylist(), passes) == (["1.0·2.0", "2.0·4.0"], 1)


@pytest.mark.parametrize("block_rows", [1, 2, 100])
@pytest.mark.parametrize(
    "elements",
    [[1e16, 1.0, -1e16, 0.1, 0.2], [1.7e308, 1.7e308, -5e-324], [5e-324, 1.5e-323], [-0.1] * 7],
)
def test_a_mean_is_rounded_once(elements, block_rows):
    meta, _ = fitted(elements, {"impute": [{"name": "x", "method": "global_mean"}]}, block_rows)
    assert float(notes_of(meta.field(0)).replacement) == float(
        sum(map(Fraction, elements)) / len(elements)
    )


@pytest.mark.parametrize(("last", "mean"), [(2.0, "Infinity"), (-math.inf, "NaN")])
def test_a_mean_of_infinite_elements(last, mean):
    spec = {"impute": [{"name": "x", "method": "global_mean"}]}
    assert notes_of(fitted([math.inf, 1.0, last], spec, 1)[0].field(0)).replacement == mean


def test_a_spec_that_learns_nothing_makes_no_pass():
    assert fitted(["a", "b"], {"hash": ["x"], "K": 4}, 1)[1] == 0


def test_too_many_categories_are_refused():
    with pytest.raises(ResourceError, match=r"distinct values of column x .* hash the column"):
        fitted([f"customer {x}" for x in range(5000)], {"recode": ["x"]}, 100, room=1e5)


def test_too_many_bins_are_refused():
    with pytest.raises(ResourceError, match=r"the 2,000 bins of column x .* use fewer bins"):
        fitted(np.arange(5000.0), equal_heights(2000), 100, room=4e4)
