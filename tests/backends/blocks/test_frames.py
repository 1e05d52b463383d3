"""Operators on frames leave their results in blocks, on both stores."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from foretell import catalog
from foretell.backends.blocks.engine import run_strategy
from foretell.backends.blocks.strategies.strategy import Job, Operation, strategies
from foretell.blocked.matrix import Blocked
from foretell.ops.frame_columns import text_row
from foretell.ops.values import ListValue, describe, is_frame, is_sparse
from tests.backends.blocks.running import on_blocks, with_defaults
from tests.support.operators import RecordingContext, assert_same

FRAME = pa.table({"n": [1, 2, None, 4, 1, 0, 7], "s": ["1", "22", None, "0", "5", "", "7"]})
SPEC = "{dummycode: [s]}"
ENCODED, META = catalog.operator("transformencode").kernel(FRAME, SPEC, None)
CASES = [
    ("<index>", FRAME, 2, 6, None, None),
    ("<index>", FRAME, 2, 6, "s", None),
    ("cbind", FRAME, FRAME.select([1]).rename_columns(["t"])),
    ("rbind", FRAME, FRAME.slice(0, 0), FRAME.select([1, 0])),
    ("rev", FRAME),
    ("==", FRAME, "1"),
    ("<", FRAME, FRAME.select([1, 0])),
    ("is.nan", FRAME),
    ("replace", FRAME, 7, 0.5),
    ("removeEmpty", FRAME, "rows"),
    ("removeEmpty", FRAME, "rows", np.arange(7.0)[:, None] % 2),
    ("removeEmpty", FRAME.append_column("z", [[0] * 7]), "cols"),
    ("as.matrix", FRAME),
    ("as.frame", np.eye(7), ListValue(tuple("abcdefg"))),
    ("setNames", FRAME, text_row("ab")),
    ("applySchema", FRAME, text_row(["FP32", "INT32"])),
    ("dropInvalidType", FRAME, text_row(["INT64", "BOOLEAN"])),
    ("dropInvalidLength", FRAME, np.ones((1, 2))),
    ("freplicate", FRAME, FRAME.slice(0, 1)),
    ("map", FRAME, "x -> x + x"),
    ("transformapply", FRAME, SPEC, META),
    ("transformdecode", ENCODED, SPEC, META),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=[x[0] for x in CASES])
def test_the_result_stays_in_blocks(case, make_store):
    store, (opcode, *operands) = make_store(block_rows=2), case
    operands = with_defaults(opcode, operands)
    expected = catalog.operator(opcode).bind(RecordingContext())(*operands)
    (result,) = on_blocks(store, opcode, "", [Blocked.of(store, operands[0]).kept(), *operands[1:]])
    assert isinstance(result, Blocked)
    if is_frame(expected):
        assert result.collected().schema == expected.schema
        assert repr(result.collected().to_pydict()) == repr(expected.to_pydict())
    else:
        assert_same(result.collected(), expected, 0)


def test_each_block_of_a_wide_encoding_is_sparse(make_store):
    store, frame = make_store(block_rows=100), pa.table({"s": [f"s{x % 500}" for x in range(900)]})
    operands = [Blocked.of(store, frame).kept(), SPEC, None]
    infos, encode = list(map(describe, operands)), catalog.operator("transformencode")
    operation = Operation(encode.name, infos, encode.expected(*infos).items)
    (strategy,) = strategies(operation)
    matrix, meta = run_strategy(strategy, Job(operation, store, RecordingContext()), operands)
    assert [is_sparse(x) for x in matrix.blocks()] == [True] * 9
    assert_same((matrix.collected(), meta), encode.kernel(frame, SPEC, None), 0)


def test_sizes_follow_the_text_of_what_is_selected(make_store):
    store = make_store(block_rows=50)
    frame = pa.table({"short": ["a"] * 200, "long": ["b"] * 150 + ["c" * 1000] * 50})
    stored = Blocked.of(store, frame).kept()
    for ranges in ((151, 200, None, None), (None, None, 2, None), (None, None, 1, None)):
        (part,) = on_blocks(store, "<index>", "", [stored, *ranges])
        assert part.info.bytes == pytest.approx(part.collected().nbytes, rel=0.1)


def test_fetched_rows_leave_the_rest_of_their_block_behind(make_store):
    stored = Blocked.of(make_store(), pa.table({"s": ["x" * 100] * 5000})).kept()
    assert len(pickle.dumps(stored.first_row)) < 2000
