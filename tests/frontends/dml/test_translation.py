import pytest

import foretell as ft
from foretell.frontends.dml.libraries import JAR_PREFIX, SystemdsLibrary
from foretell.frontends.dml.sources import text_source
from tests.support.scripts import failure, printed, printed_with


def test_an_error_shows_the_line_the_users_names_and_the_calls():
    text = """inner = function(matrix[double] A, matrix[double] B) return (matrix[double] C) {
  C = 1 + A %*% B
}
outer = function(matrix[double] M) return (matrix[double] R) { R = inner(M, M) }
print(outer(matrix(1, 2, 3)))"""
    assert str(failure(text)).splitlines() == [
        "<script>:2:13: error: cannot multiply A (2 x 3 matrix) by B (2 x 3 matrix): "
        "the first needs as many columns as the second has rows",
        "    C = 1 + A %*% B",
        "            ~~^~~~~",
        "  in inner(), called from <script>:4:68",
        "  in outer(), called from <script>:5:7",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("total = 1\nprint(totl)", "totl is not defined; did you mean total?"),
        ("print(rowsums(seq(1, 2)))", "did you mean rowSums?"),
        ("X = rand(rows=1, cols=1, sed=1)", "did you mean seed?"),
        ("f = function(int count) {}\nf(cont=1)", "did you mean count?"),
        ("f = function(int a) {}\nf(1, a=2)", "given a twice"),
        ("f = function(int a) {}\nf(1, 2)", "at most 1 argument,"),
        ("f = function(int a, int b) {}\nf(b=1)", "needs a value for a"),
        ("f = function() {}\nx = f()\nprint(x)", "f returns nothing"),
        ("f = function() {}\nx = 1\nx = f()", "f returns nothing"),
        ("f = function() return (int r) { R = 1 }", "r is never assigned; did you mean R?"),
        ("f = function(matrix[double] X) {}\nf(1)", "X of f is declared as matrix"),
        ("x = 1\nf = function() { print(x) }", "x is not defined"),
        ("X = matrix(0, ncol=3, nrow=2)", "did you mean cols?"),
        ("X = read()", "read(iofilename, ...) needs a value"),
        ("x = c(1, 2)", "write a vector as matrix("),
        ("while (TRUE) { break }", "DML has no break statement"),
        ("x = 1\nx -= 1", "only += updates"),
        ("x = 2 ** 3", "written with ^"),
        ("// note", "a comment starts with #"),
        ("L = list(a=1)\nprint(L$a)", 'L["a"]'),
        ("parfor (i in 1:2, chek=0) {}", "did you mean check?"),
        ("print($n)", "pass it as n=VALUE"),
        ("parfor (i in 1:2) {}\nprint(i)", "i is not defined"),
        ("if (time() == 0) x = 1\nprint(x)", "x has no value here"),
        ("print(lib::f())", "no file is sourced as lib"),
        ("x = paramserv(model=list(), upd='f')", "paramserv is not supported"),
        ("if (seq(1, 2) > 1) print(1)", "a condition must be a scalar"),
    ],
)
def test_errors_name_the_cause(text, words):
    assert words in failure(text).message


def test_an_error_in_a_branch_that_does_not_run_is_none():
    text = "X = matrix(1, 2, 3)\nif (sum(X) < 0) { print(X %*% X); x = paramserv() }\nprint('fine')"
    assert printed(text) == ["fine"]


def test_a_certain_error_comes_before_any_output(capsys):
    with pytest.raises(ft.ScriptError, match="no row 3"):
        ft.compile("print('start')\nX = matrix(1, 2, 2)\nprint(X[3, ])")
    assert capsys.readouterr().out == ""


def test_the_scripts_own_check_speaks_first():
    text = "X = matrix(1, 2, 3)\nif (nrow(X) != ncol(X)) stop('not square')\nprint(X %*% X)"
    assert failure(text).message == "not square"


def test_calls_run_left_to_right_wherever_they_stand():
    text = """
    say = function(int n) return (int r) { print("say " + n); r = n }
    i = 0
    while (i < say(1)) i = i + 1
    for (k in say(2):say(2)) print(as.scalar(seq(1, 9)[say(3), ]) + say(4))"""
    assert printed(text) == ["say 1", "say 1", "say 2", "say 2", "say 3", "say 4", "7.0"]


