"""Expands DML's dense operators that have no role in fusion into core operators.

Each expansion takes a CoreBuilder and the matrices, which have at least one element.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from foretell.ops.core import keys
from foretell.ops.core.conversions import LENGTH
from foretell.ops.core.expansion import REDUCED_AXES, CoreBuilder, CoreMath, Elements, expanded
from foretell.ops.core.indexing import VIEW
from foretell.ops.core.reductions import REDUCE, SCAN
from foretell.ops.core.shapes import CONCATENATE, POSITIONS, TRANSPOSE
from foretell.ops.fusion_roles import Axis, Product, Reduce


def _running(function: str, axis: int, build: CoreBuilder, matrix: Any) -> Any:
    return build(SCAN, matrix, function, axis, "float64")


def _extreme_columns(function: str, build: CoreBuilder, matrix: Any) -> Any:
    """Of equal elements the last wins, and NaN never does."""
    math = CoreMath(build)
    best = Elements(math, build(REDUCE, matrix, function, "1", "float64", True))
    columns = Elements(math, build(POSITIONS, build(LENGTH, matrix, 1))) + 1.0
    found = math.select(Elements(math, matrix) == best, columns, 1.0)
    return build(REDUCE, found.array, "maximum", "1", "float64", True)


def _variance(axis: Axis, build: CoreBuilder, matrix: Any, *, is_root: bool) -> Any:
    """The corrected two-pass algorithm, as in the reference kernel."""
    math = CoreMath(build)

    def total(elements: Elements) -> Elements:
        return Elements(math, expanded(Reduce("+", 0.0, axis), build, elements.array))

    elements, length = (
        Elements(math, matrix),
        Elements(math, build.count(matrix, REDUCED_AXES[axis])),
    )
    deviations = elements - total(elements) / length
    drift = total(deviations)
    corrected = total(deviations * deviations) - drift * (drift / length)
    variance = math.select(corrected < 0, 0.0, corrected) / math.call("fmax", length - 1, 1.0)
    return (math.call("sqrt", variance) if is_root else variance).array


EXPANSIONS: dict[str, Callable[..., Any]] = {
    "t": lambda build, x: build(TRANSPOSE, x, "1,0"),
    "rev": lambda build, x: build(VIEW, x, keys.SLICE, None, None, -1),
    "rbind": lambda build, *parts: build(CONCATENATE, 0, *parts),
    "cbind": lambda build, *parts: build(CONCATENATE, 1, *parts),
    "<gram>": lambda build, x: expanded(Product(left_transposed=True), build, x, x),
    "cumsum": partial(_running, "add", 0),
    "cumprod": partial(_running, "multiply", 0),
    "cummin": partial(_running, "minimum", 0),
    "cummax": partial(_running, "maximum", 0),
    "rowcumsum": partial(_running, "add", 1),
    "rowIndexMax": partial(_extreme_columns, "fmax"),
    "rowIndexMin": partial(_extreme_columns, "fmin"),
    **{
        name: partial(_variance, axis, is_root=is_root)
        for axis, names in zip(Axis, ("var sd", "rowVars rowSds", "colVars colSds"), strict=True)
        for name, is_root in zip(names.split(), (False, True), strict=True)
    },
}
