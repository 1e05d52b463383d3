"""Records the outcome of one operation: creates its results, and charges its time and memory."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, cycle, islice
from typing import Any

import numpy as np

from foretell.forecast.external import Basis, Result
from foretell.frontends.scripts.dry_run.accounts.memory import Buffer
from foretell.frontends.scripts.dry_run.loops.iterators import Counted
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import (
    Call,
    NewArray,
    NewObject,
    Outcome,
    Repeated,
    Same,
    View,
    every_item,
    leaves,
    mapped,
)
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES, FakeArray, FakeObject
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec

SMALL_BYTES = 2**16
_LEAST_ELIDED_BYTES = 2**18
_HUGE_PAGE, _PAGE = 2**21, 2**12
_LONGEST_LIST = 10**7
_GENERATORS = ("RandomState", "Generator")
_view_seeds = count(1)


class Recorder:
    """`given` is the call as written. In `call`, shadows replace the real operands that have
    one."""

    def __init__(self, run: Run, given: Call, call: Call) -> None:
        self._run, self._call = run, call
        self._given, self._operands = [*given.leaves()], [*call.leaves()]
        self._made: list[Buffer] = []
        self._reused: Buffer | None = None

    def result(self, outcome: Outcome, temporaries: Sequence[FakeArray]) -> Any:
        run, seconds = self._run, outcome.seconds
        if (reused := _reusable(outcome, temporaries)) is not None:
            self._reused, seconds = reused.buffer, outcome.seconds_in_place or 0.0
        result = mapped(self._value, outcome.result)
        if outcome.changed is not None:
            self._change(*mapped(self._value, outcome.changed))
        written = []
        if outcome.written is not None:
            operand, part = outcome.written
            written = [(target := self._writable(self._operands[operand])).buffer]
            seconds += self._write(target, part) / run.machine.fresh_page_bandwidth
        fakes = [x for x in self._operands if type(x) in FAKE_TYPES]
        is_measured = outcome.basis is not Basis.MODELLED
        for read in fakes if outcome.traffic or is_measured else ():
            read.buffer.touch(
                read.nbytes if read.buffer.is_mapped and read.buffer not in written else 0
            )

        entry = run.ledger.charge(self._call.name, outcome.basis, seconds)
        entry.inputs.update(x.buffer.entry for x in fakes if x.buffer.entry is not None)
        made = sum(x.result.bytes for x in self._made)
        if made + outcome.scratch >= entry.result_bytes + entry.scratch_bytes:
            entry.results, entry.scratch_bytes = (*[x.result for x in self._made],), outcome.scratch
            entry.flops, entry.traffic, entry.price = outcome.flops, outcome.traffic, outcome.price
        for buffer in (*self._made, *written):
            buffer.entry = entry.index
        run.memory.kept_bytes = max(run.memory.kept_bytes, outcome.kept)
        if max(made, outcome.scratch, outcome.traffic) > SMALL_BYTES or is_measured:
            run.ledger.irregular_steps += 1
            run.memory.observe(outcome.scratch, self._call.name)
        return result

    def _value(self, leaf: Any) -> Any:
        if type(leaf) is Same:
            return self._given[leaf.operand]
        if type(leaf) is View:
            return self._view(leaf.spec, self._operands[leaf.operand])
        if type(leaf) is Repeated:
            return self._repeated(mapped(self._value, leaf.items), leaf.length)
        if type(leaf) is NewArray:
            buffer = self._reused or self._run.memory.new_buffer(leaf.spec.result, leaf.touched)
            buffer.elements, buffer.place = leaf.spec.elements, self._run.place
            buffer.is_mapped = leaf.is_mapped
            self._made.append(buffer)
            return FakeArray(leaf.spec, buffer)
        if type(leaf) is NewObject:
            result = Result(leaf.factory.shape, leaf.factory.kind.__name__, leaf.bytes)
            self._made.append(buffer := self._run.memory.new_buffer(result))
            held = (self._operands[x] for x in leaf.holds)
            buffer.holds = [x.buffer for x in held if type(x) in FAKE_TYPES]
            return FakeObject(leaf.factory, buffer)
        return leaf

    def _view(self, spec: ArraySpec, base: Any) -> FakeArray:
        # It may show a real array, a part of a library's object, or a field of records.
        if type(base) is not FakeArray or (base.dtype.names and not spec.dtype.names):
            buffer = self._run.memory.new_buffer(spec.result._replace(bytes=0))
            buffer.elements = elements.sample_of(base) if spec.elements is None else spec.elements
            buffer.holds = [base.buffer] if type(base) in FAKE_TYPES else [base]
            return FakeArray(spec, buffer)
        keeps_elements = spec.shape == base.shape or len(spec.shape) == base.ndim == 1
        return FakeArray(
            spec, base.buffer, (base.view_seed or 0) if keeps_elements else next(_view_seeds)
        )

    def _repeated(self, items: list[Any], length: int) -> Any:
        repeated = islice(cycle(items), length)
        if self._call.function is every_item:
            return Counted(repeated, length)
        if length > _LONGEST_LIST:
            self._run.stop(f"it makes a list of {length:,} items, which the dry run cannot hold")
        each = sum(x.buffer.touched for x in leaves(items) if type(x) in FAKE_TYPES) / len(items)
        made, memory = [*repeated], self._run.memory
        memory.padded_containers[id(made)] = (
            made,
            memory.new_buffer(Result(None, "list", (each + 8) * length)),
        )
        return made

    def _change(self, changed: FakeObject, attributes: dict[str, Any]) -> None:
        receiver, known = self._given[0], self._operands[0]
        if type(known) is FakeObject:
            changed.buffer.holds = [*changed.buffer.holds, known.buffer]
            known._become(changed)
        elif type(receiver).__weakrefoffset__ and type(receiver).__name__ not in _GENERATORS:
            self._run.set_shadow(receiver, changed)
        if type(receiver) is not FakeObject and attributes:
            vars(receiver).update(attributes)

    def _writable(self, array: Any) -> FakeArray:
        """Returns the fake array to write to. A real array that receives fake data gets a
        shadow."""
        if type(array) is FakeArray:
            return array
        owner = array.base if type(array.base) is np.ndarray else array
        spec = ArraySpec.of(owner)
        buffer = self._run.memory.new_buffer(spec.result._replace(bytes=0))
        buffer.elements = spec.elements
        self._run.set_shadow(owner, shadow := FakeArray(spec, buffer))
        return shadow

    def _write(self, target: FakeArray, part: ArraySpec) -> float:
        """Writes a part of the array, and returns the bytes of the pages touched for the first
        time."""
        buffer, before = target.buffer, target.buffer.touched
        share = part.bytes / max(buffer.result.bytes or target.nbytes, 1)
        new = elements.converted(part.elements, buffer.elements.dtype)
        buffer.elements = (
            new if share >= 0.9 else elements.mixed(buffer.elements, new, share, next(_view_seeds))
        )
        if before < buffer.result.bytes:
            buffer.touch(_bytes_of_pages(part, _HUGE_PAGE if self._run.has_huge_pages else _PAGE))
        return buffer.touched - before


def _reusable(outcome: Outcome, temporaries: Sequence[FakeArray]) -> FakeArray | None:
    if outcome.seconds_in_place is None or type(outcome.result) is not NewArray:
        return None
    made = outcome.result.spec
    fitting = (x for x in temporaries if (x.shape, x.dtype) == made[:2])
    return next(fitting, None) if made.bytes >= _LEAST_ELIDED_BYTES else None


def _bytes_of_pages(part: ArraySpec, page: int) -> float:
    """Returns the bytes of the pages that a write touches. A contiguous part counts as only its own
    bytes, because the next iteration of a loop writes beside it."""
    span, runs = float(part.dtype.itemsize), 1.0
    for stride, length in sorted(zip(map(abs, part.steps), part.shape, strict=True)):
        step = stride * part.dtype.itemsize
        if step <= max(page, span) and runs == 1:
            span += step * (length - 1)
        else:
            runs *= length
    return span if runs == 1 else runs * max(span, page)
