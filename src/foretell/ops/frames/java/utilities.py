"""The methods of SystemDS's `UtilFunctions` that are meant for lambdas."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from foretell.ops.frames.java import dates
from foretell.ops.frames.java.overloads import Overloads
from foretell.ops.frames.java.patterns import split
from foretell.ops.frames.java.values import JavaError, parse_real, text_of, to_int, to_long

_CODE_SEPARATOR = "\N{MIDDLE DOT}"


def _jaccard(x: str, y: str) -> float:
    """The Jaccard similarity of the two sets of characters."""
    either = set(x) | set(y)
    # In this order, so that a threshold cuts where it does in SystemDS.
    return 1 / len(either) * len(set(x) & set(y)) if either else 1.0


def _edit_distance(x: Sequence[str], y: Sequence[str]) -> int:
    costs = list(range(len(y) + 1))
    for row, entry in enumerate(x, 1):
        above, costs = costs, [row]
        for at, other in enumerate(y):
            costs.append(min(costs[at] + 1, above[at + 1] + 1, above[at] + (entry != other)))
    return costs[-1]


def _word_error_rate(reference: str, hypothesis: str) -> float:
    """The edit distance in words, relative to the longer of the two texts."""
    x, y = split(reference, " "), split(hypothesis, " ")
    return _edit_distance(x, y) / max(len(x), len(y), 1)


def _category_and_code(entry: str) -> list[str]:
    category, separator, code = entry.rpartition(_CODE_SEPARATOR)
    if not separator:
        raise JavaError("the text is not an entry of a recode map")
    return [category, code]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _list_as_fields(text: str, separator: str) -> str:
    """Joins the entries of a list that Python has printed, in double quotes."""
    inner = text.removeprefix('"[').removesuffix(']"')
    if "'" not in inner:
        return separator.join(split(inner, ","))
    entries = re.findall(r"'(.*?)'(?= *(?:,|$))|(None)", inner)
    return separator.join(quoted or bare for quoted, bare in entries)


def _words(row: list[Any]) -> list[str]:
    return " ".join(text_of(element) for element in row if element is not None).lower().split()


def _on_texts(function: Callable[[list[str | None]], Any]) -> Overloads:
    return {"a": lambda array: function([x if x is None else text_of(x) for x in array])}


UTILITIES: dict[str, Overloads] = {
    "getAsciiAtIdx": {"si": lambda text, at: ord(text[at - 1]) if 1 <= at <= len(text) else 0},
    "jaccardSim": {"ss": _jaccard},
    "getWordErrorRate": {"ss": _word_error_rate},
    "splitRecodeEntry": {"s": _category_and_code},
    "quote": {"s": lambda text: f'"{text}"'},
    "unquote": {"s": _unquoted},
    "isBoolean": {"s": lambda text: text.lower() in ("true", "false")},
    "isIntegerNumber": {"s": lambda text: text.isascii() and text.isdigit()},
    "parseToInt": {"s": lambda text: to_int(parse_real(text))},
    "parseToLong": {"s": lambda text: to_long(parse_real(text))},
    "getSplittedStringAsArray": {"s": lambda text: split(text, "' *, *'")},
    "columnStringToCSVString": {"ss": _list_as_fields},
    "cleanAndTokenizeRow": {"a": _words},
    "copyAsStringToArray": {"ao": lambda array, value: [text_of(value)] * len(array)},
    "convertStringToDoubleArray": {"a": lambda array: [parse_real(text_of(x)) for x in array]},
    "toStringArray": {"a": lambda array: list(map(text_of, array))},
    "toMillis": {"s": dates.to_millis, "ss": dates.to_millis},
    "dateFormat": {
        "ss": lambda text, shown: dates.spelled(dates.parsed(text), shown),
        "sss": lambda text, written, shown: dates.spelled(dates.parsed(text, written), shown),
        "ls": lambda millis, shown: dates.spelled(dates.from_millis(millis), shown),
    },
    "isDateColumn": {"s": lambda text: "1" if dates.layout_of(text) else "0"},
    "addTimeToDate": {"sis": dates.shifted},
    "getTimestamp": _on_texts(dates.timestamps),
    "getDominantDateFormat": _on_texts(dates.in_commonest_layout),
}
