"""Threads that wait, without the GIL, for parts of the nests of one call of a native function.

A team is an array of mailboxes, one for each part: its state, a function, that function's values
and the number of parts. The caller takes back a part that its helper has not begun, so it never
waits for a thread that is busy elsewhere. On a crowded machine a helper may lose its core in the
middle of a part. The caller then does small nests alone for a while, and counts those down in its
own mailbox.
"""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import LIBM_PREFIX, Source
from foretell.backends.cpu.loops.frame import TEAM_SLOT
from foretell.backends.cpu.pool import POOL

_MAILBOX_WORDS = 16
_IDLE, _OFFERED, _TAKEN, _DISMISSED = range(4)
_TURNS_BEFORE_YIELDING = 2000
_TURNS_BEFORE_SLEEPING = 4000
_CALLER_SPIN_FACTOR = 8
_TURNS_FOR_THE_LEAST_PART = 64
_SIZE_DONE_ALONE = 10_000
"""The work that the caller does alone after a helper was late, in units of the smallest part."""
_MICROSECONDS_OF_SLEEP = 100
_PAUSES = platform.machine() == "x86_64"

_REST = f"""
define internal void @rest(i64 %turns) nounwind {{
  %is_brief = icmp ult i64 %turns, {_TURNS_BEFORE_YIELDING}
  br i1 %is_brief, label %spin, label %long
spin:
  {"call void @llvm.x86.sse2.pause()" * _PAUSES}
  ret void
long:
  %is_soon = icmp ult i64 %turns, {_TURNS_BEFORE_SLEEPING}
  br i1 %is_soon, label %yield, label %sleep
yield:
  call i32 @{LIBM_PREFIX}sched_yield()
  ret void
sleep:
  call i32 @{LIBM_PREFIX}usleep(i32 {_MICROSECONDS_OF_SLEEP})
  ret void
}}
declare i32 @{LIBM_PREFIX}sched_yield()
declare i32 @{LIBM_PREFIX}usleep(i32)
{"declare void @llvm.x86.sse2.pause()" * _PAUSES}
"""
_CALLED = frozenset({"sched_yield", "usleep"})

_SHARE = f"""
define internal void @share(ptr %team, ptr %function, ptr %values, i64 %most, i64 %size) nounwind {{
entry:
  %is_limited = icmp slt i64 %most, %size
  %parts = select i1 %is_limited, i64 %most, i64 %size
  %has_no_team = icmp eq ptr %team, null
  %is_small = icmp slt i64 %parts, 2
  %is_alone = or i1 %has_no_team, %is_small
  br i1 %is_alone, label %alone, label %begin
alone:
  call void %function(ptr %values, i64 0, i64 1)
  ret void
begin:
  %debt = load i64, ptr %team
  %is_put_off = icmp slt i64 %size, %debt
  br i1 %is_put_off, label %repay, label %offer
repay:
  %less_debt = sub i64 %debt, %size
  store i64 %less_debt, ptr %team
  br label %alone
offer:
  %helper = phi i64 [1, %begin], [%next_helper, %offer]
  %mailbox = getelementptr [{_MAILBOX_WORDS} x i64], ptr %team, i64 %helper
  %function_slot = getelementptr i64, ptr %mailbox, i64 1
  store ptr %function, ptr %function_slot
  %values_slot = getelementptr i64, ptr %mailbox, i64 2
  store ptr %values, ptr %values_slot
  %parts_slot = getelementptr i64, ptr %mailbox, i64 3
  store i64 %parts, ptr %parts_slot
  store atomic i64 {_OFFERED}, ptr %mailbox release, align 8
  %next_helper = add i64 %helper, 1
  %offers_more = icmp slt i64 %next_helper, %parts
  br i1 %offers_more, label %offer, label %own
own:
  call void %function(ptr %values, i64 0, i64 %parts)
  br label %collect
collect:
  %part = phi i64 [1, %own], [%next_part, %collected]
  %state = getelementptr [{_MAILBOX_WORDS} x i64], ptr %team, i64 %part
  br label %look
look:
  %turns = phi i64 [0, %collect], [%more_turns, %wait], [%more_turns, %late]
  %seen = load atomic i64, ptr %state acquire, align 8
  switch i64 %seen, label %wait [i64 {_IDLE}, label %collected i64 {_OFFERED}, label %withdraw]
withdraw:
  %swap = cmpxchg ptr %state, i64 {_OFFERED}, i64 {_IDLE} acquire acquire
  %is_withdrawn = extractvalue {{i64, i1}} %swap, 1
  br i1 %is_withdrawn, label %stand_in, label %wait
wait:
  %scaled_turns = udiv i64 %turns, {_CALLER_SPIN_FACTOR}
  call void @rest(i64 %scaled_turns)
  %more_turns = add i64 %turns, 1
  %usual_turns = mul i64 %size, {_TURNS_FOR_THE_LEAST_PART}
  %overdue = sub i64 %turns, %usual_turns
  %is_late = icmp eq i64 %overdue, {_CALLER_SPIN_FACTOR * _TURNS_BEFORE_YIELDING // 2}
  br i1 %is_late, label %late, label %look
late:
  store i64 {_SIZE_DONE_ALONE}, ptr %team
  br label %look
stand_in:
  call void %function(ptr %values, i64 %part, i64 %parts)
  br label %collected
collected:
  %next_part = add i64 %part, 1
  %collects_more = icmp slt i64 %next_part, %parts
  br i1 %collects_more, label %collect, label %end
end:
  ret void
}}
"""

