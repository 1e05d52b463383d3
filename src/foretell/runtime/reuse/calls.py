"""Caches the results of function calls that turn out to have no side effects."""

from __future__ import annotations

import os
from weakref import WeakKeyDictionary

from foretell.ir.blocks import Call
from foretell.ir.program import Function, Program
from foretell.ops.values import Value
from foretell.runtime.guard import Body
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.reuse.cache import Backoff
from foretell.runtime.reuse.keys import digest
from foretell.runtime.reuse.memo import Memo

_plans: WeakKeyDictionary[CodeBlock, bytes] = WeakKeyDictionary()
"""A function is compiled for its plan and its arguments, so it is known only within that plan."""


class Calls:
    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        self._run = os.urandom(16)
        self._last_effect = object()

    def note_effect(self) -> None:
        self._last_effect = object()

    def around(self, call: Call, function: Function, plan: Program, body: Body) -> Body:
        memo, backoff = self._memo, Backoff()
        first = next((x for x in plan.blocks() if isinstance(x, CodeBlock)), None)
        if first is None:
            return body
        # The items of a traced program mean something only in the run that made them.
        is_traced = any(x.startswith("_item_") for x in (*function.parameters, *function.results))
        code = _plans.setdefault(first, os.urandom(16)), call.function, is_traced and self._run

        def reusing(frame: dict[str, Value]) -> None:
            if backoff.is_waiting():
                body(frame)
                return
            key = digest(code, *map(memo.keys.of, frame.values()))
            if entry := memo.found(key, call.span, "call"):
                frame.clear()
                pairs = zip(function.results, entry.values, strict=True)
                frame.update(x for x in pairs if x[1] is not None)
                return
            before, start = self._last_effect, memo.start()
            body(frame)
            if before is self._last_effect:
                backoff.learn(memo.offer(key, [frame.get(x) for x in function.results], start))

        return reusing
