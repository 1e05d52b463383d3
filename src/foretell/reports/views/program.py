"""The view of a whole program, from which all other views are reached."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, Protocol

from foretell.cost.machine import Machine
from foretell.errors import UsageError
from foretell.ir.blocks import BasicBlock, Block, Body, Call, For, If, While, all_blocks
from foretell.ir.program import Function, callees
from foretell.ir.spans import Span
from foretell.planner.pipeline import Compiled
from foretell.reports.labels import function_names
from foretell.reports.views.blocks import BasicBlockViewer
from foretell.reports.views.parts import (
    FunctionView,
    HopView,
    ProgramBlockView,
    RuntimeProgramView,
    StatementBlockView,
    nested,
)
from foretell.reports.views.positions import narrowed_span, predicate_text
from foretell.runtime.instructions import CodeBlock, Place
from foretell.runtime.native_loops import changed_by
from foretell.settings import Settings
from foretell.support.lazy import cached_property
from foretell.support.recursion import recursive

_BodyViews = tuple[tuple[StatementBlockView, ...], tuple[ProgramBlockView, ...]]


class ProgramView:
    """A compiled program, read-only. Get one from `foretell.Program.view`."""

    def __init__(self, compiled: Compiled, machine: Machine) -> None:
        self._compiled = compiled
        self._machine = machine

    @property
    def runtime(self) -> RuntimeProgramView:
        """The same program, as instructions."""
        return self._runtime

    @property
    def main(self) -> FunctionView:
        """The script's own statements. Its parameters and results are the inputs and outputs."""
        return self._runtime.main

    @property
    def functions(self) -> Mapping[str, FunctionView]:
        """The functions that are called and were not inlined, by name."""
        return self._runtime.functions

    @property
    def blocks(self) -> tuple[StatementBlockView, ...]:
        """Every block, nested ones too: the main program's, then each function's."""
        functions = (self.main, *self.functions.values())
        return tuple(x for function in functions for x in nested(function.statement_blocks))

    @property
    def hops(self) -> tuple[HopView, ...]:
        """The hops of `blocks`, in order."""
        return tuple(hop for block in self.blocks for hop in block.hops)

    @property
    def threads(self) -> int:
        """The number of threads that the program is planned for."""
        return self._machine.threads

    @property
    def memory_budget(self) -> float:
        """The memory budget in bytes."""
        return self._machine.budget()

    @property
    def remote_threads(self) -> int | None:
        """The threads of all workers together. None without a cluster."""
        cluster = self._machine.cluster
        return cluster and cluster.workers * cluster.threads

    @property
    def remote_budget(self) -> tuple[float, float, float] | None:
        """The bytes for the workers' cached blocks, for all their memory, and for one task."""
        if (cluster := self._machine.cluster) is None:
            return None
        from foretell.cost.capacity import cluster_capacity

        capacity = cluster_capacity(self._machine, cluster, Settings())
        return max(0.0, capacity.cache_bytes), cluster.workers * cluster.memory, capacity.task_bytes

    @cached_property
    def _runtime(self) -> RuntimeProgramView:
        return _ProgramViewer(self._compiled).program()

    def __repr__(self) -> str:
        return f"<ProgramView {self._compiled.plan.main.name}>"


class HasView(Protocol):
    """An object with a `view`, such as `foretell.Program`."""

    @property
    def view(self) -> ProgramView: ...


def view_of(program: ProgramView | HasView) -> ProgramView:
    view = getattr(program, "view", program)
    if not isinstance(view, ProgramView):
        raise UsageError(f"expected a compiled program or its view, not {type(program).__name__}")
    return view


