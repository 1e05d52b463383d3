"""Java's `hashCode`, so that hashed features and tokens agree with SystemDS's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.ops.claims import claim
from foretell.ops.frame_columns import Column, python_batches
from foretell.support.lazy import np, pa

_FIRST_BUCKETS = 16
_BYTES_TO_HASH_A_CHARACTER = 32


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def string_hashes(texts: Sequence[str]) -> Any:
    """Each text's hash: a polynomial in 31 over its UTF-16 units, wrapping at 32 bits."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    claim(int(lengths.sum()) * _BYTES_TO_HASH_A_CHARACTER)
    units = np.frombuffer(_utf16("".join(texts)), "<u2")
    if lengths.sum() != len(units):  # some characters take two units
        lengths = np.array([len(_utf16(text)) // 2 for text in texts])
    ends = np.cumsum(lengths)
    powers = np.full(lengths.max(initial=0) + 1, 31, np.uint32)
    powers[0] = 1
    powers = np.cumprod(powers, dtype=np.uint32)
    totals = np.zeros(len(units) + 1, np.uint32)
    exponents = np.repeat(ends, lengths) - 1 - np.arange(len(units))
    np.cumsum(units * powers[exponents], dtype=np.uint32, out=totals[1:])
    return (totals[ends] - totals[ends - lengths]).view(np.int32)


def _number_hashes(numbers: Any) -> Any:
    """The bits of each number, with the two halves of a 64-bit one combined by xor."""
    if numbers.dtype == bool:
        return numbers.astype(np.uint32)
    if numbers.dtype.kind == "f":
        numbers = np.where(np.isnan(numbers), numbers.dtype.type("nan"), numbers)
    if numbers.itemsize == 4:
        return numbers.view(np.uint32)
    bits = numbers.view(np.uint64)
    return (bits ^ (bits >> 32)).astype(np.uint32)


def hash_codes(values: Column) -> Any:
    """The signed hash of each element. The column must have no missing elements."""
    if pa.types.is_string(values.type):
        batches = map(string_hashes, python_batches(values))
        hashes = np.concatenate([np.empty(0, np.int32), *batches])
    else:
        hashes = _number_hashes(values.to_numpy(zero_copy_only=False))
    return hashes.view(np.int32).astype(np.int64)


def hash_map_order(keys: Sequence[str]) -> list[int]:
    """The positions of the keys, in the order in which a HashMap would give them back."""
    buckets = _FIRST_BUCKETS
    while 4 * len(keys) > 3 * buckets:
        buckets *= 2
    codes = string_hashes(keys).view(np.uint32).tolist()
    return sorted(range(len(keys)), key=lambda at: (codes[at] ^ codes[at] >> 16) % buckets)
