"""Records a traced function's array operations, if a plan would give exactly NumPy's results."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from foretell.errors import NoValueError, UnknownFunctionError, UnsupportedError
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.functions.axes import only_if
from foretell.frontends.arrays.implementations import view_rule_of
from foretell.frontends.arrays.layouts import axis_order, has_order, packed
from foretell.frontends.arrays.methods import SPARSE_UFUNC_METHODS
from foretell.frontends.arrays.nodes import current_scope, next_serial
from foretell.frontends.arrays.terms import Term
from foretell.frontends.python import numbers, risks
from foretell.frontends.python.capture import joins, mixed_classes
from foretell.frontends.python.numbers import KIND_OF, PYTHON_KINDS
from foretell.frontends.python.stand_ins import (
    WITHOUT_ASSIGNMENT,
    Call,
    Simulated,
    StandIn,
    TracedArray,
    TracedNumber,
    TracedObject,
    Unknown,
    arrays_in,
    leaves,
    mapped,
    record_of,
    records_in,
)
from foretell.frontends.python.steps import classes, lengths
from foretell.frontends.python.trace import (
    CHANGES_AN_ITEM,
    IMMUTABLE,
    NEEDS_A_VALUE,
    Risk,
    Trace,
    is_numeric,
    is_sparse_class,
    memory_order,
    order_of,
)
from foretell.support.silencing import ignoring_warnings

_PLAIN_ARRAYS = (np.ndarray, np.memmap)
_SCALINGS = {"mul": False, "multiply": False, "truediv": True, "divide": True}
"""The scaling operations, and whether each divides."""
_ELEMENTS_FOR_A_STEP, _ELEMENTS_FOR_A_NUMBER = 1024, 64
"""The least cost of a NumPy step and of a Python step, as elements. It counts only in regions."""
_DEEPEST_CHANGED_VIEW = 12
"""A change is recorded again for each view between it and its owner."""
_KEEPING_PATTERN = {*_SCALINGS, *SPARSE_UFUNC_METHODS, "abs", "neg", "power", "copy", "astype"}
_TYPED_BY_DATA = ("nanquantile", "nanpercentile")
_MAKING_DIAGONALS = ("diag", "diagflat", "eye", "identity")


class Method:
    """A method of an array, as a function of the array."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, self.__name__)(*args, **kwargs)


class Property(Method):
    def __call__(self, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, self.__name__)


def obstacle_in(operands: Any) -> str | None:
    """Why the operands cannot be passed to lazy arrays, or None if they can."""
    for leaf in leaves(operands):
        record = record_of(leaf)
        if type(record) is TracedObject and not isinstance(record.value, type):
            return f"a plan cannot use {described(record.value)}"
        if record is None and not isinstance(leaf, (*IMMUTABLE, type, np.ndarray)):
            return f"a plan cannot use {described(leaf)}"
    return None


def described(value: Any) -> str:
    kind = value.kind if isinstance(value, Simulated) else type(value)
    if kind in _PLAIN_ARRAYS:
        is_odd = not is_numeric(value.dtype)
        return f"an array of {value.dtype if is_odd else f'{value.ndim} dimensions'}"
    return f"an object of class {kind.__name__}"


def record_step(trace: Trace, call: Call, lazily: Callable[..., Any] | None = None) -> Any:
    """Records a call. `lazily` is the function's form for lazy arrays, if that differs."""
    if any(x.kinds for x in arrays_in((call.args, call.kwargs))):
        return mixed_classes.step(trace, call, lambda x: _plain_step(trace, x, lazily))
    return _plain_step(trace, call, lazily)


