"""A value at a site, with its privacy label and the data sets that it comes from."""

from __future__ import annotations

from typing import NamedTuple

from foretell.backends.federated.worker.columns import Columns
from foretell.ir.spread import Label
from foretell.ops.values import Value


class Source(NamedTuple):
    """A data set, as it is stored."""

    label: Label
    columns: Columns


class SiteValue(NamedTuple):
    value: Value
    label: Label
    bytes: float = 0.0
    sources: frozenset[Source] = frozenset()

    def columns(self, axis: int) -> Columns:
        """The value as Columns. A data set's own are reused, with their cached statistics."""
        own = (x.columns for x in self.sources if x.columns.matrix is self.value)
        return next((x for x in own if x.axis == axis), None) or Columns(self.value, axis)
