"""A transform specification: what is to be done with each column."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from foretell.errors import ScriptError, suggestion
from foretell.ops.frame_columns import quoted
from foretell.ops.frames.lenient_json import Node, parse_object
from foretell.ops.number_text import parse_double

MOST_BINS = 1_000_000
_MOST_BUCKETS = 2**31 - 1
_BIN_METHODS = ("equi-width", "equi-height", "equi-height-approx")
_IMPUTE_METHODS = ("global_mean", "global_mode", "constant")
_LEFT_OUT = {
    "scale": "call scale on the encoded matrix",
    "udf": "call the function on the encoded matrix",
}


class Coding(Enum):
    """An encoding, by its key in a specification. A column has at most one."""

    RECODE = "recode"
    BIN = "bin"
    HASH = "hash"
    WORDS = "bag_of_words"
    EMBEDDING = "word_embedding"


_LISTS = (*[coding.value for coding in Coding], "dummycode", "impute", "omit")
_ONE_CODE_FOR_AN_ELEMENT = (Coding.RECODE, Coding.BIN, Coding.HASH)


class Directive(NamedTuple):
    """One entry in one of the specification's lists."""

    key: str
    column: int | str
    """The column's number, from 1, or its name."""
    method: str = ""
    code_count: int | None = None
    """The number of bins or hash buckets. The metadata has it too, so only fitting needs it."""
    value: str = ""


class Spec(NamedTuple):
    by_number: bool
    directives: tuple[Directive, ...]

    def has(self, *keys: str) -> bool:
        return any(directive.key in keys for directive in self.directives)

    @property
    def widens(self) -> bool:
        return self.has("dummycode", Coding.WORDS.value, Coding.EMBEDDING.value)


class Treatment(NamedTuple):
    """Everything that the spec asks for one column."""

    name: str
    coding: Coding | None
    directives: dict[str, Directive]

    @property
    def is_numeric(self) -> bool:
        return self.coding in (None, Coding.BIN)

    @property
    def is_categorical(self) -> bool:
        return self.coding in _ONE_CODE_FOR_AN_ELEMENT

    @property
    def is_dummy_coded(self) -> bool:
        return "dummycode" in self.directives

    @property
    def is_ranked(self) -> bool:
        """Whether its bins are of equal height."""
        return self.method_of("bin") not in ("", "equi-width")

    def method_of(self, key: str) -> str:
        return self.directives[key].method if key in self.directives else ""


def _error(problem: str) -> ScriptError:
    return ScriptError(f"the transform spec {problem}")


def _shown(node: Node) -> str:
    if isinstance(node, str):
        return quoted(node)
    return "a list" if isinstance(node, list) else "an object"


def _choice(word: Node, choices: Collection[str], what: str) -> str:
    if isinstance(word, str) and word in choices:
        return word
    hint = suggestion(str(word), choices) or f"; use {', '.join(choices)}"
    raise _error(f"has no {what} {_shown(word)}{hint}")


def _count(node: Node, what: str, most: int, hint: str = "") -> int:
    number = parse_double(node) if isinstance(node, str) else None
    if number is None or not 1 <= number <= most or number != int(number):
        raise _error(
            f"needs {what} to be a whole number from 1 to {most:,}, but has {_shown(node)}{hint}"
        )
    return int(number)


def _column(key: str, node: Node, by_number: bool) -> int | str:
    if by_number:
        return _count(node, f"a column in {key}", _MOST_BUCKETS, "; names need ids: false")
    if not isinstance(node, str):
        raise _error(f"needs column names in {key}, but has {_shown(node)}")
    return node


def _method(key: str, entry: dict[str, Node], methods: Sequence[str]) -> str:
    method = entry.get("method", methods[0] if key == "bin" else None)
    if method is None:
        raise _error(f"needs a method for each column in {key}: {', '.join(methods)}")
    return _choice(method.lower() if isinstance(method, str) else method, methods, f"{key} method")


