"""A DML function's signature and header comment, for Python's `help`."""

from __future__ import annotations

import keyword
import textwrap
from collections.abc import Sequence
from inspect import Parameter, Signature
from itertools import takewhile

from foretell.frontends.dml.syntax import Declaration, FunctionDefinition, Literal

_WIDEST_DEFAULT = 60


class _AsWritten(str):
    """DML that a signature shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def python_name(name: str) -> str:
    """`lambda` is `lambda_`, and `max.iter` is `max_iter`."""
    return name.replace(".", "_") + "_" * keyword.iskeyword(name)


def signature_of(definition: FunctionDefinition) -> Signature:
    results = [_AsWritten(f"{x.variable.name}: {x.type_name}") for x in definition.results]
    parameters = [
        Parameter(
            python_name(x.variable.name),
            Parameter.POSITIONAL_OR_KEYWORD,
            default=_default(x),
            annotation=_AsWritten(x.type_name),
        )
        for x in definition.parameters
    ]
    # DML allows a parameter with no default after one that has one.
    return Signature(
        parameters,
        return_annotation=_AsWritten(f"({', '.join(results)})"),
        __validate_parameters__=False,
    )


def _default(declaration: Declaration) -> object:
    default = declaration.default
    if default is None:
        return Parameter.empty
    if isinstance(default, Literal):
        return default.value
    return _AsWritten(default.span.text(_WIDEST_DEFAULT))


def docstring_of(definition: FunctionDefinition) -> str:
    source = definition.span.source
    header = takewhile(lambda line: line.startswith("#") or not line.strip(), source.lines)
    lines = _after_licence([line.lstrip("#") for line in header])
    text = textwrap.dedent("\n".join(line for line in lines if set(line.strip()) != {"-"})).strip()
    return text or f"The DML function in {source.name}."


def _after_licence(lines: Sequence[str]) -> Sequence[str]:
    ends = [at for at, line in enumerate(lines) if "under the License" in line]
    return lines[ends[-1] + 1 :] if ends else lines
