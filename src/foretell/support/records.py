"""Frozen keyword-only records.

Only for the classes that every run loads: settings, operators and blocks. Use dataclasses or
NamedTuple elsewhere. Importing `dataclasses` and generating the methods of these classes makes
`print("hi")` take 23% more instructions (354 million against 287),
and a small matrix script 8% more.
"""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn, Self, dataclass_transform


@dataclass_transform(kw_only_default=True, eq_default=False, frozen_default=True)
class _Fielded(type):
    """Tells type checkers to read a subclass's annotations as its fields."""


class Record(metaclass=_Fielded):
    """A subclass's annotations are its fields, and its class attributes their defaults."""

    _defaults: ClassVar[dict[str, Any]] = {}
    _fields: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        own = cls.__annotations__.keys()
        cls._fields = cls._fields.union(own)
        cls._defaults = cls._defaults | {name: vars(cls)[name] for name in own & vars(cls).keys()}

    def __init__(self, **fields: Any) -> None:
        values = self._defaults | fields
        if values.keys() != self._fields:
            wrong = ", ".join(sorted(values.keys() ^ self._fields))
            raise TypeError(f"{type(self).__name__} has unknown or missing fields: {wrong}")
        self.__dict__.update(values)
        self.__post_init__()

    def __post_init__(self) -> None:
        pass

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot change; use replace")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return type(self)(**{name: self.__dict__[name] for name in self._fields} | changes)
