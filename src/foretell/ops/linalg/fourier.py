"""Discrete Fourier transforms. A complex matrix is a pair: its real and its imaginary part."""

from __future__ import annotations

import math
from typing import Any

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info, results_info
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ops.operator import Operator
from foretell.ops.parameters import MATRIX, WHOLE, OperandError, Parameter
from foretell.ops.requirements import require_addressable
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Work
from foretell.support.lazy import np

_PARTS = (Parameter("re", MATRIX), Parameter("im", MATRIX, None))


def _signal_shape(owner: str, real: Info, imaginary: Info) -> tuple[Size, Size]:
    if imaginary.is_absent:
        return real.rows, real.cols
    if real.rows.differs(imaginary.rows) or real.cols.differs(imaginary.cols):
        raise OperandError(f"{owner} needs parts of the same shape, but got {{0}} and {{1}}")
    return real.rows.meet(imaginary.rows), real.cols.meet(imaginary.cols)


def _may_be_power_of_two(count: int | None) -> bool:
    return count is None or (count > 0 and count.bit_count() == 1)


def _signal(real: Matrix, imaginary: Matrix | None) -> Any:
    signal = dense(real).astype(np.complex128)
    if imaginary is not None:
        signal.imag = dense(imaginary)
    return signal


def _parts(spectrum: Any) -> tuple[Dense, Dense]:
    return dense(spectrum.real), dense(spectrum.imag)


def _cost(result: Info, *_: Info) -> Work:
    elements = result.bytes / (2 * ELEMENT_BYTES)
    return Work(3 * elements * math.log2(elements + 2), 6 * result.bytes, 3 * result.bytes)


def _transform(name: str, in_numpy: str, *, by_row: bool = False) -> Operator:
    def rule(real: Info, imaginary: Info) -> Info:
        rows, cols = _signal_shape(name, real, imaginary)
        if not (_may_be_power_of_two(cols.exact) and (by_row or _may_be_power_of_two(rows.exact))):
            sides = "columns" if by_row else "rows and of columns"
            raise OperandError(f"{name} needs a power of two as the number of {sides} of {{0}}")
        return results_info(*[matrix_info(rows, cols)] * 2)

    return Operator(
        name=name,
        parameters=_PARTS,
        results=2,
        rule=rule,
        kernel=lambda *parts: _parts(getattr(np.fft, in_numpy)(_signal(*parts))),
        cost=_cost,
        shown_as=(f"fcall _internal {name.upper()}", name),
    )


FFT = _transform("fft", "fft2")
IFFT = _transform("ifft", "ifft2")
FFT_BY_ROW = _transform("fft_linearized", "fft", by_row=True)
IFFT_BY_ROW = _transform("ifft_linearized", "ifft", by_row=True)


def _window_count(cols: int, window: int, overlap: int) -> int:
    """The number of windows needed to reach the last column. The last is padded with zeros."""
    return max(0, -((overlap - cols) // (window - overlap)))


def _stft_rule(real: Info, imaginary: Info, window: Info, overlap: Info) -> Info:
    rows, cols = _signal_shape("stft", real, imaginary)
    if not _may_be_power_of_two(window.value):
        raise OperandError("stft needs a power of two as the size of a window, but got {2}")
    width = UNKNOWN_SIZE
    if window.value is not None and overlap.value is not None:
        if not 0 <= overlap.value < window.value:
            raise OperandError("stft needs an overlap from 0 to below the window {2}, but got {3}")
        if cols.exact is not None:
            width = Size.of(_window_count(cols.exact, window.value, overlap.value) * window.value)
    require_addressable("stft", rows, width)
    return results_info(*[matrix_info(rows, width)] * 2)


def _stft(real: Matrix, imaginary: Matrix | None, window: int, overlap: int) -> tuple[Dense, Dense]:
    """For each row, the spectra of its windows, side by side."""
    rows, cols = real.shape
    count, step = _window_count(cols, window, overlap), window - overlap
    if count == 0:
        return np.zeros((rows, 0)), np.zeros((rows, 0))
    padded = np.pad(_signal(real, imaginary), ((0, 0), (0, count * step + overlap - cols)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, window, axis=1)[:, ::step]
    return _parts(np.fft.fft(windows).reshape(rows, count * window))


STFT = Operator(
    name="stft",
    parameters=(*_PARTS, Parameter("windowSize", WHOLE), Parameter("overlap", WHOLE)),
    forms={3: ("re", "windowSize", "overlap")},
    results=2,
    rule=_stft_rule,
    kernel=_stft,
    cost=_cost,
    shown_as=("fcall _internal STFT", "stft"),
)
