"""The dry run of one call, in a fork of the process that asks for it."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from foretell.cost.machine import Startup
from foretell.errors import UsageError
from foretell.forecast.external import Place, Result
from foretell.frontends.arrays.array import Array
from foretell.frontends.scripts.command import is_own_file
from foretell.frontends.scripts.dry_run.accounts.ledger import Statement
from foretell.frontends.scripts.dry_run.child import Child
from foretell.frontends.scripts.dry_run.confinement import confined
from foretell.frontends.scripts.dry_run.job import MOST_BYTES, Job
from foretell.frontends.scripts.dry_run.source.code_swapping import codes_of, has_source, swap
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import Call
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.frontends.scripts.reachable import functions_by_file
from foretell.support.silencing import quiet_fork

_TYPICAL_CLASSES = 10


def _innermost(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(getattr(function, "__func__", function))
    return function if inspect.isroutine(function) else getattr(type(function), "__call__", None)  # noqa: B004


def file_of(function: Callable[..., Any]) -> str:
    """Returns the path of the function's source file, or an empty string for a library's
    function."""
    code = getattr(_innermost(function), "__code__", None)
    if code is None or not is_own_file(code.co_filename):
        return ""
    if not has_source(code):
        raise UsageError(
            f"the source of {code.co_name} cannot be found; define it in a file or a notebook"
        )
    return str(code.co_filename)


def start_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    job: Job,
    pipe: int,
) -> int:
    process = quiet_fork()
    if process:
        return process
    try:
        os.setpgid(0, 0)
        _simulate(Call(function, (*args,), kwargs), job, pipe)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    os._exit(1)


def _simulate(call: Call, job: Job, pipe: int) -> NoReturn:
    child = Child(job, confined(job, pipe), is_call=True)
    run, machine = child.run, job.machine
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (a notebook's would be sent)
    sys.settrace(None)
    run.library_bytes = run.memory.process.resident() + MOST_BYTES / 3  # the caller's memory
    _rewrite_functions(child, call)
    made: dict[int, Any] = {}
    call = call.mapped(lambda x: made.setdefault(id(x), _argument(child, x)))
    real = sum(x.nbytes for x in made.values() if type(x) is np.ndarray)
    code = getattr(_innermost(call.function), "__code__", None) if job.main else None
    place = Place(job.main, code.co_firstlineno if code else 0)
    index = run.ledger.add_statement(
        Statement(place, linecache.getline(*place).strip() or job.title), 0
    )

    def make_call() -> Any:
        run.ledger.start(index)
        return run.hooks.callee(call.function)(*call.args, **call.kwargs)

    held = machine.interpreter.bytes + machine.dense_library.bytes + real
    child.simulate(make_call, Startup(0.0, held), Startup(0.0, 0.0))


def _rewrite_functions(child: Child, call: Call) -> None:
    for path, functions in functions_by_file([call.function, *call.leaves()], is_own_file).items():
        codes = codes_of(path, child.run.program.rewrite)
        for function in functions:
            swap(function, codes)


def _argument(child: Child, value: Any) -> Any:
    """Turns a large array or a placeholder into a fake array, and leaves other values as they
    are."""
    if type(value) is np.ndarray and value.nbytes > child.run.largest_real:
        return child.simulator.faked(value)
    if type(value) is not Array:
        return value
    shape, dtype = value.shape, value.dtype
    if value._term.sparse:
        raise UsageError("explain_call takes no sparse placeholder; pass the SciPy matrix itself")
    spread = elements.shuffled((np.arange(elements.COUNT) + 0.5) / elements.COUNT, 1)
    values = (
        spread < 0.5
        if dtype.kind == "b"
        else spread * (_TYPICAL_CLASSES if dtype.kind in "iu" else 1)
    )
    spec = ArraySpec(shape, dtype, elements=values.astype(dtype))
    buffer = child.run.memory.new_buffer(Result(shape, dtype.name, spec.bytes))
    buffer.elements, buffer.place = spec.elements, None
    return FakeArray(spec, buffer)
