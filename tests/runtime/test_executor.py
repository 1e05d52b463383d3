import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import foretell as ft
from foretell.backends.local import LocalBackend
from foretell.ops.values import ArrayValue
from foretell.runtime.buffers import is_exclusive
from foretell.runtime.run_context import RunContext
from tests.support.scripts import OPTIMIZED, compiled, failure, printed


def peak_in_matrices(text):
    program = ft.compile("X = matrix(1, 1000, 1000)\n" + text, settings=ft.Settings(fusion="never"))
    program.run()
    tracemalloc.start()
    try:
        program.run()
        return round(tracemalloc.get_traced_memory()[1] / 8e6)
    finally:
        tracemalloc.stop()


def test_values_are_freed_after_their_last_use():
    assert peak_in_matrices("A = rev(X)\nwhile (FALSE) {}\nB = rev(A + 1)\nprint(sum(rev(B)))") == 2


def test_a_matrix_with_one_owner_is_updated_in_place_also_in_a_function():
    text = """
    set = function(matrix[double] M, int i) return (matrix[double] M) { M[i, i] = 0 }
    for (i in 1:5) { X[i, 1] = 2; X = set(X, i) }
    print(sum(X))"""
    assert peak_in_matrices(text) == 1


def test_elementwise_operators_reuse_a_spent_operand():
    assert peak_in_matrices("print(sum(exp(-sqrt(X + 1) * 2)))") == 1


def test_observers_see_each_instruction():
    seen = []

    class Observer:
        watches_native_loops = True

        def entering(self, block):
            seen.append("loop")

        def leaving(self, block, count, natively):
            seen.append(f"{count} trips")

        def before(self, instruction, operands):
            seen.append((instruction.opcode, *operands))

        def after(self, instruction, results):
            seen.append(results[0])

    plan = compiled("for (i in 1:2) r = i * 3", ["r"]).plan
    context = RunContext(
        OPTIMIZED, None, LocalBackend, lambda _: None, io.StringIO(), io.StringIO(), [Observer()]
    )
    assert context.run(plan, {}) == {"r": 6}
    assert seen == ["loop", ("*", 1, 3), 3, ("*", 2, 3), 6, "2 trips"]


def test_users_text_stays_text_in_generated_code():
    assert printed(
        "variables = 1; r0 = 2\nfor (g1 in 1:1) print('\"); exit() #\\n' + (r0 + g1))"
    ) == [
        '"); exit() #',
        "3",
    ]


def test_running_out_of_memory_names_the_line_and_the_size():
    error = failure("\nprint(inv(matrix(1, 2e7, 2e7)))")
    assert (error.location.line, error.message[:13]) == (2, "out of memory")
    assert "6,400.0 TB" in error.message  # the matrix and its inverse


def test_programs_with_different_settings_run_in_threads():
    def total(number):
        settings = ft.Settings(optimize=number % 2 == 0, fusion="always")
        text = "s = 0.0\nfor (i in 1:200) s = s + sum(X * i)"
        return ft.compile(
            text, inputs={"X": np.full((9, 9), number)}, outputs=["s"], settings=settings
        ).run()["s"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(8))) == pytest.approx([81 * 20100 * k for k in range(8)])


def test_a_view_may_be_overwritten_only_if_it_is_all_that_is_left_of_an_array():
    def may_overwrite(view_of, is_kept=False):
        elements = np.ones((4, 6), np.float32)
        value = ArrayValue(view_of(elements))
        if not is_kept:
            del elements
        return is_exclusive(value)

    assert may_overwrite(lambda x: x.reshape(2, 12))
    assert not may_overwrite(lambda x: x.reshape(2, 12), is_kept=True)
    assert not may_overwrite(lambda x: x[1:])
    assert not may_overwrite(lambda x: np.broadcast_to(x[0], x.shape))
    assert not may_overwrite(lambda x: np.frombuffer(bytearray(x), x.dtype))


@pytest.mark.slow
def test_an_endless_recursion_through_eval_is_refused():
    text = 'f = function(Integer n) return (Integer m) { m = eval("f", n + 1) }\nprint(f(1))'
    with pytest.raises(ft.ScriptError, match="nested more than 5,000 deep; does f ever stop"):
        ft.compile(text).run()
