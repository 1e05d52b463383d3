import json

import pytest

from foretell.cli.commands import run_command

HALVING = "e = max(X)\nwhile (e > 0.01) {\n  X = X * 0.5\n  e = max(X)\n}\n"
START = "X = matrix(sign(time()), 20, 20)\nprint('ran')\n"
SCRIPT = START + HALVING + "print(e)\n"
MEASURE = ("--analyze", "--format", "json", "-o", "run.json")


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "node.json").write_text('{"foretell_profile": 1}')

    def command(script, *flags):
        (tmp_path / "s.dml").write_text(script)
        try:
            status = run_command(["explain", "s.dml", "--machine", "node.json", *flags])
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return command


def test_what_was_learned_follows_a_line_that_moved(explain):
    script = SCRIPT + "X = X + 99\n" + HALVING + "print(e)\n"
    explain(script, *MEASURE)
    _, output, errors = explain("# one\n" * 7 + script, "--learn-from", "run.json")
    assert "line 11: the loop runs 7 iterations" in output
    assert "line 18: the loop runs 14 iterations" in output
    assert not errors


def test_nothing_is_learned_for_a_line_that_changed(explain):
    explain(SCRIPT, *MEASURE)
    _, output, errors = explain(SCRIPT.replace("0.01", "1e-300"), "--learn-from", "run.json")
    assert "earlier run" not in output
    assert "run.json: its line 4 is not in s.dml" in errors


@pytest.mark.parametrize("damage", [{"key": "laps"}, {"value": 10**400}, {"repeat": None}])
def test_a_damaged_fact_names_its_file(explain, tmp_path, damage):
    explain(SCRIPT, *MEASURE)
    plan = json.loads((tmp_path / "run.json").read_text())
    plan["actual"]["facts"][0] |= damage
    (tmp_path / "run.json").write_text(json.dumps(plan))
    status, _, errors = explain(SCRIPT, "--learn-from", "run.json")
    assert status == 2
    assert "run.json is not a plan" in errors


def test_a_comma_only_parts_thousands(explain):
    assert "1,500 iterations" in explain(SCRIPT, "--assume", "4:trips=1,500")[1]
    assert explain(SCRIPT, "--assume", "4:trips=1,5")[0] == 2


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--max-seconds", "1e3"], 0),
        (["--max-seconds", ".5d"], 0),
        (["--max-seconds", "1ms"], 1),
        (["--max-memory", ".5GB"], 0),
        (["--memory", "9" * 400], 2),
    ],
)
def test_times_and_sizes(explain, flags, status):
    assert explain("print(1)", *flags)[0] == status


def test_each_limit_that_is_broken_is_named(explain):
    errors = explain(START, "--max-seconds", "1ms", "--max-memory", "1kB")[2]
    assert "over --max-seconds" in errors
    assert "over --max-memory" in errors


def test_a_near_miss_says_by_how_much(explain):
    peak = json.loads(explain(START, "--format", "json")[1])["forecast"]["peak_bytes_high"]
    assert explain(START, "--max-memory", str(peak - 1))[2].endswith(", by 1 B\n")


def test_an_unwritable_report_is_found_before_the_run(explain, tmp_path):
    status, _, errors = explain(SCRIPT, "--analyze", "-o", "missing/run.txt")
    assert (status, "ran" in errors) == (1, False)
    explain("print(", *MEASURE)
    assert not (tmp_path / "run.json").exists()


def test_a_run_that_fails_is_reported_as_far_as_it_went(explain):
    status, output, errors = explain(SCRIPT + "stop('no')", "--analyze")
    assert (status, "measured until it failed at line 9: " in output) == (1, True)
    assert errors.endswith("s.dml:9:1: error: no\n  stop('no')\n  ^~~~~~~~~~\n")


def test_a_failed_run_teaches_what_it_finished_with_a_warning(explain):
    explain(SCRIPT + "stop('no')", *MEASURE)
    status, output, errors = explain(SCRIPT, "--learn-from", "run.json")
    assert (status, "line 4: the loop runs 7 iterations" in output) == (0, True)
    assert "run.json: that run failed" in errors


def test_an_unknown_flag_points_to_the_help_of_its_command(explain):
    assert "see foretell explain --help" in explain(SCRIPT, "--quux")[2]


def test_the_lines_of_an_open_loop_are_not_folded(explain):
    dear = "".join(f"print(sum(cumsum(rand(rows=5000, cols={n}))))\n" for n in range(500, 508))
    assert any("X = X * 0.5" in x and "/iter" in x for x in explain(dear + SCRIPT)[1].splitlines())


def test_a_loop_too_short_to_compile_is_not_said_to_be_compiled(explain):
    assert "only if the loop runs longer" in explain(SCRIPT, "--assume", "4:trips=3")[1]
    assert "only if the loop runs longer" not in explain(SCRIPT, "--assume", "4:trips=1e8")[1]


def test_a_diff_tells_one_iteration_from_a_total(explain):
    explain(SCRIPT, "--format", "json", "-o", "old.json")
    assert "/iter → " in explain(SCRIPT, "--assume", "4:trips=1e6", "--diff", "old.json")[1]


def test_a_long_diff_counts_the_lines_it_leaves_out(explain):
    explain("", "--format", "json", "-o", "old.json")
    script = "".join(f"print(rand(rows=500, cols={n}))\n" for n in range(500, 525))
    assert "5 other lines" in explain(script, "--diff", "old.json")[1]
