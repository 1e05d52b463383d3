"""Prepares the elements of a column, both for fitting an encoding and for applying it."""

from __future__ import annotations

from typing import Any

from foretell.errors import ScriptError
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    Column,
    as_doubles,
    concatenated,
    converted,
    is_missing,
    text_column,
    unless,
    with_element_where,
)
from foretell.ops.frame_schema import type_name
from foretell.ops.frames.transforms.spec import Treatment
from foretell.support.lazy import np, pa, pc

_BYTES_FOR_A_WORD = 80
"""Memory for a word's row and code, in their several forms until they are counted."""


def prepared(column: Column, treatment: Treatment) -> Column:
    """The column in one chunk, as numbers if it is numeric, and with null for an empty string."""
    column = column.chunk(0) if column.num_chunks == 1 else concatenated([column])
    if pa.types.is_string(column.type):
        if pc.min(pc.binary_length(column)).as_py() == 0:
            column = unless(pc.equal(column, ""), column)
    elif pa.types.is_floating(column.type):
        # So that -0.0 is not a category of its own.
        column = pc.add(column, pa.scalar(0, column.type))
    if not treatment.is_numeric:
        return column
    try:
        return pa.array(as_doubles(column, treatment.name))
    except ScriptError as error:
        if not error.message.endswith("is not a number"):  # the message already has a better hint
            raise
        raise ScriptError(f"{error.message}; if it is a category, recode the column") from None


def present(column: Column) -> Column:
    gaps = is_missing(column)
    return column.filter(pc.invert(gaps)) if gaps.true_count else column


def with_replacement(column: Column, text: str, name: str) -> tuple[Column, Column]:
    """The column, and a column of that one value, in a type that holds both."""
    try:
        return column, converted(text_column([text]), type_name(column.type))
    except ScriptError:
        return converted(column, "FP64"), converted(text_column([text]), "FP64", name)


def imputed(column: Column, text: str, name: str) -> Column:
    column, replacement = with_replacement(column, text, name)
    return with_element_where(is_missing(column), replacement, column)


def words(texts: Column) -> tuple[Column, Any]:
    """Each run of letters, in lower case, and the row that it is from."""
    lists = pc.split_pattern_regex(pc.utf8_lower(pc.fill_null(texts, "")), r"\PL+")
    pieces = pc.list_flatten(lists)
    claim(pieces.nbytes + len(pieces) * _BYTES_FOR_A_WORD)
    is_word = pc.not_equal(pieces, "")
    return pieces.filter(is_word), np.asarray(pc.list_parent_indices(lists).filter(is_word))