def _plain_step(trace: Trace, call: Call, lazily: Callable[..., Any] | None) -> Any:
    trace.count_step()
    operands = call.args, call.kwargs
    if any(type(x) is Unknown for x in records_in(operands)):
        return trace.give_up("", operands, takes_time=any(x.lazy.ndim for x in arrays_in(operands)))
    if reason := obstacle_in(operands):
        return trace.give_up(reason, operands)
    arrays = arrays_in(operands)
    call = _checked(trace, call, arrays)
    if form := _python_form(call):
        return _python_step(trace, call, form)
    if _is_python_arithmetic(call):
        return trace.give_up(NEEDS_A_VALUE, operands, takes_time=False)
    before = [x.lazy._memory._foretell_term for x in arrays]
    args, kwargs = mapped(_converter(trace, call, arrays), (call.args, dict(call.kwargs)))
    given, since = (
        [x._foretell_term for x in leaves((args, kwargs)) if type(x) is Array],
        next_serial(),
    )
    if call.function is operator.setitem and type(args[0]) is type(args[2]) is Array:
        args = *args[:2], _fitting(args[2], args[0].dtype)
    try:
        result = (lazily or call.function)(*args, **kwargs)
        result = mapped(lambda x: Array(term_of(x)) if type(x) is np.ndarray else x, result)
    except NoValueError:
        return trace.give_up(f"{_name(call)} needs values here", operands)
    except (UnsupportedError, UnknownFunctionError) as error:
        return trace.give_up(error.message.partition(";")[0], operands)
    changed = [
        x for x, term in zip(arrays, before, strict=True) if x.lazy._memory._term is not term
    ]
    for array in changed:
        _check_change(trace, array, arrays)
    new = [(at, x) for at, x in _positions(result) if type(x) is Array and trace.is_new(x)]
    traced = mapped(lambda x: trace.traced(x) if type(x) is Array else x, result)
    records: list[TracedArray] = [record_of(trace.traced(x)) for _, x in new]
    for (position, _), record in zip(new, records, strict=True):
        if (base := _base(record.lazy, arrays)) is not None:
            record.base, record.origin = base, (call, position)
    _classify(trace, call, arrays, records, [at for at, _ in new])
    is_pythons = current_scope() in trace.python_scopes
    for lazy in (x.lazy for x in records if x.lazy._term.weak and is_pythons):
        lazy._replace_term(lazy._term._replace(weak=False))  # NumPy's scalars are not weak
    terms = [x.lazy._memory._term for x in changed] + [x.lazy._term for x in records]
    if is_pythons and terms:
        may_raise = not _lengths_fit(call, args, given, records)
        may_raise |= risks.may_raise(call.function, args, given, terms, since)
        _note_risks(trace, terms, records, may_raise)
    _account(trace, call, arrays, [*changed, *records])
    return traced


def _lengths_fit(call: Call, args: Any, given: list[Term], results: list[TracedArray]) -> bool:
    """Whether the operands' lengths are certain to match. Notes the results' symbolic lengths."""
    is_indexing = call.function in (operator.getitem, operator.setitem)
    is_open = any(None in x.shape for x in (*given, *[x.lazy._term for x in results]))
    if not is_open and call.function is not operator.setitem:
        return True
    try:
        found = lengths.of_result(call, args[1] if is_indexing else None)
    except lengths.MayDifferError:
        return not any(None in x.shape for x in given) and not _picks_an_open_length(call, args)
    for result in results:
        if found and None in (shape := result.lazy._term.shape) and len(found) == len(shape):
            result.lengths = found
    return True


def _picks_an_open_length(call: Call, args: Any) -> bool:
    return call.function is operator.setitem and None in args[0][args[1]]._term.shape


def _python_form(call: Call) -> Callable[..., Term] | None:
    kinds = [*map(_kind, call.args)]
    is_of_scalars = all(x in PYTHON_KINDS or issubclass(x, np.number | np.bool_) for x in kinds)
    return numbers.form_of(call.function, kinds) if is_of_scalars and not call.kwargs else None


def _python_step(trace: Trace, call: Call, form: Callable[..., Term]) -> Any:
    paths, since = [joins.path_of(trace, x) for x in call.args], next_serial()
    given = [x.term for path in paths for x in joins.leaves_of(path) if x.term]
    if any(x.weak and x.dtype.kind == "i" and x.bounds[1] > np.iinfo(x.dtype).max for x in given):
        return trace.give_up("an integer is beyond 64 bits", call.args, takes_time=False)
    try:
        term = numbers.as_python(form(*[numbers.as_python(x) if x.weak else x for x in given]))
    except UnsupportedError as error:
        return trace.give_up(error.message.partition(";")[0], call.args, takes_time=False)
    if not risks.is_counting(call.function, given):
        _note_risks(trace, [term], [], risks.may_raise(None, (), given, [term], since))
    trace.has_joined |= term.dtype == bool
    trace.elements += trace.weight * _ELEMENTS_FOR_A_NUMBER * bool(trace.regions)
    return trace.traced(Array(term), KIND_OF[term.dtype])


