"""A program that is made ready once and called many times, on inputs of the same sizes."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from foretell.api.executable import Executable
from foretell.ir.info import Info
from foretell.limits import room_to_recurse
from foretell.ops.values import Value


class Prepared:
    def __init__(self, executable: Executable, infos: Sequence[Info]) -> None:
        self._executable = executable
        self._infos = infos
        self._prepare()

    def _prepare(self) -> None:
        compiled = self._executable.compiled_for(self._infos)
        with room_to_recurse():
            self._state = compiled, self._executable.context_for(compiled, sys.stdout)

    def __call__(self, *values: Value) -> list[Value]:
        if not all(fact.still_holds() for fact in self._state[0].files):
            self._prepare()
        compiled, context = self._state
        main = compiled.plan.main
        with room_to_recurse():
            outputs = context.run(compiled.plan, dict(zip(main.parameters, values, strict=True)))
        return [outputs[name] for name in main.results]