def _detailed_directive(key: str, entry: dict[str, Node], by_number: bool) -> Directive:
    for field in entry:
        allowed = ("id", "name", "method", "numbins" if key == "bin" else "value")
        _choice(field, allowed, f"{key} option")
    if "id" not in entry and "name" not in entry:
        raise _error(f"needs an id or a name for each column in {key}")
    by_number = "name" not in entry or (by_number and "id" in entry)
    column = _column(key, entry["id" if by_number else "name"], by_number)
    if key == "bin":
        count = _count(entry["numbins"], "numbins", MOST_BINS) if "numbins" in entry else None
        return Directive(key, column, _method(key, entry, _BIN_METHODS), count)
    method, value = _method(key, entry, _IMPUTE_METHODS), entry.get("value", "")
    if not isinstance(value, str) or (method == "constant" and not value):
        raise _error(f"needs a value to impute column {column} with")
    return Directive(key, column, method, value=value)


def _directives(key: str, entries: Node, by_number: bool, buckets: int | None) -> list[Directive]:
    if isinstance(entries, dict) and "attributes" in entries:
        entries, by_number = entries["attributes"], True
    if not isinstance(entries, list):
        raise _error(f"needs a list for {key}, but has {_shown(entries)}")
    if key not in ("bin", "impute"):
        count = buckets if key == "hash" else None
        return [
            Directive(key, _column(key, entry, by_number), code_count=count) for entry in entries
        ]
    field = "id" if by_number else "name"
    objects: list[dict[str, Node]] = [x if isinstance(x, dict) else {field: x} for x in entries]
    return [_detailed_directive(key, entry, by_number) for entry in objects]


@lru_cache(maxsize=64)
def parse_spec(text: str) -> Spec:
    members = parse_object(text)
    for key in members:
        if key in _LEFT_OUT:
            raise _error(f"has {key}, which is not supported; {_LEFT_OUT[key]}")
        _choice(key, ("ids", "K", *_LISTS), "key")
    ids = members.get("ids", "false")
    if not isinstance(ids, str) or ids.lower() not in ("true", "false"):
        raise _error(f"needs ids to be true or false, but has {_shown(ids)}")
    by_number = ids.lower() == "true"
    buckets = _count(members["K"], "K", _MOST_BUCKETS) if "K" in members else None
    lists = [_directives(key, members.get(key, []), by_number, buckets) for key in _LISTS]
    return Spec(by_number, tuple(directive for directives in lists for directive in directives))


def _position(directive: Directive, positions: dict[str, int], count: int) -> int:
    column = directive.column
    if isinstance(column, int):
        if column > count:
            raise _error(f"has column {column} in {directive.key}, but the frame has only {count}")
        return column - 1
    if column not in positions:
        hint = "; numbers need ids: true" if column.isdigit() else suggestion(column, positions)
        hint = hint or "; if it is the index of a Parquet file, name it in read's columns"
        raise _error(
            f"has {quoted(column)} in {directive.key}, but the frame has no such column{hint}"
        )
    return positions[column]


def _treatment(name: str, directives: dict[str, Directive]) -> Treatment:
    keys: list[str] = [coding.value for coding in Coding if coding.value in directives]
    coding = Coding(keys[0]) if keys else Coding.RECODE if "dummycode" in directives else None
    treatment = Treatment(name, coding, directives)
    if treatment.is_dummy_coded and not treatment.is_categorical:
        keys.append("dummycode")
    if len(keys) > 1:
        raise _error(f"has column {name} in both {keys[0]} and {keys[1]}; choose one")
    return treatment


def treatments(spec: Spec, names: Sequence[str]) -> list[Treatment]:
    """The treatment of each column of a frame with these names."""
    positions = {name: at for at, name in reversed(list(enumerate(names)))}
    directives: list[dict[str, Directive]] = [{} for _ in names]
    for directive in spec.directives:
        at = _position(directive, positions, len(names))
        if directives[at].setdefault(directive.key, directive) != directive:
            raise _error(f"has two different entries for column {names[at]} in {directive.key}")
    return [_treatment(*pair) for pair in zip(names, directives, strict=True)]