def _note_risks(
    trace: Trace, terms: list[Term], results: list[TracedArray], may_raise: bool
) -> None:
    if may_raise:
        trace.may_fail.append(Risk(terms, [x.lazy for x in results if x.lazy._owner is not None]))
        trace.risky_steps += 1
    trace.can_fail |= may_raise or any(map(risks.may_be_huge, terms))


def _fitting(value: Array, dtype: np.dtype[Any]) -> Array:
    """Checks a number against an integer dtype's range, as NumPy may raise and not wrap around."""
    term = value._foretell_term
    if term.shape or dtype.kind not in "iu" or term.dtype.kind not in "iuf":
        return value
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if term.dtype.kind != "f" and least <= term.bounds[0] <= term.bounds[1] <= most:
        return value
    number = Array(term._replace(weak=False))
    fits = (number >= least) & (number < most + 1 if term.dtype.kind == "f" else number <= most)
    return Array(only_if(term, term_of(fits).node, "a number is out of range"))


def _check_change(trace: Trace, array: TracedArray, operands: list[TracedArray]) -> None:
    trace.changes += 1
    owner, memory = array.owner, array.lazy._memory
    trace.overwritten.add(id(memory))
    if array.depth > _DEEPEST_CHANGED_VIEW:
        trace.stop("it changes a view at the end of a long chain of views")
    if not trace.kept.isdisjoint([id(memory), *(memory._possible_aliases or ())]):
        trace.stop(CHANGES_AN_ITEM)
    if not (array.kind is owner.kind is np.ndarray) or any(
        is_sparse_class(x.kind) for x in operands
    ):
        trace.refuse("it changes an array in place, with a sparse array or an np.matrix")
    elif owner.variable is not None and (owner.value is None or owner in trace.cut):
        if owner in trace.cut and trace.hints.cuts_parts:
            trace.hints.cuts_parts, trace.is_outdated = False, True
        trace.refuse("it changes an array in place that the caller can see")


def _name(call: Call) -> str:
    return getattr(call.function, "__name__", "this")


def _is_operator(call: Call) -> bool:
    function = call.function
    return getattr(function, "__module__", None) == "_operator" or type(function) is np.ufunc


def _checked(trace: Trace, call: Call, arrays: list[TracedArray]) -> Call:
    """Refuses a call that lazy arrays would run differently from Python and NumPy."""
    name = _name(call)
    if name == "unique_values":
        trace.refuse(f"{name}: NumPy has its own order for the values")
    if name in ("partition", "argpartition") and len(arrays) != 1:
        trace.refuse(f"{name}: NumPy has its own order within the parts")
    if name in _TYPED_BY_DATA and any(x.lazy.dtype in (np.float16, np.float32) for x in arrays):
        trace.refuse(f"{name}: NumPy's dtype depends on where the NaNs lie")
    if any(is_sparse_class(x.kind) for x in arrays) and not _works_on_sparse(call):
        trace.refuse(f"SciPy has its own meaning for {name}")
    if call.function in WITHOUT_ASSIGNMENT:
        target = record_of(call.args[0])
        if type(target) is not TracedArray or not (target.lazy.ndim or target.kind is np.ndarray):
            call = call._replace(function=WITHOUT_ASSIGNMENT[call.function])
        elif target.kind is not np.ndarray or not target.lazy.ndim:
            trace.refuse(f"it changes a {target.kind.__name__} in place")
    is_of_scalars = arrays and _is_operator(call) and not any(x.lazy.ndim for x in arrays)
    if is_of_scalars and any(isinstance(x, list | tuple) for x in call.args):
        trace.stop("a list is combined with a number that depends on data")
    return call


def _works_on_sparse(call: Call) -> bool:
    """Whether SciPy supports the call. Most NumPy functions treat a sparse array as one object."""
    if isinstance(call.function, Method):
        return not _name(call).startswith("arg")
    return _is_operator(call) or call.function in (np.sum, np.mean, np.transpose)


def _is_python_arithmetic(call: Call) -> bool:
    is_operator = _is_operator(call) and type(call.function) is not np.ufunc
    return is_operator and all(_kind(x) in PYTHON_KINDS for x in call.args)


def _kind(value: Any) -> type:
    record = record_of(value)
    return record.kind if type(record) is TracedArray else type(getattr(record, "value", value))


