"""Prices a NumPy call by the cost model, if the call maps to a single operator of the core.

If the lazy arrays express a function as several operators, NumPy does not run it that way. Such a
call gets only its shapes here, and is timed on sample inputs.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foretell.cost.machine import Machine
from foretell.errors import IndexingError, ShapeError
from foretell.forecast.numpy_calls import Layout, NumpyStep, copying, numpy_estimate
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.implementations import implementation_of
from foretell.frontends.arrays.terms import PACKED
from foretell.frontends.scripts.dry_run.operations.operators import (
    lazy_array,
    spec_of,
    steps_for,
)
from foretell.frontends.scripts.dry_run.values.calls import (
    Call,
    CallError,
    NewArray,
    Outcome,
    Same,
    View,
    leaves,
    mapped,
)
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.ops.roles import Role

FILLS: dict[Any, int | None] = {
    np.zeros: 0, np.empty: 0, np.empty_like: 0, np.zeros_like: 0, np.ones: 1, np.ones_like: 1,
    np.full: None, np.full_like: None,
}  # fmt: skip
"""The fill value of each function, or None if the value is its second argument."""
_UNTOUCHED = (np.zeros, np.empty, np.empty_like)
_AS_IN_NUMPY = (
    Role.ELEMENTWISE, Role.CAST, Role.REDUCE, Role.LOCATE, Role.SCAN, Role.MATMUL, Role.GATHER,
    Role.UPDATE, Role.SCATTER, Role.CONCATENATE, Role.BY_MATRIX,
)  # fmt: skip
_WITH_LOOPS_OF_THEIR_OWN = (np.einsum, np.repeat, np.tile, np.meshgrid, np.kron, np.cross)
_LEAST_SHARE_OF_A_MAIN_STEP = 0.4
_MOST_REMEMBERED = 5000


class Model(NamedTuple):
    outcome: Outcome
    """The outcome, whose arrays have no sample values yet."""
    role: Role | None
    """The role of the operator that does most of the work."""
    is_priced: bool


class Modeller:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._known: dict[Any, Model | None] = {}

    def model(self, call: Call, open_length: int | None) -> Model | None:
        """Models a call whose arrays are specs. Returns None if the lazy arrays do not support the
        call."""
        try:
            key = call.function, open_length, _key(call.args), _key(call.kwargs)
            if key in self._known:
                return self._known[key]
        except TypeError:
            return None
        if len(self._known) == _MOST_REMEMBERED:
            self._known.clear()
        try:
            model = self._traced(call, open_length)
        except (ShapeError, IndexingError) as error:
            kind = IndexError if isinstance(error, IndexError) else ValueError
            raise CallError(kind(error.message)) from None
        except Exception:  # whatever they lack, sample inputs will show
            model = None
        return self._known.setdefault(key, model)

    def _traced(self, call: Call, open_length: int | None) -> Model | None:
        made: dict[int, Array] = {}
        lazy = call.mapped(
            lambda x: made.setdefault(id(x), lazy_array(x)) if type(x) is ArraySpec else x
        )
        operands = [*lazy.leaves()]
        positions = {id(x): at for at, x in enumerate(operands) if type(x) is Array}
        before = {key: operands[at]._term for key, at in positions.items()}
        function = call.function
        if function in FILLS:
            result = Array(implementation_of(function)(*lazy.args, **lazy.kwargs))
        else:
            result = lazy.run()
        arrays = [x for x in leaves(result) if type(x) is Array]
        changed = [
            operands[at] for k, at in positions.items() if operands[at]._term is not before[k]
        ]
        if any(spec_of(x, open_length) is None for x in arrays):
            return None

        def leaf(value: Any) -> Any:
            if type(value) is not Array:
                return value
            spec = spec_of(value, open_length)
            assert spec is not None
            if id(value) in positions:
                return Same(positions[id(value)])
            sharing = [
                value._owner,
                *(value._possible_aliases.values() if value._possible_aliases else ()),
            ]
            if owner := next((x for x in map(id, sharing) if x in positions), None):
                return View(spec, positions[owner])
            new = spec._replace(strides=spec.strides or PACKED)
            return NewArray(new, 0.0 if function in _UNTOUCHED else None)

        tree = mapped(leaf, result)
        steps = steps_for([x._foretell_term for x in (*arrays, *changed)], open_length)
        given = [x for x in call.leaves() if type(x) is ArraySpec]
        written = None
        if changed:
            is_item = function is operator.setitem
            part = lazy_array(call.args[0])[lazy.args[1]] if is_item else changed[0]
            region = spec_of(part, open_length)
            if region is None:
                return None
            written = positions[id(changed[0])], region
            given[0] = region if is_item else given[0]
        return self._priced(call, Outcome(tree, 0.0, written=written), steps, given)

    def _priced(
        self, call: Call, outcome: Outcome, steps: list[NumpyStep], given: Sequence[ArraySpec]
    ) -> Model:
        new = [x.spec for x in leaves(outcome.result) if type(x) is NewArray and x.touched is None]
        if not steps and new and new[0].shape:
            steps = [copying(x.shape, x.dtype.name, reads=call.function not in FILLS) for x in new]
        largest = max((x.elements for x in steps), default=0)
        main = [x for x in steps if x.elements >= largest * _LEAST_SHARE_OF_A_MAIN_STEP]
        main = [x for x in main if x.operator.role is not Role.CAST] or main[:1]
        role = main[0].operator.role if main else None
        is_priced = not main or (len(main) == 1 and role in _AS_IN_NUMPY)
        is_priced &= call.function not in _WITH_LOOPS_OF_THEIR_OWN
        if not is_priced:
            return Model(outcome, role, is_priced=False)
        layouts = [Layout(x.shape, x.steps, x.dtype.itemsize) for x in given]
        if role is Role.CAST and len(given) == len(new) == 1:  # a copy may have another order
            order = new[0] if new[0].shape == given[0].shape else given[0]._replace(strides=PACKED)
            layouts.insert(0, Layout(order.shape, order.steps, order.dtype.itemsize))
        estimate = partial(
            numpy_estimate, steps=steps, main=main[0] if main else None, layouts=layouts
        )
        in_place = outcome.written is not None
        found = estimate(self._machine, in_place=in_place)
        outcome = outcome._replace(
            seconds=found.seconds,
            scratch=found.scratch,
            kept=found.kept,
            flops=found.flops,
            traffic=found.traffic,
            price=lambda machine: estimate(machine, in_place=in_place).seconds,
        )
        if role is Role.ELEMENTWISE and not in_place:
            outcome = outcome._replace(
                seconds_in_place=estimate(self._machine, in_place=True).seconds
            )
        return Model(outcome, role, is_priced=True)


def _key(value: Any) -> Any:
    """Returns a cache key, which is equal for operands that give the same model."""
    kind = type(value)
    if kind is ArraySpec:
        return value[:3]
    if kind in (tuple, list):
        return kind, *map(_key, value)
    if kind is dict:
        return tuple((name, _key(x)) for name, x in value.items())
    if kind is slice:
        return kind, value.start, value.stop, value.step
    if kind is np.ndarray:
        return value.shape, value.dtype, value.tobytes() if value.dtype.kind in "biu" else None
    if isinstance(value, float | np.inexact) and value not in (2, 0.5, -1):  # special exponents
        return kind
    return kind, value
