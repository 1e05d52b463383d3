"""Java's regular expressions, translated for `re`, and the String methods that take one."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby

from foretell.ops.frames.java.values import JavaError

_POSIX = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "XDigit": "0-9a-fA-F",
    "Punct": r"!-/:-@\[-`{-~",
    "Graph": "!-~",
    "Print": " -~",
    "Blank": r" \t",
    "Space": r"\s",
    "Cntrl": r"\x00-\x1f\x7f",
    "ASCII": r"\x00-\x7f",
}
_CATEGORIES = {"Alphabetic": "L", "Letter": "L", "Lowercase": "Ll", "Uppercase": "Lu"}
_LINE_ENDS = r"\n\r\x85\u2028\u2029"
_BLANKS = r" \t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000"
_SPELLED_OTHERWISE = {
    r"\z": r"\Z",
    r"\Z": r"(?=\r?\n?\Z)",
    r"\R": rf"(?:\r\n|[\v\f{_LINE_ENDS}])",
    r"\h": f"[{_BLANKS}]",
    r"\H": f"[^{_BLANKS}]",
    r"\v": rf"[\v\f{_LINE_ENDS}]",
    r"\e": r"\x1b",
    "\\": r"\\",
    "(?<": "(?P<",
}
_PIECE = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\[pP](?:\{\w+\}|\w)|\\k<\w+>|\\u\w{4}|\\x\w\w|\\.|\(\?<(?![=!])|&&|\[\^?|.",
    re.DOTALL,
)
_REFERENCE = re.compile(r"\\(.)|\$\{(\w+)\}|\$([0-9]*)", re.DOTALL)
_DEEPEST_CLASS = 20


@lru_cache(maxsize=256)
def compiled(pattern: str) -> re.Pattern[str]:
    pieces = iter(_PIECE.findall(pattern))
    dot = "." if re.search(r"\(\?[a-z]*s", pattern) else f"[^{_LINE_ENDS}]"
    translated = [
        _class(piece, pieces, 0) if piece[0] == "[" else dot if piece == "." else _piece(piece)
        for piece in pieces
    ]
    try:
        return re.compile("".join(translated), re.ASCII)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        reason = error.msg if isinstance(error, re.error) else "it is too large or too deep"
        raise JavaError(f'cannot use the regular expression "{pattern[:60]}": {reason}') from None


def _piece(piece: str) -> str:
    if piece.startswith(r"\Q"):
        return re.escape(piece[2:].removesuffix(r"\E"))
    if piece.startswith(r"\k<"):
        return f"(?P={piece[3:-1]})"
    if piece.startswith((r"\p", r"\P")):
        return f"[{'^' * (piece[1] == 'P')}{_named_class(piece[2:].strip('{}'))}]"
    return _SPELLED_OTHERWISE.get(piece, piece)


@cache
def _named_class(name: str) -> str:
    if name in _POSIX:
        return _POSIX[name]
    category = _CATEGORIES.get(name.removeprefix("Is"), name.removeprefix("Is"))
    ranges = ""
    if 1 <= len(category) <= 2:
        everything = map(chr, range(sys.maxunicode + 1))
        runs = groupby(everything, lambda c: unicodedata.category(c).startswith(category))
        members = (list(run) for inside, run in runs if inside)
        ranges = "".join(f"{re.escape(run[0])}-{re.escape(run[-1])}" for run in members)
    if not ranges:
        raise JavaError(rf"the character class \p{{{name}}} is not supported")
    return ranges


def _class(opener: str, pieces: Iterator[str], depth: int) -> str:
    """Python has neither nested classes nor &&, so these become alternatives and lookaheads."""
    if depth > _DEEPEST_CLASS:
        raise JavaError(f"character classes are nested more than {_DEEPEST_CLASS} deep")
    required, plain, nested = "", "", list[str]()
    for piece in pieces:
        if piece in ("]", "&&") and (plain or nested):
            union = f"(?:{'|'.join([f'[{plain}]'] * bool(plain) + nested)})"
            if piece == "]":
                both = f"(?:{required}{union})"
                return rf"(?:(?!{both})[\s\S])" if opener == "[^" else both
            required, plain, nested = f"{required}(?={union})", "", []
        elif piece[0] == "[":
            nested.append(_class(piece, pieces, depth + 1))
        elif piece[0] != "\\":
            # After a class such as \w, or another dash, a dash stands for itself.
            is_range = piece == "-" and plain[-1:] not in ("", "-")
            plain += piece if is_range else re.escape(piece)
        elif piece[1:2] in ("d", "D", "s", "S", "w", "W", "p", "P", "h", "H", "v"):
            nested.append(_piece(piece))
            nested += [f"[{plain}]"] * bool(plain)
            plain = ""
        else:
            plain += _piece(piece)
    raise JavaError("a character class in a regular expression is not closed")


def pieces_between(text: str, pattern: str, limit: int = 0) -> Iterator[tuple[int, str]]:
    """The start and the text of each piece between the matches."""
    start, count = 0, 1
    for match in compiled(pattern).finditer(text):
        if 0 < limit <= count:
            break
        if match.end() > 0:
            yield start, text[start : match.start()]
            start, count = match.end(), count + 1
    yield start, text[start:]


def split(text: str, pattern: str, limit: int = 0) -> list[str]:
    pieces = [piece for _, piece in pieces_between(text, pattern, limit)]
    while limit == 0 and text and pieces and not pieces[-1]:
        pieces.pop()
    return pieces


def substitute(text: str, pattern: str, replacement: str, count: int = 0) -> str:
    def expansion(match: re.Match[str]) -> str:
        return _REFERENCE.sub(lambda reference: _referred(reference, match), replacement)

    is_plain = "$" not in replacement and "\\" not in replacement
    return compiled(pattern).sub(replacement if is_plain else expansion, text, count)


def _referred(reference: re.Match[str], match: re.Match[str]) -> str:
    escaped, name, digits = reference.groups()
    if escaped is not None:
        return escaped
    if name in match.re.groupindex:
        return match[name] or ""
    # A group's number takes as many digits as still name a group.
    for length in range(min(len(digits or ""), 4), 0, -1):
        if int(digits[:length]) <= match.re.groups:
            return (match[int(digits[:length])] or "") + digits[length:]
    raise JavaError(f"the replacement refers to {reference[0]}, which is not a group")
