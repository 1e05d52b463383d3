"""What makes small steps cheap changes no result, error or look at the budget."""

from itertools import count, product
from threading import Thread

import numpy as np
import pytest

from foretell import catalog
from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.execution.needs import Needs
from foretell.ir.info import ANY_MATRIX, DOUBLE, INTEGER
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.values import ListValue, is_dense
from foretell.runtime.instructions import instructions_of
from foretell.runtime.parfor import Throttle
from foretell.runtime.small_operands import SmallOperands
from tests.support.operators import RecordingContext, assert_same, csr
from tests.support.scripts import compiled, failure


def _operands():
    random = np.random.default_rng(1)
    shapes = [(0, 0), (0, 2), (2, 0), (1, 1), (1, 2), (2, 1), (2, 2), (3, 1)]
    matrices = [random.choice([0, 1, 2, -1.5, np.nan, np.inf], shape) for shape in shapes]
    scalars = [2, 2.5, True, "matrix", "double", "integer"]
    return [*matrices, csr([[0, 1], [0, 0]]), *scalars, ListValue((matrices[3],))]


def _outcome(kernel, operands):
    try:
        result = kernel(*operands)
    except ScriptError as error:
        return error.message
    assert not is_dense(result) or result.flags.c_contiguous
    return tuple(map(_entries, result)) if type(result) is tuple else _entries(result)


def _entries(value):
    return (*map(id, value.items), value.names) if isinstance(value, ListValue) else value


_SIDES = [0, 1, 3, 2.0, -1, True]
_FILLS = [0, -0.0, 2, np.nan, -np.inf, True, "1", np.ones((1, 1))]
_LINES = [
    np.random.default_rng(seed).choice([1, 2, 2.5, 7, odd], shape)
    for seed, odd in enumerate([3, 0.5, -0.0, np.nan, np.inf, -np.inf, 9000])
    for shape in [(6, 1), (1, 6), (3, 4)]
]
_CASES = {
    "rbind": [_operands()] * 2,
    "cbind": [_operands()] * 2,
    "<declared>": [_operands(), ["matrix", "double", "integer", "string", "list"], ["x"]],
    "<matrix>": [_FILLS, _SIDES, _SIDES],
    "matrix": [_FILLS, _SIDES, _SIDES, [True, "yes"], [None]],
    "seq": [*[[0, 1, 3.0, 2.5, -2, 5000, np.nan, np.inf, True, "1"]] * 2, [None, 1, 1.0, 2, "1"]],
    "rowIndexMax": [_operands() + _LINES],
    "rowIndexMin": [_operands() + _LINES],
    "table": [_operands() + _LINES, [1, 2, 1.5], [1.0, 2], [None, 2], [None], [True]],
    "remove": [[ListValue((1, 2.5), ("a", "b")), ListValue(()), 3], [0, 1, 2, 3, 1.5]],
    "<seed>": [[0, 7, -2, 7.5, np.nan, "7"]],
}


@pytest.mark.parametrize("name", _CASES)
def test_a_shortcut_agrees_with_the_reference(name):
    operator = catalog.operator(name)
    quick, reference = (operator.bind(RecordingContext(optimize=x)) for x in (True, False))
    for operands in product(*_CASES[name]):
        assert_same(_outcome(quick, operands), _outcome(reference, operands), 0)


def test_sizes_that_were_accepted_do_not_hide_a_later_error():
    script = """for (i in 1:9) {
      n = 2 + i %% 2 + 3 * (i == 8)
      print(sum(matrix(seq(1, n * 6), 6, min(n, 3))))
    }"""
    assert "cannot arrange the 30 values" in str(failure(script))


def _step(script, opcode, **inputs):
    plan = compiled(script, ["Z"], **inputs).plan
    (step,) = [x for x in instructions_of(plan) if x.opcode == opcode]
    return step


def _needs(script, opcode, **inputs):
    return Needs(_step(script, opcode, **inputs), Machine(threads=2), is_promised=True)


def test_a_large_need_is_seen_after_any_smaller_ones():
    needs = _needs("Z = X %*% Y", "%*%", X=ANY_MATRIX, Y=ANY_MATRIX)
    for side in range(1, 1500, 7):
        need = needs([np.ones((side, 1)), np.ones((1, side))])
        assert need.wanted >= side * side * 8 or side * side * 8 < NOTABLE_BYTES


def test_small_operands_cover_only_dense_ones_of_like_sizes():
    small = SmallOperands(_step("Z = X %*% Y", "%*%", X=ANY_MATRIX, Y=ANY_MATRIX))
    assert not small.covers({"x": np.ones((1, 1)), "y": np.ones((1, 1))})
    small.note(["x", "y"], [np.ones((10, 3)), np.ones((3, 1))])
    assert small.covers({"x": np.ones((19, 2)), "y": np.ones((2, 1))})
    assert not small.covers({"x": np.ones((20, 2)), "y": np.ones((2, 1))})
    assert not small.covers({"x": np.ones((2, 2)), "y": np.ones((2, 2))})
    assert not small.covers({"x": csr([[0, 1]]), "y": np.ones((2, 1))})


def test_small_operands_cover_no_number_that_sets_a_size():
    small = SmallOperands(_step("Z = seq(1, n)", "seq", n=INTEGER))
    small.note(["first", "n", "step"], [1, 2, None])
    assert not small.covers({"first": 1, "n": 10**9, "step": None})


def test_a_small_need_for_zeros_does_not_hide_that_of_other_numbers():
    needs = _needs("Z = matrix(x, n, n)", "matrix", x=DOUBLE, n=INTEGER)
    needs([0.0, 8000, 8000, True, None])
    assert needs([2.0, 8000, 8000, True, None]).wanted >= 8000 * 8000 * 8


def test_a_tiny_step_makes_a_large_sequence():
    needs = _needs("Z = seq(0, 1, step)", "seq", step=DOUBLE)
    assert needs([0, 1, 0.1]).wanted < NOTABLE_BYTES
    assert needs([0, 1, 1e-7]).wanted >= 8e7


def test_a_worker_pauses_while_steps_are_short_and_goes_on_at_the_end(monkeypatch):
    monkeypatch.setattr("foretell.runtime.parfor.process_time", count().__next__)
    throttle = Throttle(2, count(step=10**6).__next__)
    second = Thread(target=throttle.wait, args=(1,))
    second.start()
    throttle.wait(0)
    second.join(0.05)
    assert second.is_alive()
    throttle.end()
    second.join()
