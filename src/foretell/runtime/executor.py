"""Runs a runtime program: closures for control flow, around generated functions for blocks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Protocol

from foretell.errors import ForetellError, ScriptError
from foretell.ir.blocks import Block, Body, Call, For, If, While
from foretell.ir.program import Function, Program
from foretell.ops.claims import NOTABLE_BYTES, claim
from foretell.ops.language.loops import LoopRange, loop_range
from foretell.ops.operator import Context
from foretell.ops.values import Value, collected, lies_elsewhere
from foretell.runtime.backend import Backend, TieredRun
from foretell.runtime.background_compiler import BackgroundCompiler
from foretell.runtime.batching import RunningLoop, kernel_in
from foretell.runtime.block_code import Action, Variables, callers, generate
from foretell.runtime.failures import explained
from foretell.runtime.guard import Guard, matrix_variables
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.kernels import kernel_for, overwriting_kernel_for
from foretell.runtime.observers import Observer
from foretell.runtime.parfor_plan import may_be_split, worker_count
from foretell.support import limits
from foretell.support.recursion import recursive

if TYPE_CHECKING:
    from foretell.runtime.tiers import TieredLoop
    from foretell.runtime.time_tiling import TiledLoop

BlockPlans = Callable[[Mapping[str, Value]], CodeBlock]
"""Gives the plan of one block for the current variables."""

CountingAction = Callable[[Variables], int]
"""An action that returns a loop's number of iterations, or whether a condition was true."""


_DEEP_RECURSION = 32
_LEVELS_PER_STACK_CHECK = 8
"""Levels of calls, or of nested bodies. A check at every level would slow every loop."""
_MOST_FUNCTIONS = 64
"""The most generated functions that one block keeps, one for each set of sizes."""


class Recompiler(Protocol):
    def plans_for(self, block: CodeBlock) -> BlockPlans: ...

    def link(
        self, scope: str, name: str, labels: Sequence[str | None], takes_items: bool
    ) -> tuple[Program, Recompiler]:
        """A program that passes its inputs to the function `name`, for `eval`."""


