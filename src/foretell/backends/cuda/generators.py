"""Matrices that are made on the GPU, so that they need not be sent there."""

from __future__ import annotations

from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.compiling import compiled
from foretell.backends.cuda.forms import Run, form_of, offers
from foretell.backends.cuda.fused import applied
from foretell.backends.cuda.library import DeviceValue, cp
from foretell.backends.cuda.on_device import is_dense
from foretell.backends.cuda.schedule import THREADS
from foretell.ops.matrices.generators import sequence_length, step_between
from foretell.ops.matrices.random_elements import ENTRIES_IN_SEGMENT
from foretell.support.lazy import np

_ELEMENTS_OF_A_COUNTER = 4

# NumPy's Philox4x64-10, with the counters of `random_elements`, so a seed gives the CPU's matrix.
UNIFORM_SOURCE = f"""\
extern "C" __global__ void uniform(int64 elements, uint64 seed, double* out) {{
  const int64 first = (int64(blockIdx.x) * THREADS + threadIdx.x) * {_ELEMENTS_OF_A_COUNTER};
  const uint64 element = first;
  uint64 x[4] = {{element % {ENTRIES_IN_SEGMENT} / 4 + 1, element / {ENTRIES_IN_SEGMENT}, 0, 0}};
  uint64 key[2] = {{seed, 0}};
  for (int round = 0; round < 10; ++round) {{
    const uint64 a = x[0], b = x[2], p = 0xD2E7470EE14C6C93ULL, q = 0xCA5A826395121157ULL;
    x[0] = __umul64hi(q, b) ^ x[1] ^ key[0];
    x[1] = q * b;
    x[2] = __umul64hi(p, a) ^ x[3] ^ key[1];
    x[3] = p * a;
    key[0] += 0x9E3779B97F4A7C15ULL;
    key[1] += 0xBB67AE8584CAA73BULL;
  }}
  for (int at = 0; at < 4; ++at)
    if (first + at < elements) out[first + at] = (x[at] >> 11) * 0x1p-53;
}}
"""


@offers("rand")
def _dense_uniform(operation: Operation) -> Run | None:
    sparsity, pdf = operation.operands[4:6]
    return _uniform if sparsity.value == 1 and pdf.value == "uniform" else None


def _uniform(rows: int, cols: int, low: float, high: float, *options: DeviceValue) -> DeviceValue:
    if low == high:
        return cp.full((rows, cols), float(low))
    elements, seed = cp.empty((rows, cols)), np.uint64(options[2] % 2**64)
    blocks = -(-elements.size // (THREADS * _ELEMENTS_OF_A_COUNTER))
    compiled(UNIFORM_SOURCE, "uniform")(
        (blocks,), (THREADS,), (np.int64(elements.size), seed, elements)
    )
    if (low, high) != (0, 1):
        elements *= high / 2 - low / 2
        elements += low / 2
        elements *= 2.0
    return elements


@form_of("<matrix>", "matrix")
def _matrix(data: DeviceValue, rows: int, cols: int, by_row: bool = True, *_: None) -> DeviceValue:
    if not is_dense(data):
        return cp.full((rows, cols), float(data))
    return data.reshape(rows, cols) if by_row else data.T.reshape(cols, rows).T


@form_of("seq")
def _seq(first: float, last: float, step: float | None) -> DeviceValue:
    counts = cp.arange(float(sequence_length(first, last, step))).reshape(-1, 1)
    return applied("+", applied("*", counts, step_between(first, last, step)), first)
