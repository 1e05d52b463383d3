"""A dense CPlan as CUDA C. The source holds only generated names and numbers.

`fused` takes the number of rows, each operand (a strided one with its pitch), each output that has
rows, and the place for partial totals.
"""

from __future__ import annotations

from collections.abc import Iterable

from foretell.backends.cuda import products
from foretell.backends.cuda.cell_math import literal
from foretell.backends.cuda.row_code import RowCode, Slots
from foretell.backends.cuda.tiling import THREADS, WARP, Tiling, is_matrix_product
from foretell.backends.cuda.totals import (
    Total,
    finishing_source,
    fold_name,
    fold_source,
    totals_of,
)
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Layout
from foretell.kernels.partition import averages, fold_of
from foretell.kernels.shapes import role_of
from foretell.ops.fusion_roles import Axis, Cell, Product, Reduce

OPTIONS = ("--std=c++17", "--fmad=false")
"""Arithmetic is rounded as it is written, so that `a * b - a * b` is zero, as on the CPU."""


def cuda_source(cplan: CPlan, tiling: Tiling) -> str:
    totals = totals_of(cplan, tiling)
    writer = _Writer(cplan, tiling, totals)
    parts = [
        *writer.code.body.function_sources(),
        fold_source(),
        writer.source(),
        finishing_source(cplan, totals) if totals else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def row_outputs(cplan: CPlan) -> list[int]:
    return [at for at in dict.fromkeys(cplan.outputs) if cplan.nodes[at].layout is Layout.ROWS]


class _Writer:
    def __init__(self, cplan: CPlan, tiling: Tiling, totals: list[Total]) -> None:
        self.code = RowCode(tiling)
        self._cplan = cplan
        self._tiling = tiling
        self._parameters = ["long long rows"]
        self._values: dict[int, Slots] = {}
        self._totals = {x.node: x for x in totals}
        for at, node in enumerate(cplan.nodes):
            self._node(at, node)
        for at in row_outputs(cplan):
            self._store(at)
        self._parameters += ["double* __restrict__ parts"] * bool(totals)

    def source(self) -> str:
        code, (lanes, tiles, at_once) = self.code, self._tiling
        step = self._tiling.rows_in_a_block
        row = f"first + u * {THREADS // lanes} + threadIdx.x / {lanes}"
        for_each_row = ["#pragma unroll", f"for (int u = 0; u < {at_once}; ++u) {{"]
        trip = [
            *code.buffers,
            # Every thread goes through every step, as lanes exchange values.
            *for_each_row,
            *_indented([f"const long long row = min({row}, rows - 1);", *code.loads]),
            "}",
            *for_each_row,
            f"  const long long row = {row};",
            *_indented(["const bool live = row < rows;", *code.body.lines]),
            "}",
        ]
        offset = f" + (long long)blockIdx.y * {self._tiling.tile_width}" * (tiles > 1)
        each = self._tiling.parts_in_a_block
        body = [
            f"const int lane = threadIdx.x % {lanes};",
            f"const auto column = lane{offset};",
            *code.before,
            f"for (long long first = blockIdx.x * {step}LL; first < rows; "
            f"first += gridDim.x * {step}LL) {{",
            *_indented(trip),
            "}",
        ]
        if self._totals:
            body += [
                f"const long long count = gridDim.x * {each}LL;",
                f"parts += blockIdx.x * {each} + threadIdx.x / {max(lanes, WARP)};",
                f"const bool leads = threadIdx.x % {max(lanes, WARP)} < {lanes};",
                *code.after,
            ]
        head = f'extern "C" __global__ void __launch_bounds__({THREADS}) fused('
        return "\n".join([head, f"    {', '.join(self._parameters)}) {{", *_indented(body), "}"])

    def _node(self, at: int, node: CNode) -> None:
        role = role_of(node)
        if node.op == CONSTANT:
            self._values[at] = [literal(node.value)]
        elif node.op == INPUT:
            self._operand(at, node)
        elif isinstance(role, Cell):
            self._values[at] = self._cells(role, node)
        elif isinstance(role, Product):
            self._product(at, node, role)
        elif isinstance(role, Reduce) and role.axis is Axis.ROWS:
            self._values[at] = [self._along_row(node)]
        else:
            self._total(at, node)

    def _operand(self, at: int, node: CNode) -> None:
        if node.layout is Layout.SCALAR:
            self._parameters.append(f"double in{at}")
            self._values[at] = [f"in{at}"]
            return
        self._parameters.append(f"const double* __restrict__ in{at}")
        self._parameters += [f"long long pitch{at}"] * bool(node.stride)
        if node.layout is Layout.ROWS:
            pitch = f"pitch{at}" if node.stride else node.width
            self._values[at] = self.code.loaded(f"in{at}", f"row * {pitch}", node.width)

    def _slots(self, at: int) -> Slots:
        if at not in self._values:
            self._values[at] = self.code.shared_row(f"in{at}", self._cplan.nodes[at].width)
        return self._values[at]

    def _width(self, at: int) -> int:
        return self._cplan.nodes[at].width

    def _cells(self, role: Cell, node: CNode) -> Slots:
        count = self._tiling.slots(node.width)
        inputs = [self._slots(x) * (count if self._width(x) == 1 else 1) for x in node.inputs]
        return [self.code.body.cell(role, *cells) for cells in zip(*inputs, strict=True)]

    def _along_row(self, node: CNode) -> str:
        width = self._width(node.inputs[0])
        value = self.code.across(fold_name(node), self._in_lane(node), width)
        return self.code.define(f"{value} / {literal(width)}") if averages(node) else value

    def _in_lane(self, node: CNode) -> str:
        source = node.inputs[0]
        value, *others = self.code.padded(
            self._slots(source), self._width(source), fold_of(node)[1]
        )
        for other in others:
            value = self.code.define(f"{fold_name(node)}::join({value}, {other})")
        return value

    def _total(self, at: int, node: CNode) -> None:
        code, fold, first = self.code, fold_name(node), self._totals[at].first_part
        width = self._width(node.inputs[0])
        terms = self._slots(node.inputs[0]) if node.width > 1 else [self._in_lane(node)]
        for slot, term in enumerate(terms):
            name = code.accumulator(fold_of(node)[1], f"{fold}::join({{}}, {term})")
            if node.width < width:
                code.after.append(f"{name} = across<{fold}, {self._tiling.lanes}>({name});")
                code.give(name, fold, f"{first} + blockIdx.y", "lane == 0")
            else:
                cell = f"{first} + {code.column(slot, width)}"
                code.give(name, fold, cell, code.owns(slot, width))

    def _product(self, at: int, node: CNode, role: Product) -> None:
        left, right = node.inputs
        factor = products.Factor(self._slots(left), self._width(left))
        if role.left_transposed:
            other = products.Factor(self._slots(right), self._width(right))
            products.transposed(self.code, factor, other, self._totals[at].first_part)
        elif is_matrix_product(self._cplan, node):
            self._values[at] = products.by_matrix(
                self.code, factor, f"in{right}", node.width, role.right_transposed
            )
        else:
            self._values[at] = products.by_vector(self.code, factor, self._slots(right))

    def _store(self, at: int) -> None:
        code, width = self.code, self._width(at)
        self._parameters.append(f"double* __restrict__ out{at}")
        for slot, value in enumerate(self._values[at]):
            place = f"out{at}[row * {width} + {code.column(slot, width)}]"
            code.body.lines.append(f"if (live && {code.owns(slot, width)}) {place} = {value};")


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
