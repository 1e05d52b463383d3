"""Compiles a parsed lambda to nested Python closures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from foretell.errors import suggestion
from foretell.ops.frames.java import arithmetic
from foretell.ops.frames.java.methods import METHODS
from foretell.ops.frames.java.overloads import call
from foretell.ops.frames.java.parser import Node, parse
from foretell.ops.frames.java.statics import CONSTANTS, STATICS
from foretell.ops.frames.java.values import Char, JavaError, type_name

Evaluate = Callable[[Sequence[Any]], Any]
"""Takes the values of the parameters."""
_Member = TypeVar("_Member")


class Lambda(NamedTuple):
    parameters: int
    evaluate: Evaluate


@lru_cache(maxsize=256)
def compile_lambda(source: str) -> Lambda:
    parameters, body = parse(source)
    return Lambda(parameters, _compiled(body))


def _compiled(node: Node) -> Evaluate:
    value, operands = node.value, list(map(_compiled, node.operands))
    if node.kind in ("literal", "constant"):
        constant = value if node.kind == "literal" else _member(value, CONSTANTS, "constant")
        return lambda _: constant
    if node.kind == "parameter":
        return lambda scope: scope[value]
    if node.kind == "choice":
        test, yes, no = operands
        return lambda scope: (yes if arithmetic.truth(test(scope)) else no)(scope)
    if node.kind == "binary" and value in ("&&", "||"):
        (left, right), decisive = operands, value == "||"
        truth = arithmetic.truth
        return lambda scope: decisive if truth(left(scope)) is decisive else truth(right(scope))
    function = _function(node.kind, value)
    return lambda scope: function(*[operand(scope) for operand in operands])


def _function(kind: str, name: str) -> Callable[..., Any]:
    """The function that a node applies to the values of its operands."""
    match kind:
        case "method" | "static":
            overloads = _member(name, METHODS if kind == "method" else STATICS, "method")
            return lambda *arguments: call(name, overloads, arguments)
        case "field":
            return _member(name, {"length": _length}, "field")
        case "index":
            return _entry
        case "array":
            return lambda *entries: list(entries)
        case "cast":
            return partial(arithmetic.cast, name)
    return partial(arithmetic.prefix if kind == "prefix" else arithmetic.binary, name)


def _member(name: str, members: Mapping[str, _Member], noun: str) -> _Member:
    if name not in members:
        raise JavaError(f"the {noun} {name} is not supported{suggestion(name, members)}")
    return members[name]


def _length(array: Any) -> int:
    if type(array) is not list:
        raise JavaError(f"{type_name(array)} has no field length; a String has length()")
    return len(array)


def _entry(array: Any, index: Any) -> Any:
    if type(array) is not list or type(index) not in (int, Char):
        raise JavaError(f"cannot index {type_name(array)} by {type_name(index)}")
    if not 0 <= index < len(array):
        raise JavaError(f"index {index:d} is outside an array of length {len(array)}")
    return array[index]
