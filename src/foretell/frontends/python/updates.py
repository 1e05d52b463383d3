"""Arguments that a traced function changes in place.

A plan that cannot fail works in their memory. Any other works on copies, which are written back
when it has succeeded, so that Python can run the function from its start and raise its own error.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

_MOST_WORK_TO_TELL_OVERLAP = 10_000


def can_be_written(changed: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether every element of the changed arrays is writable and has no alias."""
    for at, array in enumerate(changed):
        flags = array.flags
        if not flags.writeable or not (flags.forc or _has_no_overlap(array)):
            return False
        for other in (*changed[:at], *others):
            if np.may_share_memory(array, other) and not _are_apart(array, other):
                return False
    return True


def _has_no_overlap(array: Any) -> bool:
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return False
        reach += stride * (length - 1)
    return True


def _are_apart(a: Any, b: Any) -> bool:
    with suppress(np.exceptions.TooHardError):
        return not np.shares_memory(a, b, max_work=_MOST_WORK_TO_TELL_OVERLAP)  # type: ignore[arg-type]
    return False


def is_same_view(a: Any, b: Any) -> bool:
    layout = [x.__array_interface__ for x in (a, b)]
    return all(layout[0][key] == layout[1][key] for key in ("data", "shape", "strides", "typestr"))
