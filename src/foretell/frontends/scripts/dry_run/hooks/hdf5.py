"""Simulates reading and writing large arrays in HDF5 files."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.forecast.external import Basis
from foretell.frontends.scripts.dry_run.operations.files import read_member
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import Call, class_module
from foretell.frontends.scripts.dry_run.values.fake_arrays import Fake, FakeArray
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.ops.work import Pace


def is_data_set(value: Any) -> bool:
    return class_module(type(value)).startswith("h5py") and hasattr(value, "dtype")


def read(run: Run, data: Any, key: Any) -> Any:
    shape = np.broadcast_to(False, data.shape)[key].shape if data.shape else ()
    spec = ArraySpec(shape, data.dtype)
    if spec.bytes <= run.largest_real:
        return data[key]
    corner = data[(slice(round(elements.COUNT ** (1 / data.ndim)) + 1),) * data.ndim]
    return Fake.simulator.simulate(
        read_member, spec._replace(elements=elements.sample_of(corner)), 0.0
    )


def written(run: Run, call: Call) -> Any:
    """Simulates a call of h5py that writes fake arrays."""
    arrays = [x for x in call.leaves() if type(x) is FakeArray and x.nbytes > run.largest_real]
    seconds = sum(x.nbytes for x in arrays) / run.machine.rate(Pace.WRITE)
    run.ledger.charge("h5py", Basis.MODELLED, seconds)
    run.ledger.irregular_steps += 1
    if not arrays:
        return call.run()
    spec = {"shape": arrays[0].shape, "dtype": arrays[0].dtype}
    if call.function is not operator.setitem:
        options = spec | {k: x for k, x in call.kwargs.items() if x is not arrays[0]}
        return call.function(call.args[0], **options) if call.args else call.function(**options)
    if not is_data_set(group := call.args[0]):
        group.create_dataset(call.args[1], **spec)
    return None
