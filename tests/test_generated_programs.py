"""Optimized plans against the reference path, on generated programs."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import foretell as ft
from foretell.backends.llvm import jit
from tests.support.gpus import needs_gpu
from tests.support.operators import as_dense
from tests.support.programs import ProgramMaker

_PLANS_ON_BLOCKS = [
    {"fusion": "always"},
    {"fusion": "never"},
    {"optimize": False},
    {"verify": False},
]


def results(maker, text, inputs, **changes):
    chosen = ft.Settings(**{"verify": True, "strict_math": maker.special_values, **changes})
    return ft.compile(text, inputs=inputs, outputs=maker.outputs, settings=chosen).run()


def assert_plans_agree(seed, plans, **kind):
    maker = ProgramMaker(Random(seed), **kind)
    text = maker.program()
    note(text)
    dense_inputs = {name: as_dense(value) for name, value in maker.inputs.items()}
    expected = results(maker, text, dense_inputs, optimize=False)
    for plan in plans:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jit, "vector_width", lambda: (2, 4, 8)[seed // 6 % 3])
            actual = results(maker, text, maker.inputs, **plan)
        for name, bound in maker.outputs.items():
            np.testing.assert_allclose(
                as_dense(actual[name]),
                expected[name],
                rtol=1e-9,
                atol=1e-12 * max(bound, 1),
                strict=True,
                err_msg=f"{name} with {plan}",
            )


def each_kind(test):
    test = pytest.mark.parametrize(
        "special_values", [False, True], ids=["finite", "nan-inf-empty"]
    )(test)
    return pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])(test)


def share_of_examples(share):
    return settings(max_examples=int(settings().max_examples * share))


@each_kind
@given(seed=st.integers(0, 2**32))
def test_every_plan_agrees_with_the_dense_reference(sparse, special_values, seed):
    # Verification watches each instruction, and so keeps loops from running natively.
    plans = [
        {"fusion": "always", "threads": 1 + seed % 2, "verify": seed % 3 == 0},
        {"fusion": "never"},
        {"optimize": False},
    ]
    assert_plans_agree(seed, plans, sparse=sparse, special_values=special_values)


@each_kind
@share_of_examples(0.3)
@given(seed=st.integers(0, 2**32))
def test_streamed_plans_agree(sparse, special_values, seed):
    plan = {"execution": "streamed", "block_rows": 1 + seed % 5, **_PLANS_ON_BLOCKS[seed % 4]}
    assert_plans_agree(seed, [plan], sparse=sparse, special_values=special_values)


@each_kind
@share_of_examples(0.04)
@given(seed=st.integers(0, 2**32))
def test_distributed_plans_agree(cluster, sparse, special_values, seed):
    plan = {"execution": "distributed", "cluster": cluster, "block_rows": 3 + seed % 5}
    plans = [plan | _PLANS_ON_BLOCKS[seed % 4]]
    assert_plans_agree(seed, plans, sparse=sparse, special_values=special_values)


@needs_gpu
@each_kind
@given(seed=st.integers(0, 2**32))
def test_plans_on_a_gpu_agree(sparse, special_values, seed):
    plan = {"gpu": "force", **_PLANS_ON_BLOCKS[seed % 4]}
    if seed % 3 == 0:  # so that some steps run on the CPU, and matrices go to and fro
        plan["gpu_memory"] = 512 * (1 + seed % 7)
    assert_plans_agree(seed, [plan], sparse=sparse, special_values=special_values)
