"""Makes the views of a basic block's contents: hops, instructions and CPlans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import partial

from foretell import catalog
from foretell.cost.libraries import is_on_gpu
from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import DEFINED, FUSED, LEAVES, LITERAL, VARIABLE, Hop
from foretell.ir.info import Info, Kind
from foretell.ir.spans import Source, Span
from foretell.kernels.cplan import CONSTANT, INPUT, ArrayNode, ArrayPlan, CNode, KernelPlan
from foretell.ops.parameters import REQUIRED, Parameter
from foretell.planner.lowering import RESULT, BlockIds
from foretell.reports.labels import (
    is_checkpoint,
    is_reblock,
    is_typed_number,
    literal_text,
    operator_label,
    physical_label,
)
from foretell.reports.views.parts import (
    CandidateView,
    CNodeView,
    CPlanView,
    HopView,
    InstructionView,
    OperandView,
    ProgramBlockView,
    SourceView,
    StatementBlockView,
    ValueView,
)
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.placement import Home

_LOCAL = "CP"
_OUTPUTS = {Home.LOCAL: "LOUT", Home.SITES: "FOUT"}
_CODE_WIDTH = 48
_FEWEST_OPTIONS_TO_NAME = 2


class BasicBlockViewer:
    """One viewer serves a whole program, so that each kernel has one name."""

    def __init__(self, script: Source) -> None:
        self._script = script
        self._kernel_names: dict[KernelPlan, str] = {}

    def source(self, span: Span) -> SourceView:
        code, in_script = span.text(_CODE_WIDTH), span.source is self._script
        return SourceView(span.source.name, span.line, span.line_range, code, in_script)

    def views(
        self, block: BasicBlock, code: CodeBlock, ids: BlockIds, span: Span
    ) -> tuple[StatementBlockView, ProgramBlockView]:
        source, recompile = self.source(span), code.recompile is not None
        numbers = [x for x in code.instructions if is_typed_number(x)]
        literals = {x.results[0].name: x.operands[0] for x in numbers}
        shown = (_with_literals(x, literals) for x in code.instructions if not is_typed_number(x))
        instructions = tuple(map(self._instruction, shown))
        by_hop: defaultdict[int, list[InstructionView]] = defaultdict(list)
        for instruction in instructions:  # a reblock or a checkpoint follows, under the same id
            by_hop[instruction.id].append(instruction)
        hops = self._hops(block, ids, by_hop, {x.id for x in numbers})
        read = {x for hop in hops for x in hop.inputs}
        roots = tuple(hop for hop in hops if hop not in read)
        stores = tuple((name, _operand(literals.get(x.name, x))) for name, x in code.stores)
        return (
            StatementBlockView(
                kind="GENERIC", source=source, recompile=recompile, hops=hops, roots=roots
            ),
            ProgramBlockView(
                kind="GENERIC",
                source=source,
                recompile=recompile,
                instructions=instructions,
                stores=stores,
            ),
        )

    def _hops(
        self,
        block: BasicBlock,
        ids: BlockIds,
        by_hop: dict[int, list[InstructionView]],
        numbers: Container[int],
    ) -> tuple[HopView, ...]:
        """`numbers` are the ids of the hops that only give a literal a dtype."""
        views: dict[Hop, HopView] = {}
        for hop in block.hops:
            if hop.op == LITERAL or ids.hops.get(hop) in numbers:
                continue
            if hop not in ids.hops:  # the only result of a kernel, which stands for it
                views[hop] = views[hop.inputs[0]]
                continue
            info = hop.info.items[0] if _has_one_result(hop.info) and hop.info.items else hop.info
            operands = [_bytes(x.info) for x in dict.fromkeys(hop.inputs) if hop.op != RESULT]
            own = by_hop.get(ids.hops[hop], [])
            views[hop] = HopView(
                id=ids.hops[hop],
                op=_hop_label(hop),
                inputs=tuple(views[x] for x in hop.inputs if x in views),
                value=value_view(info),
                input_bytes=total(operands),
                scratch_bytes=_scratch(hop),
                output_bytes=_bytes(info),
                backend=own[0].backend if own else _LOCAL,
                source=self.source(hop.span),
                cplan=own[0].cplan if own else None,
                flow=_flow(own),
                candidates=own[0].candidates if own else (),
                privacy=_privacy(info),
            )
        writes = [
            HopView(
                id=number,
                op=f"TWrite {name}",
                inputs=(views[hop],) if hop in views else (),
                value=value_view(hop.info),
                input_bytes=_bytes(hop.info),
                scratch_bytes=0,
                output_bytes=0,  # it only names the value
                backend=_LOCAL,
                source=self.source(hop.span),
            )
            for name, number in ids.writes.items()
            for hop in [block.assigned[name]]
        ]
        return (*dict.fromkeys(views.values()), *writes)

    def _instruction(self, instruction: Instruction) -> InstructionView:
        placement = instruction.placement
        touched = (*instruction.operands, *instruction.results)
        large = {x.name for x in touched if not (x.info.is_scalar or x.info.is_absent)}
        return InstructionView(
            id=instruction.id,
            backend=placement.runs_at.value if placement else _LOCAL,
            opcode=physical_label(instruction),
            inputs=tuple(map(_operand, instruction.operands, _options(instruction))),
            outputs=tuple(_operand(x) for x in instruction.results if not x.info.is_absent),
            releases=tuple(name for name in instruction.releases if name in large),
            in_place=instruction.in_place,
            source=self.source(instruction.origin.span),
            cplan=self._cplan(instruction),
            reason=placement.reason.value if placement else None,
            candidates=_candidates(instruction),
        )

    def _cplan(self, instruction: Instruction) -> CPlanView | None:
        if instruction.fusion is None:
            return None
        cplan, origins = instruction.fusion.cplan, instruction.fusion.origins
        inputs = tuple(x.name or literal_text(x.value) for x in instruction.operands)
        names = iter(inputs)
        nodes: list[CNodeView] = []
        for at, origin in enumerate(origins):
            node = cplan.nodes[at]
            view = CNodeView(
                id=len(nodes),
                op=f"data({next(names)})" if node.op == INPUT else _node_label(node),
                inputs=tuple(nodes[at] for at in node.inputs),
                layout=str(node.info) if isinstance(node, ArrayNode) else node.layout.value,
                width=1 if isinstance(node, ArrayNode) else node.width,
                source=self.source(origin.span),
            )
            nodes.append(view)
        return CPlanView(
            name=self._kernel_names.setdefault(cplan, f"kernel{instruction.id}"),
            template=cplan.template.name,
            sparse=cplan.sparse,
            inputs=inputs,
            nodes=tuple(nodes),
            outputs=tuple(nodes[at] for at in cplan.outputs),
            source=self.source(instruction.origin.span),
            llvm_ir=partial(_kernel_source, cplan),
            cuda_source=partial(_cuda_source, instruction) if is_on_gpu(instruction) else None,
        )


def _with_literals(instruction: Instruction, literals: Mapping[str, Operand]) -> Instruction:
    return instruction._replace(
        operands=tuple(literals.get(x.name, x) for x in instruction.operands)
    )


def _node_label(node: CNode | ArrayNode) -> str:
    if isinstance(node, CNode):
        return (
            f"data({literal_text(node.value)})" if node.op == CONSTANT else operator_label(node.op)
        )
    attributes = [literal_text(x.value) for x in node.arguments if not isinstance(x, int)]
    if not node.inputs and not node.info.dims:
        return f"data({attributes[0]})"
    return operator_label(node.op) + f"[{', '.join(attributes)}]" * bool(attributes)


def value_view(info: Info) -> ValueView:
    rows, cols, nnz = info.rows.exact, info.cols.exact, info.nnz.exact
    description = f"{info}{', sparse' * info.sparse}"
    element = info.dtype.upper() or info.element_type.name
    shape = None if info.axes is None else tuple(x.exact for x in info.axes)
    return ValueView(info.kind.name, element, rows, cols, nnz, _bytes(info), description, shape)


def total(sizes: Sequence[float | None]) -> float | None:
    """None if any size is unknown."""
    return None if None in sizes else sum(filter(None, sizes))


def _candidates(instruction: Instruction) -> tuple[CandidateView, ...]:
    return tuple(
        CandidateView(
            backend=x.runs_at.value,
            strategy=x.strategy,
            outputs=tuple(_OUTPUTS.get(home, home.value) for home in x.homes),
            compute_seconds=x.compute_seconds,
            transfer_seconds=x.transfer_seconds,
            rejection=x.rejection,
        )
        for x in (instruction.placement.candidates if instruction.placement else ())
    )


def _privacy(info: Info) -> str | None:
    labels = [x.label for x in info.spread.shares] if info.spread else []
    return max(labels, key=lambda x: x.strictness).level.value if labels else None


def _flow(instructions: Sequence[InstructionView]) -> tuple[str, ...]:
    tests = {"rblk": is_reblock, "chkpt": is_checkpoint}
    return tuple(name for name, test in tests.items() if any(test(x.opcode) for x in instructions))


def _bytes(info: Info) -> float | None:
    return info.bytes if info.is_bounded else None


def _has_one_result(info: Info) -> bool:
    return info.kind is Kind.RESULTS and len(info.items or ()) == 1


def _hop_label(hop: Hop) -> str:
    if hop.op in (VARIABLE, DEFINED):
        return f"{'TRead' if hop.op == VARIABLE else 'u(exists)'} {hop.payload}"
    if hop.op == FUSED:
        return f"spoof({hop.payload.cplan.template.value})"
    if hop.op == RESULT:
        return f"u(result{hop.inputs[1].payload + 1})"
    return operator_label(hop.op, [x.info for x in hop.inputs])


def _scratch(hop: Hop) -> float | None:
    if hop.op in (*LEAVES, FUSED, RESULT):
        return 0
    operands = [operand.info for operand in hop.inputs]
    if not all(info.is_bounded for info in (hop.info, *operands)):
        return None
    operator = catalog.operator(hop.op)
    try:
        return operator.cost(hop.info, *operator.admit(operands)).scratch
    except ScriptError:  # in a branch that fails if it is ever taken
        return None


def _options(instruction: Instruction) -> list[Parameter | None]:
    """For each operand, its parameter, if that is one of so many options that it needs a name."""
    unnamed: list[Parameter | None] = [None] * len(instruction.operands)
    if instruction.fusion is not None:
        return unnamed
    operator = catalog.operator(instruction.opcode)
    options = [None if x.default is REQUIRED else x for x in operator.parameters]
    if operator.internal or operator.variadic or sum(map(bool, options)) < _FEWEST_OPTIONS_TO_NAME:
        return unnamed
    return options


def _operand(operand: Operand, option: Parameter | None = None) -> OperandView:
    value, keyword = value_view(operand.info), option.name if option else None
    if operand.place is Place.LITERAL and operand.value in (None, option and option.default):
        return OperandView("omitted", "", value, operand.value, keyword)
    return OperandView(operand.place.value, operand.name, value, operand.value, keyword)


def _cuda_source(instruction: Instruction) -> str:
    from foretell.backends.cuda.fused import sources_of
    from foretell.planner.placement.flow import operation_for

    return "\n".join(sources_of(operation_for(instruction))) or "// it only calls libraries"


def _kernel_source(cplan: KernelPlan) -> str:
    if isinstance(cplan, ArrayPlan):
        from foretell.backends.cpu.nests.launch import nest_source
        from foretell.backends.cpu.nests.row_launch import row_source

        return row_source(cplan) if cplan.rows else nest_source(cplan)
    from foretell.backends.cpu import kernel_source

    return kernel_source(cplan)
