"""CPlans: what one fused kernel computes, in one pass over the rows of its operands."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from foretell.ir.info import ElementType, Info
from foretell.ir.spans import Origin
from foretell.ops.values import Value

FusedKernel = Callable[..., tuple[Value, ...]]
"""Takes a CPlan's operands, dense or sparse, and returns its outputs."""

INPUT = "<input>"
CONSTANT = "<constant>"


class Template(Enum):
    CELL = "cell"
    """All matrices have one shape, and each element counts as a row of width 1."""
    ROW = "row"
    MULTI_AGGREGATE = "multiagg"
    """A cell template with several totals and no other output."""
    OUTER = "outer"
    """A function of `U %*% t(V)`, at the stored entries of a sparse matrix."""
    NEST = "nest"
    """Loops over arrays of any rank and dtype. Only an ArrayPlan has this template."""


class Layout(Enum):
    SCALAR = "scalar"
    """A number: an operand (bool, int or float) or a constant."""
    SHARED = "shared"
    """An operand with `width` elements that every row sees: a row vector or 1 x 1 matrix that
    broadcasts, or the vector or small matrix on the right of a product."""
    ROWS = "rows"
    """`width` values for each row. A width of 1 broadcasts along the row."""
    TOTAL = "total"
    """`width` values reduced over all rows. It is always an output, and never feeds a node."""
    ENTRIES = "entries"
    """In a sparse plan: one value for each stored entry of the CSR operand that drives it."""
    COLUMNS = "columns"
    """In a sparse plan: `width` values for each column of that operand."""


class Margins(NamedTuple):
    """Rows and columns around a block."""

    top: int
    bottom: int
    left: int
    right: int


class CNode(NamedTuple):
    """An operand, a constant, or an operator that has a fusion role.

    Each operator node has at least one ROWS input, and is one of:

    - Elementwise: ROWS, from any mix of SCALAR, SHARED and ROWS.
    - Reduce of ROWS: ROWS of width 1 along `Axis.ROWS`, else TOTAL.
    - Product: ROWS of width k, from ROWS of width m and SHARED of width m k.
    - Product with `left_transposed`: TOTAL of width m k, from ROWS of widths m and k.
    """

    op: str
    layout: Layout
    width: int = 1
    inputs: tuple[int, ...] = ()
    """Positions of earlier nodes."""
    value: float = 0.0
    """A CONSTANT's value."""
    stride: int = 0
    """For a ROWS operand or output that is a range of a matrix's columns: that matrix's width."""
    margins: Margins | None = None
    """A hint that a ROWS output is best stored as a view of a new matrix with these margins."""

    @property
    def pitch(self) -> int:
        """Elements from the start of one row to the next."""
        return self.stride or self.width


class CPlan(NamedTuple):
    """The operator graph of a fused kernel on matrices. It does not depend on the number of rows,
    so one kernel serves blocks of any height.

    The INPUT nodes are the operands, in order. Each output has the value and shape that the
    reference kernels give.
    """

    template: Template
    nodes: tuple[CNode, ...]
    outputs: tuple[int, ...]
    element_type: ElementType = ElementType.FP64
    sparse: bool = False
    """Whether the kernel loops over a CSR operand's entries. See `kernels.sparse_shapes`."""
    reassociates: bool = False
    """Whether a sum of logarithms may be computed as the logarithm of a product."""

    @property
    def operands(self) -> list[CNode]:
        return [node for node in self.nodes if node.op == INPUT]


class ArrayNode(NamedTuple):
    """An operand, or an operator on arrays that has a role."""

    op: str
    info: Info
    arguments: tuple[int | Info, ...] = ()
    """The position of an earlier node for each array, and a constant for each attribute."""

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple([x for x in self.arguments if isinstance(x, int)])


class ArrayPlan(NamedTuple):
    """The operator graph of a fused kernel on arrays, with exact sizes. See `kernels.loops`."""

    nodes: tuple[ArrayNode, ...]
    outputs: tuple[int, ...]
    rows: int = 0
    """If not 0, the kernel is one pass over the axes of this length. An array has at most one."""
    reassociates: bool = False
    """As in a CPlan. Only a pass over rows makes use of it."""

    @property
    def template(self) -> Template:
        return Template.NEST

    @property
    def sparse(self) -> bool:
        return False

    @property
    def operands(self) -> list[ArrayNode]:
        return [node for node in self.nodes if node.op == INPUT]

    @property
    def results(self) -> list[Info]:
        return [self.nodes[at].info for at in self.outputs]

    def infos_for(self, node: ArrayNode) -> list[Info]:
        """The info of each of the node's arguments."""
        return [self.nodes[x].info if isinstance(x, int) else x for x in node.arguments]


KernelPlan = CPlan | ArrayPlan


class Batch(NamedTuple):
    """Several iterations of a counting loop share a kernel's pass over its large operands."""

    iterations: int
    varying: tuple[int, ...]
    """The operands that follow from the counter. The others are the same in each iteration."""


class Tiling(NamedTuple):
    """A kernel that updates matrices takes each block of their rows through several iterations."""

    iterations: int
    variables: tuple[str, ...]
    """The variable that each output updates, in place or inside the output's margins."""
    views: tuple[int, ...]
    """The operands that are those variables, or ranges of them."""
    radius: int
    """The greatest distance between an output row and a row that it is computed from."""


class Fusion(NamedTuple):
    """A kernel's plan at one place in a program."""

    cplan: KernelPlan
    origins: tuple[Origin, ...]
    """The source position of each node."""
    batch: Batch | None = None
    tiling: Tiling | None = None

    @property
    def iterations(self) -> int:
        """How many iterations of a loop share one pass."""
        sharing = self.batch or self.tiling
        return sharing.iterations if sharing else 1

    @property
    def operator_origins(self) -> list[Origin]:
        return [x for at, x in enumerate(self.origins) if self.cplan.nodes[at].inputs]

    @property
    def on_matrices(self) -> CPlan:
        """The plan, for code that only ever sees CPlans."""
        assert isinstance(self.cplan, CPlan)
        return self.cplan
