import numpy as np
import pyarrow as pa
import pytest

from foretell.errors import ScriptError
from foretell.ops.frames.java_hash import hash_codes
from foretell.ops.values import is_sparse
from tests.support.operators import assert_same, csr, matrix, run

NAN = np.nan
FRAME = pa.table(
    {
        "colour": ["red", "blue", "red", None, "green", ""],
        "size": ["1", None, "3", "4", "9", "3"],
        "weight": [10.0, 20.0, NAN, 60.0, 30.0, 0.0],
    }
)
WIDE = "{dummycode: [colour, size], bin: [{name: size, method: equi-width, numbins: 2}]}"


def encode(frame, spec, **named):
    encoded, meta = run("transformencode", frame, spec, **named)
    assert_same(run("transformapply", frame, spec, meta, **named), encoded)
    return encoded, meta


def one_column(values, steps, column_type=None):
    encoded, meta = encode(
        pa.table({"x": pa.array(values, column_type)}), f"{{ids: true, {steps}}}"
    )
    return encoded.ravel(), meta.column(0).to_pylist()


def test_categories_are_numbered_by_first_appearance():
    encoded, meta = encode(FRAME, "{recode: [colour]}")
    columns = [[1, 2, 1, NAN, 3, NAN], [1, NAN, 3, 4, 9, 3], [10, 20, NAN, 60, 30, 0]]
    assert_same(encoded, matrix(columns).T)
    assert meta.to_pydict() == {
        "colour": ["red·1", "blue·2", "green·3"],
        "size": [None] * 3,
        "weight": [None] * 3,
    }


def test_numbers_as_categories():
    codes, entries = one_column([0.0, NAN, -0.0, None, 2.5, -NAN], "recode: [1]")
    assert_same(codes, np.array([1, 2, 1, NAN, 3, 2]))
    assert entries == ["0.0·1", "NaN·2", "2.5·3"]


def test_metadata_in_any_order_and_spelling():
    meta = pa.table({"a": ["true·2", "false·1", None], "b": ["x·y·2", "z·1", ""]})
    frame = pa.table({"b": ["x·y", "new", "z"], "a": [1.0, 0.0, 5.0]})
    encoded = run("transformapply", frame, "{recode: [a, b]}", meta)
    assert_same(encoded, matrix([[2, 2], [NAN, 1], [1, NAN]]))


@pytest.mark.parametrize(
    ("values", "method", "codes", "entries"),
    [
        ([2, 4, None, 5, 8], "equi-width", [1, 1, NAN, 2, 3], ["2.0·4.0", "4.0·6.0", "6.0·8.0"]),
        ([5, 5], "equi-width", [1, 1], ["5.0·5.0"]),
        ([9, 1, 2, None, 3], "EQUI-HEIGHT", [3, 1, 1, NAN, 2], ["1.0·2.0", "2.0·3.0", "3.0·9.0"]),
    ],
)
def test_bins(values, method, codes, entries):
    actual = one_column(values, f"bin: [{{id: 1, method: {method}, numbins: 3}}]")
    assert_same(actual[0], np.array(codes, dtype=float))
    assert actual[1] == entries


@pytest.mark.parametrize("method", ["equi-width", "equi-height"])
def test_values_beyond_the_bins_go_to_the_outer_ones(method):
    meta, frame = pa.table({"x": ["0.0·1.0", "1.0·2.0"]}), pa.table({"x": [-np.inf, -5, 7]})
    encoded = run("transformapply", frame, f"{{bin: [{{name: x, method: {method}}}]}}", meta)
    assert_same(encoded, matrix([[1], [1], [2]]))


@pytest.mark.parametrize(
    ("values", "method", "others", "expected"),
    [
        ([1, None, 2], "global_mean", "", [1, 1.5, 2]),
        (["7", "NaN", "2", "2.0"], "global_mode", "", [7, 2, 2, 2]),
        ([None, "a", "b", "b"], "global_mode", "recode: [1]", [2, 1, 2, 2]),
        ([None, "a"], "constant, value: new", "dummycode: [1]", [0, 1, 1, 0]),
        ([NAN, 3.0, 2.0], "constant, value: 2", "recode: [1]", [2, 1, 2]),
        ([0, None, 10], "constant, value: 9", "bin: [{id: 1, numbins: 2}]", [1, 2, 2]),
    ],
)
def test_imputing(values, method, others, expected):
    codes, _ = one_column(values, f"impute: [{{id: 1, method: {method}}}], {others}")
    assert codes.tolist() == expected


def test_omitted_rows_still_count_for_the_codes():
    encoded, _ = encode(FRAME, "{recode: [colour], omit: [colour, size, weight]}")
    assert_same(encoded, matrix([[1, 1, 10], [3, 9, 30]]))
    assert one_column([NAN, 2.0], "recode: [1], omit: [1]")[1] == ["2.0·1"]


@pytest.mark.parametrize(
    ("values", "column_type", "expected"),
    [
        (["hello", "", "😀", "polygenelubricants"], "string", [99162322, 0, 1772899, -(2**31)]),
        ([1.5, -NAN, -2.0], "double", [1073217536, 2146959360, -1073741824]),
        ([0.1], "float", [1036831949]),
        ([-1, 2**32 + 4], "int64", [0, 5]),
        ([-7], "int32", [-7]),
    ],
)
def test_hashes_are_javas(values, column_type, expected):
    assert hash_codes(pa.array(values, column_type)).tolist() == expected


