"""Chooses the kernel that an instruction calls."""

from __future__ import annotations

from functools import cache

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.info import Info, Kind
from foretell.kernels.cplan import FusedKernel
from foretell.ops.claims import NOTABLE_BYTES, SMALLEST_CLAIM, claim
from foretell.ops.operator import Context, Kernel, Operator
from foretell.ops.roles import Role
from foretell.ops.values import Value, describe, is_sparse
from foretell.runtime.backend import Backend, OverwritingKernel
from foretell.runtime.buffers import exclusive_arguments
from foretell.runtime.crowding import FEWEST_ELEMENTS_FOR_BLAS_THREADS, on_free_cores
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home

_FEWEST_ELEMENTS_FOR_THREADS = 2**14


def kernel_for(instruction: Instruction, context: Context, backend: Backend) -> Kernel:
    if instruction.placement is None or instruction.placement.runs_at is Home.LOCAL:
        return _local_kernel(instruction, context, backend)
    # It is needed only if the plan turns out to be wrong.
    kernel = cache(lambda: _local_kernel(instruction, context, backend))
    return lambda *operands: kernel()(*operands)


def _local_kernel(instruction: Instruction, context: Context, backend: Backend) -> Kernel:
    kernel = _plain_kernel(instruction, context, backend)
    operands = (x.info for x in instruction.operands)
    if instruction.fusion or all(
        x.is_bounded and x.elements < FEWEST_ELEMENTS_FOR_BLAS_THREADS for x in operands
    ):
        return kernel
    return on_free_cores(catalog.operator(instruction.opcode), kernel, context.settings)


def _plain_kernel(instruction: Instruction, context: Context, backend: Backend) -> Kernel:
    if instruction.fusion is not None:
        fused = backend.prepare(instruction.fusion.cplan, instruction.fusion.iterations > 1)
        return fused if instruction.fusion.batch else _reusing_operands(instruction, fused)
    operator = catalog.operator(instruction.opcode)
    # The reference path relies on nothing that the compiler inferred.
    if context.settings.optimize and operator.specialize is not None:
        special = operator.specialize(*[operand.info for operand in instruction.operands])
        if special is not None:
            return special
    trusted = context.settings.optimize and instruction.operands
    kernel = operator.bind(context, instruction.operands[0].info.kind if trusted else Kind.UNKNOWN)
    if trusted and operator.role is Role.MATMUL and _is_large_stack(instruction.results[0].info):
        return backend.on_stacks(kernel)
    if trusted and operator.shared_axis and (result := instruction.results[0].info).lengths:
        infos = [x.info for x in instruction.operands]
        if (axis := operator.shared_axis(*infos)) is not None:
            return backend.in_pieces(kernel, axis, infos[0], result)
    if _is_worth_overwriting(instruction):
        return _claiming_a_copy(operator, kernel)
    return as_promised(instruction, kernel)


def _is_large_stack(result: Info) -> bool:
    return len(result.dims or ()) > 2 and result.elements >= _FEWEST_ELEMENTS_FOR_THREADS


def _claiming_a_copy(operator: Operator, kernel: Kernel) -> Kernel:
    """Claims memory for a copy, for when the operand to be overwritten turns out to be shared."""

    def claiming(first: Value, *others: Value) -> Value:
        claim(size := getattr(first, "nbytes", 0))
        if size >= NOTABLE_BYTES:  # the scratch must fit beside the copy
            operator.claim_room(first, *others)
        return kernel(first, *others)

    return claiming


def overwriting_kernel_for(instruction: Instruction) -> Kernel | None:
    is_worth_it = _is_worth_overwriting(instruction)
    return catalog.operator(instruction.opcode).in_place if is_worth_it else None


def _is_worth_overwriting(instruction: Instruction) -> bool:
    """Checking whether a small array may be overwritten takes longer than allocating another."""
    if not instruction.in_place:
        return False
    result = instruction.results[0].info
    return not (result.is_array and result.is_bounded and result.bytes < SMALLEST_CLAIM)


def _reusing_operands(instruction: Instruction, kernel: FusedKernel) -> Kernel:
    """Fresh pages cost more than arithmetic, so results go where operands are no longer needed."""
    shapes = {(x.info.kind, x.info.shape) for x in instruction.results if x.info.has_elements}
    released = [
        at
        for at, operand in enumerate(instruction.operands)
        if operand.name in instruction.releases
        if (operand.info.kind, operand.info.shape) in shapes
    ]
    if not (released and isinstance(kernel, OverwritingKernel)):
        return kernel
    # A kernel on arrays knows best which operands it can take, and claims the rest itself.
    size = sum(x.info.bytes for x in instruction.results if not (x.info.sparse or x.info.is_array))

    def overwriting(*operands: Value) -> tuple[Value, ...]:
        spent = exclusive_arguments(operands, released)
        if size >= NOTABLE_BYTES and not any(map(is_sparse, operands)):
            claim(size - sum(operands[at].nbytes for at in spent))
        return kernel.overwriting(operands, spent)

    return overwriting


def as_promised(instruction: Instruction, kernel: Kernel) -> Kernel:
    """If the plan relies on the size of a file, checks the result against that size."""
    if not instruction.promised:
        return kernel
    promise = instruction.results[0].info

    def checked(*operands: Value) -> Value:
        result = kernel(*operands)
        actual = describe(result)
        resized = promise.rows.differs(actual.rows) or promise.cols.differs(actual.cols)
        resized |= promise.dims is not None and (promise.dims, promise.dtype) != (
            actual.dims,
            actual.dtype,
        )
        resized |= promise.packed and not actual.packed
        if resized or promise.kind not in (Kind.UNKNOWN, actual.kind):
            raise ScriptError(f"the file held a {promise} when the run began, and now a {actual}")
        return result

    return checked
