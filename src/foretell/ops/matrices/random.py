"""`rand` and `sample`. Both are pure functions of their seed, which `<seed>` supplies."""

from __future__ import annotations

import os
from typing import Any

from foretell.ir.hops import LITERAL, Hop
from foretell.ir.info import (
    ANY_SCALAR,
    BOOLEAN,
    ELEMENT_BYTES,
    EXACT_INTEGERS,
    INTEGER,
    Info,
    matrix_info,
)
from foretell.ir.sizes import ONE
from foretell.ops.matrices.random_elements import (
    ENTRIES_IN_SEGMENT,
    Purpose,
    RandomElements,
    generator,
)
from foretell.ops.operator import Builder, Effect, Macro, Operator
from foretell.ops.parameters import FLAG, NUMBER, SCALAR, TEXT, WHOLE, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.requirements import (
    requested_shape,
    requested_size,
    require_addressable,
    require_choice,
)
from foretell.ops.storage import created_info, prefers_sparse, stays_sparse
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Library, Pace, Work, no_work
from foretell.support.lazy import np

_FRESH = -1
_STEPS_FOR_A_VALUE = {"uniform": 12, "normal": 20, "poisson": 90}
_STEPS_FOR_A_POSITION = 70
# NumPy shuffles the whole range once a sample takes more than this share of it.
_SHARE_THAT_SHUFFLES = 1 / 50
_SLOTS_FOR_A_DRAW = 2.4
"""The most slots per draw in the hash table that NumPy uses for smaller samples."""


def _seed(seed: int | None) -> int:
    return int.from_bytes(os.urandom(8)) >> 1 if seed is None or seed == _FRESH else seed


SEED = Operator(
    name="<seed>",
    internal=True,
    parameters=(Parameter("seed", WHOLE, None),),
    rule=lambda seed: INTEGER if seed.value in (None, _FRESH) else seed,
    kernel=_seed,
    shortcut=lambda seed: _seed(seed) if type(seed) is int else None,
    cost=no_work,
    effect=Effect.OBSERVES,
    shown_as=("u(seed)", "seed"),
)


def _seeded(build: Builder, seed: Hop) -> Hop:
    fixed = seed.op == LITERAL and type(seed.payload) is int and seed.payload != _FRESH
    return seed if fixed else build(SEED.name, seed)


# rand


def _distribution_name(pdf: str) -> str:
    """SystemDS's CB_ asks for a counter-based generator, which ours always is."""
    return pdf.lower().removeprefix("cb_")


def _rand_rule(
    rows: Info, cols: Info, _min: Info, _max: Info, sparsity: Info, pdf: Info, _: Info, mean: Info
) -> Info:
    shape = requested_shape("rand", rows, cols)
    require_choice("rand", "pdf", pdf, 5, _STEPS_FOR_A_VALUE)
    if sparsity.value is not None and not 0 <= sparsity.value <= 1:
        raise OperandError("rand needs a sparsity between 0 and 1, but got {4}")
    if pdf.value == "poisson" and not (mean.value is None or 0 < mean.value <= EXACT_INTEGERS):
        raise OperandError("rand needs a lambda above 0 and at most 2^53, but got {7}")
    return created_info(*shape, nnz=0 if sparsity.value == 0 else None, density=sparsity.value)


def _rand_block(block: range, rows: int, _: int, cols: int, *options: Any) -> Matrix:
    elements = RandomElements(*options)
    if prefers_sparse(rows, cols, rows * cols * elements.sparsity):
        return elements.sparse(block, cols)
    return elements.dense(block, cols)


def _rand(rows: int, cols: int, *options: Any) -> Matrix:
    return _rand_block(range(rows), rows, rows, cols, *options)


def _rand_fills_dense(*operands: Info) -> bool:
    sparsity = operands[4].value
    return sparsity is not None and not stays_sparse(sparsity)


def _rand_cost(result: Info, *operands: Info) -> Work:
    steps = _STEPS_FOR_A_VALUE.get(operands[5].value, _STEPS_FOR_A_VALUE["normal"])
    entries = result.elements * result.density
    if result.density == 1:
        return Work(steps * entries, result.bytes, pace=Pace.RANDOM, loads=(Library.RANDOM,))
    scratch = 12 * ELEMENT_BYTES * min(entries, ENTRIES_IN_SEGMENT)
    flops = (steps + _STEPS_FOR_A_POSITION) * entries
    # Zeros that are drawn are then dropped from a copy.
    copy = result.bytes * (result.sparse and operands[5].value in ("poisson", None))
    return Work(flops, result.bytes, scratch, loads=(Library.RANDOM,), rare_scratch=copy)