def test_hashing_gives_the_buckets_that_systemds_does():
    codes, entries = one_column(["red", "blue", None, "é😀"], "hash: [1], K: 7")
    assert_same(codes, np.array([2, 4, NAN, 7]))
    assert entries == ["7"]


def test_bag_of_words():
    spec = "{bag_of_words: [text]}"
    encoded, meta = encode(pa.table({"text": ["To be, or2be", None, "ÜBER to"]}), spec)
    assert_same(encoded, matrix([[1, 2, 1, 0], [0, 0, 0, 0], [1, 0, 0, 1]]))
    unseen = run("transformapply", pa.table({"text": ["not über"]}), spec, meta)
    assert_same(unseen, matrix([0, 0, 0, 1]))


@pytest.mark.parametrize("storage", [matrix, csr])
def test_word_embedding(storage):
    frame, vectors = pa.table({"word": ["a", None, "b", "a"]}), storage([[1, 2], [0, 4]])
    encoded, _ = encode(frame, "{word_embedding: [word]}", embedding=vectors)
    assert_same(encoded, matrix([[1, 2], [0, 0], [0, 4], [1, 2]]))


def test_wide_dummy_codes_are_sparse_and_decode():
    frame = pa.table({"n": np.arange(600.0), "key": [f"k{n}" for n in range(600)]})
    encoded, meta = encode(frame, "{dummycode: [key]}")
    assert is_sparse(encoded)
    assert_same(encoded, np.column_stack([np.arange(600.0), np.eye(600)]))
    assert run("transformdecode", encoded, "{dummycode: [key]}", meta) == frame


def test_decoding_gives_categories_and_the_centres_of_bins():
    encoded, meta = encode(FRAME, WIDE)
    decoded = run("transformdecode", encoded, WIDE, meta)
    assert decoded["colour"].to_pylist() == ["red", "blue", "red", None, "green", None]
    assert decoded["size"].to_pylist() == ["3.0", "NaN", "3.0", "3.0", "7.0", "3.0"]
    assert_same(decoded["weight"].to_numpy(), FRAME["weight"].to_numpy())


def test_where_each_column_went():
    _, meta = encode(FRAME, WIDE)
    assert_same(run("transformcolmap", meta, WIDE), matrix([[1, 1, 3], [2, 4, 5], [3, 6, 6]]))
    assert_same(run("getCategoricalMask", meta, WIDE), matrix([1, 1, 1, 1, 1, 0]))


def test_a_frame_without_rows_or_in_pieces():
    spec = "{dummycode: [colour], hash: [size], K: 3, omit: [weight]}"
    assert encode(FRAME[:0], spec)[0].shape == (0, 2)
    pieces = pa.concat_tables([FRAME[:2], FRAME[2:]])
    assert_same(encode(pieces, spec)[0], encode(FRAME, spec)[0])


@pytest.mark.parametrize(
    ("elements", "steps", "message"),
    [
        (["a"], "recode: [x]", "needs values like token·code"),
        (["a·0"], "recode: [x]", "whole numbers from 1"),
        (["3·4", "1·2"], "bin: [x]", "ascending order"),
        ([""], "impute: [{name: x, method: global_mean}]", "lacks the value to impute"),
        (["a·1"], "word_embedding: [x]", "pass a matrix as embedding"),
    ],
)
def test_metadata_that_does_not_fit(elements, steps, message):
    with pytest.raises(ScriptError, match=message):
        run("transformapply", pa.table({"x": [1.0]}), f"{{{steps}}}", pa.table({"x": elements}))


def test_decoding_checks_the_width():
    with pytest.raises(ScriptError, match="needs the 6 columns"):
        run("transformdecode", np.ones((1, 5)), WIDE, encode(FRAME, WIDE)[1])


def test_a_folder_of_metadata(tmp_path):
    spec = "{recode: [colour], bin: [size], impute: [{name: weight, method: global_mean}]}"
    files = {
        "column.names": "colour,size,weight\n",
        "Recode/colour.map": '"blue",1,1\n"red",2,2\n',
        "Bin/size.bin": "2,1,9,4,2\n",
        "Impute/weight.impute": "3,24.0\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    meta = run("transformmeta", spec, str(tmp_path))
    assert_same(run("transformapply", FRAME[2:], spec, meta)[0], np.array([2.0, 1, 24]))
    with pytest.raises(ScriptError, match=r"cannot read .*size\.map"):
        run("transformmeta", "{recode: [size]}", str(tmp_path))


def test_a_sparse_result_has_the_elements_of_a_dense_one():
    rng, rows = np.random.default_rng(0), 30_000
    has_gap = (np.arange(rows) > rows / 2) & (rng.random(rows) < 0.1)
    codes, numbers = rng.integers(0, 60, rows), np.where(has_gap, 0, rng.random(rows))
    numbers[-1] = np.nan
    texts = pa.array(["to be or not to be", "be"]).take(codes % 2)
    table = pa.table({"n": numbers, "w": texts, "c": pa.array(codes, mask=has_gap), "m": codes + 1})
    spec = "{dummycode: [c], bag_of_words: [w]}"
    encoded, meta = run("transformencode", table, spec)
    assert is_sparse(encoded)
    for start in range(0, rows, 3000):
        part = run("transformapply", table.slice(start, 3000), spec, meta)
        assert not is_sparse(part)
        np.testing.assert_array_equal(encoded[start : start + 3000].toarray(), part)
