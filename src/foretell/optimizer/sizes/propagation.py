"""Runs a program on infos in place of values.

The result is the same program with an info on each hop, and a copy of each function for each set
of argument infos. An error in code that is certain to run is raised now.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from foretell.errors import ForetellError, ScriptError
from foretell.ir.blocks import BasicBlock, Block, Body, Call, For, If, Iterations, While, all_blocks
from foretell.ir.hops import Hop
from foretell.ir.info import ANY_MATRIX, ANY_NUMBER, INTEGER, UNKNOWN, ElementType, Info, array_info
from foretell.ir.program import Function, Program
from foretell.optimizer.sizes.files import FileSizes
from foretell.optimizer.sizes.inference import infer_block
from foretell.optimizer.sizes.iterations import consecutive_values, for_iterations, while_iterations
from foretell.support.recursion import recursive

Variables = dict[str, Info]

# Each function may be copied until its copies hold this many hops; later calls share one copy.
_HOPS_IN_COPIES = 2_000
_MOST_COPIES = 32
_DEEPEST_CALL = 50


class _Copy(NamedTuple):
    key: str
    results: tuple[Info, ...]
    may_return: bool = True


def propagate_sizes(program: Program, inputs: Mapping[str, Info], files: FileSizes) -> Program:
    return Copies(program, files).propagate(inputs)


class Copies:
    """Walks a program, and keeps the copies of its functions."""

    def __init__(self, program: Program, files: FileSizes) -> None:
        self.files = files
        self._main = program.main
        self.functions: dict[str, Function] = dict(program.functions)
        self._made: dict[object, _Copy] = {}
        self._left: dict[str, int] = {}
        self._active: list[tuple[str, tuple[Info, ...]]] = []

    def propagate(self, inputs: Mapping[str, Info]) -> Program:
        body = self.walker(dict(inputs), certain=True).body(self._main.body)
        return Program(self._main._replace(body=body), self.functions).pruned()

    def walker(self, variables: Variables, certain: bool) -> Walker:
        return Walker(self, variables, certain)

    def copy_for(self, key: str, arguments: tuple[Info, ...], certain: bool) -> _Copy:
        function = self.functions[key]
        unknown = (UNKNOWN,) * len(function.results)
        if len(self._active) >= _DEEPEST_CALL:
            self.files.written |= {None}
            return _Copy(key, unknown)
        signature = (key, arguments, self.files.written)
        if signature not in self._made and (key in dict(self._active) or not self._may_copy(key)):
            signature = (key, self._generalized(key, arguments), self.files.written)
            certain = False
        if signature not in self._made:
            copy_key = f"{key}#{len(self._made) + 1}"
            self._made[signature] = _Copy(copy_key, unknown)  # what a recursive call sees
            variables = dict(zip(function.parameters, signature[1], strict=True))
            walker = self.walker(variables, certain)
            self._active.append((key, signature[1]))
            self.functions[copy_key] = function._replace(body=walker.body(function.body))
            self._active.pop()
            results = tuple(variables.get(name, UNKNOWN) for name in function.results)
            self._made[signature] = _Copy(copy_key, results, walker.certain or not certain)
        return self._made[signature]

    def _generalized(self, key: str, arguments: tuple[Info, ...]) -> tuple[Info, ...]:
        """The arguments' types alone, except for matrices that a recursion passes on unchanged."""
        pairs = zip(arguments, dict(self._active).get(key, arguments), strict=True)
        recurses = key in dict(self._active)
        return tuple(
            x if recurses and x.has_elements and x == y else _type_only(x) for x, y in pairs
        )

    def _may_copy(self, key: str) -> bool:
        if key not in self._left:
            blocks = all_blocks(self.functions[key].body)
            size = sum(len(block.hops) for block in blocks if isinstance(block, BasicBlock))
            self._left[key] = max(2, min(_MOST_COPIES, _HOPS_IN_COPIES // (size + 1)))
        self._left[key] -= 1
        return self._left[key] >= 0


def _type_only(info: Info) -> Info:
    if info.is_matrix:
        density = info.density if info.sparse else 1.0
        return ANY_MATRIX._replace(sparse=info.sparse, density=density, spread=info.spread)
    if info.dims is not None:
        return array_info([None] * len(info.dims), info.dtype)
    return Info(info.kind, info.element_type)


def _join(a: Info | None, b: Info | None) -> Info | None:
    """None is a variable with no value. Its constant is forgotten, so that reading it can fail."""
    if a is not None and b is not None:
        return a.join(b)
    either = a or b
    return either and either._replace(value=None)


class Walker:
    """Walks one function. `variables` always holds what is known at the current point."""

    def __init__(self, copies: Copies, variables: Variables, certain: bool) -> None:
        self._copies = copies
        self._variables = variables
        self.certain = certain
        """Whether the current point is reached in any run that has not failed before it."""
        self._loop_heads: dict[Block, Variables] = {}

    @recursive
    def body(self, body: Body) -> Body:
        return tuple([self._block(block) for block in body])

    def _block(self, block: Block) -> Block:
        match block:
            case BasicBlock():
                block = self._inferred(block)
                self._variables.update({name: hop.info for name, hop in block.assigned.items()})
                return block
            case Call():
                return self._call(block)
            case If():
                return self._if(block)
            case While():
                return self._while(block)
        assert isinstance(block, For)
        return self._for(block)

    def _inferred(self, block: BasicBlock) -> BasicBlock:
        return infer_block(block, self._variables, self._fail, self._visit)

    def _fail(self, error: Exception) -> None:
        if self.certain:
            raise error

    def _visit(self, hop: Hop) -> Hop:
        # Past a stop, the script's own message is the one to show.
        if hop.op == "stop" or (hop.op == "assert" and hop.inputs[0].info.value in (False, 0)):
            self.certain = False
        return self._copies.files.visit(hop)

    def _call(self, call: Call) -> Call:
        arguments = tuple(self._variables.pop(name) for name in call.arguments)
        try:
            copy = self._copies.copy_for(call.function, arguments, self.certain)
        except ForetellError as error:
            error.calls.append((self._copies.functions[call.function].name, call.span.location()))
            raise
        self.certain &= copy.may_return
        self._variables.update(zip(call.results, copy.results, strict=False))
        return call.replace(function=copy.key)

    def _if(self, branch: If) -> If:
        known = self._variables[branch.condition].value
        if known is not None:
            taken = self.body(branch.then if known else branch.otherwise)
            bodies = (taken, branch.otherwise) if known else (branch.then, taken)
            return branch.with_bodies(*bodies).replace(known=known)
        certain, self.certain = self.certain, False
        before = self._save(branch.usage.writes)
        then = self.body(branch.then)
        after_then = self._save(before)
        self._restore(before)
        otherwise = self.body(branch.otherwise)
        self._merge(after_then)
        self.certain = certain
        return branch.with_bodies(then, otherwise)

    def _while(self, loop: While) -> While:
        entry = {name: self._variables[name] for name in loop.usage.reads & self._variables.keys()}
        test = self.body(loop.test)
        first_test = self._variables[loop.condition].value
        if first_test is False:
            return loop.replace(test=test, iterations=Iterations(0), never_runs=True)
        certain = self.certain
        self.certain &= first_test is True
        before = self._save(loop.usage.writes)
        body, _ = self._settle(loop, (loop.body, loop.test), {})
        self._merge(before)
        # The test must hold for the state before the first iteration too.
        loop = loop.with_bodies(self.body(loop.test), body)
        self.certain = certain
        return loop.replace(iterations=while_iterations(loop, entry))

    def _for(self, loop: For) -> For:
        bounds = [self._variables[name] for name in loop.bounds]
        try:
            iterations = for_iterations(bounds)
        except ScriptError as error:
            self._fail(ScriptError(error.message, loop.span.location()))
            iterations = Iterations()
        always_runs = len(bounds) == 2 or bool(iterations.times)
        whole_steps = len(bounds) == 2 or bounds[2].element_type is ElementType.INT64
        certain = self.certain
        self.certain &= always_runs
        before = self._save(loop.usage.writes)
        (body,) = self._settle(
            loop, loop.bodies, {loop.counter: INTEGER if whole_steps else ANY_NUMBER}
        )
        if not always_runs:
            self._merge(before)
        self._variables.pop(loop.counter, None)
        self.certain = certain
        return loop.replace(
            body=body,
            iterations=iterations,
            counts=consecutive_values(bounds) if iterations.times else None,
        )

    def _settle(
        self, loop: Block, bodies: tuple[Body, ...], each_iteration: Variables
    ) -> list[Body]:
        """Walks a loop until what is known at its head holds for every iteration."""
        carried = loop.usage.reads & loop.usage.writes - each_iteration.keys()
        # Starting from the last visit's result keeps nested loops from taking exponential time.
        head = self._loop_heads.get(loop, {})
        self._widen(head, carried)
        while True:
            self._variables.update(head | each_iteration)
            written = self._copies.files.written
            walked = [self.body(body) for body in bodies]
            self.certain = False
            if (
                not self._widen(head, carried, first_iteration=False)
                and written == self._copies.files.written
            ):
                self._loop_heads[loop] = head
                return walked

    def _widen(self, head: Variables, carried: Iterable[str], first_iteration: bool = True) -> bool:
        """Widens `head` to hold at the current point too, and returns whether that changed it."""
        changed = False
        for name in carried:
            current, old = self._variables.get(name), head.get(name)
            if current is None:
                continue
            new = (
                old.widen(current)
                if old
                else current
                if first_iteration
                else current._replace(value=None)
            )
            changed |= new != old
            head[name] = new
        return changed

    def _save(self, names: Iterable[str]) -> dict[str, Info | None]:
        return {name: self._variables.get(name) for name in names}

    def _restore(self, saved: Mapping[str, Info | None]) -> None:
        for name, info in saved.items():
            if info is None:
                self._variables.pop(name, None)
            else:
                self._variables[name] = info

    def _merge(self, other: Mapping[str, Info | None]) -> None:
        self._restore(
            {name: _join(info, self._variables.get(name)) for name, info in other.items()}
        )