_HELP = f"""
define void @help(ptr %team, i64 %part) nounwind {{
entry:
  %mailbox = getelementptr [{_MAILBOX_WORDS} x i64], ptr %team, i64 %part
  %function_slot = getelementptr i64, ptr %mailbox, i64 1
  %values_slot = getelementptr i64, ptr %mailbox, i64 2
  %parts_slot = getelementptr i64, ptr %mailbox, i64 3
  br label %look
look:
  %turns = phi i64 [0, %entry], [%more_turns, %wait], [0, %work]
  %seen = load atomic i64, ptr %mailbox monotonic, align 8
  switch i64 %seen, label %wait [i64 {_DISMISSED}, label %end i64 {_OFFERED}, label %take]
take:
  %swap = cmpxchg ptr %mailbox, i64 {_OFFERED}, i64 {_TAKEN} acquire acquire
  %is_taken = extractvalue {{i64, i1}} %swap, 1
  br i1 %is_taken, label %work, label %wait
wait:
  call void @rest(i64 %turns)
  %more_turns = add i64 %turns, 1
  br label %look
work:
  %function = load ptr, ptr %function_slot
  %values = load ptr, ptr %values_slot
  %parts = load i64, ptr %parts_slot
  call void %function(ptr %values, i64 %part, i64 %parts)
  store atomic i64 {_IDLE}, ptr %mailbox release, align 8
  br label %look
end:
  ret void
}}
"""


def with_sharing(source: Source, parts: list[str]) -> Source:
    """Adds the functions `parts`, and `share`, which runs one of them on a team or else alone."""
    return Source("".join([source.text, *parts, _SHARE, _REST]), source.libm_functions | _CALLED)


@cache
def _helping() -> Any:
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    return jit.compile_function(Source(_HELP + _REST, _CALLED), "help", prototype)


def with_team(threads: int, frame: Any, call: Callable[[], None]) -> None:
    """Calls a native function, with a team in its frame."""
    words, help_out = (ctypes.c_int64 * (_MAILBOX_WORDS * (threads + 1)))(), _helping()
    first = -ctypes.addressof(words) // 8 % _MAILBOX_WORDS
    frame[TEAM_SLOT] = address = ctypes.addressof(words) + 8 * first
    mailboxes = slice(first + _MAILBOX_WORDS, first + _MAILBOX_WORDS * threads, _MAILBOX_WORDS)
    dismissals: Any = [_DISMISSED] * (threads - 1)
    try:
        POOL.start(lambda thread, _kept_alive=words: help_out(address, thread), threads)  # type: ignore[misc]
        call()
    finally:
        words[mailboxes] = dismissals
