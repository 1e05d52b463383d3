"""Decides, before an instruction, whether it runs on the GPU.

A matrix or an array that is sent there is replaced, wherever the program holds it, by a value that
has both copies. So it is sent only once, and an instruction on the CPU finds it at no cost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from foretell import catalog
from foretell.ir.blocks import For, While, all_blocks
from foretell.ir.info import Kind
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Kernel
from foretell.ops.planning.placing import DOWNLOAD, UPLOAD
from foretell.ops.values import ListValue, Mirrored, Value, is_array, is_elsewhere, is_matrix
from foretell.runtime.allocations import reads_no_elements
from foretell.runtime.backend import Device, TieredRun
from foretell.runtime.instructions import CodeBlock, Instruction, Place
from foretell.runtime.placement import Home
from foretell.runtime.spilling import Frames, Ready, replace_everywhere


class Offloader:
    def __init__(
        self, device: Device, forced: bool, make_room: Callable[[float, Frames, list[Value]], None]
    ) -> None:
        self.device = device
        self._forced = forced
        self._make_room = make_room

    def watches(self, instruction: Instruction) -> bool:
        return self._forced or _reads_the_clock(instruction)

    def ready_for(
        self, instruction: Instruction, kernel: Kernel, here: Ready | None
    ) -> Ready | None:
        """`here` is the guard's decision for an instruction that does not run on the GPU."""
        if _reads_the_clock(instruction):
            return lambda *_: self.device.wait()
        if here is None:
            return None
        if instruction.opcode in (UPLOAD.name, DOWNLOAD.name):
            return self._upload if instruction.opcode == UPLOAD.name else self._download
        placement = instruction.placement
        is_planned = placement.runs_at is Home.GPU if placement else self._forced
        form_for = cache(lambda: self.device.forms_for(instruction))
        passes_lists = instruction.operands and reads_no_elements(instruction, Kind.LIST)

        def ready(frames: Frames, keys: Sequence[str]) -> Kernel | None:
            operands = [frames[-1][x] for x in keys]
            if passes_lists and type(operands[0]) is ListValue:
                return None
            is_wanted = is_planned or (
                placement is None and any(map(_is_worth_following, operands))
            )
            run = is_wanted and all(map(_can_be_sent, operands)) and form_for()(operands)
            if not run:
                return on_cpu(frames, keys)
            self._mirror(frames, keys)

            def attempt(*given: Value) -> Value:
                result = run(*given)
                if result is NotImplemented:
                    return (on_cpu(frames, keys) or kernel)(*given)
                return result

            return attempt

        def on_cpu(frames: Frames, keys: Sequence[str]) -> Kernel | None:
            registers = frames[-1]
            mirrors = {x: registers[x] for x in keys if any(_mirrors_in(registers[x]))}
            if not mirrors:
                return here(frames, keys)
            self._download(frames, keys)
            registers.update({key: _on_this_side(x) for key, x in mirrors.items()})
            try:
                chosen = here(frames, keys) or kernel
            finally:
                registers.update(mirrors)

            def run(*given: Value) -> Value:
                copies = [_on_this_side(x) for x in given]  # held, so that none is overwritten
                return chosen(*copies)

            return run

        return ready

    def _mirror(self, frames: Frames, keys: Sequence[str]) -> None:
        for key in keys:
            if (value := frames[-1][key]) is not None and (is_array(value) or is_matrix(value)):
                replace_everywhere(frames, value, self.device.mirrored(value))

    def _upload(self, frames: Frames, keys: Sequence[str]) -> Kernel:
        self._mirror(frames, keys)
        return self.device.uploaded

    def _download(self, frames: Frames, keys: Sequence[str]) -> Kernel:
        operands = [frames[-1][x] for x in keys]
        waiting = {x for value in operands for x in _mirrors_in(value) if x.here is None}
        if (size := sum(x.info.bytes for x in waiting)) >= NOTABLE_BYTES:
            self._make_room(size, frames, operands)
        return _downloaded

    def lending_to(self, loop: For | While, run: TieredRun) -> TieredRun:
        """Gives a native loop the host's copies. If its sizes are unknown, only of small values."""
        blocks = [x for x in all_blocks((loop,)) if isinstance(x, CodeBlock)]
        is_sized = not any(x.recompile and x.recompile.sized for x in blocks)
        names = {x.name for block in blocks for x in block.operands if x.place is Place.VARIABLE}

        def with_copies(variables: dict[str, Value], counted: LoopRange | None) -> int:
            lent = {
                name: value
                for name in names
                if isinstance(value := variables.get(name), Mirrored)
                if is_sized or value.info.bytes < NOTABLE_BYTES
            }
            variables.update({name: value.collected() for name, value in lent.items()})
            iterations = run(variables, counted)
            variables.update({name: x for name, x in lent.items() if variables.get(name) is x.here})
            return iterations

        return with_copies


def _reads_the_clock(instruction: Instruction) -> bool:
    """GPU kernels run asynchronously, so reading the clock must first wait for them."""
    is_bare = instruction.fusion is None and not instruction.operands
    return is_bare and catalog.operator(instruction.opcode).is_barrier


def _is_worth_following(value: Value) -> bool:
    return (
        isinstance(value, Mirrored)
        and value.there is not None
        and value.info.bytes >= NOTABLE_BYTES
    )


def _can_be_sent(value: Value) -> bool:
    return isinstance(value, Mirrored) or not (is_elsewhere(value) or type(value) is ListValue)


def _mirrors_in(value: Value) -> Iterator[Mirrored]:
    if type(value) is ListValue:
        for item in value.items:
            yield from _mirrors_in(item)
    elif isinstance(value, Mirrored):
        yield value


def _downloaded(value: Value) -> Value:
    _on_this_side(value)
    return value


def _on_this_side(value: Value) -> Value:
    if type(value) is ListValue:
        return ListValue(tuple(map(_on_this_side, value.items)), value.names)
    return value.collected() if isinstance(value, Mirrored) else value
