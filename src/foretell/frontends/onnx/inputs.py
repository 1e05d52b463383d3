"""Resolves the shapes of a model's inputs, from what it declares and what the user gives."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import onnx

from foretell.errors import UsageError, suggestion

Shape = tuple[int, ...]
Declared = tuple[int | str, ...] | None
"""An open dimension is its name, or "" if it has none. None if not even the rank is given."""


class Inputs(NamedTuple):
    shapes: dict[str, Shape]
    dimensions: dict[str, int]
    """The lengths of the named dimensions."""
    overridden: dict[str, Declared]
    """The declared shapes of the inputs that were given another fixed length."""
    were_open: bool


def parsed_shapes(words: Iterable[str]) -> dict[str, Shape]:
    """Parses the values of `--shape`."""
    shapes = {}
    for word in words:
        name, _, lengths = word.rpartition("=")
        if not name or not re.fullmatch(r"[0-9]{1,12}([x,][0-9]{1,12})*", lengths):
            raise UsageError(f"--shape {word} is not of the form INPUT=8x3x224x224 or DIMENSION=8")
        shapes[name] = tuple(map(int, re.split("[x,]", lengths)))
    return shapes


def shape_text(shape: Iterable[int | str]) -> str:
    return " x ".join(str(length) or "?" for length in shape) or "a scalar"


def declared_shape(value: onnx.ValueInfoProto) -> Declared:
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return tuple(
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else x.dim_param for x in dims
    )


def settled_inputs(
    values: Sequence[onnx.ValueInfoProto], given: Mapping[str, Shape], file: str
) -> Inputs:
    declared = {value.name: declared_shape(value) for value in values}
    dimensions = _dimensions(declared, given, file)
    shapes, overridden, lacking = {}, {}, {}
    for name, lengths in declared.items():
        known = [dimensions.get(x) if isinstance(x, str) else x for x in lengths or ()]
        if name in given:
            shapes[name] = given[name]
            if any(x not in (None, y) for x, y in zip(known, given[name], strict=False)):
                overridden[name] = lengths
        elif lengths is None or None in known:
            lacking[name] = lengths
        else:
            shapes[name] = tuple(x or 0 for x in known)
    if lacking:
        raise UsageError(f"{file}: {_open_dimensions(lacking, dimensions)}")
    were_open = any(x is None or str in map(type, x) for x in declared.values())
    return Inputs(shapes, dimensions, overridden, were_open)


def _dimensions(
    declared: Mapping[str, Declared], given: Mapping[str, Shape], file: str
) -> dict[str, int]:
    """The lengths of named dimensions. One input's shape also sets them for the other inputs."""
    names = [x for lengths in declared.values() for x in lengths or () if isinstance(x, str) and x]
    found: dict[str, int] = {}
    for name, shape in given.items():
        if name not in declared and name not in names:
            choices = [*declared, *dict.fromkeys(names)]
            hint = suggestion(name, choices) or f", only {', '.join(choices)}" * bool(choices)
            raise UsageError(f"{file} has no input or dimension {name}{hint}")
        if min(shape, default=1) < 1:
            raise UsageError(f"--shape {name}: a length must be at least 1")
        lengths = declared.get(name, (name,))
        if lengths is not None and len(lengths) != len(shape):
            what = (
                f"the input is {shape_text(lengths)}" if name in declared else "it is a dimension"
            )
            raise UsageError(f"--shape {name} is given {shape_text(shape)}, but {what}")
        for dimension, length in zip(lengths or (), shape, strict=False):
            is_named = isinstance(dimension, str) and dimension
            if is_named and (other := found.setdefault(str(dimension), length)) != length:
                raise UsageError(f"--shape gives {dimension} two lengths, {other} and {length}")
    return found


def _open_dimensions(lacking: Mapping[str, Declared], known: Mapping[str, int]) -> str:
    flags: dict[str, str] = {}
    for name, lengths in lacking.items():
        if lengths is None:
            flags[f"the shape of input {name}"] = f"{name}=NxNx..."
        elif "" in lengths:
            wanted = "x".join("N" if isinstance(x, str) else str(x) for x in lengths)
            flags[f"axis {lengths.index('')} of input {name}"] = f"{name}={wanted}"
        else:
            for x in (x for x in lengths if isinstance(x, str) and x not in known):
                if f"{x}=N" not in flags.values():
                    flags[f"the dimension {x} of input {name}"] = f"{x}=N"
    options = " ".join(f"--shape {shlex.quote(flag)}" for flag in flags.values())
    return f"{' and '.join(flags)} {'is' if len(flags) == 1 else 'are'} open; give {options}"
