"""What to write in DML for things that people bring from R, Python and MATLAB."""

from __future__ import annotations

_RESULTS = "assign to the variables that the function's return (...) clause names"
_LOOP_EXIT = "to leave a loop early, use while with a condition"
_UPDATE = "only += updates a variable, so write x = x - 1"

_FUNCTIONS = {
    "c": 'write a vector as matrix("1 2 3", 3, 1)',
    "dim": "use nrow and ncol",
    "len": "use nrow, ncol or length",
    "paste": "join text with +",
    "paste0": "join text with +",
    "cat": "use print",
    "zeros": "use matrix(0, rows, cols)",
    "ones": "use matrix(1, rows, cols)",
    "rep": "use matrix(value, rows, cols)",
    "transpose": "use t",
    "elif": "write else if",
    "return": _RESULTS,
}
_STATEMENT_WORDS = {"break": _LOOP_EXIT, "next": "skip the rest with if", "return": _RESULTS}
_AFTER_TARGET = {
    **dict.fromkeys("-*/+", _UPDATE),
    ",": "several targets go in brackets, as in [a, b] = f()",
}
# Keyed by the token before the unexpected one ("" for any), and by the unexpected one.
_TOKENS = {
    ("*", "*"): "a power is written with ^",
    ("<", ">"): "to compare, write !=",
    ("", "and"): "write &",
    ("", "or"): "write |",
    ("", "function"): "define one as name = function(double x) return (double y) { ... }",
}


def _as_hint(advice: str | None) -> str:
    return f"; {advice}" if advice else ""


def function_hint(name: str) -> str:
    return _as_hint(_FUNCTIONS.get(name))


def statement_hint(word: str, following: str) -> str:
    """For a statement that starts with a name, but is neither an assignment nor a call."""
    if word in _STATEMENT_WORDS:
        return f"; DML has no {word} statement: {_STATEMENT_WORDS[word]}"
    return _as_hint(_AFTER_TARGET.get(following))


def token_hint(previous: str, found: str, following: str) -> str:
    if found == following == "/":
        return "; a comment starts with #"
    if found.startswith("$") and previous[:1].isalpha():
        name = f'"{found[1:]}"'
        return f"; write {previous}[{name}] for a list, or {previous}[, {name}] for a frame"
    return _as_hint(_TOKENS.get((previous, found)) or _TOKENS.get(("", found)))
