"""The builtins that encode a frame as a matrix, and decode it."""

from __future__ import annotations

from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info, results_info
from foretell.ir.sizes import UNKNOWN_SIZE
from foretell.ops.frame_columns import BYTES_TO_CONVERT_AN_ELEMENT, COPIES_OF_TAKEN_TEXT
from foretell.ops.frame_family import per_element
from foretell.ops.frames.transforms import decoding, encoding
from foretell.ops.frames.transforms.metadata_folder import read_metadata
from foretell.ops.frames.transforms.spec import MOST_BINS, Spec, parse_spec
from foretell.ops.operator import Effect, Operator
from foretell.ops.parameters import FRAME, MATRIX, TEXT, Parameter
from foretell.ops.partition import Partition, by_first_operand
from foretell.ops.storage import widest_dense
from foretell.ops.values import frame_info
from foretell.ops.work import CostRule, Pace, Work

_USUAL_CATEGORIES = 1000
_COPIES_OF_A_COLUMN = 4
_COPIES_IF_DISTINCT = 10
_LONGEST_ENTRY = 54
"""Bytes in a metadata entry besides text from the frame or spec: two numbers and a separator."""

_TARGET, _META = Parameter("target", FRAME), Parameter("meta", FRAME)
_SPEC, _EMBEDDING = Parameter("spec", TEXT), Parameter("embedding", MATRIX, None)


def _known(spec: Info) -> Spec | None:
    return None if spec.value is None else parse_spec(spec.value)


def _keeps_width(spec: Info) -> bool:
    known = _known(spec)
    return known is not None and not known.widens


def _apply_rule(frame: Info, spec: Info, *_: Info) -> Info:
    known = _known(spec)
    rows = frame.rows if known and not known.has("omit") else frame.rows.or_fewer()
    one_for_an_element = known and not known.has("bag_of_words", "word_embedding")
    nnz = rows.times(frame.cols).or_fewer() if one_for_an_element else None
    return matrix_info(rows, frame.cols if _keeps_width(spec) else None, nnz=nnz)


def _encode_rule(frame: Info, spec: Info, embedding: Info) -> Info:
    known, entries = _known(spec), UNKNOWN_SIZE
    if known and not known.has("bag_of_words") and frame.rows.high is not None:
        bins = [
            directive.code_count or MOST_BINS
            for directive in known.directives
            if directive.key == "bin"
        ]
        # An imputed value may be a category of its own.
        entries = entries._replace(
            high=max([frame.rows.high + 1, *bins]) if known.directives else 0
        )
    # Its limit is a row for each row of the frame, but far fewer are to be expected.
    filled = min(1.0, _USUAL_CATEGORIES / (entries.high or 1))
    meta = frame_info(entries, frame.cols, element_bytes=frame.element_bytes * filled)
    if spec.value is not None and meta.is_bounded and frame.most_text is not None:
        text = frame.most_text + _LONGEST_ENTRY * meta.elements + len(spec.value.encode())
        meta = meta._replace(most_text=text)
    return results_info(_apply_rule(frame, spec), meta)


def _largest_encoded(frame: Info, spec: Info, embedding: Info) -> Info:
    """The widest dense result, before the categories are known. A wider one would be sparse."""
    known = _known(spec)
    if known is None or not known.widens:
        return matrix_info(frame.rows, frame.cols)
    entries = float(frame.max_cols)
    entries += embedding.max_cols * sum(x.key == "word_embedding" for x in known.directives)
    entries += encoding.words_in_a_row(frame) * known.has("bag_of_words")
    return matrix_info(frame.rows, widest_dense(entries))


def _expected_encoding(frame: Info, spec: Info, embedding: Info) -> Info:
    meta = (_encode_rule(frame, spec, embedding).items or ())[1]
    if not meta.is_bounded:
        meta = frame_info(_USUAL_CATEGORIES, frame.cols, element_bytes=frame.element_bytes)
    return results_info(_largest_encoded(frame, spec, embedding), meta)


