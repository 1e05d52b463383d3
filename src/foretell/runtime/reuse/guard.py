"""The guard of a run with reuse: it looks in the cache before each instruction and call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from threading import local
from typing import NamedTuple

from foretell import catalog
from foretell.ir.blocks import Call, For
from foretell.ir.program import Function, Program
from foretell.lineage import fingerprints
from foretell.ops.operator import Context, Effect, Kernel
from foretell.ops.values import ListValue, Mirrored, Value
from foretell.runtime.backend import Backend, Resources
from foretell.runtime.blas_threads import BLAS_THREADS
from foretell.runtime.guard import Body, Guard, may_have_matrices
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.runtime.kernels import as_promised
from foretell.runtime.reuse.cache import CACHE, Backoff, Entry
from foretell.runtime.reuse.calls import Calls
from foretell.runtime.reuse.joined import Joined
from foretell.runtime.reuse.keys import digest
from foretell.runtime.reuse.loops import WatchedBackend
from foretell.runtime.reuse.memo import Memo, OnSaving, Start, unshared
from foretell.runtime.reuse.parts import ByParts
from foretell.runtime.spilling import Frames, Ready

_SHARE_OF_THE_BUDGET = 0.25
_FAILING_OR_IDLE = ("stop", "assert")


class _Lookup(NamedTuple):
    key: bytes
    name: bytes | None
    """The results' key. It covers all that could change their bits; None if it cannot."""
    start: Start | None
    """None if the results were found in the cache."""
    file: tuple[str, str] | None = None
    """For a read: the path, and the file's fingerprint before the read."""


class _Pending(local):
    lookup: _Lookup | None = None


class ReusingGuard(Guard):
    def __init__(
        self,
        context: Context,
        resources: Resources,
        backend: Backend,
        listeners: Sequence[OnSaving],
    ) -> None:
        super().__init__(context.settings, resources)
        self._memo = Memo(resources.budget * _SHARE_OF_THE_BUDGET, self.memory, listeners)
        self.memory.release = lambda size: CACHE.shrink(CACHE.bytes - size)
        self._parts = ByParts(context, backend, self._memo)
        self._calls = Calls(self._memo)
        self._files = fingerprints.Files()
        self._pending = _Pending()
        self._backoffs: defaultdict[object, Backoff] = defaultdict(Backoff)
        self._route = digest(repr(context.settings))
        self.backend = WatchedBackend(
            backend, self._memo.keys, lambda variables, names: self._collect([variables], names)
        )

    def begin(self, inputs: Sequence[Value]) -> None:
        CACHE.shrink(self._memo.most_bytes)
        super().begin(inputs)
        self.memory.others_bytes = max(0.0, self.memory.others_bytes - CACHE.bytes)
        for value in inputs:
            self._memo.beware_of(value)

    def remote_loop(self, loop: For, recompiler: object) -> None:
        """No loop runs remotely, since the cache is in this process."""

    def watches(self, block: CodeBlock) -> bool:
        return any(map(_matters, block.instructions)) or super().watches(block)

    def around(self, call: Call, function: Function, plan: Program, body: Body) -> Body:
        return self._calls.around(call, function, plan, body)

    def ready_for(self, instruction: Instruction, kernel: Kernel) -> Ready | None:
        usual = super().ready_for(instruction, kernel)
        if not _matters(instruction):
            return usual
        memo, parts, pending = self._memo, self._parts, self._pending
        operation, span = parts.name_of(instruction), instruction.origin.span
        has_effect, backoff = _has_effect(instruction), self._backoff(instruction)
        key_of = self._key_in_indexing if instruction.opcode == "<index>" else memo.keys.of
        # The items of a trace mean something only in the run that made them.
        may_repeat = not (has_effect or instruction.opcode.startswith("<lineage"))

        def ready(frames: Frames, keys: Sequence[str]) -> Kernel | None:
            operands = [frames[-1][x] for x in keys]
            reads_joined = parts.reads_joined(instruction, operands)
            key = file = pending.lookup = None
            if has_effect:
                file = self._file_despite_effect(instruction, operands)
            if file or (may_repeat and (reads_joined or not backoff.is_waiting())):
                key = digest(operation, *map(key_of, operands), *file or ())
                if entry := memo.found(key, span, "result"):
                    pending.lookup = _Lookup(key, entry.name, None)
                    return _giving(instruction, entry)
                if by_parts := parts.kernel_for(instruction, operands, key):
                    pending.lookup = _Lookup(key, None, memo.start())
                    return by_parts
            del operands  # or they could not be spilled
            if reads_joined:
                self._collect(frames, keys)
            other = usual(frames, keys) if usual else None
            if key:
                name = digest(key, self._route, BLAS_THREADS.limit, other is None)
                pending.lookup = _Lookup(key, name, memo.start(), file)
            return other

        return ready

    def _key_in_indexing(self, operand: Value) -> object:
        """X[, 3] is X[, 3.0]."""
        is_whole = type(operand) is float and operand.is_integer() and operand > 0
        return int(operand) if is_whole else self._memo.keys.of(operand)

    def _collect(self, frames: Frames, keys: Sequence[str]) -> None:
        def make_room(size: float) -> None:
            self.memory.made_room(size, frames, [frames[-1].get(x) for x in keys])

        self._parts.collect(frames[-1], keys, make_room)

    def done_for(self, instruction: Instruction) -> Callable[[Sequence[Value]], None] | None:
        if not _matters(instruction):
            return None
        memo, pending, backoff = self._memo, self._pending, self._backoff(instruction)
        may_overwrite = instruction.in_place or instruction.fusion is not None

        def done(results: Sequence[Value]) -> None:
            lookup, pending.lookup = pending.lookup, None
            for result in results:
                if may_overwrite or isinstance(result, Mirrored):
                    memo.keys.forget(result)
            if lookup is None or isinstance(results[0], Joined | Mirrored):
                return
            key, name, start, file = lookup
            if file and self._files.of(file[0]) != file[1]:
                return
            if not file and ListValue in map(type, results):
                return  # a parfor tells which entries were set by their identity
            was_long = start is None or memo.offer(key, results, start, name)
            backoff.learn((name is not None and memo.name(name, results)) or was_long)

        return done

    def _backoff(self, instruction: Instruction) -> Backoff:
        return self._backoffs[instruction.origin.span, instruction.opcode]

    def _file_despite_effect(
        self, instruction: Instruction, operands: Sequence[Value]
    ) -> tuple[str, str] | None:
        is_seeded = instruction.opcode == "<seed>" and type(operands[0]) in (int, float)
        if not (is_seeded and operands[0] >= 0):
            self._calls.note_effect()
        if instruction.opcode != "read" or not isinstance(operands[0], str):
            return None
        contents = self._files.of(operands[0])
        return (operands[0], contents) if contents else None

    def delivered(self, value: Value, frames: Frames) -> Value:
        return unshared(super().delivered(self._parts.whole(value), frames))


def _giving(instruction: Instruction, entry: Entry) -> Kernel:
    if instruction.fusion is not None or len(instruction.results) > 1:
        return lambda *_: tuple(entry.values)
    return as_promised(instruction, lambda *_: entry.values[0])


def _matters(instruction: Instruction) -> bool:
    return may_have_matrices(instruction) or _has_effect(instruction)


def _has_effect(instruction: Instruction) -> bool:
    if instruction.fusion is not None or instruction.opcode in _FAILING_OR_IDLE:
        return False
    return catalog.operator(instruction.opcode).effect is not Effect.NONE
