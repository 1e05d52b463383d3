"""A traced function, planned for one set of shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.api.exchange import unshared
from foretell.api.executable import Executable
from foretell.arrays import trees
from foretell.arrays.conversion import to_numpy
from foretell.arrays.graph import general_info
from foretell.arrays.sites import current_site
from foretell.arrays.terms import Term
from foretell.arrays.tracing import Trace
from foretell.arrays.translation import translate
from foretell.ops.values import Value, is_dense
from foretell.settings import Settings


class Version:
    """It keeps the arrays that the function captured, and none that were passed to it."""

    def __init__(self, trace: Trace, name: str, settings: Settings) -> None:
        trace.require_no_other_parameters()
        graph = trace.graph
        self.layout = trace.layout
        self.looked_at = trace.looked_at
        self.forms = [(x.ndim, x.dtype, x.sparse) for x in trace.terms]
        self.fixed = {at: x.value for at, x in enumerate(trace.results) if not isinstance(x, Term)}
        """The results that are no arrays, by their positions among all."""
        used = {at: x for at, x in trace.parameters.items() if x in graph.parameters}
        self.positions = list(used)
        """Of the arguments that the plan takes."""
        self.captured = [
            np.require(x, np.float64, ["C", "A"]) if is_dense(x) else x
            for x in graph.values.values()
        ]
        names = {x: x.payload.name for x in used.values()}
        names |= {x: f"captured{at}" for at, x in enumerate(graph.values, 1)}
        infos = [*[x.payload.info for x in used.values()], *map(general_info, self.captured)]
        site = next((x.site for x in reversed(graph.order) if x.site), None) or current_site()
        self.run = Executable(translate(graph, names, name, site), settings).prepared(infos)

    def __call__(self, *given: Value) -> Any:
        inputs = [*given, *self.captured]
        return self._handed_out(self.run(*inputs), inputs)

    def without_native_code(self, *given: Value) -> Any:
        """A dense array may be a vector, and the caller's own."""
        inputs = [_as_matrix(x) if type(x) is np.ndarray else x for x in given] + self.captured
        return self._handed_out(self.run.without_native_code(*inputs), inputs)

    def _handed_out(self, outputs: Sequence[Value], inputs: Sequence[Value]) -> Any:
        values = unshared(outputs, inputs)
        if self.layout is None and values:
            return to_numpy(values[0], *self.forms[0])
        results = [to_numpy(x, *form) for x, form in zip(values, self.forms, strict=True)]
        for at, value in self.fixed.items():
            results.insert(at, value)
        return trees.rebuilt(self.layout, iter(results))


def _as_matrix(array: Any) -> Value:
    """A view, so that it is never taken for one that may be overwritten."""
    return array.view() if array.ndim == 2 else array.reshape(-1, 1)