def test_defaults_may_use_other_parameters_and_functions():
    text = """
    two = function() return (int n) { n = 2 }
    f = function(matrix[double] X, double k = ncol(X) * two(), string s = "k=") return (string r) {
      r = s + k
    }
    X = matrix(0, 1, 1)
    print(f(matrix(0, 1, 3)))
    print(f(X, s=""))"""
    assert printed(text) == ["k=6.0", "2.0"]


def test_declared_types_convert_arguments_and_results():
    text = """
    f = function(int a, double b, string c, boolean d) return (double r) {
      print(a + " " + b + " " + c + " " + d)
      for (i in 1:2) r = a
    }
    print(f(2.9, 1, 3, 1))"""
    assert printed(text) == ["2 1.0 3 TRUE", "2.0"]


def test_values_are_never_shared():
    text = """
    spoil = function(matrix[double] X) return (matrix[double] X) { X[1, 1] = 9 }
    A = matrix(1, 4, 1) + 0
    rows = A[1:3, ]
    L = list(A)
    B = spoil(A)
    for (i in 1:4) { old = A; A[i, 1] = 0 }
    print(sum(rows) + " " + sum(as.matrix(L[1])) + " " + sum(B) + " " + sum(old) + " " + sum(A))"""
    assert printed(text) == ["3.0 4.0 12.0 1.0 0.0"]


def test_recursion_and_its_limit():
    text = "f = function(int n) return (int r) { r = 0; if (n != 0) r = f(n - 1) + 1 }\n"
    assert printed(text + "print(f(4900))") == ["4900"]
    error = failure(text + "print(f(-1))")
    assert "does f ever stop?" in error.message
    assert len(str(error).splitlines()) < 20


def test_a_counter_keeps_its_last_value():
    text = """
    for (i in 1:2) { for (i in 3:4) {}; print(i) }
    for (k in seq(1, 6, 2)) {}
    f = function(int n) return (int r) { for (j in 1:n) {}; r = j }
    print(i + " " + k + " " + f(7))"""
    assert printed(text) == ["4", "4", "4 5 7"]
    assert "no value" in failure("for (i in seq(2, 1, 1)) {}\nprint(i)").message


def test_exists():
    text = """
    for (i in 1:2) { print(exists(x)); x = 1 }
    if (time() == 0) y = 1
    print(exists("y") + " " + exists("x") + " " + exists("never"))"""
    assert printed(text) == ["FALSE", "TRUE", "FALSE TRUE FALSE"]


@pytest.mark.parametrize(("source", "count"), [("mine.dml", 2), (JAR_PREFIX + "theirs.dml", 1)])
def test_only_in_the_jar_is_a_comparison_equal_to_zero_its_opposite(source, count, monkeypatch):
    text = "count = function(Matrix[Double] X) return (Double n) { n = sum((X < 1) == 0) }"
    monkeypatch.setattr(SystemdsLibrary, "names", lambda _: ["count"])
    monkeypatch.setattr(SystemdsLibrary, "function_file", lambda *_: text_source(source, text))
    lines = printed("X = matrix('NaN 2 0', 1, 3)\nprint(count(X) + ' ' + sum((X < 1) == 0))")
    assert lines == [f"{count}.0 2.0"]


def test_labels_that_only_restate_the_position_are_ignored():
    assert printed("print(sum(data=seq(1, 3)))") == ["6.0"]


def test_arguments():
    assert printed("print($1 + $2)", args=[1, "x"]) == ["1x"]
    assert printed("print(!$on)\nprint(ifdef($n, 1 / 0))", args={"on": True, "n": 2}) == [
        "FALSE",
        "2",
    ]


def test_eval():
    text = """
    f = function(double a, double b = 10) return (double r) { r = a - b }
    print(as.scalar(eval("f", 1, 2)) + " " + as.scalar(eval("f", list(b=1, a=3))))
    print(as.scalar(evalList("f", 4)) + " " + as.scalar(eval("sum", seq(1, 3))))"""
    assert printed(text) == ["-1.0 2.0", "-6.0 6.0"]
    error = failure("\nx = eval('summ', 1)")
    assert (error.location.line, "did you mean sum?" in error.message) == (2, True)


