"""Operators on arrays that need no kernel of ours: views, copies, sorts and Fourier transforms."""

from __future__ import annotations

from functools import partial

from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import Run, form_of, offers
from foretell.backends.cuda.fused import as_a_plan
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp
from foretell.backends.cuda.on_device import packed, sent
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.core import keys
from foretell.ops.core.family import axes_in, requested_shape
from foretell.ops.core.fourier import BACKWARD, FROM_REAL, TO_REAL
from foretell.ops.core.ordering import ARGSORT, SORT
from foretell.ops.roles import Role

form_of(Role.TRANSPOSE)(lambda x, axes: x.transpose(axes_in(axes)))
form_of(Role.RESHAPE)(lambda x, *lengths: sent(x).reshape(requested_shape(lengths)))
form_of(Role.BROADCAST)(lambda x, *lengths: cp.broadcast_to(sent(x), requested_shape(lengths)))
form_of(Role.VIEW)(lambda x, pattern, *key: sent(x)[keys.numpy_key(pattern, key)])
form_of(Role.SAME)(lambda x, *_: packed(x))
form_of(Role.CONCATENATE)(lambda axis, *parts: packed(cp.concatenate(parts, axis)))


@offers(Role.UPDATE)
def _update(operation: Operation) -> Run | None:
    def updated(x: DeviceValue, new: DeviceValue, pattern: str, *key: DeviceValue) -> DeviceValue:
        result = x.copy("C")
        result[keys.numpy_key(pattern, key)] = sent(new)
        return result

    target, new = operation.operands[:2]
    return updated if target.dtype == new.dtype else None


@offers(Role.CONVERSION)
def _conversion(operation: Operation) -> Run | None:
    """A view between a matrix and an array of float64, and otherwise a cast."""
    given, (wanted,) = operation.operands[0], operation.results
    if not (given.has_elements and wanted.has_elements):
        return None
    if (cast := as_a_plan(operation)) is None:
        return lambda x, *_: packed(sent(x)).reshape(wanted.lengths)
    return partial(_if_exact, cast) if given.dtype in ("int64", "uint64") else cast


def _if_exact(cast: Run, integers: DeviceValue) -> DeviceValue:
    if max(-integers.min().item(), integers.max().item()) > EXACT_INTEGERS:
        raise DeclinedError
    return cast(integers)


@offers(Role.ALONG_AXIS)
def _sort(operation: Operation) -> Run | None:
    """CuPy's sorts are stable, and put NaN last. The role's other operators stay on the CPU."""
    name = {SORT.name: "sort", ARGSORT.name: "argsort"}.get(operation.opcode)
    if name is None or operation.operands[0].dtype[0] not in "iuf":
        return None
    return lambda x, axis, _: packed(getattr(cp, name)(x, axis))


@offers(Role.ALONG_AXES)
def _transform(operation: Operation) -> Run:
    """An FFT, axis by axis. The real axis comes first, or last in an inverse transform."""
    is_backward = operation.opcode in (BACKWARD.name, TO_REAL.name)
    is_halved = operation.opcode in (FROM_REAL.name, TO_REAL.name)

    def transformed(x: DeviceValue, axes: str, norm: str, *lengths: int) -> DeviceValue:
        lines = [*zip(requested_shape(lengths), axes_in(axes), strict=True)]
        for line in lines if is_backward else lines[::-1]:
            name = "i" * is_backward + "r" * (is_halved and line is lines[-1]) + "fft"
            x = getattr(cp.fft, name)(x, *line, norm)
        return packed(x)

    return transformed
