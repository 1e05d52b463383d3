"""Makes the arguments of a Python function at the sizes at which a pilot calls it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foretell.errors import UsageError, suggestion
from foretell.execution.pilots.attempts import Attempt
from foretell.execution.pilots.rows import Rows, kept, sampled
from foretell.forecast.pilots.arguments import Numbers

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


class CallSizes:
    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        asked: object,
    ) -> None:
        self._count = len(args)
        full: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
        self._names, defaults = _parameters_of(function)
        small = self._by_key(asked, [*self._names, *kwargs])
        self._values = full | small
        if any(hasattr(x, "_foretell_term") for x in self._values.values()):
            raise UsageError(
                "a pilot really calls the function, so it needs real arrays instead of placeholders"
            )
        self._numbers, self._small = Numbers(defaults | full, small), [*small]
        self._data = [k for k, x in (small or full).items() if _shape_of(x)]
        self._rows = Rows([_shape_of(self._values[key]) for key in self._data])
        sides = (zip(_shape_of(small[k]), _shape_of(full.get(k)), strict=False) for k in small)
        shares = [max(1, a) / max(1, b) for pairs in sides for a, b in pairs]
        self._given_size = min([self._numbers.size, *shares])
        self.size = self._given_size if small else self._rows.usual_share
        if self._given_size == 1 and (small or self._rows.is_empty):
            raise UsageError(
                "the pilot is no smaller than the call, and there is no array to sample; "
                'give it a smaller argument, as in pilot={"n": 1000}'
            )

    def _by_key(self, asked: object, names: Sequence[str]) -> dict[int | str, Any]:
        if asked is True:
            return {}
        if not isinstance(asked, Mapping):
            raise UsageError(
                f"pilot must be True, or map names to smaller values, not {asked!r:.40}"
            )
        for name in (x for x in asked if x not in names):
            hint = suggestion(str(name), names)
            raise UsageError(f"the pilot sets {name}, but the function has no such parameter{hint}")
        given = self._names[: self._count]
        return {given.index(name) if name in given else name: x for name, x in asked.items()}

    def at(self, size: float) -> Attempt[Arguments] | None:
        values, share, note = dict(self._values), size / self._given_size, ""
        if share > 1 and self._data:
            return None
        if share != 1:
            numbers, rounded = self._numbers.at(self._numbers.size * share)
            values |= numbers | {x: self._sample_of(values[x], share) for x in self._data}
            size = size if self._data else rounded
            note = f"on {share * 100:.2g}% of the rows" * bool(self._data)
        said = [
            f"{self._names[key] if isinstance(key, int) else key}="
            + (" x ".join(f"{x:,}" for x in _shape_of(values[key])) or f"{values[key]!r:.20}")
            for key in self._small
        ]
        args = [values.pop(at) for at in range(self._count)]
        label = f"with {', '.join(said)}" if said else note or "on all rows"
        return Attempt((args, {str(k): x for k, x in values.items()}), size, label)

    def _sample_of(self, value: Any, share: float) -> Any:
        if hasattr(value, "iloc"):
            return value.iloc[kept(len(value), share)] if self._rows.axes(value.shape)[0] else value
        if hasattr(value, "tocsr"):
            return sampled(value.tocsr(), self._rows, share).asformat(value.format)
        return sampled(value, self._rows, share)


def _shape_of(value: Any) -> tuple[int, ...]:
    shape = getattr(value, "shape", ())
    return tuple(shape) if isinstance(shape, tuple) and None not in shape else ()


def _parameters_of(function: Callable[..., Any]) -> tuple[list[str], dict[int | str, Any]]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [], {}
    named = [x for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
    return [x.name for x in named], {x.name: x.default for x in named}
