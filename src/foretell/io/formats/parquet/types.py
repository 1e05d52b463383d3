"""The types of stored columns, and those that a frame or a matrix holds them in."""

from __future__ import annotations

from typing import Any

from foretell.support.lazy import pa, pc


def is_numeric(stored: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(stored) for test in tests)


def frame_type(stored: Any) -> Any:
    """The nearest type that a frame may hold. Dates and the like become strings."""
    if stored in (pa.float32(), pa.bool_()):
        return stored
    if pa.types.is_integer(stored):
        return pa.int32() if stored.bit_width < 32 or stored == pa.int32() else pa.int64()
    return pa.float64() if is_numeric(stored) else pa.string()


def converted(column: Any, held: Any, *, rounds: bool = False) -> Any:
    """Casts a column. Unless `rounds` is set, an integer that does not fit is an error."""
    if column.type == held:
        return column
    if pa.types.is_decimal(column.type):  # Arrow's direct cast is often one digit off
        column = pc.cast(column, pa.string())
    return pc.cast(column, held, safe=not rounds)
