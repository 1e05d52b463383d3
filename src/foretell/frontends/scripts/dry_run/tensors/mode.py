"""The dispatch mode, which sees each of PyTorch's operators and decides whether it really runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from time import perf_counter
from typing import Any

import torch
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from foretell.frontends.scripts.dry_run.operations.guesses import Guesses
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.charging import Charging
from foretell.frontends.scripts.dry_run.tensors.clock import Clock
from foretell.frontends.scripts.dry_run.tensors.data_sizes import DataSizes, has_mask
from foretell.frontends.scripts.dry_run.tensors.fakes import CPU, Fakes, Layout, Outcome, replaced
from foretell.frontends.scripts.dry_run.tensors.storages import GRADIENTS, Storage
from foretell.frontends.torch.composites import COMPOSITES
from foretell.frontends.torch.tasks import bytes_of, tensors_in

_aten = torch.ops.aten
_DEVICE, _ITEM = torch.ops.prim.device.default, _aten._local_scalar_dense.default
_UNMARKED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_VALIDATION = "is_all_true"
_MOST_REAL_TRAFFIC, _MOST_REAL_FLOPS = 2**19, 2e7
_NOT_INFERRED = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
    NotImplementedError,
)


def sample_value(dtype: Any, operator: str = "") -> Any:
    """Returns a made-up value with which checks for missing or infinite values pass."""
    if dtype is torch.bool:
        return operator in ("all", _VALIDATION)
    return 1.0 if dtype.is_floating_point else 1


@cache
def _steps_of(operator: Any) -> Callable[..., Any] | None:
    """Returns a composite operator's decomposition. With autograd off, such operators arrive
    whole."""
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    if operator.namespace == "aten" and torch._C._dispatch_has_kernel(name := operator.name()):
        has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
        if has_kernel(key) and not has_kernel("CPU"):
            return partial(operator._op_dk, key)
    return COMPOSITES.get(operator)


@cache
def _is_view(operator: Any) -> bool:
    is_marked = operator.is_view or torch.Tag.inplace_view in operator.tags
    return bool(is_marked or operator.overloadpacket.__name__ in _UNMARKED_VIEWS)


class Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, run: Run, guesses: Guesses, charging: Charging) -> None:
        super().__init__()
        self._run, self._charging, self._storages = run, charging, charging.storages
        self.fakes, self.clock = Fakes(), Clock(run.ledger)
        self._sizes = DataSizes(run, guesses, self.fakes, self._storages)
        self.is_at_work = False
        self.to_card: bool | None = None
        """Whether the next results go to the GPU, regardless of their operands. None leaves that
        open."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is _DEVICE:
            return CPU
        kwargs = kwargs or {}
        if (steps := _steps_of(func)) is not None:
            with self:
                return steps(*args, **kwargs)
        run, is_counted, start = self._run, not self._run.ledger.is_paused, perf_counter()
        self.clock.stop()
        self.is_at_work = True
        try:
            run.ledger.irregular_steps += 1
            if _is_view(func):
                return self._viewed(func, args, kwargs)
            if func is _ITEM:
                return self._item(args[0])
            return self._applied(func, args, kwargs, is_counted=is_counted)
        finally:
            self.is_at_work = False
            run.seconds_in_tensors += perf_counter() - start
            self.clock.go_on()

    def _viewed(self, operator: Any, args: Any, kwargs: Any) -> Any:
        result = self.fakes.viewed(operator, args, kwargs)
        if operator is _aten.detach.default and _is_accumulating() and not result.is_sparse:
            self._storages.of(result).label.purpose = GRADIENTS
        return result

    def _item(self, tensor: Any) -> Any:
        self._run.has_made_up_values |= self._storages.of(tensor).lacks_values
        return sample_value(tensor.dtype) if type(tensor) is FakeTensor else _ITEM(tensor)

    def _applied(self, operator: Any, args: Any, kwargs: Any, *, is_counted: bool) -> Any:
        operands, device = tensors_in((args, [*kwargs.values()])), kwargs.get("device")
        is_meta = device.type == "meta" if device else any(x.is_meta for x in operands[:1])
        if is_meta or operator.namespace == "profiler":
            return operator(*replaced(_as_meta, args), **kwargs)
        if any(x.layout is not torch.strided or x.is_nested or x.is_quantized for x in operands):
            self._run.stop("a dry run does not support sparse, nested or quantized tensors")
        read = [*map(self._storages.of, operands)]
        on_card = self.to_card
        if on_card is None:
            on_card = (device and device.type == "cuda") or any(x.is_on_card for x in read)
        if device is not None:
            kwargs = kwargs | {"device": CPU} | {x: False for x in kwargs if x == "pin_memory"}
        lacks_values = any(x.lacks_values for x in read)
        outcome, result = (
            self._outcome(operator, args, kwargs, operands, lacks_values=lacks_values),
            None,
        )
        written = [read[at] for at in outcome.written]
        is_real = self._is_small(outcome, operands, written)
        if is_real := is_real and not (lacks_values and outcome.name == _VALIDATION):
            try:
                result = operator(*args, **kwargs)
            except (RuntimeError, IndexError):
                if not lacks_values:
                    raise
                is_real = False
        if not is_real:
            result = replaced(partial(self._made, outcome, operands), outcome.result, Layout)
        made = []
        for tensor in tensors_in([result]):
            if tensor.layout is torch.strided and not self._storages.knows(tensor):
                made.append((tensor, self._storages.new(tensor, lacks_values=False)))
        for record in (*written, *(x for _, x in made)):
            record.lacks_values |= lacks_values or not is_real
        used = [*zip(operands, read, strict=True)]
        self._charging.charge(outcome, used, made, on_card=bool(on_card), is_counted=is_counted)
        return result

    def _outcome(
        self, operator: Any, args: Any, kwargs: Any, operands: Sequence[Any], *, lacks_values: bool
    ) -> Outcome:
        key, outcome = self.fakes.known(operator, args, kwargs)
        if outcome is not None:
            return outcome
        with self._run.bookkeeping():
            with suppress(*_NOT_INFERRED):
                if not has_mask(operator, args):
                    self.fakes.remember(key, outcome := self.fakes.outcome(operator, args, kwargs))
                    return outcome
            if lacks_values or sum(map(bytes_of, operands)) > self._run.largest_real:
                return self._sizes.outcome(operator, args, kwargs)
            copies = replaced(torch.clone, (args, kwargs))
            tried = operator(*copies[0], **copies[1])
            return self.fakes.outcome(operator, args, kwargs, lambda *_, **__: tried)

    def _is_small(
        self, outcome: Outcome, operands: Sequence[Any], written: Sequence[Storage]
    ) -> bool:
        """Whether the operator really runs. Integers often steer a program, so larger ones stay
        real."""
        task = outcome.task
        if any(type(x) is FakeTensor for x in operands):
            return False
        if any(x.is_shared for x in written):  # that would reach the process that asks
            return False
        most = self._run.largest_real if outcome.is_of_integers else 0
        size = max(task.traffic, 2 * outcome.new_bytes)
        return size <= max(most, _MOST_REAL_TRAFFIC) and task.flops <= _MOST_REAL_FLOPS

    def _made(self, outcome: Outcome, operands: Sequence[Any], layout: Layout) -> Any:
        """Creates a result. A single number is real, with a made-up value, so that conditions can
        run."""
        if layout.operand is None:
            if any(x != 1 for x in layout.shape):
                return self.fakes.new(layout)
            value = sample_value(layout.dtype, outcome.name)
            return torch.full(layout.shape, value, dtype=layout.dtype, device=CPU)
        tensor = operands[layout.operand]
        if layout.is_view:
            return self.fakes.viewed(_aten.as_strided.default, (tensor, *layout[:2]), {})
        if tensor.shape != layout.shape:
            self.fakes.viewed(_aten.resize_.default, (tensor, layout.shape), {})
        return tensor


def _is_accumulating() -> bool:
    return type(torch._C._current_autograd_node()).__name__ == "AccumulateGrad"


def _as_meta(tensor: Any) -> Any:
    if type(tensor) is not FakeTensor:
        return tensor
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
