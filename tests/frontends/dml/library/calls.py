"""Calls a library function from Python, and makes data for it."""

import numpy as np
import pytest
from scipy import sparse

import foretell

storages = pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def call(name, results=1, /, *positional, **named):
    """One result, or a list of them. Matrices come back dense."""
    inputs = {f"argument{i}": value for i, value in enumerate(positional)}
    arguments = [*inputs, *[f"{key}={key}" for key in named]]
    outputs = [f"result{i}" for i in range(results)]
    script = f"[{', '.join(outputs)}] = {name}({', '.join(arguments)})"
    values = foretell.compile(script, inputs=inputs | named, outputs=outputs).run()
    found = [values[x].toarray() if sparse.issparse(values[x]) else values[x] for x in outputs]
    return found[0] if results == 1 else found


def features(rows=120, cols=6, seed=0):
    """Mostly zeros, in columns of different sizes."""
    rng = np.random.default_rng(seed)
    values = rng.normal(1, 2, (rows, cols)) * np.linspace(1, 5, cols)
    return values * (rng.random((rows, cols)) < 0.3)


def labels(data, classes, seed=1):
    """1 to `classes`, related to the data but not separable."""
    rng = np.random.default_rng(seed)
    scores = data @ rng.normal(0, 0.3, (data.shape[1], classes))
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1) + 1.0
