"""Turns an exception from a generated block into an error about the user's script."""

from __future__ import annotations

from contextlib import suppress

from foretell import catalog
from foretell.errors import ForetellError, InternalError, ResourceError, ScriptError
from foretell.ir.info import Info
from foretell.kernels.cplan import ArrayPlan
from foretell.ops.diagnosis import located
from foretell.ops.values import describe
from foretell.runtime.block_code import failure_in
from foretell.runtime.instructions import Instruction, Operand
from foretell.support.recursion import too_deep


def explained(error: Exception) -> Exception:
    if isinstance(error, BrokenPipeError) or (isinstance(error, ForetellError) and error.location):
        return error
    failure = failure_in(error.__traceback__)
    if failure is None:
        return error
    subject = failure.subject
    if isinstance(subject, Operand):
        message = f"{subject.origin.span.text()} has no value here: no assignment to it has run"
        return ScriptError(message, subject.origin.span.location())
    operands = [describe(operand) for operand in failure.operands]
    cause = error if isinstance(error, ForetellError) else _cause(error, subject, operands)
    if subject.fusion is not None and cause.kernel_node is not None:
        plan, origins = subject.fusion.cplan, subject.fusion.origins
        assert isinstance(plan, ArrayPlan)
        infos = plan.infos_for(plan.nodes[cause.kernel_node])
        return located(cause, origins[cause.kernel_node], infos)
    return located(cause, subject.origin, operands)


def release_values(error: BaseException | None, outer: BaseException | None) -> None:
    """Frees the run's matrices from a traceback's frames. `outer` is the caller's own error."""
    import traceback

    while error is not None and error is not outer:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            with suppress(RuntimeError):  # it is still running
                frame.clear()
                frame.f_locals  # noqa: B018  (before 3.13, this empties the copy of an earlier look)
        error = error.__context__


def _cause(error: Exception, instruction: Instruction, operands: list[Info]) -> ForetellError:
    results = [result.info for result in instruction.results]
    if instruction.fusion is None:
        try:
            results = [catalog.operator(instruction.opcode).infer(operands)]
        except ScriptError as refusal:
            return refusal.with_traceback(None)  # which would keep the operands in a cycle
    if isinstance(error, MemoryError) or "array is too big" in str(error):
        needed = sum(result.bytes for result in results) / 1e9
        detail = f": the result, a {results[0]}, needs {needed:,.1f} GB" if needed >= 0.1 else ""
        return ResourceError(f"out of memory{detail}")
    if isinstance(error, RecursionError):
        return too_deep()
    if isinstance(error, UnicodeEncodeError):
        return ScriptError(f"the text {error.object!a:.60} holds bytes that are not UTF-8")
    fault = InternalError(f"foretell failed here with {error!r}; please report this")
    fault.__cause__ = error
    return fault
