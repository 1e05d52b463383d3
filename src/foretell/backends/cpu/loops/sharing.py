"""Lets a team of threads share some work of a native function.

One thread computes each element, in the same way, so results do not depend on the thread count.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from foretell.backends.cpu.assembly import WORD_BYTES, Index
from foretell.backends.cpu.loops.code import Extent, LoopCode
from foretell.runtime.native_loops import LEAST_SHARED_SECONDS

_CONSTANTS = r"splat \([^)]*\)|<(?!\d+ x )[^>]*>"
_TYPES_AND_REGISTERS = (
    r"(<\d+ x \w+>|\b(?:ptr|double|float|i\d+)\b)|(%(?:v\d+|home\d+|frame|scratch)\b)"
)


@contextmanager
def in_parts(
    code: LoopCode, nanoseconds: float, axes: list[Extent], granule: int
) -> Iterator[tuple[Index, Index]]:
    """Splits the first axis among threads, at multiples of `granule`, and yields the start and the
    length of a part. Each element takes `nanoseconds`."""
    elements, whole = code.elements(*axes), axes[0].size
    if not is_worth_sharing(code, nanoseconds, elements) or axes[0].most < 2 * granule:
        yield 0, whole
        return
    with shared(code, nanoseconds, elements) as (part, parts):
        granules = code.quotient(code.add(whole, granule - 1), granule)
        shares = [code.multiply(granules, code.add(part, after)) for after in (0, 1)]
        start, stop = (code.multiply(code.value(f"udiv i64 {x}, {parts}"), granule) for x in shares)
        yield start, code.subtract(code.minimum(stop, whole), start)


def is_worth_sharing(code: LoopCode, nanoseconds: float, elements: Extent) -> bool:
    return bool(code.team) and nanoseconds * elements.most >= LEAST_SHARED_SECONDS * 1e9


@contextmanager
def shared(code: LoopCode, nanoseconds: float, elements: Extent) -> Iterator[tuple[str, str]]:
    """Code written here becomes a function that runs once for each part, with its own scratch.

    It yields the part's number and the number of parts. The code must have no guards.
    """
    with code.apart() as (lines, scratch):
        yield code.value("add i64 %part, 0"), code.value("add i64 %parts, 0")
    body = "\n".join(lines).replace("ptr %scratch", "ptr %own")
    own = f"  %skipped = mul i64 %part, {scratch[0]}\n"
    own += "  %own = getelementptr i8, ptr %scratch, i64 %skipped"
    name, brought = f"@part{len(code.functions)}", _free_registers(f"{own}\n{body}")
    with code.at_entry():
        values = code.value(f"alloca [{len(brought)} x i64], align 64")
    start = [f"define internal void {name}(ptr %values, i64 %part, i64 %parts) nounwind {{"]
    for at, (register, kind) in enumerate(brought.items()):
        code.do(f"store {kind} {register}, ptr {code.advance(values, at)}")
        start.append(f"  %slot{at} = getelementptr i8, ptr %values, i64 {at * WORD_BYTES}")
        start.append(f"  {register} = load {kind}, ptr %slot{at}")
    code.functions.append("\n".join([*start, own, body, "  ret void\n}\n"]))

    each = max(1, int(LEAST_SHARED_SECONDS * 1e9 / 2 / nanoseconds))
    most = min(code.threads, max(1, elements.most // each))
    code.most_parts = max(code.most_parts, most)
    code.scratch_bytes = max(code.scratch_bytes, most * scratch[0])
    sizes = f"i64 {most}, i64 {code.quotient(elements.size, each)}"
    code.do(f"call void @share(ptr {code.team}, ptr {name}, ptr {values}, {sizes})")


def _free_registers(text: str) -> dict[str, str]:
    """The registers that `text` uses but does not set, each with the type named last before it."""
    own, found, kind = {*re.findall(r"(%v\d+) = ", text)}, {}, ""
    for named, register in re.findall(_TYPES_AND_REGISTERS, re.sub(_CONSTANTS, "", text)):
        kind = named or kind
        if register and register not in own:
            found[register] = kind
    return found