class _ProgramViewer:
    """Walks the hops and the runtime program side by side, as their blocks match one for one."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self._names = function_names(compiled.plan)
        self._basic = BasicBlockViewer(compiled.plan.main.span.source)
        self._span_uses: Counter[Span] = Counter()
        self._not_scalars: set[str] = set()

    def program(self) -> RuntimeProgramView:
        hops, plan = self._compiled.hops, self._compiled.plan
        main = self._function(plan.main.name, hops.main, plan.main)
        functions = {
            name: self._function(name, hops.functions[key], plan.functions[key])
            for key, name in self._names.items()
        }
        return RuntimeProgramView(main=main, functions=MappingProxyType(functions))

    def _function(self, name: str, hops: Function, plan: Function) -> FunctionView:
        blocks = list(all_blocks(plan.body))
        self._span_uses = Counter(block.span for block in blocks)
        code = [block for block in blocks if isinstance(block, CodeBlock)]
        operands = (operand for block in code for operand in block.operands)
        self._not_scalars = {x.name for x in operands if not x.info.is_scalar}
        statement_blocks, program_blocks = self._body(hops.body, plan.body)
        return FunctionView(
            name=name,
            parameters=plan.parameters,
            results=plan.results,
            callees=tuple(self._names[key] for key in callees(plan)),
            source=self._basic.source(plan.span),
            statement_blocks=statement_blocks,
            program_blocks=program_blocks,
        )

    @recursive
    def _body(self, hops: Body, plan: Body) -> _BodyViews:
        pairs = [self._block(*pair) for pair in zip(hops, plan, strict=True)]
        return tuple(x for x, _ in pairs), tuple(x for _, x in pairs)

    def _block(self, block: Block, lowered: Block) -> tuple[StatementBlockView, ProgramBlockView]:
        if isinstance(block, BasicBlock):
            assert isinstance(lowered, CodeBlock)
            span = narrowed_span(block) if self._span_uses[block.span] > 1 else block.span
            return self._basic.views(block, lowered, self._compiled.ids[block], span)

        common, body_names = self._control(lowered)
        common["source"] = self._basic.source(block.span)
        statement, program = dict(common), dict(common)
        for name, hops, plan in zip(body_names, block.bodies, lowered.bodies, strict=True):
            statement[name], program[name] = self._body(hops, plan)
        if not isinstance(lowered, Call):
            program["releases"] = tuple(sorted(lowered.dead & self._not_scalars))
        if isinstance(lowered, For | While) and lowered.native:
            program["llvm_ir"] = partial(_loop_source, lowered)
        return StatementBlockView(**statement), ProgramBlockView(**program)

    def _control(self, block: Block) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The fields of a block's view, and the names of the fields for its bodies."""
        if isinstance(block, Call):
            call = {"kind": "FCALL", "function": self._names[block.function]}
            return call | {"reads": block.arguments, "writes": block.results}, ()
        fields: dict[str, Any] = {"predicate": predicate_text(block.span)}
        if isinstance(block, If):
            return fields | {"kind": "IF", "reads": (block.condition,)}, ("body", "otherwise")
        assert isinstance(block, For | While)
        fields["trips"], fields["trips_are_a_limit"] = (
            block.iterations.times,
            block.iterations.is_limit,
        )
        fields["in_place"] = _updated_in_place(block)
        if block.native:
            fields["native"] = "when hot" if block.native.due else "true"
        if isinstance(block, While):
            return fields | {"kind": "WHILE", "reads": (block.condition,)}, ("test", "body")
        fields["kind"] = "PARFOR" if block.parallel else "FOR"
        return fields | {"reads": block.bounds, "writes": (block.counter,)}, ("body",)


def _updated_in_place(loop: For | While) -> tuple[str, ...]:
    code = [block for block in all_blocks((loop,)) if isinstance(block, CodeBlock)]
    firsts = [x.operands[0] for block in code for x in block.instructions if x.in_place]
    return tuple(sorted({x.name for x in firsts if x.place is Place.VARIABLE} & changed_by(loop)))


def _loop_source(loop: For | While) -> str | None:
    from foretell.backends.cpu.loops.launch import loop_source

    return loop_source(loop)
