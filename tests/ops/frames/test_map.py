import contextlib

import numpy as np
import pyarrow as pa
import pytest

from foretell.errors import ScriptError
from foretell.ops.frame_columns import text_row
from foretell.ops.frames.java.methods import METHODS
from foretell.ops.frames.java.statics import CONSTANTS, STATICS
from foretell.ops.frames.java.stemmer import stem
from tests.support.damage import damaged_text, search, tokens_in
from tests.support.operators import run

GREETING = "Hello, World 42"
EXPRESSIONS = [
    ("x.length() * 2 + 1", "31"),
    ("x.charAt(0) + 1", "73"),
    ('"" + x.charAt(0) + 1', "H1"),
    ("(char) (x.charAt(0) + 1)", "I"),
    (
        '7 / 2 + " " + -7 % 3 + " " + 7 / 2.0 + " " + 1e10 + " " + 1.0 / 0',
        "3 -1 3.5 1.0E10 Infinity",
    ),
    ("Integer.MAX_VALUE + 1", "-2147483648"),
    ("Integer.MAX_VALUE + 1L", "2147483648"),
    ("(int) 3.9e10", "2147483647"),
    ("(long) -2.7", "-2"),
    ("(byte) 200", "-56"),
    ("0.1f * 3", "0.3"),
    ("(double) 0.1f", "0.10000000149011612"),
    ("(-8 >> 1)", "-4"),
    ("(-8 >>> 28)", "15"),
    ("(1 << 33)", "2"),
    ("(1L << 33)", "8589934592"),
    ("(~5 & 0xff ^ 010)", "242"),
    ('x.indexOf("l")', "2"),
    ("x.lastIndexOf('l')", "10"),
    ('x.indexOf("l", 4)', "10"),
    ('x.lastIndexOf("l", 4)', "3"),
    ('x.replaceAll("(\\\\w+), (\\\\w+)", "$2-$1")', "World-Hello 42"),
    ('x.replaceAll("[^\\\\p{Alnum}]+", "_")', "Hello_World_42"),
    ('x.replaceAll("[a-z&&[^lo]]", "*")', "H*llo, Wo*l* 42"),
    ('x.replaceAll("\\\\p{Lu}", "<$0>")', "<H>ello, <W>orld 42"),
    ('x.replaceAll("l*", "-")', "-H-e--o-,- -W-o-r--d- -4-2-"),
    ('x.replaceAll("[\\\\d-x,]", "")', "Hello World "),
    ("x.replaceFirst(\"(?i)h\", \"J\").replace('l', 'L')", "JeLLo, WorLd 42"),
    ('Arrays.toString(x.split("l"))', "[He, , o, Wor, d 42]"),
    ('x.split("").length', "15"),
    ('x.split("\\\\d").length + " " + x.split("\\\\d", -1).length', "1 3"),
    ('String.join("|", x.split("\\\\s+", 2))', "Hello,|World 42"),
    ('x.matches("H.*\\\\d") && !x.isEmpty() ? x.substring(7).trim() : "no"', "World 42"),
    (
        'x.hashCode() + " " + x.compareTo("Help") + " " + x.toUpperCase().endsWith("42")',
        "1523059090 -4 true",
    ),
    ("Math.round(-2.5)", "-2"),
    ("Math.max(1, 2.0)", "2.0"),
    ("Math.abs(-3)", "3"),
    ("Math.pow(2, 10)", "1024.0"),
    ("Math.floorMod(-7, 3)", "2"),
    ('Integer.parseInt(x.substring(13)) + Double.parseDouble("1.5")', "43.5"),
    ("Character.isUpperCase(x.charAt(0))", "true"),
    ("Character.toUpperCase(x.charAt(1)) + Integer.toBinaryString(5)", "E101"),
    ("new StringBuilder(x).reverse().append(1).toString()", "24 dlroW ,olleH1"),
    ("UtilFunctions.getAsciiAtIdx(x, 2)", "101"),
    ('UtilFunctions.jaccardSim(x, "Hold")', "0.36363636363636365"),
    ('UtilFunctions.getWordErrorRate(x, "Hello, 42")', "0.3333333333333333"),
    ('UtilFunctions.toMillis("2020-02-29 12:30:01")', "1582979401000"),
    ('UtilFunctions.dateFormat("03/04/2021", "EEE d MMMM yy")', "Thu 4 March 21"),
    ('UtilFunctions.addTimeToDate("31-01-2020", 1, "M")', "29-02-2020"),
    ('UtilFunctions.isDateColumn("20200131") + UtilFunctions.isDateColumn(x)', "10"),
]


def mapped(body, text=GREETING):
    return run("map", text_row([text]), f"x -> {body}").column(0)[0].as_py()


@pytest.mark.parametrize(("body", "expected"), EXPRESSIONS)
def test_expressions_follow_java(body, expected):
    assert mapped(body) == expected


def test_a_regex_escape_survives_dml(rows):
    assert rows(r'R = map(F[1, 3], "x -> x.replaceAll(\"\\d\\.\", \"-\")")') == [["1-5"]]