class Executor:
    def __init__(
        self,
        plan: Program,
        recompiler: Recompiler,
        context: Context,
        backend: Backend,
        guard: Guard,
        observers: Sequence[Observer] = (),
    ) -> None:
        self._plan = plan
        self._recompiler = recompiler
        self._context = context
        self._backend = backend
        self._guard = guard
        self._observers = observers
        self._runs_natively = not any(observer.watches_native_loops for observer in observers)
        self._actions: dict[Block, Action] = {}
        self._tiered_loops: dict[Block, TieredLoop] = {}
        self._depth = 0
        self._kernel_for = partial(kernel_for, context=context, backend=backend)
        self._compiler = BackgroundCompiler(plan, backend, context.settings)
        self._main = self._body(plan.main.body)
        self._bodies: dict[str, Action] = {}

    def run(self, variables: Variables) -> None:
        """`variables` holds the inputs, and afterwards the outputs."""
        try:
            _located(self._main, variables)
        finally:
            self._compiler.stop()

    def _generate(self, block: CodeBlock, planned: CodeBlock, guard: Guard | None) -> Action:
        kernels = partial(kernel_in, block, planned, self._kernel_for)
        return self._compiler.after(
            block, lambda: generate(block, kernels, overwriting_kernel_for, self._observers, guard)
        )

    @recursive
    def _body(self, body: Body) -> Action:
        self._depth += 1
        actions = [self._action(block) for block in body]
        if self._depth % _LEVELS_PER_STACK_CHECK == 0:
            actions = [*map(recursive, actions)]
        self._depth -= 1
        if len(actions) == 1:
            return actions[0]

        def run(variables: Variables) -> None:
            for action in actions:
                action(variables)

        return run

    def _action(self, block: Block) -> Action:
        """Actions are cached, since a native loop may exit to any block inside it."""
        if block not in self._actions:
            self._actions[block] = self._new_action(block)
        return self._actions[block]

    def _new_action(self, block: Block) -> Action:
        match block:
            case CodeBlock():
                return (
                    self._code(block, block) if block.recompile is None else self._replanned(block)
                )
            case Call():
                return self._call(block)
            case If():
                return self._watched(block, self._if(block))
            case While():
                return self._watched(block, self._while(block))
        assert isinstance(block, For)
        return self._watched(block, self._for(block))

    def _code(self, block: CodeBlock, planned: CodeBlock) -> Action:
        function: Action | None = None
        guard, steps = self._guard, len(block.instructions)

        def run(variables: Variables) -> None:
            nonlocal function
            if function is None:  # much of a library function never runs
                function = self._generate(
                    block, planned, guard=guard if guard.watches(block) else None
                )
            guard.steps_run += steps
            if guard.is_dispersed and meets_blocks(variables):
                guarded()(variables)
            else:
                function(variables)

        def meets_blocks(variables: Variables) -> bool:
            return any(lies_elsewhere(variables.get(name)) for name in names())

        names = cache(lambda: () if guard.watches(block) else matrix_variables(block))
        guarded = cache(lambda: self._generate(block, planned, guard=guard))
        return run

    def _replanned(self, block: CodeBlock) -> Action:
        plan_for = self._recompiler.plans_for(block)
        functions: dict[CodeBlock, Action] = {}

        def run(variables: Variables) -> None:
            plan = plan_for(variables)
            function = functions.get(plan)
            if function is None:
                if len(functions) >= _MOST_FUNCTIONS:
                    functions.clear()
                function = functions[plan] = self._code(plan, block)
            function(variables)

        return run

    def _watched(self, block: Block, action: CountingAction) -> Action:
        observers, tiered = self._observers, self._tiered_loops.get(block)
        if not observers:
            return action

        def run(variables: Variables) -> None:
            for observer in observers:
                observer.entering(block)
            count = action(variables)
            for observer in observers:
                observer.leaving(block, count, natively=bool(tiered and tiered.is_compiled))

        return run

    def _if(self, branch: If) -> CountingAction:
        condition, dead = branch.condition, tuple(branch.dead - {branch.condition})
        then, otherwise = self._body(branch.then), self._body(branch.otherwise)

        def run(variables: Variables) -> int:
            taken: bool = variables.pop(condition)
            (then if taken else otherwise)(variables)
            for name in dead:
                variables.pop(name, None)
            return taken

        return run

    def _while(self, loop: While) -> CountingAction:
        condition, test, body = loop.condition, self._body(loop.test), self._body(loop.body)
        tiered = self._tiered_run(loop)

        def run(variables: Variables) -> int:
            iterations = 0
            if tiered:
                iterations = tiered(variables, None)
            else:
                test(variables)
                while variables[condition]:
                    body(variables)
                    test(variables)
                    iterations += 1
            for name in loop.dead:
                variables.pop(name, None)
            return iterations

        return run

    def _for(self, loop: For) -> CountingAction:
        counter, body = loop.counter, self._body(loop.body)
        dead = (counter, *loop.dead)
        tiered, tiled = self._tiered_run(loop), self._tiled(loop)

        cost = cache(lambda: self._guard.iteration_cost(self._plan, loop))
        remote = cache(lambda: self._guard.remote_loop(loop, self._recompiler))

        def ran_remotely(counted: LoopRange, variables: Variables, threads: int) -> bool:
            run_there = may_be_split(loop, counted, variables) and remote()
            try:
                observers = self._observers
                return bool(run_there and run_there(counted, variables, cost, threads, observers))
            except ScriptError as error:
                error.location = error.location or loop.span.location()
                raise

        def run(variables: Variables) -> int:
            counted = _range_of(loop, variables)
            workers = loop.parallel and worker_count(loop, counted, variables, cost, self._context)
            if workers and ran_remotely(counted, variables, workers):
                pass
            elif workers and workers > 1 and not self._guard.is_dispersed:
                from foretell.runtime.parfor import Throttle, run_in_parallel

                throttle = Throttle(workers, lambda: self._guard.steps_run)
                run_in_parallel(loop, counted, body, variables, throttle, self._context)
            elif tiered:
                tiered(variables, counted)
            else:
                running = RunningLoop(loop, counted, variables)
                if tiled and counted.iterations > 1:
                    running.run(body, until=1)  # with all checks, and into memory of its own
                    if not self._guard.is_dispersed:
                        tiled().run(running)
                running.run(body)
            for name in dead:
                variables.pop(name, None)
            return counted.iterations

        return run

    def _tiled(self, loop: For) -> Callable[[], TiledLoop] | None:
        blocks = [x for x in loop.body if isinstance(x, CodeBlock) and x.recompile is None]
        steps = [(x, step) for x in blocks for step in x.instructions]
        updates = [(x, step) for x, step in steps if step.fusion and step.fusion.tiling]
        if not (updates and self._runs_natively) or any(step.placement for _, step in steps):
            return None
        from foretell.runtime.time_tiling import TiledLoop

        return cache(
            lambda: TiledLoop(*updates[0], self._backend, self._kernel_for, self._observers)
        )

    def _tiered_run(self, loop: For | While) -> TieredRun | None:
        if not (loop.native and self._runs_natively):
            return None
        return self._guard.around_native(loop, self._tiered(loop).run)

    def _tiered(self, loop: For | While) -> TieredLoop:
        from foretell.runtime.tiers import TieredLoop

        if loop not in self._tiered_loops:
            self._tiered_loops[loop] = TieredLoop(loop, self._backend, self._body, self._tiered)
        return self._tiered_loops[loop]

    def _call(self, call: Call) -> Action:
        function = self._plan.functions[call.function]
        arguments = tuple(zip(function.parameters, call.arguments, strict=True))
        results = tuple(zip(call.results, function.results, strict=False))
        body: Action | None = None

        def run(variables: Variables) -> None:
            nonlocal body
            if call.function not in self._bodies:
                self._bodies[call.function] = self._body(function.body)
            if body is None:
                body = self._guard.around(call, function, self._plan, self._bodies[call.function])
            frame = {parameter: variables.pop(argument) for parameter, argument in arguments}
            for observer in self._observers:
                observer.calling(call.span)
            _enter(function, call, body, frame, variables)
            for target, result in results:
                if result in frame and target not in call.dead:
                    variables[target] = frame[result]
                else:
                    variables.pop(target, None)

        return run


