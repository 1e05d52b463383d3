"""Light recipes share a Dask task, which costs the scheduler more than they cost a worker."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from foretell.blocked.recipes import Call, Recipe
from foretell.blocked.store import LIGHT_BYTES

_LEAST_WEIGHT = 2**9
"""That of the recipe itself."""


def bundled(recipes: Sequence[Recipe], slots: int) -> Iterator[list[Recipe]]:
    """Neighbours, in order, and with work for every slot. Their blocks will move together."""
    most = max(1, -(-len(recipes) // slots))
    bundle, load = list[Recipe](), 0.0
    for recipe in recipes:
        weight = max(recipe.weight, _LEAST_WEIGHT) if isinstance(recipe, Call) else math.inf
        if bundle and (len(bundle) == most or load + weight > LIGHT_BYTES):
            yield bundle
            bundle, load = [], 0.0
        bundle.append(recipe)
        load += weight
    yield bundle
