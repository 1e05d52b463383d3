"""Converts values between tensors, NumPy arrays and Python numbers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor

from foretell.forecast.external import Result
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.data_sizes import fake_array
from foretell.frontends.scripts.dry_run.tensors.fakes import replaced
from foretell.frontends.scripts.dry_run.tensors.mode import Mode, sample_value
from foretell.frontends.scripts.dry_run.tensors.patching import wrap
from foretell.frontends.scripts.dry_run.tensors.storages import Storages, is_dense
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray

_IN_PLACE = ("__iadd__", "__isub__", "__imul__", "__itruediv__")
_LONGEST_LIST = 10**7
_ITEMS_LOOKED_AT = 4
_MOST_ELEMENTS_CLEARED = 2**20


class Conversions:
    def __init__(self, run: Run, simulator: Simulator, mode: Mode, storages: Storages) -> None:
        self._run, self._simulator, self._mode, self._storages = run, simulator, mode, storages

    def install(self) -> None:
        for name in ("tensor", "as_tensor", "asarray", "from_numpy"):
            wrap(torch, name, partial(self._from_data, name == "tensor"))
        for name in _IN_PLACE:
            wrap(torch.Tensor, name, lambda original, x, y: original(x, self.for_torch(y)))
        wrap(torch.Tensor, "__bool__", self._truth)
        wrap(torch.Tensor, "__index__", self._index)
        wrap(torch.Tensor, "__array__", self._array)
        wrap(torch.Tensor, "__sizeof__", self._size)
        wrap(torch.Tensor, "numpy", self._numpy)
        wrap(torch.Tensor, "__repr__", self._text)
        wrap(FakeTensor, "__repr__", self._text)
        wrap(FakeTensor, "__format__", self._formatted)
        wrap(FakeTensor, "tolist", self._list)
        wrap(torch.Tensor, "tolist", self._list)
        wrap(torch.Tensor, "data_ptr", self._address)
        wrap(torch.Tensor, "__deepcopy__", self._copy)
        data: Any = torch.Tensor.data
        setattr(torch.Tensor, "data", property(data.__get__, partial(self._set_data, data)))  # noqa: B010

    def _set_data(self, original: Any, tensor: Any, new: Any) -> None:
        """Sets `tensor.data`, and converts the new data since a tensor must stay real or stay
        fake."""
        is_fake = type(tensor) is FakeTensor
        if isinstance(new, torch.Tensor) and is_fake != (type(new) is FakeTensor):
            record = self._storages.of(new)
            with torch._C._DisableTorchDispatch():
                new = (
                    self._mode.fakes.twin(new) if is_fake else _untouched_like(new.shape, new.dtype)
                )
            self._storages.share(new, record)
        original.__set__(tensor, new)

    def _lacks_values(self, tensor: Any) -> bool:
        is_asked = is_dense(tensor) and not (tensor.is_meta or self._mode.is_at_work)
        return is_asked and self._storages.of(tensor).lacks_values

    def number(self, value: Any) -> Any:
        """Converts a one-element tensor that lacks its value into a fake number."""
        if not (
            isinstance(value, torch.Tensor) and value.numel() == 1 and self._lacks_values(value)
        ):
            return value
        self._run.ledger.pause()
        try:
            return fake_array(self._run, (), value.item(), is_weak=True)
        finally:
            self._run.ledger.resume()

    def item(self, tensor: Any) -> Any:
        return tensor.item() if (number := self.number(tensor)) is tensor else number

    def _truth(self, original: Any, tensor: Any) -> Any:
        return original(tensor) if (number := self.number(tensor)) is tensor else bool(number)

    def _index(self, original: Any, tensor: Any) -> Any:
        if tensor.is_floating_point() or (number := self.number(tensor)) is tensor:
            return original(tensor)
        return self._simulator.count(number)

    def for_torch(self, value: Any) -> Any:
        """Converts a fake operand into a tensor or a number that PyTorch accepts."""
        if type(value) is FakeArray:
            self._run.has_made_up_values = True
            if value.shape:
                return self._from_array(value)
            is_count = value.dtype.kind in "iu"
            return self._simulator.count(value) if is_count else np.array(value.sample_value).item()
        if type(value) in (list, tuple) and _holds_fake(value):
            return type(value)(map(self.for_torch, value))
        return value

    def for_numpy(self, value: Any) -> Any:
        """Converts a tensor that NumPy would treat as an array or an index."""
        if not issubclass(type(value), torch.Tensor) or value.is_cuda or value.requires_grad:
            return value
        if value.dim() or self._lacks_values(value):
            return value.numpy()
        return value.numpy()[()]

    def _from_array(self, array: FakeArray) -> Any:
        """Returns a tensor that shares the fake array's memory."""
        dtype, ledger = getattr(torch, array.dtype.name), self._run.ledger
        ledger.pause()
        try:
            strides = array.spec.steps
            if min(strides) < 0:
                raise ValueError("tensors with negative strides are not supported")
            tensor = torch.empty_strided(array.shape, strides, dtype=dtype, device="cpu")
            record = self._storages.of(tensor)
            record.lacks_values, record.borrowed = True, array.buffer
            record.entry = array.buffer.entry
            if type(tensor) is not FakeTensor:
                with torch._C._DisableTorchDispatch():
                    tensor.copy_(_FROM_NUMPY(elements.filled(array.elements, array.shape)))
            return tensor
        finally:
            ledger.resume()

    def _from_data(self, copies: bool, original: Any, *args: Any, **options: Any) -> Any:
        data, *rest = args or (options.pop("data", None),)
        device, shadow = options.get("device"), self._simulator.shadow_of(data)
        if device is None and original is not _FROM_NUMPY and not isinstance(data, torch.Tensor):
            device = torch.empty(0).device if torch._C._len_torch_function_stack() else None
        if device is not None and torch.device(device).type == "cuda":
            wanted = options.pop("requires_grad", False)
            on_host = self._from_data(False, original, data, *rest, **options | {"device": "cpu"})
            return on_host.to(device).requires_grad_(wanted or on_host.requires_grad)
        lacks_values = type(shadow) is FakeArray or (
            type(data) in (list, tuple) and _holds_fake(data)
        )
        if type(data) in (list, tuple) and data and getattr(data[0], "ndim", 0) and lacks_values:
            data, copies = torch.stack([torch.as_tensor(x) for x in data]), False
        elif type(shadow) is FakeArray and shadow.shape:
            data = self._from_array(shadow)
        else:
            lacks_values |= type(data) in (list, tuple) and any(map(self._is_made_up, data[:1]))
            data = replaced(_sample_value, data, FakeArray | FakeTensor) if lacks_values else data
            tensor = original(data, *rest, **options)
            if lacks_values:
                self._storages.of(tensor).lacks_values = True
            return tensor
        tensor = data.to(options.get("dtype") or next(iter(rest), None) or data.dtype, copy=copies)
        return tensor.requires_grad_(bool(options.get("requires_grad")))

    def _is_made_up(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and self._lacks_values(value)

    def _numpy(self, original: Any, tensor: Any, *, force: bool = False) -> Any:
        if tensor.is_cuda and not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
        if not self._lacks_values(tensor) or (tensor.requires_grad and not force):
            with torch._C._DisableTorchDispatch():
                return original(tensor, force=force)
        with self._run.bookkeeping(), torch._C._DisableTorchDispatch():
            dtype = original(torch.empty(0, dtype=tensor.dtype, device="cpu")).dtype
            spread = elements.shuffled((np.arange(elements.COUNT) + 0.5) / elements.COUNT, 1)
            typical = spread if dtype.kind in "fc" else spread < 0.5
            if type(tensor) is not FakeTensor and tensor.numel() == 1:
                typical = original(tensor, force=True).ravel()
            array = fake_array(self._run, tensor.shape, typical.astype(dtype))
            array.buffer.holds = [tensor.untyped_storage()]
            record = self._storages.of(tensor)
            array.buffer.entry, record.label.numpy_view = record.entry, array.buffer.label
            return array

    def _array(self, original: Any, tensor: Any, dtype: Any = None, **_: Any) -> Any:
        return np.asarray(tensor.numpy(), dtype)

    def _list(self, original: Any, tensor: Any) -> Any:
        if type(tensor) is not FakeTensor:
            self._run.has_made_up_values |= self._lacks_values(tensor)
            with torch._C._DisableTorchDispatch():
                return original(tensor)
        run = self._run
        if max(tensor.shape, default=0) > _LONGEST_LIST:
            run.stop(f"it makes a list of {tensor.numel():,} items, which the dry run cannot hold")
        run.has_made_up_values, made = True, sample_value(tensor.dtype)
        for length in reversed(tensor.shape):
            made = [made] * length
        if tensor.dim():
            size = tensor.numel() * 40.0 - 8 * len(made)
            run.memory.padded_containers[id(made)] = (
                made,
                run.memory.new_buffer(Result(None, "list", size)),
            )
        return made

    def _size(self, original: Any, tensor: Any) -> int:
        """Includes the tensor's data in its size, which tells a sampled loop how a list of tensors
        grows."""
        is_here = is_dense(tensor) and not tensor.is_cuda
        return int(original(tensor) + (tensor.nbytes if is_here else 0))

    def _text(self, original: Any, tensor: Any, **options: Any) -> Any:
        if type(tensor) is FakeTensor:
            return f"tensor(..., size={tuple(tensor.shape)})"
        with torch._C._DisableTorchDispatch():
            return original(tensor, **options)

    def _formatted(self, original: Any, tensor: Any, specification: str) -> str:
        return repr(tensor) if tensor.dim() else format(tensor.item(), specification)

    def _address(self, original: Any, tensor: Any) -> Any:
        if type(tensor) is not FakeTensor:
            return original(tensor)
        return id(tensor.untyped_storage()) + tensor.storage_offset()

    def _copy(self, original: Callable[..., Any], tensor: Any, memo: dict[int, Any]) -> Any:
        if not tensor.is_leaf or tensor.layout is not torch.strided:
            return original(tensor, memo)
        made = memo[id(tensor)] = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        own = {k: x for k, x in vars(tensor).items() if k not in vars(made)}
        vars(made).update(copy.deepcopy(own, memo))
        return made


_FROM_NUMPY = torch.from_numpy


def _untouched_like(shape: Any, dtype: Any) -> Any:
    small = prod(shape) <= _MOST_ELEMENTS_CLEARED
    return (torch.zeros if small else torch.empty)(shape, dtype=dtype, device="cpu")


def _sample_value(value: Any) -> Any:
    return value.sample_value if type(value) is FakeArray else value.item()


def _holds_fake(items: Any) -> bool:
    """Whether a list holds fake arrays, judging by the items at its ends."""
    ends = (*items[:_ITEMS_LOOKED_AT], *items[-_ITEMS_LOOKED_AT:])
    return any(type(x) is FakeArray or (type(x) in (list, tuple) and _holds_fake(x)) for x in ends)
