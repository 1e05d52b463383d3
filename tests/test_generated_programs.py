"""Optimized plans against the reference path, on generated programs."""

from random import Random

import numpy as np
import pytest

import foretell as ft
from foretell.backends.blocks.dask import store as bundles
from foretell.backends.cpu import jit
from foretell.runtime import parfor_plan
from tests.support.changing_programs import VARIABLES, ChangingProgram
from tests.support.gpus import needs_gpu
from tests.support.operators import as_dense
from tests.support.programs import ProgramMaker
from tests.support.seeds import one_of, seeds

_PLANS_ON_BLOCKS = [
    {"fusion": "always"},
    {"fusion": "never"},
    {"optimize": False},
    {"verify": False},
]


def kind_of(seed):
    return {"special_values": bool(seed & 1), "sparse": bool(seed & 2)}


def results(text, inputs, outputs, **settings):
    return ft.compile(text, inputs=inputs, outputs=outputs, **{"verify": True, **settings}).run()


def as_dense_inputs(inputs):
    return {name: np.copy(as_dense(x)) if np.ndim(x) else x for name, x in inputs.items()}


def plans_in_memory(seed):
    # Verification watches each instruction, and so keeps loops from running natively.
    verify = one_of([True, False, False], seed)
    plans = [{"fusion": "always", "threads": one_of([1, 2], seed), "verify": verify}]
    return [*plans, {"fusion": "never"}, *[{"optimize": False}] * kind_of(seed)["sparse"]]


def streamed_plan(seed):
    rows = one_of(range(1, 6), seed)
    return {"execution": "streamed", "block_rows": rows, **one_of(_PLANS_ON_BLOCKS, seed)}


def assert_plans_agree(seed, plans):
    maker = ProgramMaker(Random(seed), **kind_of(seed))
    text, math = maker.program(), {"strict_math": maker.special_values}
    expected = results(text, as_dense_inputs(maker.inputs), maker.outputs, optimize=False, **math)
    for plan in plans:
        actual = results(text, maker.inputs, maker.outputs, **plan, **math)
        for name, bound in maker.outputs.items():
            np.testing.assert_allclose(
                as_dense(actual[name]),
                expected[name],
                rtol=1e-9,
                atol=1e-12 * max(bound, 1),
                strict=True,
                err_msg=f"{name} with {plan} in\n{text}",
            )


@pytest.fixture
def _any_vector_width(seed, monkeypatch):
    monkeypatch.setattr(jit, "vector_width", lambda: one_of([2, 4, 8], seed))


@pytest.mark.usefixtures("_any_vector_width")
@pytest.mark.parametrize("seed", seeds(400))
@pytest.mark.slow
def test_every_plan_agrees_with_the_dense_reference(seed):
    streamed = [streamed_plan(seed)] * (seed // 4 % 10 < 3)
    assert_plans_agree(seed, plans_in_memory(seed) + streamed)


@pytest.mark.slow
@pytest.mark.usefixtures("_any_vector_width")
@pytest.mark.parametrize("seed", seeds(24))
def test_plans_agree_where_variables_change_their_sizes_and_share_elements(
    seed, monkeypatch, capsys
):
    for limit in ("_SHORTEST_LINE_SECONDS", "_SHORTEST_LOOP_SECONDS", "_SMALLEST_UNSIZED_BYTES"):
        monkeypatch.setattr(parfor_plan, limit, 0)
    program = ChangingProgram(seed, **kind_of(seed))
    strict_math = kind_of(seed)["special_values"] and "%*%" in program.text
    untouched = as_dense_inputs(program.inputs)

    def outcome(inputs, **plan):
        values = results(program.text, inputs, VARIABLES, strict_math=strict_math, **plan)
        return as_dense_inputs(values) | {"printed": capsys.readouterr().out}

    expected = outcome(as_dense_inputs(program.inputs), optimize=False, threads=1)
    for plan in plans_in_memory(seed):
        message = f"{plan} in\n{program.text}"
        actual = outcome(program.inputs, **plan)
        for name, value in expected.items():
            np.testing.assert_array_equal(actual[name], value, f"{name}: {message}", strict=True)
        np.testing.assert_equal(as_dense_inputs(program.inputs), untouched, message)


@pytest.mark.parametrize("seed", seeds(16))
def test_distributed_plans_agree(cluster, seed, monkeypatch):
    if one_of([True, False], seed):  # as if the blocks were large, so that they go by worker
        monkeypatch.setattr(bundles, "LIGHT_BYTES", 0)
    plan = {"execution": "distributed", "cluster": cluster, "block_rows": one_of(range(3, 8), seed)}
    assert_plans_agree(seed, [plan | one_of(_PLANS_ON_BLOCKS, seed)])


@needs_gpu
def test_plans_on_a_gpu_agree():
    for seed in seeds(400):
        plan = {"gpu": "force", **one_of(_PLANS_ON_BLOCKS, seed)}
        if seed % 3 == 0:  # so that some steps run on the CPU, and matrices go to and fro
            plan["gpu_memory"] = 512 * one_of(range(1, 8), seed)
        assert_plans_agree(seed, [plan])
