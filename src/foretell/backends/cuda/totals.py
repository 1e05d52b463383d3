"""The totals of a kernel: where their parts lie, and the kernel that joins those.

Each warp, or each group that is larger, gives one part. They are joined in a fixed order, so a
card gives the same bits on every run.
"""

from __future__ import annotations

from typing import NamedTuple

from foretell import catalog
from foretell.backends.cuda.cell_math import Statements, literal
from foretell.backends.cuda.tiling import THREADS, WARP, Tiling
from foretell.kernels.cplan import CNode, CPlan, Layout
from foretell.kernels.partition import averages, fold_of
from foretell.kernels.shapes import total_shape
from foretell.ops.fusion_roles import Cell

_FOLDS = {"+": "Sum", "pmin": "Least", "pmax": "Greatest"}

_ACROSS = f"""\
template <class Fold, int FROM, int BELOW>
__device__ __forceinline__ double in_warp(double value) {{
  #pragma unroll
  for (int step = FROM; step < BELOW; step *= 2)
    value = Fold::join(value, __shfl_xor_sync(0xffffffff, value, step));
  return value;
}}

template <class Fold, int LANES>
__device__ __forceinline__ double across(double value) {{
  value = in_warp<Fold, 1, (LANES < {WARP} ? LANES : {WARP})>(value);
  if (LANES <= {WARP}) return value;
  __shared__ double of_warps[{THREADS // WARP}];
  __syncthreads();
  if (threadIdx.x % {WARP} == 0) of_warps[threadIdx.x / {WARP}] = value;
  __syncthreads();
  const double* own = of_warps + threadIdx.x / LANES * (LANES / {WARP});
  value = own[0];
  #pragma unroll
  for (int warp = 1; warp < LANES / {WARP}; ++warp) value = Fold::join(value, own[warp]);
  return value;
}}

template <class Fold>
__device__ double joined(const double* parts, long long count, double value) {{
  #pragma unroll 4
  for (long long at = threadIdx.x; at < count; at += {THREADS})
    value = Fold::join(value, parts[at]);
  return across<Fold, {THREADS}>(value);
}}"""


class Total(NamedTuple):
    node: int
    first: int
    """Its first cell among those of all totals."""
    first_part: int
    """Likewise among the partial cells, each of which is a run of parts."""
    span: int
    """Partial cells for each of its own: a total over all cells has one for each tile."""


def totals_of(cplan: CPlan, tiling: Tiling) -> list[Total]:
    totals, cells, parts = [], 0, 0
    for at, node in enumerate(cplan.nodes):
        if node.layout is Layout.TOTAL:
            is_wide = total_shape(cplan, at) is None and cplan.nodes[node.inputs[0]].width > 1
            totals.append(Total(at, cells, parts, tiling.tiles if is_wide else 1))
            cells, parts = cells + node.width, parts + node.width * totals[-1].span
    return totals


def fold_name(node: CNode) -> str:
    return _FOLDS[fold_of(node)[0]]


def fold_source() -> str:
    structs = []
    for op, name in _FOLDS.items():
        code, role = Statements(), catalog.operator(op).fusion
        assert isinstance(role, Cell)
        result = code.cell(role, "x", "y")
        body = "".join(f"    {line}\n" for line in (*code.lines, f"return {result};"))
        head = "static __device__ __forceinline__ double join(double x, double y)"
        structs.append(f"struct {name} {{\n  {head} {{\n{body}  }}\n}};")
    return "\n\n".join([*structs, _ACROSS])


def finishing_source(cplan: CPlan, totals: list[Total]) -> str:
    lines = [
        f'extern "C" __global__ void __launch_bounds__({THREADS}) finish(',
        "    long long rows, long long count, const double* parts, double* totals) {",
        f"  for (long long cell = blockIdx.x; cell < {cell_count(cplan, totals)}; "
        "cell += gridDim.x) {",
        "    double value;",
    ]
    for at, first, first_part, span in totals:
        node = cplan.nodes[at]
        own = f"parts + ({first_part} + (cell - {first}) * {span}) * count, {span} * count"
        value = f"joined<{fold_name(node)}>({own}, {literal(fold_of(node)[1])})"
        if averages(node):
            value += f" / (double)(rows * {cplan.nodes[node.inputs[0]].width // node.width})"
        lines.append(
            f"    {'else ' * bool(first)}if (cell < {first + node.width}) value = {value};"
        )
    return "\n".join([*lines, "    if (threadIdx.x == 0) totals[cell] = value;", "  }", "}"])


def cell_count(cplan: CPlan, totals: list[Total]) -> int:
    return sum(cplan.nodes[x.node].width for x in totals)
