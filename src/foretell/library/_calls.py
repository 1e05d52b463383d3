"""A program that passes its inputs to one library function. No DML text is made."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.api.program import eval_translator
from foretell.errors import UsageError
from foretell.execution.executable import Executable
from foretell.frontends.dml.modules import UserFunction
from foretell.frontends.dml.sources import text_source
from foretell.frontends.dml.syntax import (
    Assignment,
    Call,
    FunctionDefinition,
    Literal,
    Name,
    Operation,
    Target,
    assign,
    if_exists,
)
from foretell.frontends.dml.translate import Translator
from foretell.ir.spans import Span, span_of_text
from foretell.settings import Settings


def span_showing(text: str) -> Span:
    return span_of_text("<call>", text)


def _empty_script(settings: Settings) -> Translator:
    return Translator(text_source("<call>", ""), {}, settings.library)


def definition_of(name: str, settings: Settings) -> FunctionDefinition:
    modules = _empty_script(settings).modules
    found = modules.resolve(modules.main, name, span_showing(name))
    if not isinstance(found, UserFunction):
        raise UsageError(f"{name} is built into DML; call it through ft.compile")
    return found.definition


def call_of(
    name: str, definition: FunctionDefinition, given: Sequence[str], span: Span, settings: Settings
) -> Executable:
    """The program for a call. Its inputs are the parameters `given`. Each output is a list of one
    result, or is empty if the function did not assign it."""
    arguments = tuple(Name(span_showing(x), x) for x in given)
    call = Call(span, name, arguments, arguments)
    # Mark this as library code, so that gathering the results does not count as the user's line.
    inner = span_showing(name)._replace(calls=((name, span),))
    inner.source.in_library = True
    results = [Name(inner, f"_result_{x.variable.name}") for x in definition.results]
    outputs = [Name(inner, f"_output_{x.variable.name}") for x in definition.results]

    translator = _empty_script(settings)
    statements = translator.modules.main.script.statements
    statements.append(Assignment(span, tuple(Target(x, None) for x in results), call))
    unnamed = Literal(inner, None)
    for result, output in zip(results, outputs, strict=True):
        filled = assign(output, Operation(inner, "<list>", (unnamed, result)))
        statements.append(assign(output, Operation(inner, "<list>", (unnamed,))))
        statements.append(if_exists(result, filled))
    program = translator.script(given, [x.name for x in outputs])
    whole = Span(span.source, 0, len(span.source.text), span.focus)
    program = program._replace(main=program.main._replace(span=whole))
    return Executable(program, settings, None, eval_translator(translator), in_process=True)