def test_margins(rows):
    swap = "x -> new String[]{x[1], x[0]}"
    assert rows(f'R = map(F[1, 1:2], "{swap}", 1)') == [["8", "fern"]]
    assert rows(f'R = map(F[1:2, 1], "{swap}", margin=2)') == [["moss"], ["fern"]]
    total = "Arrays.stream(UtilFunctions.convertStringToDoubleArray(x)).sum()"
    script = f'R = map(F[1, 2:3], "x -> UtilFunctions.copyAsStringToArray(x, {total})", 1)'
    assert rows(script) == [["20.5", "20.5"]]


def test_pairs(rows):
    assert rows('R = map(F[1:2, 1], "(a, b) -> a + b")') == [["0.0", "fernmoss"], ["0.0", "0.0"]]


def test_missing_elements_stay_missing():
    frame = run("map", pa.table({"a": ["ab", None]}), "x -> x.length()")
    assert frame.column(0).to_pylist() == ["2", None]


def test_stems():
    words = "relational hopping ponies adoption filing generalization agreed sky controlling"
    stems = "relat hop poni adopt file gener agre sky control"
    assert list(map(stem, words.split())) == stems.split()


def test_disguised_values():
    frame = pa.table({"a": ["Ann", "Bo Li", "carl", "9999", "Dee"]})
    cleaned = run("map", frame, "UtilFunctions.syntacticalPatternDiscovery(0.7,NA)")
    assert cleaned.column(0).to_pylist() == ["Ann", "Bo Li", "carl", "NA", "Dee"]


@pytest.mark.parametrize(
    ("mode", "expected"), [("single", [1, 1.5, 2.25, 3.125, 3.125]), ("double", [1, 2, 3, 4, 5])]
)
def test_smoothing(mode, expected):
    call = f"UtilFunctions.exponentialMovingAverageImputation(3;{mode};2;0.5;NaN;NaN)"
    smoothed = run("map", pa.table({"a": [1, 2, 3, 4, None]}), call)
    np.testing.assert_allclose(smoothed.column(0), expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x.lenght()", "did you mean length"),
        ("x.__class__", "the field __class__ is not supported"),
        ("System.exit(1)", "System.exit is not supported"),
        ("y", "y is not a parameter"),
        ("x +", "expected an expression"),
        ('"open', "not closed"),
        ("x.charAt(99)", 'failed on "Hello, World 42": index 99 is outside'),
        ("Integer.parseInt(x)", "not an int"),
        ("x * 2", "does not apply to String and int"),
        ("1 / 0", "division by zero"),
        ('x.split(",")', "an array is not text"),
        ('x.matches("(")', "cannot use the regular expression"),
        ("x.repeat(2000000000)", "a string may have"),
        ("(char) 0xD800", "surrogate"),
        pytest.param("(" * 5000 + "x" + ")" * 5000, "nested more than", id="brackets"),
        pytest.param("-" * 5000 + "1", "nested more than", id="prefixes"),
        pytest.param("x" + ".trim()" * 5000, "chains more than", id="chain"),
    ],
)
def test_errors(body, message):
    with pytest.raises(ScriptError, match=message):
        mapped(body)


def test_damaged_lambdas_give_a_result_or_a_script_error():
    sources = [f"x -> {body}" for body, _ in EXPRESSIONS] + [
        "x -> new String[]{x[1], x[0]}",
        'x -> String.format("%5.2f %s %d", 1.5, x, 3)',
        'x -> Arrays.stream(new double[]{1, 2.5}).sorted().max().orElse(0) + "a".repeat(3)',
        "UtilFunctions.syntacticalPatternDiscovery(0.7,NA)",
    ]
    spares = {x for source in sources for x in tokens_in(source)} | {"null", *"\"'\\#é"}
    spares = sorted(spares.union(METHODS, STATICS, CONSTANTS))
    frame = text_row([GREETING, "-1"])

    def trial(chance):
        source = damaged_text(chance.choice(sources), chance, chance.sample(spares, 20))
        with contextlib.suppress(ScriptError):
            run("map", frame, source, chance.choice([0, 0, 0, 1, 2]))

    search(trial, 500)


@pytest.mark.filterwarnings("error")
def test_any_method_on_any_arguments_gives_a_result_or_a_script_error():
    texts = ["", "é", "%s %d", "yyyy-MM-dd", "2020-02-29", "[a-", "(a)|b*", "$1", "M"]
    values = [
        *[f'"{text}"' for text in texts] * 2,
        *["x", "null", "true", "0", "1", "-1", "40", "'a'", "2147483647", "0.5", "1e308", "-0.0"],
        *["2f", "Long.MIN_VALUE", "Double.NaN"],
        *["(1.0 / 0)", "x.chars()", "new String[]{x, null}", "new double[]{}"],
    ]

    def trial(chance):
        name = chance.choice([*METHODS, *STATICS])
        count = len(chance.choice(list((METHODS | STATICS)[name])))
        operands = [chance.choice(values) for _ in range(count)]
        receiver = f"({operands.pop()})." if name in METHODS else ""
        with contextlib.suppress(ScriptError):
            mapped(f"{receiver}{name}({', '.join(operands)})")

    search(trial, 1000)
