"""Calls into C's math library, one lane at a time."""

from __future__ import annotations

from foretell.backends.cpu.assembly import DOUBLE, Variable
from foretell.backends.cpu.lanes import Lanes, Mask


def through_libm(function: str, *arguments: Lanes) -> Lanes:
    code = arguments[0].code
    zero = arguments[0].like(0.0)
    result = Variable(zero.type, zero.register)
    with code.loop(f"{function}.lanes", 0, zero.count, 1, [result]) as lane:
        elements = [code.value(f"extractelement {x.typed}, i64 {lane}") for x in arguments]
        element = f"{DOUBLE} {code.call_libm(function, *elements)}"
        result.register = code.value(
            f"insertelement {zero.type} {result.register}, {element}, i64 {lane}"
        )
    return Lanes(code, zero.count, result.register)


def or_libm(valid: Mask, quick: Lanes, function: str, *arguments: Lanes) -> Lanes:
    """`quick` in the lanes where it is `valid`, and libm's result in the others."""
    code = quick.code
    before = code.block
    fallback, end = code.labels(f"{function}.libm", f"{function}.end")
    code.branch(valid.all(), end, fallback)
    code.start_block(fallback)
    slow = valid.select(quick, through_libm(function, *arguments))
    after = code.block
    code.jump(end)
    code.start_block(end)
    sources = f"[{quick.register}, %{before}], [{slow.register}, %{after}]"
    return quick.derive(f"phi {quick.type} {sources}")
