"""A loop nest as a function. Each thread that calls it claims tasks until none is left."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from foretell.backends.cpu.assembly import WORD_BYTES, Assembly, Index, Source
from foretell.backends.cpu.nests.memory import STAGING_BYTES, advanced
from foretell.backends.cpu.nests.numpy_loops import NumpyLoops, Signature
from foretell.backends.cpu.nests.writer import Sizes, Target, write_nest
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.nest import Form, Nest, Store, statements_in

KERNEL_NAME = "nest"
_FIRST_ARRAY = 3


class Generated(NamedTuple):
    source: Source
    signatures: tuple[Signature, ...]
    """The NumPy loops that the code expects in its table."""


class KernelWriter:
    """Writes the function that a launch calls, with the arguments common to all kernels."""

    def __init__(self, vector_width: int) -> None:
        """`vector_width` is the number of doubles in one of the CPU's vectors."""
        self.code = code = Assembly()
        staging = code.value(f"alloca [{STAGING_BYTES} x i8], align 64")
        loops = NumpyLoops(code, self.argument("ptr", 1))
        self.target = Target(code, vector_width, staging, loops, partial(_note_failure, code))

    def argument(self, kind: str, at: int) -> str:
        return _word(self.code, kind, "%arguments", at)

    @contextmanager
    def claiming(self) -> Iterator[str]:
        """A loop over the numbers of the tasks that this thread gets."""
        code, count = self.code, self.argument("i64", 0)
        claim, work, end = code.labels("claim", "task", "end")
        code.jump(claim)
        code.start_block(claim)
        number = code.value("atomicrmw add ptr %shared, i64 1 monotonic")
        code.branch(code.value(f"icmp slt i64 {number}, {count}"), work, end)
        code.start_block(work)
        yield number
        code.jump(claim)
        code.start_block(end)

    def finished(self, further_arguments: str, *remarks: str) -> Generated:
        heading = (
            *remarks,
            f"%arguments: the number of tasks, the table of NumPy's loops, {further_arguments}",
            "%shared: the next task, and whether an index was out of bounds",
        )
        source = self.code.source(KERNEL_NAME, "ptr %arguments, ptr %shared", heading)
        return Generated(source, tuple(self.target.loops.signatures))


def generate(nest: Nest, vector_width: int) -> Generated:
    kernel = KernelWriter(vector_width)
    code, tasks = kernel.code, kernel.argument("ptr", 2)
    with kernel.claiming() as number:
        task = advanced(code, tasks, code.multiply(number, nest.task_words * WORD_BYTES))
        write_nest(kernel.target, nest, _sizes_in(code, nest, task))
    return kernel.finished("that of the tasks, and each array")


def _word(code: Assembly, kind: str, table: str, at: Index) -> str:
    return code.value(
        f"load {kind}, ptr {advanced(code, table, code.multiply(at, WORD_BYTES))}, align 1"
    )


def _sizes_in(code: Assembly, nest: Nest, task: str) -> Sizes:
    dtypes = {x.access: x.dtype for x in nest.values if x.form is not Form.POSITION}
    for store in statements_in(nest.body):
        if isinstance(store, Store):
            dtypes[store.access] = nest.values[store.values[0]].dtype
    extents = [_word(code, "i64", task, at) for at in range(nest.counters)]
    places, strides = dict[int, str](), dict[tuple[int, int], Index]()
    for access, steps in enumerate(nest.accesses):
        first = nest.access_word(access)
        places[access], size = _word(code, "i64", task, first + 1), 1
        if access in dtypes:
            number = code.add(_word(code, "i64", task, first), _FIRST_ARRAY)
            places[access] = advanced(
                code, _word(code, "ptr", "%arguments", number), places[access]
            )
            size = DTYPE_BYTES[dtypes[access]]
        for counter, step in enumerate(steps):
            strides[access, counter] = (
                _word(code, "i64", task, first + 2 + counter) if step is None else step * size
            )
    return Sizes(extents, places, strides, {})


def _note_failure(code: Assembly, is_within: str) -> None:
    failure, onward = code.labels("outside", "inside")
    code.branch(is_within, onward, failure)
    code.start_block(failure)
    code.do(f"store atomic i64 1, ptr {advanced(code, '%shared', WORD_BYTES)} monotonic, align 8")
    code.jump(onward)
    code.start_block(onward)
