"""Runs DML text under the settings that must all agree."""

import io
from contextlib import redirect_stdout

import pytest

import foretell as ft
from foretell.cost.machine import Machine
from foretell.frontends.dml.sources import text_source
from foretell.frontends.dml.translate import Translator
from foretell.ops.values import describe
from foretell.planner.pipeline import compile_program
from foretell.runtime.instructions import instructions_of

REFERENCE = ft.Settings(optimize=False, verify=True)
OPTIMIZED = ft.Settings(verify=True)
FUSED = ft.Settings(fusion="always", verify=True)


def printed_with(settings, text, **options):
    with redirect_stdout(io.StringIO()) as output:
        ft.compile(text, settings=settings, **options).run()
    return output.getvalue().splitlines()


def printed(text, **options):
    """The lines that a script prints, with and without the optimizer."""
    lines = printed_with(REFERENCE, text, **options)
    assert printed_with(OPTIMIZED, text, **options) == lines
    return lines


def shown(expression):
    (line,) = printed(f"print({expression})")
    return line


def failure(text, **options):
    """The error that a script ends with, with and without the optimizer."""
    errors = []
    for settings in (REFERENCE, OPTIMIZED):
        with pytest.raises(ft.ScriptError) as caught:
            printed_with(settings, text, **options)
        errors.append(caught.value)
    assert str(errors[0]) == str(errors[1])
    return errors[0]


def compiled(text, outputs=(), settings=OPTIMIZED, **inputs):
    """The compiler's result. An input is a value or an Info."""
    infos = {name: x if isinstance(x, tuple) else describe(x) for name, x in inputs.items()}
    program = Translator(text_source("<script>", text), {}, None).script(list(infos), outputs)
    return compile_program(program, infos, settings, Machine(threads=2))


def opcodes(result):
    return [instruction.opcode for instruction in instructions_of(result.plan)]


def kernels(result):
    return [x.fusion.cplan for x in instructions_of(result.plan) if x.fusion]


def fired(result):
    return {firing.name for firing in result.firings if not firing.declined}
