import numpy as np
import pytest

import foretell as ft
from foretell.ir.blocks import For, While
from foretell.ir.info import matrix_info
from foretell.runtime.instructions import instructions_of
from tests.support.scripts import REFERENCE, compiled, printed


def info_of_last_sum(text, **inputs):
    result = compiled(text, settings=REFERENCE, **inputs)
    return [x for x in instructions_of(result.plan) if x.opcode == "sum"][-1].operands[0].info


def test_each_call_keeps_its_own_sizes():
    text = """
    make = function(int n) return (matrix[double] X) { X = matrix(1, n, 2 * n) }
    print(sum(make(3) %*% make(6)))"""
    assert info_of_last_sum(text).shape == (3, 12)


def test_a_loop_keeps_the_sizes_that_do_not_change():
    text = "X = matrix(1, 2, 3)\nfor (i in 1:5) X = rbind(X, X)\nprint(sum(X))"
    info = info_of_last_sum(text)
    assert (info.rows.high, info.cols.exact) == (None, 3)


def test_a_change_reaches_the_head_of_a_loop_through_other_variables():
    text = """
    a = 1; b = 1; c = 1
    for (i in 1:4) { print(nrow(matrix(0, a, 1))); a = b; b = c; c = 2 }"""
    assert printed(text) == ["1", "1", "1", "2"]


def test_branches_and_filters_give_bounds():
    text = "if (time() > 0) X = matrix(1, 2, 3) else X = matrix(1, 7, 3)\n"
    assert info_of_last_sum(text + "print(sum(X))").rows == (2, 7)
    assert (
        info_of_last_sum(text + "print(sum(removeEmpty(target=X, margin='rows')))").rows.high == 7
    )


def test_sparsity_follows_the_operators():
    sparse = matrix_info(10**6, 10**6, nnz=10**7, sparse=True)
    kept = info_of_last_sum("print(sum(sqrt(t(S)) * 2))", S=sparse)
    assert (kept.sparse, kept.nnz.high) == (True, 10**7)
    assert not info_of_last_sum("print(sum(S + 1))", S=sparse).sparse


@pytest.mark.parametrize(
    ("loop", "iterations"),
    [
        ("for (k in 10:1) x = x + 1", (10, False)),
        ("while (i < 5) i = i + 1", (5, False)),
        ("while (x > 0 & 9 >= i) { x = x / 2; i += 3 }", (4, True)),
        ("while (i < 5) { if (x > 0) i = i + 1 }", (None, False)),
        ("while (i < 5 | x > 0) i = i + 1", (None, False)),
    ],
)
def test_iterations(loop, iterations):
    blocks = compiled(f"i = 0\nx = time()\n{loop}").plan.blocks()
    assert [x.iterations[:2] for x in blocks if isinstance(x, For | While)] == [iterations]


def test_nested_loops_settle_without_exponential_work():
    loops = "".join(f"v{k} = 0\nfor (i{k} in 1:1) {{ v{k} = v{k} + 1\n" for k in range(40))
    assert printed(loops + "print(v0 + v39)" + "}" * 40) == ["2"]


def test_the_size_of_a_file_that_the_script_writes_is_not_taken_from_before(tmp_path):
    args = {"f": tmp_path / "x.csv"}
    printed("write(matrix(1, 9, 9), $f, format='csv')", args=args)
    text = """
    rows = function() return (int n) { n = nrow(read($f)) }
    for (i in 1:2) { print(rows()); write(matrix(1, i, 1), $f, format='csv') }"""
    program = ft.compile(text, args=args, outputs=[])
    assert printed(text + "\nwrite(matrix(1, 9, 9), $f, format='csv')", args=args) == ["9", "1"]
    assert program.explain().seconds is None


def test_a_program_notices_that_its_input_file_has_changed(tmp_path):
    args = {"f": tmp_path / "x.csv"}
    write = ft.compile("write(X, $f, format='csv')", args=args, inputs={"X": np.ones((2, 2))})
    write.run()
    count = ft.compile("n = nrow(read($f))", args=args, outputs=["n"])
    assert count.run() == {"n": 2}
    write.run(X=np.ones((5, 2)))
    assert count.run() == {"n": 5}