def _range_of(loop: For, variables: Variables) -> LoopRange:
    try:
        return loop_range(*[collected(variables.pop(bound)) for bound in loop.bounds])
    except ScriptError as error:
        raise ScriptError(error.message, loop.span.location()) from None


def _enter(
    function: Function, call: Call, body: Action, frame: Variables, caller: Variables
) -> None:
    waiting = callers.get()
    if len(waiting) >= limits.CALL_DEPTH:
        message = (
            f"calls are nested more than {len(waiting):,} deep; does {function.name} ever stop?"
        )
        raise ScriptError(message, call.span.location())
    callers.set((*waiting, caller))
    try:
        if len(waiting) >= _DEEP_RECURSION:
            claim(NOTABLE_BYTES / 4)  # each waiting call may hold values too small to be checked
        is_due = len(waiting) % _LEVELS_PER_STACK_CHECK == _LEVELS_PER_STACK_CHECK - 1
        (_located_at_any_depth if is_due else _located)(body, frame)
    except ForetellError as error:
        error.calls.append((function.name, call.span.location()))
        raise error.with_traceback(None) from error.__cause__
    finally:
        callers.set(waiting)


def _located(body: Action, variables: Variables) -> None:
    try:
        body(variables)
    except Exception as error:
        raise (better := explained(error)) from better.__cause__


_located_at_any_depth = recursive(_located)
