"""For `explain`: arrays that escape from a loop or a branch into lists, dicts and attributes."""

from __future__ import annotations

from typing import Any

from foretell.frontends.python.stand_ins import TracedObject, arrays_in, mapped
from foretell.frontends.python.trace import Trace


def forget(trace: Trace, container: Any, parts: list[Any], owner: TracedObject | None) -> None:
    """Removes escaped arrays from a container, whose contents before the region were `parts`.

    Each is replaced by the earlier array in the same place, or else is unknown. `owner` is the
    object whose attributes the container holds.
    """
    old = {*map(id, parts)}

    def forgotten(value: Any) -> Any:
        return mapped(lambda x: trace.unknown() if arrays_in(x) else x, value)

    if type(container) is list:
        container[:] = [x if id(x) in old else forgotten(x) for x in container]
        return
    before = dict(zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True))
    for key, value in [*container.items()]:
        if key not in before and owner is not None and key in dir(owner.value):
            del container[key]
        elif id(value) not in old:
            container[key] = before[key] if arrays_in(before.get(key)) else forgotten(value)


def bytes_of(values: Any) -> int:
    """The bytes of the arrays among the values, not counting views and scalars."""
    arrays = [x for x in arrays_in(values) if x.lazy.ndim and x.base is None]
    return sum(x.elements * x.lazy.itemsize for x in arrays)
