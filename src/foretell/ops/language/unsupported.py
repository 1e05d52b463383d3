"""Builtins of SystemDS that foretell leaves out. A call fails only if it is reached."""

from __future__ import annotations

from typing import NoReturn

from foretell.errors import ScriptError
from foretell.ops.operator import Effect, Operator
from foretell.ops.parameters import TEXT, Parameter
from foretell.ops.work import no_work

LEFT_OUT = {
    "paramserv": "train in a loop, or in a parfor over batches",
    "autoDiff": "call the backward function of each layer",
    "quantize_compress": "use floor(X * scale)",
    "local": "every matrix is local already",
    "sql": "export the table as CSV or Parquet, and read that",
    "tensor": "use a matrix or a frame",
}
"""Each name with the advice that its error gives."""


def _refuse(name: str) -> NoReturn:
    raise ScriptError(f"{name} is not supported; {LEFT_OUT[name]}")


UNSUPPORTED = Operator(
    name="<unsupported>",
    internal=True,
    parameters=(Parameter("name", TEXT),),
    rule=lambda name: _refuse(name.value),
    kernel=_refuse,
    cost=no_work,
    effect=Effect.ACTS,
)
