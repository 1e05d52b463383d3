"""Simulates the script's operations on fake arrays and fake objects."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.operations.outcomes import Outcomes
from foretell.frontends.scripts.dry_run.operations.recording import SMALL_BYTES, Recorder
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.size_sweep import SamplingError
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import Call, CallError, every_item, mapped
from foretell.frontends.scripts.dry_run.values.fake_arrays import (
    Fake,
    FakeArray,
    FakeObject,
    Member,
)
from foretell.frontends.scripts.dry_run.values.specs import Access, ArraySpec

_HOOKS_FOR_AN_OPERATION = 20
_INDEXERS = ("loc", "iloc", "at", "iat")


class Simulator:
    """Receives every operation on a `Fake` value."""

    def __init__(self, run: Run) -> None:
        self._run, self.outcomes = run, Outcomes(run)

    def simulate(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.apply(Call(function, args, kwargs))

    def apply(self, given: Call, temporaries: Sequence[FakeArray] = ()) -> Any:
        """Simulates a call. NumPy may reuse one of the unshared `temporaries` for the result.

        While the original code runs, a small result is returned as a real array of sample values.
        """
        run = self._run
        with run.bookkeeping():
            run.ledger.hooks_run += _HOOKS_FOR_AN_OPERATION
            given = given.with_receiver_as_operand()
            given = run.tensors.for_numpy(given) if run.tensors else given
            call = given.mapped(self.shadow_of)
            try:
                result = Recorder(run, given, call).result(self.outcomes.of(call), temporaries)
            except CallError as failure:
                raise failure.args[0] from None
            except (SamplingError, OSError):
                raise
            except Exception as error:  # it is not the script's, whose handlers must not get it
                run.stop(
                    f"the dry run does not support {call.name} ({type(error).__name__}: {error})"
                )
            return mapped(_made_real, result) if run.hooks.runs_original else result

    def shadow_of(self, value: Any) -> Any:
        shadows = self._run.shadows
        if (shadow := shadows.get(id(value))) is not None:
            return shadow
        if type(value) is np.ndarray and id(value.base) in shadows:
            return FakeArray(ArraySpec.of(value), shadows[id(value.base)].buffer, 0)
        return value

    def faked(self, array: Any) -> FakeArray:
        """Returns a fake array to replace a real one that is about to be freed."""
        spec = ArraySpec.of(array)
        buffer = self._run.memory.new_buffer(spec.result)
        buffer.elements = spec.elements
        return FakeArray(spec, buffer)

    def set_item(self, array: FakeArray, key: Any, value: Any) -> None:
        if not self._has_just_updated(array, value):
            self.apply(Call(operator.setitem, (array, key, value), {}))

    def _has_just_updated(self, array: FakeArray, value: Any) -> bool:
        """Whether this is the last step of `x[key] += y`, a self-assignment that NumPy skips."""
        if (
            type(value) is not FakeArray
            or value.buffer is not array.buffer
            or value.buffer.entry is None
        ):
            return False
        ledger = self._run.ledger
        last = ledger.entries[value.buffer.entry]
        return last.statement is ledger.statement and last.name != "setitem"

    def truth(self, value: FakeArray) -> bool:
        return self.outcomes.guesses.truth(value)

    def count(self, value: FakeArray) -> int:
        return self.outcomes.guesses.count(value)

    def real_array(self, value: Fake) -> Any:
        if type(value) is not FakeArray or value.nbytes > self._run.largest_real:
            self._run.stop("a library needs the values of a large array, and the dry run has none")
        with self._run.bookkeeping():
            self._run.has_made_up_values = True
            return elements.filled(value.elements, value.shape)

    def attribute(self, owner: FakeObject, name: str) -> Any:
        names = tuple(name.split("."))
        if name == "shape" and owner.factory.shape is not None:
            return owner.factory.shape
        with self._run.bookkeeping():
            found = operator.attrgetter(name)(self.outcomes.sampler.peek(owner.factory))
        is_data = hasattr(found, "shape") or isinstance(found, type)
        if names[-1] in _INDEXERS or (callable(found) and not is_data):
            return Member(owner, names)
        return self.simulate(Access(names), owner)

    def items(self, owner: FakeObject) -> Iterator[Any]:
        found: Iterator[Any] = iter(self.simulate(every_item, owner))
        return found


def _made_real(value: Any) -> Any:
    if type(value) is not FakeArray or value.nbytes > SMALL_BYTES:
        return value
    return elements.filled(value.elements, value.shape) if value.shape else value.sample_value
