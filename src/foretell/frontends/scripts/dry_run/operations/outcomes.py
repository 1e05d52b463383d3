"""Chooses how to simulate an operation: on sample values, from a file's header, by the cost model,
or on sample inputs."""

from __future__ import annotations

import copy
import operator
import os
from functools import partial
from typing import Any

import numpy as np

from foretell.forecast.plain_numpy import scalar_seconds
from foretell.frontends.scripts.dry_run.operations.files import (
    READERS,
    Files,
    read_member,
    with_scratch_of_saving,
)
from foretell.frontends.scripts.dry_run.operations.guesses import Guesses
from foretell.frontends.scripts.dry_run.operations.modelling import FILLS, Model, Modeller
from foretell.frontends.scripts.dry_run.operations.result_values import elements_made
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.callbacks import with_their_variables
from foretell.frontends.scripts.dry_run.sampling.grids import with_explicit_lengths
from foretell.frontends.scripts.dry_run.sampling.sample_inputs import table_for
from foretell.frontends.scripts.dry_run.sampling.sampler import Sampler
from foretell.frontends.scripts.dry_run.sampling.size_sweep import SamplingError
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import (
    Call,
    NewArray,
    NewObject,
    Outcome,
    View,
    leaves,
    mapped,
)
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES, FakeArray, FakeObject
from foretell.frontends.scripts.dry_run.values.specs import Access, ArraySpec

_FEWEST_ELEMENTS_OF_A_SPEC = 65
"""A smaller real array may hold lengths or axes, so its values are passed to the lazy arrays."""
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_INDEXING = (operator.getitem, operator.setitem)
_COUNTING = ("nonzero", "flatnonzero", "argwhere", "where", "compress", "extract")
_ARITHMETIC = ("builtins", "math", "cmath", "_operator")


def _is_number(value: Any) -> bool:
    return not value.shape if type(value) is FakeArray else isinstance(value, _NUMBERS)


class Outcomes:
    def __init__(self, run: Run) -> None:
        self._run, self._modeller = run, Modeller(run.machine)
        self.guesses, self.files, self.sampler = Guesses(run), Files(run), Sampler(run)
        self._draws = 0

    def of(self, call: Call) -> Outcome:
        function = call.function
        if function is read_member or function in READERS:
            found = self.files.outcome(call)
            if found is not None:
                return found
        is_on_numbers = _is_arithmetic(function) or type(function) is Access
        if is_on_numbers and all(_is_number(x) or x is None for x in call.leaves()):
            return self._on_scalars(call)
        call = self._with_counts(call)
        model = self._model(call)
        if model is not None and model.is_priced:
            return model.outcome
        sampled = self._sampled(call)
        return self._with_rows(call, sampled) if model is None else _joined(model.outcome, sampled)

    def _with_rows(self, call: Call, sampled: Outcome) -> Outcome:
        """Settles a number of rows that depends on the data, so that related results agree."""
        result, mask = sampled.result, _row_mask(call)
        if type(result) is NewObject and result.factory.shape and mask is not None:
            factory, (rows, *others) = copy.copy(result.factory), result.factory.shape
            factory.shape = (kept := self.guesses.kept_by(mask)), *others
            size = result.bytes * kept / max(rows, 1)
            return sampled._replace(result=result._replace(factory=factory, bytes=size))
        if call.function is np.bincount and type(labels := call.args[0]) is FakeArray:
            least = call.kwargs.get("minlength", 0), *call.args[2:]
            rows = max(int(labels.elements.max()) + 1, *least)
        elif sampled.has_estimated_rows:
            rows = self.guesses.rows(result.spec.shape[0])
        else:
            return sampled
        spec = result.spec._replace(shape=(rows, *result.spec.shape[1:]), strides=())
        return sampled._replace(result=NewArray(spec))

    def _on_scalars(self, call: Call) -> Outcome:
        try:
            result = call.mapped(lambda x: x.sample_value if type(x) is FakeArray else x).run()
        except (ArithmeticError, ValueError):
            result = 1.0

        def leaf(value: Any) -> Any:
            if not isinstance(value, _NUMBERS) or (array := np.asarray(value)).dtype.kind == "O":
                return value
            spec = ArraySpec((), array.dtype, elements=np.full(elements.COUNT, array))
            return NewArray(spec._replace(is_weak=not isinstance(value, np.generic)))

        return Outcome(mapped(leaf, result), scalar_seconds(self._run.machine))

    def _with_counts(self, call: Call) -> Call:
        """Replaces each fake integer that may be a length or a slice's bound by a guessed value."""
        if call.function in _INDEXING:
            target, key, *value = call.args
            key = (*map(self._in_key, key),) if type(key) is tuple else self._in_key(key)
            return call._replace(args=(target, key, *value))
        return call if _is_arithmetic(call.function) else call.mapped(self._counted)

    def _counted(self, value: Any) -> Any:
        return self.guesses.count(value) if _is_fake_integer(value) else value

    def _in_key(self, part: Any) -> Any:
        if type(part) is slice:
            return mapped(self._counted, part)
        return 0 if _is_fake_integer(part) else part  # any position gives the same shape

    def _model(self, call: Call) -> Model | None:
        operands = [*call.leaves()]
        if not (_reaches_lazy_arrays(call.function) and all(map(_is_plain_operand, operands))):
            return None
        specs: dict[int, Any] = {}
        first = operands[0] if operands else None
        with_specs = call.mapped(lambda x: specs.setdefault(id(x), _as_spec(x, x is first)))
        if call.function not in FILLS and not any(type(x) is ArraySpec for x in specs.values()):
            return None
        model = self._modeller.model(with_specs, self._open_length(call))
        if model is None or not model.is_priced:
            return model
        return model._replace(outcome=self._with_elements(model, with_specs))

    def _with_elements(self, model: Model, call: Call) -> Outcome:
        def leaf(value: Any) -> Any:
            if type(value) is not NewArray:
                return value
            values = elements_made(call, model.role, value.spec)
            if not value.spec.shape and call.function is operator.getitem:
                self._draws += 1
                (array, key), is_vector = call.args, len(call.args[0].shape) == 1
                place = key / array.shape[0] % 1 if is_vector and type(key) is int else None
                values = np.full(
                    elements.COUNT, elements.element(values, place, self._draws), values.dtype
                )
            return value._replace(spec=value.spec._replace(elements=values))

        outcome = model.outcome._replace(result=mapped(leaf, model.outcome.result))
        if outcome.written is None:
            return outcome
        operand, part = outcome.written
        return outcome._replace(
            written=(operand, part._replace(elements=elements_made(call, model.role, part)))
        )

    def _open_length(self, call: Call) -> int | None:
        if call.function in _INDEXING:
            masks = [
                x for x in leaves(call.args[1]) if isinstance(x, np.ndarray) and x.dtype == bool
            ]
        else:
            counts = call.name.rpartition(".")[2] in _COUNTING and not call.args[2:]
            masks = [x for x in call.args[:1] if counts and isinstance(x, np.ndarray)]
        if not masks:
            return None
        mask: Any = masks[0]
        is_fill = call.function is operator.setitem and _is_number(call.args[2])
        if is_fill and type(mask) is FakeArray:  # no size depends on it
            return elements.true_count(mask.elements, mask.size)
        return self.guesses.kept_by(mask)

    def _sampled(self, call: Call) -> Outcome:
        run = self._run
        call = frozen(with_their_variables(with_explicit_lengths(call), run.is_own))
        run.has_made_up_values = True
        written = {*run.writes.paths}
        try:
            outcome = self.sampler.outcome(call)
        except SamplingError as failure:
            error = failure.args[0]
            raise SamplingError(
                f"{call.name} fails on smaller operands ({type(error).__name__}: {error})"
            ) from None
        self.files.partly_written |= {os.path.abspath(x) for x in {*run.writes.paths} - written}
        self.files.note_saved(call)
        return with_scratch_of_saving(call, outcome)


