"""Read-only views of the parts of a compiled program. They hold nothing of the IR."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeVar

BlockKind = Literal["GENERIC", "FCALL", "IF", "WHILE", "FOR", "PARFOR"]


class SourceView(NamedTuple):
    """Where something was written."""

    file: str
    line: int
    lines: tuple[int, int]
    """The first and the last line."""
    code: str
    """Its text on one line, shortened."""
    in_script: bool
    """False in a sourced file or a library."""

    def __str__(self) -> str:
        return f"line {self.line}" if self.in_script else f"{self.file_name}:{self.line}"

    @property
    def file_name(self) -> str:
        """`file` without its folders."""
        return os.path.basename(self.file)


class ValueView(NamedTuple):
    """What is known of a value before the run. None stands for unknown, or does not apply."""

    data_type: str
    """SCALAR, MATRIX, ARRAY, FRAME, LIST, RESULTS (several), NOTHING or UNKNOWN."""
    value_type: str
    """FP64, INT64, BOOLEAN, STRING or UNKNOWN. For an array its dtype, such as FLOAT32."""
    rows: int | None
    cols: int | None
    """For an array, the elements at each position of its first axis."""
    nnz: int | None
    bytes: float | None
    """Its size in memory, at the upper bounds of its dimensions."""
    description: str
    """Such as `≤1,000 x 20 matrix`, or `10 x 20 x 30 float32 array`."""
    shape: tuple[int | None, ...] | None = None
    """The shape of a matrix, an array or a frame."""


class OperandView(NamedTuple):
    """An input or output of an instruction."""

    kind: Literal["literal", "variable", "defined", "register", "omitted"]
    """A register holds an earlier result of the block, `defined` tests whether a variable exists,
    and an omitted operand has its default."""
    name: str
    value: ValueView
    literal: bool | int | float | str | None = None
    keyword: str | None = None
    """Its parameter, if it is an option of an operator that takes several."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CNodeView:
    """An operand, a constant or an operator of a fused kernel."""

    id: int
    """Its position in `CPlanView.nodes`."""
    op: str
    inputs: tuple[CNodeView, ...]
    layout: str
    """scalar, shared (by all rows), rows, total, entries (of a sparse matrix) or columns. In a
    NEST, the shape and the dtype, such as "8 x 3 float32 array"."""
    width: int
    source: SourceView

    def __repr__(self) -> str:
        return f"<CNode ({self.id}) {self.op}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CPlanView:
    """What one fused kernel computes, at one place that calls it."""

    name: str
    """`kernel`, and the id of the first instruction that calls it."""
    template: str
    """CELL, ROW, MULTI_AGGREGATE or OUTER, or NEST for arrays."""
    sparse: bool
    inputs: tuple[str, ...]
    nodes: tuple[CNodeView, ...]
    """The nodes, each after its inputs."""
    outputs: tuple[CNodeView, ...]
    source: SourceView
    llvm_ir: Callable[[], str]
    cuda_source: Callable[[], str] | None = None
    """Gives the CUDA C, if the kernel runs on the GPU at this place."""

    def __repr__(self) -> str:
        return f"<CPlan {self.name} {self.template} at {self.source}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CandidateView:
    """An entry of the memo table: one way to run a hop, after those chosen before it."""

    backend: str
    strategy: str
    outputs: tuple[str, ...]
    """For each result: "LOUT" in this process, "FOUT" at federated sites, or else its back end."""
    compute_seconds: float
    transfer_seconds: float
    """Like `compute_seconds`, it is summed over all runs."""
    rejection: str | None
    """None for the one that was chosen."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HopView:
    """A logical operator. As in SystemDS, literals are not hops."""

    id: int
    op: str
    inputs: tuple[HopView, ...]
    value: ValueView
    input_bytes: float | None
    scratch_bytes: float | None
    output_bytes: float | None
    backend: str
    source: SourceView
    """For a `TWrite`, the source of the value that is written."""
    cplan: CPlanView | None = None
    flow: tuple[str, ...] = ()
    """Has "rblk" if the result is cut into blocks, and "chkpt" if those are cached."""
    candidates: tuple[CandidateView, ...] = ()
    """The options that placement compared. Empty if the hop clearly runs in this process."""
    privacy: str | None = None
    """For a federated result: "public", "aggregates" or "private"."""

    def __repr__(self) -> str:
        return f"<Hop ({self.id}) {self.op} at {self.source}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstructionView:
    """A physical operator."""

    id: int
    """The id of its hop."""
    backend: str
    opcode: str
    inputs: tuple[OperandView, ...]
    outputs: tuple[OperandView, ...]
    releases: tuple[str, ...]
    """The variables and registers that are last used here, apart from scalars."""
    in_place: bool
    """Whether it may overwrite its first input."""
    source: SourceView
    cplan: CPlanView | None
    reason: str | None = None
    """Why it runs where it does: "memory", "input", "cost", "privacy", "forced" or "no form"."""
    candidates: tuple[CandidateView, ...] = ()

    def __repr__(self) -> str:
        return f"<Instruction ({self.id}) {self.opcode} at {self.source}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BlockView:
    """What statement blocks and program blocks have in common."""

    kind: BlockKind
    source: SourceView
    recompile: bool = False
    """Whether the block may be recompiled at run time."""
    predicate: str | None = None
    """The condition of an IF or WHILE, or the range of a FOR, as the user wrote it."""
    reads: tuple[str, ...] = ()
    """The variables that hold its condition, its bounds or its call's arguments."""
    writes: tuple[str, ...] = ()
    """A loop's counter, or the variables that get a call's results."""
    function: str | None = None
    """The name of the function that an FCALL calls."""
    trips: int | None = None
    trips_are_a_limit: bool = False
    in_place: tuple[str, ...] = ()
    """The variables that a loop updates without a copy."""
    native: Literal["true", "when hot"] | None = None
    """Whether a loop runs as one compiled function."""
    test: tuple[Self, ...] = ()
    """The blocks that compute a WHILE's condition before each iteration."""
    body: tuple[Self, ...] = ()
    otherwise: tuple[Self, ...] = ()

    def __repr__(self) -> str:
        first, last = self.source.lines
        return f"<{type(self).__name__.removesuffix('View')} {self.kind} (lines {first}-{last})>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StatementBlockView(BlockView):
    """Control flow, or a DAG of hops."""

    hops: tuple[HopView, ...] = ()
    """The hops, each after its inputs."""
    roots: tuple[HopView, ...] = ()
    """The hops that no other hop reads."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ProgramBlockView(BlockView):
    """Control flow, or a list of instructions."""

    instructions: tuple[InstructionView, ...] = ()
    stores: tuple[tuple[str, OperandView], ...] = ()
    """The variables that it sets when it ends."""
    releases: tuple[str, ...] = ()
    """The variables that are dropped after a branch or a loop, apart from scalars."""
    llvm_ir: Callable[[], str | None] | None = None
    """For a native loop, gives its LLVM IR, or None if that depends on sizes found at run time."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FunctionView:
    """A function that was not inlined, or the main program."""

    name: str
    """`f` in the script, `file.dml::f` or `builtin::f`; `f#2` for a copy for other sizes."""
    parameters: tuple[str, ...]
    results: tuple[str, ...]
    callees: tuple[str, ...]
    source: SourceView
    statement_blocks: tuple[StatementBlockView, ...]
    program_blocks: tuple[ProgramBlockView, ...]

    def __repr__(self) -> str:
        return f"<Function {self.name}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RuntimeProgramView:
    """The program as instructions."""

    main: FunctionView
    functions: Mapping[str, FunctionView]

    @property
    def blocks(self) -> tuple[ProgramBlockView, ...]:
        """Every block, nested ones too: the main program's, then each function's."""
        functions = (self.main, *self.functions.values())
        return tuple(x for function in functions for x in nested(function.program_blocks))

    @property
    def instructions(self) -> tuple[InstructionView, ...]:
        """The instructions of `blocks`, in order."""
        return tuple(x for block in self.blocks for x in block.instructions)

    @property
    def cplans(self) -> tuple[CPlanView, ...]:
        """One for each instruction that calls a fused kernel."""
        return tuple(x.cplan for x in self.instructions if x.cplan)

    def __repr__(self) -> str:
        return f"<RuntimeProgram {self.main.name}>"


_Block = TypeVar("_Block", StatementBlockView, ProgramBlockView)


def nested(blocks: Sequence[_Block]) -> Iterator[_Block]:
    """Each block in source order, before those inside it."""
    pending = list(reversed(blocks))
    while pending:
        block = pending.pop()
        yield block
        pending += reversed(block.test + block.body + block.otherwise)
