"""Indexes a real array or a library's object, where the key or the assigned value may be fake, or
the result too large."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.hooks import hdf5
from foretell.frontends.scripts.dry_run.hooks.libraries import Libraries
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values.calls import class_module
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES

_BASIC = frozenset((int, np.int64, np.int32, slice, type(None), type(...)))


class Indexed:
    __slots__ = ("_libraries", "_run", "_simulator", "_value")

    def __init__(self, value: Any, run: Run, simulator: Simulator, libraries: Libraries) -> None:
        self._value, self._run, self._simulator, self._libraries = value, run, simulator, libraries
        run.ledger.discount(run.ledger.array_seconds)

    def _is_direct(self, key: Any) -> bool:
        value = self._value
        if type(value) is not np.ndarray or (
            self._run.shadows and self._simulator.shadow_of(value) is not value
        ):
            return False
        return {*map(type, key)} <= _BASIC if type(key) is tuple else type(key) in _BASIC

    def __getitem__(self, key: Any) -> Any:
        value = self._value
        if self._is_direct(key):
            return value[key]
        if hdf5.is_data_set(value):
            return hdf5.read(self._run, value, key)
        package = class_module(type(value)).partition(".")[0]
        return self._libraries.call(package, operator.getitem, value, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        value = self._value
        if self._is_direct(key) and type(new) not in FAKE_TYPES:
            value[key] = new
        else:
            self._libraries.call(
                class_module(type(value)).partition(".")[0], operator.setitem, value, key, new
            )