def _longest_imputed(spec: Info) -> int:
    """The length of the longest constant that the spec imputes."""
    known = _known(spec)
    return max((len(x.value.encode()) for x in known.directives), default=0) if known else 0


def _encoding_cost(passes: int) -> CostRule:
    """Each pass parses or looks up every element, and all columns are held until they are
    joined."""

    def cost(result: Info, frame: Info, *others: Info) -> Work:
        column = frame.bytes / max(1, frame.max_cols)
        scratch = frame.elements * ELEMENT_BYTES + _COPIES_OF_A_COLUMN * column
        traffic = result.bytes + passes * frame.bytes + 2 * scratch + sum(x.bytes for x in others)
        # Hash tables and lists of words are this large only where most values are distinct.
        tables = _COPIES_IF_DISTINCT * (frame.bytes + sum(x.bytes for x in others))
        work = Work(passes * frame.elements, traffic, scratch, Pace.PARSE, rare_scratch=tables)
        # A numeric category is converted to text for the metadata, and again to find its code.
        for_an_element = passes * BYTES_TO_CONVERT_AN_ELEMENT
        for_an_element += COPIES_OF_TAKEN_TEXT * _longest_imputed(others[0])
        return work._replace(claimed_scratch=tables + frame.elements * for_an_element)

    return cost


def _decode_rule(matrix: Info, spec: Info, meta: Info) -> Info:
    known = _known(spec)
    if known is None:
        return frame_info(matrix.rows, meta.cols.or_fewer())
    return frame_info(matrix.rows, meta.cols if known.widens else matrix.cols)


def _column_map_rule(meta: Info, spec: Info) -> Info:
    _known(spec)
    return matrix_info(meta.cols, 3)


ENCODE = Operator(
    name="transformencode",
    parameters=(_TARGET, _SPEC, _EMBEDDING),
    results=2,
    rule=_encode_rule,
    kernel=encoding.encode,
    cost=_encoding_cost(2),
    sized_by_data=True,
    expected=_expected_encoding,
    shown_as=("fcall _internal transformencode", "transformencode"),
)
APPLY = Operator(
    name="transformapply",
    parameters=(_TARGET, _SPEC, _META, _EMBEDDING),
    rule=_apply_rule,
    kernel=encoding.apply,
    cost=_encoding_cost(1),
    partition=lambda *_: Partition(
        (True, False, False, False), block_kernel=encoding.apply_to_block
    ),
    sized_by_data=True,
    expected=lambda frame, spec, _, embedding: _largest_encoded(frame, spec, embedding),
    shown_as=("TRANSFORMAPPLY", "transformapply"),
)
DECODE = Operator(
    name="transformdecode",
    parameters=(Parameter("target", MATRIX), _SPEC, _META),
    rule=_decode_rule,
    kernel=decoding.decode,
    cost=per_element(5),
    partition=by_first_operand(),
    shown_as=("TRANSFORMDECODE", "transformdecode"),
)
COLUMN_MAP = Operator(
    name="transformcolmap",
    parameters=(_TARGET, _SPEC),
    rule=_column_map_rule,
    kernel=decoding.column_map,
    cost=per_element(pace=Pace.PARSE),
    shown_as=("TRANSFORMCOLMAP", "transformcolmap"),
)
CATEGORICAL_MASK = Operator(
    name="getCategoricalMask",
    parameters=(_META, _SPEC),
    rule=lambda meta, spec: matrix_info(1, meta.cols if _keeps_width(spec) else None),
    kernel=decoding.categorical_mask,
    cost=per_element(pace=Pace.PARSE),
    sized_by_data=True,
    shown_as=("b(get_categorical_mask)", "get_categorical_mask"),
)
READ_METADATA = Operator(
    name="transformmeta",
    parameters=(_SPEC, Parameter("transformPath", TEXT), Parameter("sep", TEXT, ",")),
    rule=lambda *_: frame_info(None, None),
    kernel=read_metadata,
    cost=per_element(pace=Pace.PARSE),
    effect=Effect.OBSERVES,
    sized_by_data=True,
    shown_as=("TRANSFORMMETA", "transformmeta"),
)
