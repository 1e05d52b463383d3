"""How long Python and NumPy take for the steps of a program, one by one and as they are written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from foretell import catalog
from foretell.cost.estimates import operator_estimate
from foretell.cost.machine import Machine
from foretell.forecast.middle_iterations import MiddleIterations
from foretell.ir.blocks import BasicBlock, Block, Body, For, If, While
from foretell.ir.hops import LEAVES, Hop
from foretell.ir.info import Info, array_info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.ops.roles import VIEWING, Role
from foretell.optimizer.frequencies import GUESSED_ITERATIONS
from foretell.optimizer.roles import role_of

_CALLS_OF_A_VIEW = 0.3
_CALLS_BY_ROLE = {
    Role.ELEMENTWISE: 1.3,
    Role.CAST: 0.7,
    Role.UPDATE: 0.7,
    Role.REDUCE: 4.0,
    Role.ALONG_AXES: 12.0,
    Role.BY_MATRIX: 12.0,
}
_CALLS_OF_OTHERS = 2.0
_CALLS_FOR_A_SPARSE_OPERAND, _CALLS_FOR_A_SPARSE_RESULT = 10.0, 80.0
"""The constants above are in units of `Machine.matrix_call_seconds`."""
_SCALAR_CALLS_OF_A_NUMPY_SCALAR = 3.0
_FEWEST_THREADED_PRODUCTS = 2**19


class NumpyTime(NamedTuple):
    seconds: float
    iterations: Mapping[Span, float]
    """The assumed number of iterations of each loop."""
    sizes: Mapping[object, Info]
    """The assumed sizes of arrays whose shape changes, by `MiddleIterations.key_of`."""


def numpy_time(program: Program, inputs: Mapping[str, Info], machine: Machine) -> NumpyTime:
    """`program` is as the NumPy front end translated it. A loop counts as its middle iteration,
    times the number of its iterations."""
    if any(x.sparse for x in inputs.values()):
        from foretell.optimizer.matrices.selection import with_matrices

        sized = MiddleIterations(program).propagate(inputs)
        program = with_matrices(sized, optimizes=False, everywhere=False)
    middle = MiddleIterations(program)
    program = middle.propagate(inputs)
    seconds, iterations = 0.0, dict[Span, float]()
    for block, runs in with_runs(program.main.body, {}):
        if isinstance(block, For | While):
            iterations[block.span] = iterations_of(block, {})
            seconds += runs * iterations[block.span] * machine.scalar_call_seconds
        elif isinstance(block, BasicBlock):
            seconds += runs * sum(step_seconds(machine, hop) for hop in block.hops)
    return NumpyTime(seconds, iterations, middle.sizes)


def iterations_of(loop: For | While, guesses: Mapping[Span, float]) -> float:
    return (
        guesses.get(loop.span, GUESSED_ITERATIONS)
        if loop.iterations.times is None
        else loop.iterations.times
    )


def with_runs(
    body: Body, guesses: Mapping[Span, float], runs: float = 1.0
) -> Iterator[tuple[Block, float]]:
    """Yields each block that may run, outer blocks first, with its expected number of runs."""
    for block in body:
        yield block, runs
        shares = [1.0] * len(block.bodies)
        if isinstance(block, For | While):
            shares = [iterations_of(block, guesses)] * len(shares)
        elif isinstance(block, If):
            taken = 0.0 if block.is_rare else 0.5 if block.known is None else float(block.known)
            shares = [taken, 1 - taken]
        for inner, share in zip(block.bodies, shares, strict=True):
            yield from with_runs(inner, guesses, runs * share) if share else ()


def step_seconds(machine: Machine, hop: Hop) -> float:
    if hop.op in LEAVES:
        return 0.0
    operator, operands = catalog.operator(hop.op), [x.info for x in hop.inputs]
    role, values = operator.role, [hop.info, *operands]
    if role is Role.CONVERSION or (role is Role.SAME and role_of(hop.inputs[0]) not in VIEWING):
        return 0.0  # the front end added it
    if not any(x.has_elements for x in values):
        return machine.scalar_call_seconds
    worked_on = {Role.VIEW: values[:1], Role.UPDATE: operands[1:]}.get(role or Role.SAME, values)
    if not any(x.axes for x in worked_on) and not (role is Role.UPDATE and _fills_a_range(hop)):
        return scalar_seconds(machine)
    calling = calls_of(role, hop.info, operands) * machine.matrix_call_seconds
    result, *operands = map(at_least, values)
    if not all(x.is_bounded for x in (result, *operands)):
        return calling
    instant = one_call(machine, role, result, operands)
    in_place = operator.in_place is not None and role is not Role.ELEMENTWISE
    working = operator_estimate(instant, operator, result, operands, in_place).seconds
    return calling + working / (2 if role is Role.MATMUL and _is_symmetric(hop) else 1)


def at_least(value: Info) -> Info:
    """The info with each unbounded length replaced by its lower bound."""
    if value.dims is None or value.is_bounded:
        return value
    dims = [x if x.high is not None else max(x.low, 1) for x in value.dims]
    return array_info(dims, value.dtype, packed=value.packed)


def scalar_seconds(machine: Machine) -> float:
    return _SCALAR_CALLS_OF_A_NUMPY_SCALAR * machine.scalar_call_seconds


def one_call(
    machine: Machine, role: Role | None, result: Info, operands: Sequence[Info]
) -> Machine:
    """The machine as one NumPy call sees it, without call overhead. NumPy's only threads are those
    of BLAS, which multiplies a stack one matrix at a time, and uses threads only for a large
    matrix."""
    is_threaded = role is Role.BY_MATRIX or not result.is_array
    if role is Role.MATMUL:
        sides = [x.high or 1 for x in (*(result.dims or ())[-2:], (operands[0].dims or ())[-1])]
        is_threaded = len(result.dims or ()) == 2 or prod(sides) >= _FEWEST_THREADED_PRODUCTS
    threads = machine.threads if is_threaded else 1
    return machine._replace(threads=threads, matrix_call_seconds=0.0, checked_call_seconds=0.0)


def calls_of(role: Role | None, result: Info, operands: Sequence[Info]) -> float:
    """NumPy's or SciPy's overhead for a step, in units of `Machine.matrix_call_seconds`."""
    if result.sparse:
        return _CALLS_FOR_A_SPARSE_RESULT
    if any(x.sparse for x in operands):
        return _CALLS_FOR_A_SPARSE_OPERAND
    if role in VIEWING:
        return _CALLS_OF_A_VIEW
    return _CALLS_BY_ROLE.get(role or Role.SAME, _CALLS_OF_OTHERS)


def _fills_a_range(update: Hop) -> bool:
    pattern = str(update.inputs[2].payload)
    return pattern.count("i") < len(update.info.dims or ())


def _is_symmetric(product: Hop) -> bool:
    """NumPy computes one triangle of the product of a matrix and its transpose."""
    left, right = product.inputs
    return any(
        role_of(x) is Role.TRANSPOSE and x.inputs[0] is y for x, y in ((left, right), (right, left))
    )
