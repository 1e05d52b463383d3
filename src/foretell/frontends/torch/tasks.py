"""One call of an ATen operator, and the work that it amounts to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from foretell.ir.info import Info, array_info

_ELEMENTS = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64", 16: "complex128"}


class Task(NamedTuple):
    kernel: str
    """The kernel whose rate applies."""
    steps: float
    traffic: float
    """Bytes read and written."""
    dtype: str = "float32"
    flops: float = 0.0
    """The FLOPs of products and convolutions only, counted as `torch.utils.flop_counter` does."""
    temporaries: Sequence[float] = ()
    """The sizes of the blocks that the CPU kernel allocates while it runs."""
    scratch: float = 0.0
    """The most bytes of those blocks that are alive at once."""
    workspace: float = 0.0
    """The bytes that the kernel keeps for the backward pass, which fake tensors do not show."""
    is_known: bool = True


class Applied(NamedTuple):
    name: str
    """The operator's name, without its overload or the underscore of an in-place version."""
    given: Mapping[str, Any]
    """The arguments, by their names in the operator's schema."""
    results: Sequence[Any]

    @staticmethod
    def of(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> Applied:
        parameters = operator._schema.arguments
        given = {x.name: x.default_value for x in parameters}
        given |= dict(zip(given, args, strict=False)) | dict(kwargs)
        name = operator.overloadpacket.__name__
        name = name.strip("_").removeprefix("i") if name.startswith("__i") else name.strip("_")
        return Applied(name, given, tensors_in([result]))

    @property
    def operands(self) -> list[Any]:
        return tensors_in([x for name, x in self.given.items() if name != "out"])

    @property
    def traffic(self) -> float:
        return sum(map(bytes_of, (*self.operands, *self.results)))


def tensors_in(values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found


def bytes_of(tensor: Any) -> float:
    """Returns the bytes of a tensor's elements. A broadcast axis takes no memory."""
    size = float(tensor.element_size())
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        size *= length if stride else min(length, 1)
    return size


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def info_of(tensor: Any) -> Info:
    """Describes a tensor as the core's cost rules expect."""
    return array_info((tensor.numel(),), _ELEMENTS[tensor.element_size()], packed=True)