def _converter(trace: Trace, call: Call, arrays: list[TracedArray]) -> Callable[[Any], Any]:
    """Unwraps stand-ins. A varying number is a plan's input, unless its value may decide a type."""
    is_sparse = any(is_sparse_class(x.kind) for x in arrays)
    takes_floats = not is_sparse or _name(call) in _SCALINGS
    is_wide = all(x.lazy.dtype.kind == "f" or x.lazy.dtype == np.int64 for x in arrays)
    in_slices = [x for x in call.args[1:2] if _has_slices(x)]
    takes_integers = takes_floats and is_wide and _is_operator(call) and not in_slices

    def converted(value: Any) -> Any:
        record = record_of(value)
        if type(record) is TracedNumber:
            is_float = isinstance(record.value, float | np.floating)
            is_input = takes_floats if is_float else takes_integers
            return trace.parameter(record) if is_input else trace.pinned(record)
        if type(record) is TracedArray:
            return record.lazy
        return value if record is None else record.value

    return converted


def _has_slices(key: Any) -> bool:
    return slice in map(type, key if type(key) is tuple else (key,))


def _positions(result: Any, above: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(result, list | tuple):
        for at, entry in enumerate(result):
            yield from _positions(entry, (*above, at))
    else:
        yield above, result


def _base(view: Array, operands: list[TracedArray]) -> TracedArray | None:
    """The operand with which a result shares, or may share, memory."""
    for operand in operands:
        owner = operand.lazy._memory
        if view._owner is owner or (
            view._possible_aliases is not None and view._possible_aliases is owner._possible_aliases
        ):
            return operand
    return None


def _classify(
    trace: Trace,
    call: Call,
    operands: list[TracedArray],
    results: list[TracedArray],
    positions: list[tuple[int, ...]],
) -> None:
    """Gives each result the class that it would have without `jit`."""
    is_plain = all(x.kind in _PLAIN_ARRAYS or not x.lazy.ndim for x in operands)
    if not results or not operands:
        for result in results:
            result.kind, result.order = np.ndarray, _asked_order(call)
        return
    has_known_order = all(axis_order(x.lazy._term) is not None for x in results)
    if is_plain and has_known_order and _is_operator(call):
        if results[0].base is not None:
            results[0].kind = results[0].base.kind
        return
    has_scalars = not all(x.lazy.ndim for x in results)
    if is_plain and has_known_order and not has_scalars and view_rule_of(call.function):
        return
    try:
        with ignoring_warnings():
            sample, given = classes.tried(call)
    except Exception:  # the samples may just be too small for the other arguments
        if has_scalars or not is_plain:
            trace.refuse(f"only NumPy or SciPy can tell what {_name(call)} gives here")
        elif not has_known_order and all(order_of(x) == "C" for x in operands):
            for result in results:
                result.order = _asked_order(call)
        return
    for result, position in zip(results, positions, strict=True):
        found = sample
        for at in position:
            found = found[min(at, len(found) - 1)]
        if type(found) is bool and not result.lazy.ndim and result.lazy.dtype == bool:
            result.lazy._replace_term(numbers.as_python(result.lazy._term))
            result.kind, trace.has_joined = bool, True
        elif _agrees(found, result, given):
            result.kind = type(found)
            is_told = isinstance(found, np.ndarray) and has_order(found.shape) and found.size
            if is_told and not has_known_order and all(map(classes.has_its_order, operands)):
                result.order = memory_order(found)
            elif is_told and not is_plain and result.base is None:  # SciPy chooses the order
                term = result.lazy._term
                result.lazy._replace_term(
                    term._replace(strides=packed(term.shape, memory_order(found)))
                )
        else:
            trace.refuse(f"{_name(call)} gives {described(found)} here, which a plan cannot")


def _asked_order(call: Call) -> str:
    texts = [x for x in (*call.args, *call.kwargs.values()) if type(x) is str]
    return "F" if "F" in texts else "C"


def _agrees(sample: Any, result: TracedArray, operands: list[Any]) -> bool:
    lazy = result.lazy
    if (getattr(sample, "ndim", None), getattr(sample, "dtype", None)) != (lazy.ndim, lazy.dtype):
        return False
    if lazy.ndim == 1 and is_sparse_class(type(sample)):
        return False
    if result.base is not None or not isinstance(sample, np.ndarray):
        return True
    return not any(isinstance(x, np.ndarray) and sample is x for x in leaves(operands))


def _account(
    trace: Trace, call: Call, operands: list[TracedArray], results: list[TracedArray]
) -> None:
    terms = [x.lazy._foretell_term for x in results]
    is_indexing = call.function in (operator.getitem, operator.setitem)
    is_view = all(x.origin is not None and x.origin[0] is call for x in results)
    if operands and results and (not is_view or (is_indexing and operands[0].owner.value is None)):
        touched = operands[1:] if call.function is operator.setitem else results
        elements = max(
            (x.elements for x in (touched if is_indexing else [*results, *operands])), default=1
        )
        trace.elements += trace.weight * elements
    trace.elements += trace.weight * _ELEMENTS_FOR_A_STEP * bool(trace.regions)
    whole = results if call.function is operator.getitem else [*results, *operands]
    trace.array_steps += any(x.lazy.ndim for x in whole)
    if _name(call) in _MAKING_DIAGONALS:
        trace.diagonals.update(x.node for x in terms if x.ndim == 2)
    if current_scope() not in trace.python_scopes or not results:
        return
    has_open_length = any(None in x.lazy._term.shape for x in operands)
    name, sparse = _name(call), [x for x in operands if is_sparse_class(x.kind)]
    if name in _SCALINGS and sparse:
        _keep_zeros(trace, call, results)
    is_elementwise = name in _KEEPING_PATTERN or type(call.function) is np.ufunc
    if len(sparse) == 1 and is_elementwise and terms[0].shape == sparse[0].lazy._term.shape:
        results[0].pattern = sparse[0].pattern
    if name == "bincount" and has_open_length:  # NumPy gives integers for no weights
        trace.assume(term_of(np.ones_like(operands[0].lazy, bool).any()))
    if name in ("matmul", "dot") and len(operands) == 2:
        for one, other in (operands, operands[::-1]):
            if one.lazy._term.node in trace.diagonals:
                trace.assume(term_of(np.isfinite(other.lazy.sum())))


def _keep_zeros(trace: Trace, call: Call, results: list[TracedArray]) -> None:
    """Assumes a finite scaling: SciPy scales only stored elements, but in a plan 0 * Inf is NaN."""
    factors = [x for x in call.args if not is_sparse_class(_kind(x))]
    if not factors:
        return
    factor = _converter(trace, call, arrays_in(call.args))(factors[0])
    lazy = Array(term_of(mapped(lambda x: getattr(record_of(x), "lazy", x), factor)))
    holds: Any
    if has_order(lazy._term.shape):  # the factor may be too large to compute by itself
        holds = ~np.isnan(results[0].lazy.sum())
    else:
        holds = np.isfinite(np.divide(1.0, lazy) if _SCALINGS[_name(call)] else lazy).all()
    trace.assume(term_of(holds))


def subscript(trace: Trace, array: TracedArray, target: StandIn, key: Any) -> Any:
    """Records indexing. For a varying `i`, the guards slice `X[i : i + n]`, to share one plan."""
    parts = key if type(key) is tuple else (key,)
    changing = records_in(key)
    is_basic = list not in map(type, parts) and all(type(x) is TracedNumber for x in changing)
    is_basic = is_basic and all(
        x is None or x is ... or issubclass(_kind(x), int | np.integer) for x in leaves(key)
    )
    is_as_given = not trace.regions and trace.first_terms.get(array) is array.lazy._term
    may_cut = trace.hints.cuts_parts and type(array.value) in _PLAIN_ARRAYS
    if not (changing and is_basic and is_as_given and may_cut):
        return record_step(trace, Call(operator.getitem, (target, key), {}))
    trace.count_step()
    part = array.value[mapped(classes.sample, key)]
    variable = trace.guards.compute(f"{array.variable}[{source_of(trace, key)}]")
    is_element = isinstance(part, np.number)
    admitted = trace.number(part, variable) if is_element else trace.admit(part, variable)
    trace.cut.update([array, *arrays_in(admitted)])
    return admitted


def source_of(trace: Trace, value: Any) -> str:
    """An index or a number, as source for the generated code."""
    if type(value) is tuple:
        return f"({''.join(f'{source_of(trace, x)}, ' for x in value)})"
    if type(value) is slice:
        return f"slice{source_of(trace, (value.start, value.stop, value.step))}"
    record = record_of(value)
    return trace.guards.constant(value) if record is None else str(record.variable)
