"""An allocator for NumPy that hands a large block, once freed, to the next array of its size.

The system clears each new page, which takes about as long as a kernel takes to fill it. A large
request that no kept block fits frees them all, and so does the growth of small arrays. So the
blocks in use and those kept never add up to more than were in use at some earlier time.

It is machine code because arrays die at moments when no Python may run. NumPy holds the GIL when
it allocates or frees, and that guards the state.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import Source
from foretell.runtime.recycling import FEWEST_BYTES_RECYCLED
from foretell.support import numpy_memory

_MOST_BLOCKS_KEPT = 16
_MOST_GROWTH_OF_SMALL_ARRAYS = 2**22

_CONTEXT, _MALLOC, _CALLOC, _REALLOC, _FREE, _IS_KEEPING, _GROWTH, _COUNT, _BLOCKS = range(9)
"""The words of the state: first NumPy's own allocator, last each block's address and size."""


def _word(name: str, kind: str, at: int) -> str:
    """IR that loads a word of the state into %name, and leaves its address in %name.at."""
    return f"""%{name}.at = getelementptr i64, ptr %state, i64 {at}
  %{name} = load {kind}, ptr %{name}.at"""


def _block(name: str, number: str) -> str:
    """IR for pointers to a kept block's address and size."""
    return f"""%{name}.address = getelementptr [2 x i64], ptr %blocks, i64 {number}
  %{name}.size = getelementptr i64, ptr %{name}.address, i64 1"""


_ENTRY = f"""entry:
  {_word("context", "ptr", _CONTEXT)}
  {_word("count", "i64", _COUNT)}
  {_word("growth", "i64", _GROWTH)}
  %blocks = getelementptr i64, ptr %state, i64 {_BLOCKS}"""

_SOURCE = f"""
define internal void @release(ptr %state) nounwind {{
{_ENTRY}
  {_word("free", "ptr", _FREE)}
  store i64 0, ptr %count.at
  store i64 0, ptr %growth.at
  br label %test
test:
  %number = phi i64 [0, %entry], [%next, %each]
  %has_more = icmp slt i64 %number, %count
  br i1 %has_more, label %each, label %end
each:
  {_block("block", "%number")}
  %address = load ptr, ptr %block.address
  %size = load i64, ptr %block.size
  call void %free(ptr %context, ptr %address, i64 %size)
  %next = add i64 %number, 1
  br label %test
end:
  ret void
}}

define internal void @make_room(ptr %state, i64 %size) nounwind {{
{_ENTRY}
  %grown = add i64 %growth, %size
  store i64 %grown, ptr %growth.at
  %is_large = icmp uge i64 %size, {FEWEST_BYTES_RECYCLED}
  %has_grown = icmp sgt i64 %grown, {_MOST_GROWTH_OF_SMALL_ARRAYS}
  %needs_room = or i1 %is_large, %has_grown
  br i1 %needs_room, label %release, label %end
release:
  call void @release(ptr %state)
  br label %end
end:
  ret void
}}

define internal ptr @allocate(ptr %state, i64 %size) nounwind {{
{_ENTRY}
  %is_large = icmp uge i64 %size, {FEWEST_BYTES_RECYCLED}
  br i1 %is_large, label %test, label %new
test:
  %left = phi i64 [%count, %entry], [%number, %each]
  %number = sub i64 %left, 1
  %has_more = icmp sge i64 %number, 0
  br i1 %has_more, label %each, label %new
each:
  {_block("block", "%number")}
  %kept_size = load i64, ptr %block.size
  %fits = icmp eq i64 %kept_size, %size
  br i1 %fits, label %take, label %test
take:
  %kept = load ptr, ptr %block.address
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr %count.at
  {_block("last", "%fewer")}
  %moved = load [2 x i64], ptr %last.address
  store [2 x i64] %moved, ptr %block.address
  ret ptr %kept
new:
  call void @make_room(ptr %state, i64 %size)
  {_word("malloc", "ptr", _MALLOC)}
  %address = call ptr %malloc(ptr %context, i64 %size)
  ret ptr %address
}}

define internal ptr @allocate_zeros(ptr %state, i64 %items, i64 %each) nounwind {{
{_ENTRY}
  %size = mul i64 %items, %each
  call void @make_room(ptr %state, i64 %size)
  {_word("calloc", "ptr", _CALLOC)}
  %address = call ptr %calloc(ptr %context, i64 %items, i64 %each)
  ret ptr %address
}}

; NumPy may call this one without the GIL, so it changes no state.
define internal ptr @resize(ptr %state, ptr %old, i64 %size) nounwind {{
  {_word("context", "ptr", _CONTEXT)}
  {_word("realloc", "ptr", _REALLOC)}
  %address = call ptr %realloc(ptr %context, ptr %old, i64 %size)
  ret ptr %address
}}

define internal void @give_back(ptr %state, ptr %address, i64 %size) nounwind {{
{_ENTRY}
  %is_large = icmp uge i64 %size, {FEWEST_BYTES_RECYCLED}
  br i1 %is_large, label %large, label %small
small:
  %shrunk = sub i64 %growth, %size
  store i64 %shrunk, ptr %growth.at
  br label %free_it
large:
  {_word("keeping", "i64", _IS_KEEPING)}
  %is_keeping = icmp ne i64 %keeping, 0
  %has_room = icmp slt i64 %count, {_MOST_BLOCKS_KEPT}
  %exists = icmp ne ptr %address, null
  %may_keep = and i1 %is_keeping, %has_room
  %keeps = and i1 %may_keep, %exists
  br i1 %keeps, label %keep, label %free_it
keep:
  {_block("block", "%count")}
  store ptr %address, ptr %block.address
  store i64 %size, ptr %block.size
  %more = add i64 %count, 1
  store i64 %more, ptr %count.at
  ret void
free_it:
  {_word("free", "ptr", _FREE)}
  call void %free(ptr %context, ptr %address, i64 %size)
  ret void
}}

define void @functions(ptr %table) nounwind {{
  store [5 x ptr] [ptr @allocate, ptr @allocate_zeros, ptr @resize, ptr @give_back, ptr @release],
    ptr %table
  ret void
}}
"""


class RecyclingAllocator:
    def __init__(self) -> None:
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        code: Any = jit.compile_function(Source(_SOURCE, frozenset()), "functions", prototype)
        code(functions := (ctypes.c_void_p * 5)())
        handler = numpy_memory.copy_of(numpy_memory.DEFAULT)
        usual = handler.context or 0, handler.malloc, handler.calloc, handler.realloc, handler.free
        self._state = (ctypes.c_size_t * (_BLOCKS + 2 * _MOST_BLOCKS_KEPT))(*usual)
        handler.name, handler.context = b"foretell", ctypes.addressof(self._state)
        handler.malloc, handler.calloc, handler.realloc, handler.free, release = functions
        self._release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(release or 0)
        self._capsule = numpy_memory.capsule_of(handler, self._state, code)

    def start(self) -> None:
        """Starts recycling in the current context, unless the caller has their own allocator."""
        self._state[_IS_KEEPING] = 1
        if numpy_memory.installed() is numpy_memory.DEFAULT:
            numpy_memory.install(self._capsule)

    def release(self) -> None:
        self._release(self._state)

    def stop(self) -> None:
        self._state[_IS_KEEPING] = 0
        self.release()
        if numpy_memory.installed() is self._capsule:
            numpy_memory.install(numpy_memory.DEFAULT)


@cache
def allocator() -> RecyclingAllocator:
    return RecyclingAllocator()
