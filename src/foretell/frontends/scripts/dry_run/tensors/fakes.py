"""Infers an operator's results with PyTorch's fake tensors, and caches them for similar
operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager

from foretell.frontends.torch.kernels import task_of
from foretell.frontends.torch.tasks import Applied, Task, bytes_of, tensors_in

CPU, META = torch.device("cpu"), torch.device("meta")
_MOST_REMEMBERED = 20_000
_MOST_JOINED = 64
_aten = torch.ops.aten


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    operand: int | None = None
    """The position of the operand whose storage the result uses, or None for a new tensor."""
    is_view: bool = False

    @staticmethod
    def of(tensor: Any) -> Layout:
        return Layout(tuple(tensor.shape), tensor.stride(), tensor.dtype)


class Outcome(NamedTuple):
    result: Any
    """The result, with a layout in place of each tensor."""
    written: Sequence[int]
    """The positions of the operands that the operator overwrites."""
    name: str
    task: Task
    is_of_integers: bool
    new_bytes: float


def replaced(change: Callable[[Any], Any], value: Any, kind: type = torch.Tensor) -> Any:
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(
            replaced(change, x, kind) for x in value
        )
    if isinstance(value, dict):
        return {key: replaced(change, x, kind) for key, x in value.items()}
    return value


class Fakes:
    def __init__(self) -> None:
        self.mode = FakeTensorMode(allow_fallback_kernels=False)
        self._known: dict[Any, Outcome] = {}

    def new(self, layout: Layout) -> Any:
        elements = torch.empty_strided(
            layout.shape, layout.strides, dtype=layout.dtype, device=META
        )
        return FakeTensor(self.mode, elements, CPU)

    def shaped(self, *shape: int, dtype: Any) -> Any:
        return FakeTensor(self.mode, torch.empty(shape, dtype=dtype, device=META), CPU)

    def twin(self, tensor: Any) -> Any:
        return self.new(Layout.of(tensor))

    def viewed(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Applies an operator that changes only shapes and strides."""
        if type(args[0]) is not FakeTensor:
            return operator(*args, **kwargs)
        with in_kernel_invocation_manager(self.mode):
            result = operator(*args, **kwargs)
        return replaced(lambda x: x if x is args[0] else FakeTensor(self.mode, x, CPU), result)

    def known(self, operator: Any, args: Any, kwargs: Any) -> tuple[Any, Outcome | None]:
        """Returns the call's cache key, and its cached outcome if there is one."""
        settings = torch.is_grad_enabled(), torch.get_default_dtype()
        key = operator, settings, _signature((args, [*kwargs.items()]), _ignores_numbers(operator))
        return key, self._known.get(key)

    def remember(self, key: Any, outcome: Outcome) -> None:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        self._known[key] = outcome

    def outcome(self, operator: Any, args: Any, kwargs: Any, compute: Any = None) -> Outcome:
        """Infers the outcome on fake copies of the operands. `compute`, if given, replaces the
        operator."""
        if operator in (_aten.cat.default, _aten.stack.default) and len(args[0]) > _MOST_JOINED:
            operator, args, kwargs = self._as_one_copy(operator, *args, **kwargs)
        args, kwargs = replaced(self.twin, (args, kwargs))
        operands = tensors_in((args, [*kwargs.values()]))
        if compute is None:
            with self.mode:
                result = operator(*args, **kwargs)
        else:
            result = compute(*args, **kwargs)
        positions = {id(x): at for at, x in enumerate(operands)}
        owners = {id(x.untyped_storage()): at for at, x in enumerate(operands)}

        def layout(tensor: Any) -> Any:
            if type(tensor) is not FakeTensor and tensor.dtype is torch.int64:
                return tensor  # it was really computed, and compiled code may read it
            owner = owners.get(id(tensor.untyped_storage()))
            return Layout.of(tensor)._replace(operand=owner, is_view=id(tensor) not in positions)

        call = Applied.of(operator, args, kwargs, result)
        changed = [x.name for x in operator._schema.arguments if x.is_write]
        written = tensors_in([call.given[x] for x in changed])
        return Outcome(
            replaced(layout, result),
            [positions[id(x)] for x in written],
            call.name.removesuffix("_for_cpu"),
            task_of(call),
            not any(x.is_floating_point() or x.is_complex() for x in (*call.results, *written)),
            sum(bytes_of(x) for x in call.results if id(x.untyped_storage()) not in owners),
        )

    def _as_one_copy(self, operator: Any, parts: Any, dim: int = 0) -> tuple[Any, Any, Any]:
        shape, is_stack = [*parts[-1].shape], operator is _aten.stack.default
        if is_stack:
            if len({x.shape for x in parts}) > 1:
                raise RuntimeError("stack expects each tensor to be equal size")
            shape.insert(dim % (len(shape) + 1), len(parts))
        else:
            shape[dim] = sum(x.shape[dim] for x in parts if x.numel())
        return _aten.cat.default, ([self.shaped(*shape, dtype=parts[-1].dtype)],), {}


@cache
def _ignores_numbers(operator: Any) -> bool:
    """Whether the operator's cost is the same for any float argument, such as a learning rate."""
    name = operator.__name__
    is_plain = torch.Tag.pointwise in operator.tags or name.startswith(("_foreach", "_fused"))
    return (is_plain and "pow" not in name) or name.startswith(("fill", "lerp"))


def _signature(value: Any, ignores_numbers: bool) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(_signature(x, ignores_numbers) for x in value)
    if isinstance(value, torch.Generator) or (ignores_numbers and isinstance(value, float)):
        return type(value)
    return type(value), value
