"""The state of one trace, and the stand-ins and guards for values from outside the function."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum
from types import BuiltinFunctionType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import is_stored_by_column, term_of
from foretell.frontends.arrays.functions.axes import only_if
from foretell.frontends.arrays.matrix_classes import is_matrix_class
from foretell.frontends.arrays.nodes import PARAMETER, Node, Parameter, Scope, opened, typed_as
from foretell.frontends.arrays.positions import CodePosition
from foretell.frontends.arrays.terms import FLOAT, PACKED, Term
from foretell.frontends.arrays.typed import of_input
from foretell.frontends.arrays.views import Holder
from foretell.frontends.python.guards import Guards
from foretell.frontends.python.hints import TraceHints
from foretell.frontends.python.stand_ins import (
    Call,
    StandIn,
    TracedArray,
    TracedNumber,
    TracedObject,
    Unknown,
    is_named_tuple,
)
from foretell.ir.info import DOUBLE, DTYPE_BYTES, EXACT_INTEGERS, INTEGER, array_info, matrix_info
from foretell.support.lazy import sp

MOST_VALUES = 4096
"""The most values from outside, or in the result. Each is written out in the generated code."""
_MOST_ENTRIES = 1024
MOST_STEPS = 1500
"""A longer trace takes longer to plan than it is likely to save."""
TOO_LONG = f"it has over {MOST_STEPS:,} steps, once the loops that cannot be compiled are unrolled"
ITERATIONS_IN_A_STEP = 16
"""This many unrolled iterations count as one step of a trace."""
CHANGES_AN_ITEM = "it changes an array that a list holds"
NEEDS_A_VALUE = "Python needs the value of an array"
NOT_KNOWN = "it depends on a result that is not known beforehand"
_SINGLETONS = (NoneType, bool, EllipsisType, np.bool_)
_BY_VALUE = (str, bytes, range, complex, np.complex64, np.complex128)
IMMUTABLE = (*_SINGLETONS, *_BY_VALUE, int, float, np.number, np.dtype, np.finfo, np.iinfo)
_DENSE = (np.ndarray, np.memmap, np.matrix)
_LIBRARIES = ("numpy", "scipy", "pandas", "foretell")


class Refusal(BaseException):
    """Stops a trace. Nothing real has changed, so Python can run the code from its start."""

    is_final = False
    """Retracing with other loops captured would not help."""


class Risk(NamedTuple):
    """A step that may raise an error, which it must do even if nothing uses its results."""

    results: Sequence[Term]
    views: Sequence[Array]
    """The results that are views, and so may be derived again."""


class OpenLoop(NamedTuple):
    key: Hashable | None
    """None for a loop that only Python can run."""
    is_captured: bool
    iterations: float
    steps_before: int
    is_while: bool = False


class NumberHistory:
    """Remembers numbers across traces. Each is a constant until its variable has held another."""

    def __init__(self) -> None:
        self._first: dict[str, int] = {}
        self._varying: set[str] = set()

    def varies(self, variable: str, value: Any) -> bool:
        if self._first.setdefault(variable, hash(value)) != hash(value):
            self._varying.add(variable)
        return variable in self._varying


def is_number(value: Any) -> bool:
    kind = type(value)
    is_numpy = issubclass(kind, np.number) and kind is value.dtype.type and is_real(value.dtype)
    return kind is int or kind is float or is_numpy


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= FLOAT.itemsize and dtype.isnative


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.name in DTYPE_BYTES and dtype.isnative


def is_sparse_class(kind: type) -> bool:
    return hasattr(kind, "tocsr") and kind.__module__.startswith("scipy.sparse.")


def package_of(value: Any) -> str:
    """The top-level package that defines a function or a class."""
    module = value.__globals__.get("__name__") if type(value) is FunctionType else value.__module__
    return str(module).partition(".")[0]


def is_from_a_library(value: Any) -> bool:
    """Whether a function or a class is from a library whose code a trace does not follow."""
    return package_of(value) in _LIBRARIES


def default_kind(term: Term) -> type:
    if not term.shape:
        return term.dtype.type
    if term.sparse:
        kind: type = sp.csr_matrix if term.is_matrix_class else sp.csr_array
        return kind
    return np.matrix if term.is_matrix_class else np.ndarray


class Trace:
    """The state of a trace. A subclass handles the operations on stand-ins."""

    operate: Callable[..., Any]
    attribute: Callable[[StandIn, str], Any]
    call: Callable[[StandIn, Sequence[Any], Mapping[str, Any]], Any]
    is_explaining = False

    def __init__(
        self, history: NumberHistory | None, hints: TraceHints, *, is_whole_function: bool
    ) -> None:
        """Without a `history`, all numbers are constants."""
        self.hints = hints
        self.guards = Guards()
        self.scope = Scope()
        self.is_whole_function = is_whole_function
        """Lazy results are then computed anyway, so the code may use foretell's lazy arrays."""
        self.arrays: dict[Node, TracedArray] = {}
        self.numbers: dict[Node, TracedNumber] = {}
        """`arrays` and `numbers` are the parameters of the plan."""
        self.labels: dict[str, str] = {}
        """The user's names for variables of the generated code."""
        self.may_fail: list[Risk] = []
        self.conditions: list[Term] = []
        """The plan gives NumPy's results only if these booleans are true."""
        self.unsettled: set[Node] = set()
        """Besides the parameters, the nodes whose values may differ in a real call."""
        self.diagonals: set[Node] = set()
        """Diagonal matrices, whose zeros a product skips."""
        self.elements = 0.0
        """The expected number of elements that the steps touch."""
        self.terms_without_blas = 0.0
        """The terms of products that NumPy computes in plain loops, where a plan may call BLAS."""
        self.compares_identity = self.uses_foretell = self.has_numbers = self.was_refused = False
        self.steps = self.array_steps = self.risky_steps = self.changes = 0
        """Counts of all steps, and of those that use arrays, may raise, or change an array."""
        self.can_fail = False
        """Some values may make the plan fail."""
        self.first_terms: dict[TracedArray, Term] = {}
        """The initial terms of the arrays from outside."""
        self.cut: set[TracedArray] = set()
        """The outside arrays that the guards take a slice of, and those slices."""

        self.regions: list[Any] = []
        """The bodies of captured loops and branches that are being traced, outermost first."""
        self.python_scopes = {self.scope}
        """Any other scope belongs to `ft.fori_loop` or the like, which have their own rules."""
        self.weight = 1.0
        """How often the current step is expected to run."""
        self.watched: list[Any] = []
        """For `explain`, the objects from outside, which any region may change."""
        self.controls: list[Node] = []
        self.aliases: dict[Node, Node] = {}
        """For each array that a loop only reads: from its node inside to its node before."""
        self.recursive_calls = 0
        self.open_calls: list[tuple[Any, int]] = []
        """The code of each open call, and the number of regions at its start."""
        self.open_loops: list[OpenLoop] = []
        self.is_outdated = False
        """The trace has found a hint and will restart. It continues only to find more."""
        self.unrolled_steps = 0.0
        """The steps that the trace would have with no loop captured."""
        self.ended_loops: list[Hashable] = []
        """The finished captured loops that gave numbers, whose values Python may yet need."""
        self.has_joined = False
        """Some stand-in represents one of several objects, so `is` could give a wrong answer."""
        self.growing_loops: list[Hashable] = []
        """The captured loops that append to lists, which not all code can then use."""
        self.overwritten: set[int] = set()
        self.kept: set[int] = set()
        """The ids of the owners that were changed in place, and of those that lists hold."""
        self.changing_scalars: set[int] = set()
        """The ids of the only scalars that may be overwritten."""
        self.variables_of_copies: dict[int, str] = {}
        self._counters: list[Array] = []
        self._history = history
        self._admitted: dict[int, tuple[Any, str, Any]] = {}
        self._by_variable: dict[str, Any] = {}
        self._copies: list[tuple[Any, Any]] = []
        self._number_nodes: dict[str, Node] = {}
        self._stand_ins: dict[int, StandIn] = {}
        with opened(self.scope):
            self.checks = self.counter(True)
            """Each `require` updates this value, so that the plan keeps the checks."""

    def refuse(self, reason: str, called_at: CodePosition | None = None) -> None:
        """Stops the trace, as Python must run this step. `explain` notes that, and continues."""
        self.stop(reason)

    def give_up(self, reason: str, operands: Any = (), *, takes_time: bool = True) -> Any:
        """Like `refuse`, for a step whose result `explain` cannot know."""
        self.stop(reason)

    def call_unknown(self, call: Call) -> Any:
        """Handles a call of a function that foretell neither knows nor can follow."""
        self.stop("it calls a function that foretell does not know", is_final=True)

    def changed_in_a_region(self, container: Any, parts: list[Any]) -> None:
        """Handles a container that changed in a loop or a branch. `parts` are its old contents."""
        self.stop(f"it changes a {type(container).__name__} in a loop or a branch")

    def undecided(self) -> Term:
        """The truth value of a step's unknown result, which only `explain` meets."""
        self.stop(NOT_KNOWN)

    def items_of(self, loop: Hashable, source: Any) -> Any:
        """What a `for` loop is to iterate over."""
        return source

    def count_iteration(self) -> None:
        """Counts an iteration of the innermost loop, which is not captured."""

    def end_loop(self) -> None:
        self.open_loops.pop()

    def counter(self, start: int = 0) -> Array:
        """A scalar that loops and branches may overwrite."""
        made = Array(term_of(start))
        self.changing_scalars.add(id(made))
        self._counters.append(made)
        return made

    def forbid_changes(self, owner: Holder | None) -> None:
        """Forbids changes to an array that a list holds, in this iteration or early in the next."""
        if owner is None:
            return
        is_from_outside = any(id(owner) in x.adopted for x in self.regions if x.most_iterations > 1)
        if id(owner) in self.overwritten and is_from_outside:
            self.stop(CHANGES_AN_ITEM)
        self.kept.add(id(owner))

    def require(self, holds: Term) -> None:
        """Makes the plan fail here unless the condition holds. Python then runs the function."""
        self.can_fail = True
        self.checks._overwrite(only_if(self.checks._foretell_term, holds.node, "a check failed"))

    def assume(self, holds: Term) -> None:
        """Records a condition without which the plan would not give NumPy's results."""
        if self.regions:
            self.require(holds)
        else:
            self.conditions.append(holds)

    def stop(self, reason: str, *, is_final: bool = False) -> NoReturn:
        """Stops the trace where not even `explain` can continue."""
        self.was_refused = True  # C code may swallow the exception
        refusal = Refusal(reason)
        refusal.is_final = is_final
        raise refusal

    def unknown(self) -> StandIn:
        return StandIn(self, Unknown())

    def count_step(self, count: int = 1) -> None:
        self.steps += count
        self.unrolled_steps += count * self.weight
        if self.steps - count <= MOST_STEPS < self.steps:
            self.refuse(TOO_LONG)

    def traced(self, lazy: Array, kind: type | None = None) -> StandIn:
        """The one stand-in of a lazy array, so that `is` keeps its meaning."""
        if id(lazy) not in self._stand_ins:
            record = TracedArray(lazy, kind or default_kind(lazy._term))
            self._stand_ins[id(lazy)] = StandIn(self, record)
        return self._stand_ins[id(lazy)]

    def is_new(self, lazy: Array) -> bool:
        return id(lazy) not in self._stand_ins

    def lazy_arrays(self) -> list[StandIn]:
        return [*self._stand_ins.values()]

    def admit(self, value: Any, variable: str, label: str | None = None) -> Any:
        """What the function gets for an outside value. Guards require a like one later."""
        if variable not in self._by_variable:
            if label is not None:
                self.labels[variable] = label
            self._by_variable[variable] = self._admit(value, variable)
        return self._by_variable[variable]

    def constant(self, value: Any) -> Any:
        """Admits an object that follows from what is already guarded, such as an array's class."""
        return self.admit(value, self.guards.constant(value))

    def _admit(self, value: Any, variable: str) -> Any:
        guards, kind = self.guards, type(value)
        is_error = kind is type and issubclass(value, BaseException)  # `except` needs the class
        if kind in _SINGLETONS or (is_error and self.is_explaining):
            guards.miss_if(f"{variable} is not {guards.constant(value)}")
            return value
        if is_number(value) and self._history and self._history.varies(variable, value):
            return self.number(value, variable)
        if is_number(value) or kind in _BY_VALUE or issubclass(kind, np.dtype):
            guards.require_type(variable, kind)
            guards.require_equal(variable, value)
            return value
        if known := self._admitted.get(id(value)):
            guards.miss_if(f"{variable} is not {known[1]}")
            return known[2]
        self._admitted[id(value)] = value, variable, self.unknown()  # for a list that holds itself
        admitted = self._admit_object(value, variable)
        self._admitted[id(value)] = value, variable, admitted
        return admitted

    def number(self, value: Any, variable: str) -> StandIn:
        self.has_numbers = True
        self.guards.require_type(variable, type(value))
        return StandIn(self, TracedNumber(value, variable))

    def pinned(self, number: TracedNumber) -> Any:
        """The number's current value, with a guard that it stays the same."""
        self.guards.require_equal(number.variable, number.value)
        return number.value

    def parameter(self, number: TracedNumber) -> Array:
        """The number as an input of the plan."""
        dtype = np.dtype(type(number.value))
        if number.variable not in self._number_nodes:
            if dtype.kind != "f":
                if abs(int(number.value)) > EXACT_INTEGERS:
                    self.stop("an integer is beyond 2^53")
                self.guards.miss_if(f"abs(int({number.variable})) > {EXACT_INTEGERS}")
            node = self._parameter(number.variable, DOUBLE if dtype.kind == "f" else INTEGER)
            self._number_nodes[number.variable], self.numbers[node] = node, number
        is_weak = type(number.value) in (int, float)
        return Array(Term(self._number_nodes[number.variable], (), dtype, weak=is_weak))

    def _parameter(self, variable: str, info: Any) -> Node:
        with opened(self.scope):  # it may first be read inside a loop
            return Node(PARAMETER, (), Parameter(self.labels.get(variable), info))

    def _admit_object(self, value: Any, variable: str) -> Any:
        guards, kind = self.guards, type(value)
        if _is_constant(value):
            guards.miss_if(f"{variable} is not {guards.constant(value)}")
            return StandIn(self, TracedObject(value, variable, is_constant=True))
        guards.require_type(variable, kind)
        if kind in _DENSE and value.ndim and is_numeric(value.dtype):
            return self._array(value, variable)
        if is_sparse_class(kind) and value.ndim == 2 and is_real(value.dtype):
            return self._array(value, variable)
        if kind is Array and self.is_whole_function:
            return self._lazy_array(value, variable)
        if kind is slice:
            ends = ("start", "stop", "step")
            return slice(*[self.admit(getattr(value, x), f"{variable}.{x}") for x in ends])
        has_room = len(self._by_variable) < MOST_VALUES
        copy = self._copy(value, variable) if _is_container(value) and has_room else None
        return StandIn(self, TracedObject(value, variable)) if copy is None else copy

    def _copy(self, value: Any, variable: str) -> Any:
        """A copy of a container for the function to use, which must be unchanged at the end."""
        guards, kind, label = self.guards, type(value), self.labels.get(variable, "argument")
        if isinstance(value, set | frozenset):
            copy = value.copy()
            guards.miss_if(f"repr({variable}) != {guards.constant(repr(copy))}")
        elif isinstance(value, dict):
            keys, found = [*value], f"[*{variable}]"
            if int in map(type, keys):  # an int key would equal a float or a boolean
                keys, found = [repr(keys)], f"[repr({found})]"
            guards.miss_if(f"{found} != {guards.constant(keys)}" if value else variable)
            names = guards.unpack(f"{variable}.values()", len(value)) if value else []
            pairs = zip(value.items(), names, strict=True)
            copy = kind({key: self.admit(x, name, f"{label}[{key}]") for (key, x), name in pairs})
        else:
            names = guards.unpack(variable, len(value))
            entries = [self.admit(value[at], x, f"{label}[{at}]") for at, x in enumerate(names)]
            copy = kind(*entries) if hasattr(kind, "_fields") else kind(entries)
        self.variables_of_copies[id(copy)] = variable
        self._copies.append((copy, _contents(copy)))
        return copy

    def changed_copies(self) -> list[Any]:
        return [
            copy
            for copy, before in self._copies
            if [*map(id, before)] != [*map(id, _contents(copy))]
        ]

    def require_distinct_objects(self) -> None:
        """Guards that the outside objects stay distinct, if the code uses `is`."""
        names = [name for value, name, _ in self._admitted.values() if type(value) is not tuple]
        if self.compares_identity:
            self.guards.miss_if(f"len({{{', '.join(f'id({x})' for x in names)}}}) != {len(names)}")

    def _array(self, value: Any, variable: str) -> StandIn:
        guards, is_dense = self.guards, type(value) in _DENSE
        shape = tuple(map(int, value.shape))
        guards.miss_if(
            f"{variable}.shape != {shape} or {variable}.dtype != {guards.constant(value.dtype)}"
        )
        order = None
        if is_dense:
            strides, flags = layouts.of_input(value), guards.attribute(variable, "flags")
            other_order: dict[object, str] = {
                PACKED: "not {0}.c_contiguous",
                None: "{0}.c_contiguous or {0}.f_contiguous",
            }
            guards.miss_if(other_order.get(strides, "not {0}.f_contiguous").format(flags))
            if strides is None and value.ndim > 1:
                order = memory_order(value)
                guards.miss_if(f"{guards.constant(memory_order)}({variable}) != {order!r}")
        else:
            guards.miss_if(f"int({variable}.nnz).bit_length() != {int(value.nnz).bit_length()}")
            strides = PACKED
        is_flipped = is_stored_by_column(value)
        sides = shape[::-1] if is_flipped else shape
        if is_dense:
            info = array_info(sides, value.dtype.name, packed=is_flipped or strides == PACKED)
            node = self._parameter(variable, info)
            node.typed = len(shape), value.dtype
        else:
            density = min(1.0, value.nnz / max(1, shape[0] * shape[1]))
            info = matrix_info(*sides, density=density, sparse=True)
            node = typed_as(self._parameter(variable, info), 2, value.dtype)
        with opened(self.scope):
            term = of_input(node, shape, value.dtype, is_flipped=is_flipped)
            term = term._replace(strides=strides, is_matrix_class=is_matrix_class(value))
            lazy = Array(term._replace(sparse=not is_dense))
        self.arrays[node] = record = TracedArray(lazy, type(value), variable, value, order=order)
        record.pattern = None if is_dense else record
        self.first_terms[record] = lazy._term
        return self._stand_ins.setdefault(id(lazy), StandIn(self, record))

    def changed_arrays(self) -> list[TracedArray]:
        """The arrays from outside that the function has changed."""
        return [x for x, term in self.first_terms.items() if x.lazy._foretell_term is not term]

    def _lazy_array(self, value: Array, variable: str) -> StandIn:
        """Admits a lazy array as the NumPy array that it would compute to."""
        self.uses_foretell = True
        term = value._foretell_term
        self.unsettled.add(term.node)
        self.guards.miss_if(f"{variable}._foretell_term is not {self.guards.constant(term)}")
        with opened(self.scope):
            lazy = Array(term)
        record = TracedArray(lazy, default_kind(term), variable)
        return self._stand_ins.setdefault(id(lazy), StandIn(self, record))

    def release(self) -> None:
        """Breaks the cycles with the stand-ins, which would keep the user's arrays alive."""
        self.scope.is_open = False
        vars(self).clear()


def memory_order(array: Any) -> str | None:
    """ "C" or "F" for a real array, or None if its order is neither."""
    steps = [abs(x) for x, length in zip(array.strides, array.shape, strict=True) if length != 1]
    return "C" if steps == sorted(steps, reverse=True) else "F" if steps == sorted(steps) else None


def order_of(array: TracedArray) -> str | None:
    """ "C" or "F" for a traced array, or None if its order is neither or unknown."""
    term = array.lazy._term
    return (array.order or layouts.order_of(term)) if layouts.has_order(term.shape) else "C"


def _is_constant(value: Any) -> bool:
    kind = type(value)
    if kind is BuiltinFunctionType:
        return isinstance(value.__self__, ModuleType | NoneType)
    if kind is FunctionType:
        return is_from_a_library(value)
    return issubclass(kind, type | ModuleType | Enum | np.ufunc) or kind is type(np.sum)


def _is_container(value: Any) -> bool:
    kind = type(value)
    if kind in (dict, OrderedDict, set, frozenset):
        return len(value) <= _MOST_ENTRIES and all(type(x) in (str, int) for x in value)
    return (kind in (list, tuple) or is_named_tuple(kind)) and len(value) <= _MOST_ENTRIES


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]
