"""Runs one named strategy, on operands that lie in blocks of uneven heights and mixed formats."""

import numpy as np
import scipy.sparse as sp

from foretell import catalog
from foretell.backends.blocks.engine import deferred_transposes_among, run_strategy
from foretell.backends.blocks.strategies.strategy import Job, Operation, strategies
from foretell.backends.blocks.strategies.tasks import run_each
from foretell.backends.blocks.strategies.transposes import transposed
from foretell.backends.reference import result_infos
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import KEEP
from foretell.blocked.thunks import Call, compact
from foretell.ops.storage import dense
from foretell.ops.values import describe
from tests.support.operators import RecordingContext


def stored(store, matrix, rng, turned=False, formats=(dense, sp.csr_array)):
    elements = dense(dense(matrix).T if turned else matrix)
    inner = rng.permutation(np.arange(1, len(elements)))[: rng.integers(1, 4)]
    blocks = [formats[rng.integers(len(formats))](x) for x in np.split(elements, np.sort(inner))]
    result = Blocked.of_pieces(store, run_each(store, [Call(compact, x) for x in blocks], KEEP))
    return transposed(result) if turned else result


def with_defaults(opcode, operands):
    return [*operands, *[x.default for x in catalog.operator(opcode).parameters[len(operands) :]]]


def on_blocks(store, opcode, name, operands, cplan=None, **settings):
    infos = list(map(describe, operands))
    results = result_infos(cplan, infos) if cplan else [catalog.operator(opcode).infer(infos)]
    operation = Operation(opcode, infos, results, cplan, deferred_transposes_among(operands))
    (strategy,) = (x for x in strategies(operation) if name in (x.name, None))
    with np.errstate(all="ignore"):
        return run_strategy(strategy, Job(operation, store, RecordingContext(**settings)), operands)


def by_rows(value):
    """Unlike `collected`, this shuffles a transpose."""
    if not isinstance(value, Blocked):
        return value
    with np.errstate(all="ignore"):
        return np.concatenate([dense(x) for x in value.blocks()])
