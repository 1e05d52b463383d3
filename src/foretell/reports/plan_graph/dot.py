"""The runtime program as a Graphviz graph."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from foretell.ir.blocks import Call
from foretell.ir.program import Function
from foretell.reports.graphviz import DEFAULTS, heat, quoted
from foretell.reports.labels import is_typed_number, literal_text
from foretell.reports.levels.structure import line_range
from foretell.reports.plan_graph.data_flow import Assignment, Edge, FunctionEnd, Slot, data_edges
from foretell.reports.units import duration
from foretell.reports.views.parts import FunctionView, InstructionView, ProgramBlockView
from foretell.reports.views.program import HasView, ProgramView, view_of
from foretell.support.recursion import recursive

_CONTROL_COLOUR = "#e3edf8"


def dot_report(view: ProgramView | HasView, seconds: Mapping[int, float] | None = None) -> str:
    """A node for each instruction, in clusters for functions and control flow.

    Args:
        seconds: By instruction id. The more an instruction takes, the redder its node.
    """
    program = view_of(view)
    plan = program._compiled.plan
    graph = _Graph(seconds or {}, dict(zip(program.runtime.blocks, plan.blocks(), strict=True)))
    graph.function(program.main, plan.main, None)
    for view_of_it, key in zip(program.functions.values(), plan.functions, strict=True):
        graph.function(view_of_it, plan.functions[key], key)
    for block in plan.blocks():
        if isinstance(block, Call):
            graph.call(block)
    title = f'label={quoted(program.main.name)}; labelloc="t";'
    lines = [*DEFAULTS, title, *graph.nodes, *graph.edges]
    return "\n".join(["digraph plan {", *(f"  {line}" for line in lines), "}"])


class _Graph:
    def __init__(
        self, seconds: Mapping[int, float], blocks: Mapping[ProgramBlockView, Any]
    ) -> None:
        self._blocks = blocks
        self.nodes: list[str] = []
        self.edges: list[str] = []
        self._seconds = seconds
        self._most_seconds = max(seconds.values(), default=0.0)
        self._names: dict[Hashable, str] = {}
        self._positions: dict[Hashable, int] = {}
        self._depth = 0
        self._clusters = 0

    def function(self, function: FunctionView, lowered: Function, key: str | None) -> None:
        is_main = key is None
        self._open("MAIN PROGRAM" if is_main else f"FUNCTION {function.name}")
        if function.parameters or not is_main:
            name = "inputs " if is_main else function.name
            self._control(FunctionEnd(key), f"{name}({', '.join(function.parameters)})")
        self._body(function.program_blocks)
        if function.results:
            self._control(FunctionEnd(key, is_exit=True), f"return {', '.join(function.results)}")
        self._close()
        for edge in dict.fromkeys(
            x._replace(result=0, operand=0) for x in data_edges(lowered, key)
        ):
            if edge.producer in self._names:
                self._data_edge(edge)

    def call(self, block: Call) -> None:
        self._edge(block, FunctionEnd(block.function), ['style="dotted"'])

    @recursive
    def _body(self, blocks: Sequence[ProgramBlockView]) -> None:
        for block in blocks:
            if block.kind == "GENERIC":
                self._basic(block)
            elif block.kind == "FCALL":
                self._control(self._blocks[block], f"call {block.function}", str(block.source))
            else:
                self._branch_or_loop(block)

    def _basic(self, block: ProgramBlockView) -> None:
        planned = enumerate(self._blocks[block].instructions)
        positions = (at for at, x in planned if not is_typed_number(x))
        for position, instruction in zip(positions, block.instructions, strict=True):
            self._instruction(Slot(self._blocks[block], position), instruction)
        for name, operand in block.stores:
            # Literal bounds are plain from the loop's own node.
            if operand.kind == "literal" and not name.startswith("_bound"):
                label = f"{name} = {literal_text(operand.literal)}"
                self._node(
                    Assignment(self._blocks[block], name),
                    [label],
                    ['shape="plaintext"', "height=0.2"],
                )

    def _branch_or_loop(self, block: ProgramBlockView) -> None:
        native = f", native={block.native}" * bool(block.native)
        self._open(f"{block.kind} {line_range(block.source)}{native}")
        self._body(block.test)
        self._control(
            self._blocks[block], f"{block.kind.lower()} ({block.predicate or block.reads[0]})"
        )
        if block.kind != "IF":
            self._body(block.body)
        else:
            for label, body in (("THEN", block.body), ("ELSE", block.otherwise)):
                if body:
                    self._open(label)
                    self._body(body)
                    self._close()
        self._close()

    def _instruction(self, slot: Slot, instruction: InstructionView) -> None:
        kernel = f" {instruction.cplan.template.lower()}" if instruction.cplan else ""
        label = [
            f"({instruction.id}) {instruction.opcode}{kernel}",
            f"{instruction.source}: {instruction.source.code}",
            ", ".join(x.value.description for x in instruction.outputs),
        ]
        attributes = ["peripheries=2"] * bool(kernel)
        if (seconds := self._seconds.get(instruction.id)) is not None:
            label.append(duration(seconds))
            share = seconds / self._most_seconds if seconds > 0 else 0
            attributes.append(f'fillcolor="{heat(share)}"')
        self._node(slot, label, attributes, name=f"i{instruction.id}")

    def _control(self, step: Hashable, *label: str) -> None:
        self._node(step, label, ['style="rounded,filled"', f'fillcolor="{_CONTROL_COLOUR}"'])

    def _node(
        self, step: Hashable, label: Sequence[str], attributes: Sequence[str], name: str = ""
    ) -> None:
        self._positions[step] = len(self.nodes)
        self._names[step] = name or f"n{len(self.nodes)}"
        listed = ", ".join([f"label={quoted(*filter(None, label))}", *attributes])
        self._add(f"{self._names[step]} [{listed}];")

    def _data_edge(self, edge: Edge) -> None:
        is_named = edge.variable is not None and not edge.variable.startswith("_")
        attributes = [f"label={quoted(f' {edge.variable}')}"] * is_named
        if self._positions[edge.producer] >= self._positions[edge.consumer]:
            # An edge to a loop's next iteration is drawn in reverse, so that the layout follows the
            # program.
            self._edge(edge.consumer, edge.producer, [*attributes, 'style="dashed"', 'dir="back"'])
        else:
            self._edge(edge.producer, edge.consumer, attributes)

    def _edge(self, tail: Hashable, head: Hashable, attributes: Sequence[str]) -> None:
        listed = f" [{', '.join(attributes)}]" * bool(attributes)
        self.edges.append(f"{self._names[tail]} -> {self._names[head]}{listed};")

    def _open(self, label: str) -> None:
        self._clusters += 1
        self._add(f"subgraph cluster_{self._clusters} {{")
        self._depth += 1
        self._add(f"label={quoted(label)};")

    def _close(self) -> None:
        self._depth -= 1
        self._add("}")

    def _add(self, line: str) -> None:
        self.nodes.append("  " * self._depth + line)