def frozen(call: Call) -> Call:
    """Replaces the call's operands by specs, factories and tables, which keep no buffer alive."""
    return call.mapped(partial(_frozen, call, {}))


def _frozen(call: Call, known: dict[int, Any], value: Any) -> Any:
    if id(value) in known:
        return known[id(value)]
    if type(value) in FAKE_TYPES:
        made = value.spec if type(value) is FakeArray else value.factory
    elif type(value) in (list, tuple) and holds_fakes(value):
        made = [mapped(partial(_frozen, call, known), x) for x in value]
    else:
        made = table_for(call, value) or value
    return known.setdefault(id(value), made)


def holds_fakes(items: Any) -> bool:
    """Whether a list holds fake values, judging by the items at its ends."""
    return any(type(x) in FAKE_TYPES for x in leaves([*items[:2], *items[-2:]]))


def _row_mask(call: Call) -> Any:
    """The mask in `table[mask]` or `table.loc[mask, columns]`, or else None."""
    function = call.function.then if type(call.function) is Access else call.function
    if function is not operator.getitem:
        return None
    key = call.args[1][0] if type(call.args[1]) is tuple else call.args[1]
    return key if type(key) is FakeArray and key.ndim == 1 and key.dtype == bool else None


def _is_fake_integer(value: Any) -> bool:
    return type(value) is FakeArray and not value.shape and value.dtype.kind in "iu"


def _is_arithmetic(function: Any) -> bool:
    return isinstance(function, np.ufunc) or getattr(function, "__module__", None) in _ARITHMETIC


def _reaches_lazy_arrays(function: Any) -> bool:
    """Whether lazy arrays can intercept the function. Any other function would ask for their
    values."""
    is_dispatched = hasattr(function, "_implementation") or type(function) is Access
    is_of_ufunc = isinstance(getattr(function, "__self__", None), np.ufunc)
    return is_dispatched or is_of_ufunc or function in FILLS or _is_arithmetic(function)


def _is_plain_operand(value: Any) -> bool:
    plain = (*_NUMBERS, str, type, np.dtype, type(None), type(...))
    return type(value) in (FakeArray, np.ndarray) or (
        type(value) is not FakeObject and isinstance(value, plain)
    )


def _as_spec(value: Any, is_first: bool) -> Any:
    if type(value) is FakeArray:
        return value.spec if value.shape else value.sample_value
    is_large = type(value) is np.ndarray and (
        value.size >= _FEWEST_ELEMENTS_OF_A_SPEC or (is_first and value.ndim)
    )
    return ArraySpec.of(value) if is_large else value


def _joined(modelled: Outcome, sampled: Outcome) -> Outcome:
    """Takes the exact shapes from the `modelled` outcome, and everything else from the `sampled`
    one."""
    exact, found = [*leaves(modelled.result)], [*leaves(sampled.result)]
    if len(exact) != len(found):
        return sampled

    def leaf(value: Any) -> Any:
        known = exact.pop(0)
        if type(value) in (NewArray, View) and type(known) in (NewArray, View):
            is_alike = len(known.spec.shape) == len(value.spec.shape)
            if is_alike and known.spec.shape != value.spec.shape:
                return value._replace(spec=value.spec._replace(shape=known.spec.shape, strides=()))
        return value

    return sampled._replace(result=mapped(leaf, sampled.result))
