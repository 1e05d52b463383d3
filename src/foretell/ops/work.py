"""The cost of an operator, in units that do not depend on the machine."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from foretell.ir.info import Info


class Pace(Enum):
    """Which of the machine's rates applies to `Work.flops`."""

    VECTOR = "vector"
    """Steps of a NumPy loop on one thread; an addition is one step."""
    FUNCTION = "function"
    """Like VECTOR, for functions such as exp, which NumPy vectorizes only on some processors."""
    FOURIER = "fourier"
    """Like VECTOR, for Fourier transforms whose lines are split among threads."""
    BLAS = "blas"
    LAPACK = "lapack"
    PANELS = "panels"
    """Elements that LAPACK visits on one thread, between its products."""
    WINDOWS = "windows"
    """Elements that are copied or combined under the windows of a convolution or a pooling."""
    IRREGULAR = "irregular"
    """Sparse entries visited, gathers, and comparisons in a sort."""
    IRREGULAR_PIECES = "irregular pieces"
    """Like IRREGULAR, in pieces that are split among threads."""
    PARSE = "parse"
    """Numbers read from text."""
    FORMAT = "format"
    """Numbers written as text."""
    RANDOM = "random"
    """Like VECTOR, for random numbers, which threads draw together."""
    READ = "read"
    """Bytes from a file that the system has cached."""
    WRITE = "write"


class Library(Enum):
    """Code that a process loads on first use. The values are fields of the machine profile."""

    DENSE = "dense_library"
    RANDOM = "random_library"
    SPARSE = "sparse_library"
    SPECIAL_FUNCTIONS = "function_library"
    FILES = "file_library"
    TEXT_WRITER = "text_writer"
    KERNEL_COMPILER = "kernel_compiler"


class Serial(NamedTuple):
    steps: float
    pace: Pace


class Work(NamedTuple):
    flops: float
    bytes: float
    """Bytes read and written."""
    scratch: float = 0.0
    """Temporary bytes, besides the operands and the result."""
    pace: Pace = Pace.VECTOR
    allocates: bool = True
    """False where the result shares an operand's memory."""
    loads: tuple[Library, ...] = ()
    """Libraries that it loads, beyond those that its operands and result imply."""
    rare_scratch: float = 0.0
    """Further bytes that only unusual data needs. They count towards a bound and a budget."""
    kept: float = 0.0
    """Bytes that stay in the threads' pools after the call, for the next such call."""
    claimed_scratch: float = 0.0
    """Like `rare_scratch`, but the kernel claims it (`ops.claims`), so only a bound counts it."""
    claims: bool = False
    """Whether these sizes are only estimates, and the kernel claims all that it really uses."""
    shared: bool = False
    """Whether all the work is split among threads (`ops.threads`). `pace` is still per thread."""
    serial: Serial | None = None
    """Work at another pace, before or between the `flops`."""


CostRule = Callable[..., Work]
"""Takes the result's info and then each operand's. All their sizes have upper bounds."""


def no_work(*_: Info) -> Work:
    return Work(0, 0, allocates=False)


def one_pass(flops: float = 1, copies: float = 0) -> CostRule:
    """A cost rule: `flops` per stored element of the largest value, and scratch for `copies` of
    it."""

    def cost(*values: Info) -> Work:
        largest = max(values, key=lambda value: value.bytes)
        traffic = sum(value.bytes for value in values) + 2 * copies * largest.bytes
        pace = Pace.IRREGULAR if largest.sparse else Pace.VECTOR
        return Work(flops * largest.stored_elements, traffic, copies * largest.bytes, pace)

    return cost