def test_eval_fits_the_call_to_the_function():
    text = """
    count = function(list[unknown] L) return (int n) { n = length(L) }
    two = function(matrix[double] X, int k) return (double s, int n, int unset) {
      s = sum(X); n = k
      if (k < 0) unset = 1
    }
    none = function() { print("none") }
    print(as.scalar(eval("count", list(5, 6, 7))))
    both = evalList(".defaultNS::two", 2, as.matrix(3))
    print(as.scalar(both["s"]) + " " + as.scalar(both["n"]))
    nothing = eval("none")"""
    assert printed(text) == ["3.0", "2.0 3", "none"]


@pytest.mark.parametrize(
    "text",
    [
        "f = function() { print(1) }\nnothing = f()",
        "f = function() return (int r) { r = 1 }\n[a, unused] = f()\nprint(a)",
        "for (i in 1:2) x = i\nif (x > time()) print(i)\nprint(1)",
        "L = list(a=0, b=0)\nL[1] = list(c=1)\nprint(as.scalar(L['c']))",
        "nothing = eval('print', 1)",
        "print(countDistinct(replace(target=seq(1, 2) / 0, pattern='Infinity', replacement='1')))",
        "L = list(2.5, 'a')\nfor (i in 1:2) L[i] = i\nL[2] = seq(1, 2)\nprint(as.scalar(L[1]))",
        "print(max(0, nrow(seq(1, 1));))",
        "print(nrow(seq(1, 2, by=5)))",
        "print(nrow(RAND(rows='1', pdf='CB_normal')))",
        "X = matrix(1, 2, 2)\nprint(as.integer(sum(outer(X, t(X), '+')) / 8))",
        "write(1, $1, value_type='int', header='FALSE')\nprint(read($1))",
    ],
)
def test_loose_forms_that_systemds_accepts(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert printed(text, args=[7]) == ["1"]


def test_sourced_files_keep_their_own_names(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/a.dml").write_text(
        'source("lib/b.dml") as b\nprint("top level")\n'
        'name = function() return (string s) { s = "a" + b::name() }'
    )
    (tmp_path / "lib/b.dml").write_text(
        'source("a.dml") as a\nname = function() return (string s) { s = "b" }'
    )
    monkeypatch.chdir(tmp_path)
    assert printed('setwd("lib")\nsource("a.dml") as x\nprint(x::name())') == ["ab"]
    assert "did you mean x::name?" in failure('source("lib/a.dml") as x\nprint(name())').message
    assert "cannot find c.dml" in failure('source("c.dml") as x').message


def test_an_error_inside_a_library_leads_with_the_users_line():
    first, _, _, inside, *_ = str(failure("\nB = lm(X=matrix(1, 3, 2), y=seq(1, 4))")).splitlines()
    assert first.startswith("<script>:2:5: error: ")
    assert inside.startswith("  at ")


def test_a_library_folder_comes_before_our_own_library(tmp_path):
    (tmp_path / "dist.dml").write_text("m_dist = function() return (int r) { r = 7 }")
    assert printed_with(ft.Settings(library=str(tmp_path)), "print(dist())") == ["7"]


def test_eval_in_a_library_finds_the_scripts_functions(tmp_path):
    (tmp_path / "apply.dml").write_text(
        "m_apply = function(string name) return (double r) { r = as.scalar(eval(name)) }"
    )
    text = "mine = function() return (int r) { r = 7 }\nprint(apply('mine'))"
    assert printed_with(ft.Settings(library=str(tmp_path)), text) == ["7.0"]


def test_systemds_library_gets_named_lists_in_its_own_order():
    if SystemdsLibrary().jar is None:
        pytest.skip("needs the systemds extra")
    text = """
    X = matrix(seq(1, 40)^2 %% 7, 20, 2)
    [W, best] = hyperband(X, X[, 1], X, X[, 1], list("reg"), matrix("0 1", 1, 2), 3, 3, FALSE)
    print(nrow(W))"""
    assert printed(text) == ["2"]
