"""Measures what one case adds to a process. As a program, it answers one case number a line.

Each run is a fork of a process that has loaded the libraries and made the operands. The figures
are for values alone: the plan is for a machine whose libraries take no memory.
"""

import ctypes
import gc
import importlib
import json
import os
import pkgutil
import sys
import tempfile
import traceback
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

import foretell
from foretell import catalog
from foretell.cost.capacity import library_bytes
from foretell.cost.machine import Machine, Startup
from foretell.errors import ResourceError
from foretell.execution.executable import Executable
from foretell.forecast.program import forecast
from foretell.ir.blocks import BasicBlock, Statement
from foretell.ir.hops import VARIABLE, Hop, literal
from foretell.ir.program import Function, Program
from foretell.ir.spans import Origin, Source, Span
from foretell.ops.values import describe, is_frame
from foretell.settings import Settings
from tests.memory.cases import CASES
from tests.memory.values import Input

ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2**21),
    "OPENBLAS_NUM_THREADS": "1",
}
"""Freed memory goes back to the system at once, so that the peak is the same in every run."""

_SPAN = Span(Source("case", "case"), 0, 4, 0)
_LIBRARIES = ("pandas", "pyarrow.csv", "pyarrow.parquet", "numpy.fft", "scipy.fft")
_MORE_LIBRARIES = ("scipy.linalg", "scipy.sparse.linalg", "scipy.special", "pyarrow.dataset")
_NOT_NEEDED = (
    "cuda", "dask", "federated", "reports", "arrays", "python", "scripts", "torch", "onnx",
    "__main__",
)  # fmt: skip
NOISE = 2e6
_LEAST_ROOM = 8e6


def _program(case):
    operator, inputs = catalog.operator(case.operator), {}

    def hop(operand):
        if type(operand) is Input:
            name = f"input{len(inputs)}"
            inputs[name] = _made(operand)
            return Hop(VARIABLE, (), Origin(_SPAN), payload=name)
        if type(operand) is tuple:
            return applied("<list>", None, *operand)
        return operand if type(operand) is Hop else literal(operand, _SPAN)

    def applied(name, *operands):
        return Hop(name, tuple(map(hop, operands)), Origin(_SPAN))

    rest = [case.named.get(x.name, x.default) for x in operator.parameters[len(case.operands) :]]
    result = applied(case.operator, *case.operands, *rest)
    parts = [applied("<result>", result, at) for at in range(operator.results)]
    names = [f"result{at}" for at in range(operator.results)]
    statements = map(Statement, names, parts if operator.results > 1 else [result])
    if case.operator in ("print", "write", "assert"):
        names, statements = [], [Statement(None, result)]
    block = BasicBlock(span=_SPAN, statements=tuple(statements))
    return Program(Function("", tuple(inputs), tuple(names), (block,), _SPAN), {}), inputs


@lru_cache(12)
def _made(operand):
    return operand.make()


def _described(value):
    """A frame's text is limited to what it holds, so that its plan can have a bound."""
    if not is_frame(value):
        return describe(value)
    texts = [x for x in value.columns if x.type == pa.string()]
    lengths = [pc.sum(pc.binary_length(x)).as_py() or 0 for x in texts]
    return describe(value)._replace(most_text=sum(lengths))


def _memory():
    with open("/proc/self/status") as lines:
        pairs = [line.split() for line in lines if line.endswith("kB\n")]
    return {name.rstrip(":"): int(size) * 1024 for name, size, _ in pairs}


def _executable(program, memory=None):
    unloaded = {k: Startup(0, 0) for k, x in Machine(1)._asdict().items() if type(x) is Startup}
    machine = Machine(threads=1, recycled_bytes=0, memory=memory, **unloaded)
    return Executable(program, Settings(threads=1, memory=memory, fusion="never"), machine)


def _run(program, inputs, room=None):
    """`room` is what the budget leaves for the run to add."""
    values = list(inputs.values())
    infos = [_described(x) for x in values]
    executable = _executable(program, room and int(room))
    assert library_bytes(executable.machine, 0) == 0
    # A file's header is read while the plan is made, so that may be refused too.
    planning = _peak_of(lambda: executable.compiled_for(infos))
    if planning["refused"]:
        return planning
    bound = None
    if room is None:
        compiled = executable.compiled_for(infos)
        bound = forecast(compiled, executable.settings, executable.machine).peak_bytes_bound
        bound = bound and max(NOISE, bound - sum(x.bytes for x in infos))
    with open(os.devnull, "w") as output:
        return _peak_of(lambda: executable.run(infos, values, output)) | {"bound": bound}


def _peak_of(action):
    gc.collect()  # garbage that went during the action would hide as much of its peak
    ctypes.CDLL(None).malloc_trim(0)
    pa.default_memory_pool().release_unused()
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before, refused = _memory(), False
    try:
        _kept = action()
    except ResourceError:
        refused = True
    after = _memory()
    # A fork maps the libraries' code again as it runs it.
    code = max(0, after["RssFile"] - before["RssFile"])
    return {"refused": refused, "peak": after["VmHWM"] - before["VmRSS"] - code}


def _forked(function, *arguments):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            answer = function(*arguments)
        except BaseException:
            answer = {"error": traceback.format_exc()}
        os.write(writing, json.dumps(answer).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer or '{"error": "the process died"}')


def measured(case):
    """The run with no budget, and then one with too little room to do the same."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if case.before:
            _forked(_run, *_program(case.before))
        program, inputs = _program(case)
        gc.collect()
        runs = {"free": _forked(_run, program, inputs)}
        if (room := runs["free"].get("peak", 0) - 2 * NOISE) >= _LEAST_ROOM:
            runs["limited"] = _forked(_run, program, inputs, room) | {"budget": room}
    return runs


def _load_everything():
    modules = [x.name for x in pkgutil.walk_packages(foretell.__path__, "foretell.")]
    needed = [x for x in modules if not set(x.split(".")) & set(_NOT_NEEDED)]
    for name in (*_LIBRARIES, *_MORE_LIBRARIES, *needed):
        importlib.import_module(name)
    gc.freeze()


if __name__ == "__main__":
    _load_everything()
    for line in sys.stdin:
        print(json.dumps(measured(CASES[int(line)])), flush=True)
