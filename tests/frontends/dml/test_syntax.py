import sys

import pytest

from foretell.support import limits
from tests.support.scripts import failure, printed, shown


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-3 ^ 2", "-9.0"),
        ("2 ^ 2 ^ 3", "256.0"),
        ("4 ^ -1", "0.25"),
        ("3 * 7 %% 5", "6"),
        ("10 - 3 - 2", "5"),
        ("!2 > 3", "TRUE"),
        ("TRUE | TRUE & FALSE", "TRUE"),
        ("TRUE && !FALSE || FALSE", "TRUE"),
        ("1 + 2 + 'a' + 1 + 2", "3a12"),
        ("007 + 3L", "10"),
        (".5 + 1. + 1e1", "11.5"),
        (r"'a\\b\.c\'d'", "a\\b\\.c'd"),
        ("as.scalar(t(seq(1, 3))[1, 2])", "2.0"),
        ("sum(seq(1, 4)[3:, ]) + sum(seq(1, 4)[:2])", "10.0"),
        ("1 + ifdef($absent, 2)", "3"),
    ],
)
def test_expressions(expression, expected):
    assert shown(expression) == expected


def test_line_breaks_mean_nothing():
    assert printed("a = 5\n - 1 b <- 2; ; /* x\n */ print(a * b) # done") == ["8"]


def test_targets_after_a_name_are_not_an_index():
    text = """
    pair = function() return (int a, int b) { a = 1; b = 2 }
    y = 0
    M = matrix(0, 1, 2)
    x = y
    [p, M[1, 2]] = pair()
    print(x + p + sum(M))"""
    assert printed(text) == ["3.0"]


def test_else_belongs_to_the_nearest_if():
    assert printed("if (TRUE) if (FALSE) print(1); else print(2)") == ["2"]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("x = (1 + 2\ny = 3", (1, 5), "this ( is never closed"),
        ("x = (1 + 2;", (1, 11), "expected ), but found ;"),
        ("if (TRUE) {\n x = 1\n", (1, 11), "this { is never closed"),
        ("x = 'abc", (1, 5), "string is never closed"),
        ("x = 1 /* abc", (1, 7), "comment is never closed"),
        ("x = 5 % 2", (1, 7), "the remainder is %%"),
        ("x = 1\nif (x<-1) x = 2", (2, 6), "write < -"),
        ("x = 1\nif (x = 1) x = 2", (2, 7), "write =="),
        ("x = 1 +", (1, 8), "the end of the file"),
        ("x = 99999999999999999999", (1, 5), "64 bits"),
        ("f = function(x) {}", (1, 14), "x needs a type"),
        ("f = function(dubble x) {}", (1, 14), "did you mean double?"),
        ("f = function() {}\nf = function() {}", (2, 1), "already defined, at line 1"),
        ("for (i in 5) print(i)", (1, 11), "from:to"),
        ("X = seq(1, 2)\ny = X[1, 1, 1]", (2, 11), "at most two parts"),
        ("[a, b] = 3", (1, 8), "function call"),
    ],
)
def test_syntax_errors(text, place, words):
    error = failure(text)
    assert (error.location.line, error.location.column) == place
    assert words in error.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_scripts_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "café.dml"
    path.write_bytes(f"# é{newline}print('é'){newline}".encode(encoding))
    assert printed(path) == ["é"]


def test_long_chains_need_no_recursion():
    count = sys.getrecursionlimit()
    assert printed("x = 1\nprint(" + " + ".join(["x"] * count) + ")") == [str(count)]
    script = "X = seq(1, 2)\n" + "X = X + 1\n" * count + "print(sum(X))"
    assert printed(script) == [f"{3 + 2 * count}.0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "nested",
    [
        lambda depth: "print(" + "(" * depth + "1" + ")" * depth + ")",
        lambda depth: "print(" + "as.integer(" * depth + "1" + ")" * depth + ")",
        lambda depth: "x = time()\n" + "if (x != 0) " * depth + "print(1)",
        lambda depth: "for (i in 1:1) " * depth + "print(1)",
    ],
    ids=["brackets", "calls", "branches", "loops"],
)
def test_the_limit_on_nesting(nested):
    assert printed(nested(limits.NESTING - 2)) == ["1"]
    assert "nested more than" in failure(nested(limits.NESTING + 1)).message


def test_the_limit_on_size():
    assert "the limit for a script" in failure("#" * (limits.SOURCE_BYTES + 1)).message
