"""A generated function that recognises one kind of call to a jitted function, and makes it.

The source holds only generated names and numbers: all else comes in as globals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import hypot, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from foretell.api.exchange import to_value
from foretell.arrays.conversion import to_numpy
from foretell.arrays.graph import size_key
from foretell.arrays.objects import state_of
from foretell.arrays.terms import EXACT_INTEGERS, FLOAT, INT, PACKED
from foretell.arrays.tracing import Argument
from foretell.arrays.trees import Layout

if TYPE_CHECKING:
    from foretell.arrays.versions import Version

MISS = object()
Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], Any]
"""Takes the positional and the keyword arguments. Gives MISS for a call of another kind."""

_COMPARED_BY_VALUE = (str, bytes)
_MOST_CELLS_LISTED = 128
_DEEPEST_RESULT = 50
"""Python's parser limits the nesting of brackets."""


def shortcut_for(
    version: Version,
    layout: Layout,
    leaves: Sequence[Any],
    arguments: Sequence[Argument | None],
    states: Sequence[object],
) -> Shortcut | None:
    """None for arguments that take more than a glance, such as tables."""
    writer = _Writer()
    assert layout is not None
    names = [
        x for pair in zip(("args", "kwargs"), layout[2], strict=True) for x in writer.open(*pair)
    ]
    for at, (name, leaf, argument) in enumerate(zip(names, leaves, arguments, strict=True)):
        if argument is None:
            writer.fixed(name, leaf, states[at])
        elif argument.sparse and leaf.format == "csr" and leaf.dtype == FLOAT:
            writer.sparse(name, leaf, argument)
        elif not _is_plain(leaf, argument):
            return None
        elif argument.shape:
            writer.array(name, argument)
        else:
            writer.number(name, leaf, is_fixed=at in version.looked_at)
    if _depth(version.layout) > _DEEPEST_RESULT:
        return None
    return writer.finish(version, [names[at] for at in version.positions])


def _is_plain(leaf: Any, argument: Argument) -> bool:
    if type(leaf) is np.ndarray or isinstance(leaf, np.generic):
        return bool(leaf.dtype == argument.dtype)  # not so for an array of objects
    return type(leaf) in (int, float)


def _depth(layout: Layout) -> int:
    return 0 if layout is None else 1 + max(map(_depth, layout[2]), default=0)


