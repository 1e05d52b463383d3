"""Marks where Python takes over, in the plan that `explain` shows for a jitted function."""

from __future__ import annotations

from foretell.ir.info import BOOLEAN
from foretell.ops.operator import Effect, Operator
from foretell.ops.parameters import ANY, Parameter
from foretell.ops.work import no_work

PYTHON_STEP = Operator(
    name="<python>",
    internal=True,
    parameters=(Parameter("value", ANY, None),),
    variadic=True,
    rule=lambda *_: BOOLEAN,
    kernel=lambda *_: True,
    cost=no_work,
    effect=Effect.ACTS,
    is_barrier=True,
    self_checking=True,
    shown_as=("u(python)", "python"),
)
"""Takes the values that Python gets. Its result stands for what Python decides from them."""
