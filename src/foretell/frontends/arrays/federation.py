"""Lazy arrays whose elements are stored at federated sites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.backends.federated.access import Access
from foretell.backends.federated.matrix import opened
from foretell.errors import ScriptError, UsageError
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import input_term
from foretell.frontends.arrays.positions import here
from foretell.ops.planning.federated import federation
from foretell.settings import Settings, configured


def federated(
    addresses: str | Sequence[str],
    ranges: Sequence[Sequence[int]] | None = None,
    *,
    axis: int = 0,
    settings: Settings | None = None,
    **changes: Any,
) -> Array:
    """A matrix whose parts lie at sites that run `foretell worker`. It has two dimensions.

    It connects now, and learns each part's shape and privacy level. No elements move until a result
    needs them.

    Args:
        addresses: Each is "HOST:PORT/FILE", for a file in that worker's folder.
        ranges: As in DML, two corners for each address, such as `[0, 0], [100, 8]`. They are
            checked against the files.
        axis: Without `ranges`: 0 if each site has some of the rows, and 1 for the columns.
        settings: Its fields that begin with `site_` say how to reach the sites. They are
            keywords too, as in `site_ca="ca.pem"`.
    """
    access = Access.of(configured(settings, changes))
    if axis not in (0, 1) or (axis and ranges is not None):
        raise here(UsageError("give either ranges, or an axis of 0 or 1"))
    listed = [addresses] if isinstance(addresses, str) else list(addresses)
    corners = None if ranges is None else [np.asarray(x).tolist() for x in ranges]
    try:
        wanted = federation(listed, corners)
        matrix = opened(wanted._replace(by_columns=True) if axis else wanted, access)
    except ScriptError as error:
        raise here(error) from None
    return Array(input_term(matrix))