class _Writer:
    def __init__(self) -> None:
        self._lines = ["def shortcut(args, kwargs):"]
        self._conversions: list[str] = []
        """They follow all cheap checks, so that a miss copies nothing."""
        self._globals: dict[str, Any] = {"MISS": MISS, "FLOAT": FLOAT, "ndarray": np.ndarray}
        self._locals = (f"a{at}" for at in count())

    def open(self, name: str, layout: Layout) -> list[str]:
        """Takes a tree apart, and gives the names of its leaves."""
        if layout is None:
            return [name]
        kind, keys, layouts = layout
        if name not in ("args", "kwargs"):
            self._miss_if(f"type({name}) is not {self._global(kind)}")
        if not layouts:
            self._miss_if(name)
            return []
        if kind is dict:
            self._miss_if(f"tuple({name}) != {self._global(keys)}")
        else:
            self._miss_if(f"len({name}) != {len(layouts)}")
        entries = [next(self._locals) for _ in layouts]
        self._lines.append(f"{', '.join(entries)}, = {name}{'.values()' * (kind is dict)}")
        return [x for pair in zip(entries, layouts, strict=True) for x in self.open(*pair)]

    def fixed(self, name: str, leaf: Any, state: object) -> None:
        known = self._global(leaf)
        if type(leaf) in _COMPARED_BY_VALUE:
            self._miss_if(f"type({name}) is not {self._global(type(leaf))} or {name} != {known}")
        else:
            self._miss_if(f"{name} is not {known} or hash({name}) != {hash(leaf)}")
            if not (state is None or leaf is None or type(leaf) is bool):
                self._miss_if(f"{self._global(state_of)}({name}) != {self._global(state)}")

    def sparse(self, name: str, leaf: Any, argument: Argument) -> None:
        self._miss_if(
            f"type({name}) is not {self._global(type(leaf))} or {name}.dtype != FLOAT "
            f"or {name}.shape != {self._global(argument.shape)}"
        )
        self._conversions += [
            f"{name} = {self._global(to_value)}('the array', {name})",
            f"if {self._global(size_key)}({name}) != {self._global(size_key(argument.value))}:",
            " return MISS",
        ]

    def number(self, name: str, leaf: Any, *, is_fixed: bool) -> None:
        self._miss_if(f"type({name}) is not {self._global(type(leaf))}")
        if type(leaf) is np.ndarray:
            self._miss_if(f"{name}.ndim or {name}.dtype != {self._global(leaf.dtype)}")
        if type(leaf) not in (int, float):
            leaf = leaf.item()
            self._lines.append(f"{name} = {type(leaf).__name__}({name})")
        if is_fixed:
            self._miss_if(f"repr({name}) != {self._global(repr(leaf))}")
        elif type(leaf) is int:
            self._miss_if(f"abs({name}) > {EXACT_INTEGERS}")

    def array(self, name: str, argument: Argument) -> None:
        dtype = argument.dtype
        layouts: dict[object, str] = {
            PACKED: "not flags.c_contiguous",
            None: "flags.c_contiguous or flags.f_contiguous",
        }
        self._miss_if(
            f"type({name}) is not ndarray or {name}.shape != {self._global(argument.shape)} "
            f"or {name}.dtype != {self._global(dtype)}"
        )
        self._lines.append(f"flags = {name}.flags")
        self._miss_if(layouts.get(argument.strides, "not flags.f_contiguous"))
        if dtype != FLOAT or argument.strides is None:
            if dtype.kind in "iu" and dtype.itemsize == INT.itemsize:
                self._conversions.append(f"if {self._is_inexact(name, argument)}: return MISS")
            self._conversions.append(f"{name} = {name}.astype(FLOAT, 'C')")
        else:
            self._miss_if("not flags.aligned")
            self._conversions += [f"{name} = {name}.T"] * argument.is_flipped

    def _is_inexact(self, name: str, argument: Argument) -> str:
        """Whether it may hold integers beyond 2^53. A reduction by NumPy takes 2 µs to start."""
        if prod(argument.shape) > _MOST_CELLS_LISTED:
            return f"{name}.max() > {EXACT_INTEGERS} or {name}.min() < {-EXACT_INTEGERS}"
        cells = f"{name}{'.ravel()' * (len(argument.shape) > 1)}.tolist()"
        return f"{self._global(hypot)}(*{cells}) >= {float(EXACT_INTEGERS // 2)}"

    def finish(self, version: Version, used: Sequence[str]) -> Shortcut:
        inputs = ", ".join([*used, *map(self._global, version.captured)])
        results = [self._result(f"results[{at}]", *x) for at, x in enumerate(version.forms)]
        for at, value in version.fixed.items():
            results.insert(at, self._global(value))
        self._lines += [
            *self._conversions,
            f"native = {self._global(version.run)}.native",
            f"if native is None or (results := native({inputs})) is None:",
            f" return {self._global(version.without_native_code)}({', '.join(used)})",
            f"return {self._tree(version.layout, iter(results))}",
        ]
        exec(compile("\n ".join(self._lines), "<foretell shortcut>", "exec"), self._globals)
        shortcut: Shortcut = self._globals.pop("shortcut")
        return shortcut

    def _result(self, value: str, ndim: int, dtype: np.dtype[Any], sparse: bool) -> str:
        if dtype.kind != "f" and not sparse:  # native code has shown that it fits
            if not ndim:
                return f"{self._global(dtype.type)}({value})"
            return f"{value}{'.ravel()' * (ndim == 1)}.astype({self._global(dtype)})"
        if dtype != FLOAT or sparse:
            return f"{self._global(to_numpy)}({value}, {ndim}, {self._global(dtype)}, {sparse})"
        return (f"{self._global(np.float64)}({value})", f"{value}.ravel()", value)[ndim]

    def _tree(self, layout: Layout, leaves: Iterator[str]) -> str:
        if layout is None:
            return next(leaves)
        kind, keys, layouts = layout
        entries = [self._tree(x, leaves) for x in layouts]
        if kind is dict:
            entries = [f"{self._global(key)}: {x}" for key, x in zip(keys, entries, strict=True)]
        listed = "".join(f"{x}, " for x in entries)
        forms = {dict: f"{{{listed}}}", list: f"[{listed}]", tuple: f"({listed})"}
        return forms.get(kind) or f"{self._global(kind)}({listed})"

    def _miss_if(self, condition: str) -> None:
        self._lines.append(f"if {condition}: return MISS")

    def _global(self, value: object) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = value
        return name
