"""Formats many numbers as text at once, as `print` formats them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from foretell.io.arrow import bytes_of, from_numpy, joined, string, strings
from foretell.io.costs import ARROW_FROM_ELEMENTS, BYTES_FOR_AN_ELEMENT_OF_A_LONG_LINE
from foretell.io.matrices import row_ranges
from foretell.io.parallel import MOST_THREADS, keep_scratch_memory, ordered_map
from foretell.io.sink import Sink
from foretell.ops.claims import claim, has_room
from foretell.ops.number_text import format_double
from foretell.ops.values import Dense, Matrix, is_sparse
from foretell.support.lazy import np, pa, pc

_NUMBERS_AT_ONCE = 2**16
_BYTES_TO_SPELL_AN_ELEMENT = 300

DOUBLE, INDEX, BLANK = range(3)
_PLAIN_FROM, _PLAIN_BELOW = 1e-3, 1e7
_SMALLEST_EXPONENT = -324


class Numbers(NamedTuple):
    """A piece of a file to write: each value in its style, followed by its ending."""

    values: Dense
    styles: Any
    """DOUBLE, INDEX or BLANK for each value."""
    ending_codes: Any
    """For each value, a position in `endings`."""
    endings: Sequence[str]


def write_numbers(
    matrix: Matrix, sink: Sink, lay_out: Callable[[Matrix, int], Numbers], *, with_zeros: bool
) -> None:
    """`lay_out` takes a block of rows and the index of its first one."""
    elements = matrix.nnz if is_sparse(matrix) and not with_zeros else np.prod(matrix.shape)
    is_large = max(elements, matrix.shape[0]) >= ARROW_FROM_ELEMENTS
    keep_scratch_memory()
    spell = _by_arrow if is_large else _by_python
    threads = min(sink.threads, MOST_THREADS) if is_large else 1
    working = min(elements, _NUMBERS_AT_ONCE) * _BYTES_TO_SPELL_AN_ELEMENT
    while threads > 1 and not has_room(2 * threads * working):
        threads //= 2

    def claimed(rows: slice) -> slice:
        """One row may be long, and a few rows of a sparse matrix may hold all its entries."""
        count = (rows.stop - rows.start) * matrix.shape[1]
        if is_sparse(matrix) and not with_zeros:
            count = int(matrix.indptr[rows.stop] - matrix.indptr[rows.start])
        claim(threads * max(working, count * BYTES_FOR_AN_ELEMENT_OF_A_LONG_LINE))
        return rows

    def spelled(rows: slice) -> list[bytes]:
        values, styles, codes, endings = lay_out(matrix[rows], rows.start)
        pieces = (slice(x, x + _NUMBERS_AT_ONCE) for x in range(0, len(values), _NUMBERS_AT_ONCE))
        return [spell(Numbers(values[x], styles[x], codes[x], endings)) for x in pieces]

    ranges = map(claimed, row_ranges(matrix, with_zeros=with_zeros))
    for texts in ordered_map(spelled, ranges, threads):
        sink.stream.write(b"".join(texts))


def _by_python(numbers: Numbers) -> bytes:
    spellers: list[Callable[[float], str]] = [format_double, "{:.0f}".format, lambda _: ""]
    vectors = (numbers.values + 0.0, numbers.styles, numbers.ending_codes)
    pieces = [
        spellers[style](value) + numbers.endings[code]
        for value, style, code in zip(*[vector.tolist() for vector in vectors], strict=True)
    ]
    return "".join(pieces).encode()


def _by_arrow(numbers: Numbers) -> bytes:
    values, styles = numbers.values + 0.0, numbers.styles
    texts, lacks_point = _digits(values, styles == DOUBLE)
    if (is_blank := styles == BLANK).any():
        texts = pc.if_else(from_numpy(is_blank), string(""), texts)
    endings = [point + ending for ending in numbers.endings for point in ("", ".0")]
    return bytes_of(joined(texts, _picked(endings, 2 * numbers.ending_codes + lacks_point)))


def _picked(choices: Sequence[str], positions: Any) -> Any:
    return strings(choices).take(from_numpy(positions.astype(np.int8)))


def spell_doubles(values: Dense) -> Any:
    """An Arrow array of what `format_double` gives for each value."""
    texts, lacks_point = _digits(values, np.ones(len(values), bool))
    return joined(texts, _picked(["", ".0"], lacks_point))


def _digits(values: Dense, is_double: Any) -> tuple[Any, Any]:
    """The values as strings, and which of those still need ".0"."""
    sizes = np.abs(values)
    is_plain = ~is_double | (sizes == 0) | ((sizes >= _PLAIN_FROM) & (sizes < _PLAIN_BELOW))
    with np.errstate(invalid="ignore"):
        is_whole = is_plain & (values == np.floor(values))
    # Integers convert several times faster than doubles, and never get an exponent.
    as_integer = is_whole & ~((sizes == 0) & np.signbit(values))
    kinds: list[tuple[Any, Callable[[Dense], Any]]] = [
        (as_integer, lambda x: pc.cast(from_numpy(x.astype(np.int64)), pa.string())),
        (is_plain & ~as_integer, lambda x: pc.cast(from_numpy(x), pa.string())),
        (~is_plain & np.isfinite(values), _with_exponent),
        (~np.isfinite(values), _not_finite),
    ]
    pieces, order, done = [strings([])], np.empty(len(values), np.int64), 0
    for chosen, spell in kinds:
        if count := int(np.count_nonzero(chosen)):
            pieces.append(spell(values[chosen]))
            order[chosen] = np.arange(done, done + count)
            done += count
    texts = pieces[-1] if len(pieces) <= 2 else pa.concat_arrays(pieces).take(from_numpy(order))
    return texts, is_whole & is_double


def _not_finite(values: Dense) -> Any:
    which = np.isinf(values).astype(np.int8) + (values < 0)
    return _picked(["NaN", "Infinity", "-Infinity"], which)


@cache
def _powers_of_ten() -> Dense:
    return np.array([float(f"1e{exponent}") for exponent in range(_SMALLEST_EXPONENT, 309)])


def _with_exponent(values: Dense) -> Any:
    """Arrow's shortest digits, rearranged as in 1.25E-5."""
    sizes = np.abs(values)
    exponents = np.searchsorted(_powers_of_ten(), sizes, side="right") - 1 + _SMALLEST_EXPONENT
    pieces = pc.split_pattern(pc.cast(from_numpy(sizes), pa.string()), "e")
    mantissas = pieces.values.take(pieces.offsets[:-1])
    digits = pc.ascii_trim(pc.replace_substring(mantissas, ".", ""), "0")
    return joined(
        _picked(["", "-"], values < 0),
        pc.utf8_replace_slice(pc.ascii_rpad(digits, 2, "0"), 1, 1, "."),
        "E",
        pc.cast(from_numpy(exponents), pa.string()),
    )
