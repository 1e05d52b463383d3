"""Records the lineage of a native loop, in a page that the recorder lends it.

A full page is a side exit. The steps that a block recorded before it exited are never referred to.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.frame import PAGE
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.lineage import pages
from foretell.ops.language.loops import LoopRange
from foretell.ops.planning.lineage import OUTPUTS_OF_A_STEP
from foretell.ops.values import Value
from foretell.runtime.backend import NativeLoop, Outcome

_FORMATS = {Type.BOOLEAN: "?7x", Type.INTEGER: "q", Type.DOUBLE: "d", Type.EITHER: pages.NUMBER}
_LOWEST_ITEM = -(2**61)


def recorded(code: LoopCode, page_address: Number, patch: str, *arguments: Any) -> Number:
    """Records a step, and returns its first output's item. Arguments are Numbers or constants."""
    varying = [x for x in arguments if isinstance(x, Number)]
    constants = tuple([x for x in arguments if not isinstance(x, Number)])
    words = [("i64", str(len(code.layouts)))]
    words += [word for x in varying for word in zip(x.type.value, x.registers, strict=True)]
    if len(words) > pages.LONGEST_STEP or not all(isinstance(x, str | None) for x in constants):
        raise UnsupportedError
    formats = tuple([_FORMATS[x.type] if isinstance(x, Number) else "" for x in arguments])
    code.layouts.append(pages.Layout(patch, formats, constants))

    page = code.value(f"inttoptr i64 {page_address.register} to ptr")
    used, capacity, first_offset = (
        code.value(f"load i64, ptr {code.advance(page, at)}")
        for at in (pages.USED, pages.CAPACITY, pages.FIRST_OFFSET)
    )
    end = code.value(f"add i64 {used}, {len(words)}")
    code.guard(code.value(f"icmp sle i64 {end}, {capacity}"))
    step = code.advance(page, used)
    for at, (kind, register) in enumerate(words):
        if kind == "i1":
            kind, register = "i64", code.value(f"zext i1 {register} to i64")
        code.do(f"store {kind} {register}, ptr {code.advance(step, at)}")
    code.do(f"store i64 {end}, ptr {code.advance(page, pages.USED)}")
    code.work += len(words)
    offset = code.value(f"add i64 {first_offset}, {used}")
    item = code.between(code.value(f"mul i64 {offset}, {OUTPUTS_OF_A_STEP}"), _LOWEST_ITEM, 0)
    return numbers.whole(item, numbers.varying(code))


class RecordingLoop:
    """Hands a native loop the address of a page, as one more variable."""

    def __init__(self, loop: NativeLoop, layouts: Sequence[pages.Layout], context: Any) -> None:
        """`context` is that of a traced run."""
        self._loop, self._layouts, self._context = loop, tuple(layouts), context

    def accepts(self, variables: Mapping[str, Value], counted: LoopRange | None) -> bool:
        assert isinstance(variables, dict)  # a copy would make each array look shared
        variables[PAGE] = 0
        try:
            return self._loop.accepts(variables, counted)
        finally:
            del variables[PAGE]

    def __call__(
        self, variables: dict[str, Value], counted: LoopRange | None, iteration: int
    ) -> Outcome:
        with self._context.lineage.recorder.page_for(self._layouts) as page:
            variables[PAGE] = page.address
            try:
                return self._loop(variables, counted, iteration)
            finally:
                del variables[PAGE]