RAND = Operator(
    name="rand",
    parameters=(
        Parameter("rows", WHOLE, 1),
        Parameter("cols", WHOLE, 1),
        Parameter("min", NUMBER, 0.0),
        Parameter("max", NUMBER, 1.0),
        Parameter("sparsity", NUMBER, 1.0),
        Parameter("pdf", TEXT._replace(convert=_distribution_name), "uniform"),
        Parameter("seed", WHOLE, _FRESH),
        Parameter("lambda", NUMBER, 1.0),
    ),
    rule=_rand_rule,
    kernel=_rand,
    cost=_rand_cost,
    fills_dense=_rand_fills_dense,
    sized_by=lambda *_: (0, 1, 4),  # the sparsity sets the format
    partition=lambda *operands: Partition((False,) * len(operands), block_kernel=_rand_block),
    shown_as=("dg(rand)", "rand"),
)


def _expand_rand(build: Builder, *operands: Hop) -> Hop:
    *leading, seed, mean = operands
    return build(RAND.name, *leading, _seeded(build, seed), mean)


RAND_CALL = Macro(
    name="rand", aliases=("Rand", "RAND"), parameters=RAND.parameters, expand=_expand_rand
)


# sample


def _sample_rule(population: Info, size: Info, replace: Info, _: Info) -> Info:
    rows = requested_size("sample", "size", size)
    require_addressable("sample", rows, ONE)
    if population.value is not None:
        if not min(rows.low, 1) <= population.value <= EXACT_INTEGERS:
            raise OperandError("sample needs a range from 1 to 2^53, but got {0}")
        if replace.value is False and rows.low > population.value:
            raise OperandError(
                f"sample cannot draw {rows} different numbers from 1 to {population.value:,}; "
                "pass TRUE as the third argument to draw with replacement"
            )
    return matrix_info(rows, 1, nnz=rows)


def _sample(population: int, size: int, replace: bool, seed: int) -> Dense:
    drawn = generator(seed, Purpose.SAMPLE).choice(population, (size, 1), replace)
    return np.add(drawn, 1.0, dtype=np.float64)


def _sample_cost(result: Info, population: Info, _size: Info, replace: Info, _seed: Info) -> Work:
    held: float = result.elements
    if not replace.value:
        largest_shuffled = result.elements / _SHARE_THAT_SHUFFLES
        shuffled = population.value or largest_shuffled
        held += shuffled if shuffled <= largest_shuffled else _SLOTS_FOR_A_DRAW * result.elements
    size = held * ELEMENT_BYTES
    return Work(20 * result.elements, size, size, Pace.IRREGULAR, loads=(Library.RANDOM,))


SAMPLE = Operator(
    name="sample",
    parameters=(
        Parameter("range", WHOLE),
        Parameter("size", WHOLE),
        Parameter("replace", FLAG, False),
        Parameter("seed", WHOLE, _FRESH),
    ),
    rule=_sample_rule,
    kernel=_sample,
    cost=_sample_cost,
    fills_dense=True,
    shown_as=("dg(sample)", "sample"),
)

# The third of three arguments says whether to replace if it is a boolean, and else is the seed.
_REPLACE_OR_SEED = Parameter("replace_or_seed", SCALAR, None)

AS_REPLACE = Operator(
    name="<sample replace>",
    internal=True,
    parameters=(_REPLACE_OR_SEED,),
    rule=lambda _: BOOLEAN,
    kernel=lambda option: option is True,
    cost=no_work,
    shown_as=("u(samplereplace)", "samplereplace"),
)
AS_SEED = Operator(
    name="<sample seed>",
    internal=True,
    parameters=(_REPLACE_OR_SEED,),
    rule=lambda _: ANY_SCALAR,
    kernel=lambda option: _FRESH if type(option) is bool else option,
    cost=no_work,
    shown_as=("u(sampleseed)", "sampleseed"),
)


def _expand_sample(
    build: Builder, population: Hop, size: Hop, replace: Hop, seed: Hop, either: Hop
) -> Hop:
    if either.op != LITERAL:
        replace, seed = build(AS_REPLACE.name, either), build(AS_SEED.name, either)
    elif type(either.payload) is bool:
        replace = either
    elif either.payload is not None:
        seed = either
    return build(SAMPLE.name, population, size, replace, _seeded(build, seed))


SAMPLE_CALL = Macro(
    name="sample",
    parameters=(*SAMPLE.parameters, _REPLACE_OR_SEED),
    forms={3: ("range", "size", _REPLACE_OR_SEED.name)},
    expand=_expand_sample,
)
