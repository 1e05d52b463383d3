"""Calls into C's math library, one lane at a time."""

from __future__ import annotations

from foretell.backends.cpu.assembly import CELL
from foretell.backends.cpu.lanes import Lanes, Mask


def through_libm(function: str, *arguments: Lanes) -> Lanes:
    code = arguments[0].code
    result = arguments[0].like(0.0)
    for lane in range(result.count):
        cells = [code.value(f"extractelement {x.typed}, i32 {lane}") for x in arguments]
        cell = code.call_libm(function, *cells)
        result = result.derive(f"insertelement {result.typed}, {CELL} {cell}, i32 {lane}")
    return result


def or_libm(valid: Mask, quick: Lanes, function: str, *arguments: Lanes) -> Lanes:
    """`quick` in the lanes where it is valid, so that no lane depends on its neighbours."""
    code = quick.code
    before = code.block
    fallback, end = code.labels(f"{function}.libm", f"{function}.end")
    code.branch(valid.all(), end, fallback)
    code.start_block(fallback)
    slow = valid.select(quick, through_libm(function, *arguments))
    code.jump(end)
    code.start_block(end)
    sources = f"[{quick.register}, %{before}], [{slow.register}, %{fallback}]"
    return quick.derive(f"phi {quick.type} {sources}")
