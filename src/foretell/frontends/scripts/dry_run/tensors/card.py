"""A fake CUDA device.

PyTorch's compiled code treats every tensor as being on the host. Only its Python functions tell the
script otherwise, from the dry run's record of each storage.
"""

from __future__ import annotations

import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn import functional

from foretell.cost.gpu import CARDS, Gpu
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.mode import Mode
from foretell.frontends.scripts.dry_run.tensors.patching import wrap
from foretell.frontends.scripts.dry_run.tensors.storages import Storages

_CUDA = torch.device("cuda", 0)
_IN_FLOAT32 = ("layer_norm", "group_norm", "rms_norm", "softmax", "log_softmax", "softplus")
"""The functions that autocast runs in float32 on a GPU, but not on a CPU."""
_WITHOUT_EFFECT = (
    "_lazy_init", "init", "set_device", "synchronize", "empty_cache", "reset_peak_memory_stats",
    "reset_max_memory_allocated", "set_rng_state", "set_per_process_memory_fraction",
)  # fmt: skip
_CHOICES = f"--gpu with a card's name ({', '.join(CARDS)})"


def _is_asked_by_torch() -> bool:
    """Whether the caller is PyTorch itself, which must keep treating all tensors as being on the
    host."""
    name = str(sys._getframe(3).f_globals.get("__name__"))
    return name.startswith("torch.") and ".amp" not in name


def refuse_cards(run: Run) -> None:
    def is_available(original: Any, *_: Any, **__: Any) -> bool:
        if run.is_own(sys._getframe(2).f_code.co_filename):
            run.assume("gpu", f"there is no GPU; to add one, use {_CHOICES}")
        return False

    wrap(torch.cuda, "is_available", is_available)
    wrap(torch.accelerator, "is_available", is_available)
    wrap(torch.cuda, "_lazy_init", lambda _: run.stop(f"it needs a GPU; use {_CHOICES}"))


class _Marker:
    """A fake CUDA stream or event."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    record = synchronize = wait = wait_stream = wait_event = __init__

    def elapsed_time(self, _: Any) -> float:
        return 1.0


class Card:
    def __init__(self, gpu: Gpu, mode: Mode, storages: Storages) -> None:
        self._gpu, self._mode, self._storages = gpu, mode, storages

    def install(self) -> None:
        self._answer_questions()
        for kind in (FakeTensor, torch.Tensor):
            for name, on_card in (("device", _CUDA), ("is_cuda", True), ("is_cpu", False)):
                setattr(kind, name, property(partial(self._told, getattr(kind, name), on_card)))
        wrap(torch.Tensor, "to", self._to)
        wrap(torch.Tensor, "cuda", lambda _, x, *args, **kwargs: x.to(_CUDA))
        wrap(torch.Tensor, "cpu", lambda _, x, *args, **kwargs: x.to("cpu"))
        wrap(torch.Tensor, "type_as", lambda _, x, other: x.to(other))
        wrap(torch.Tensor, "pin_memory", lambda _, x, *args: x.clone())
        wrap(torch.Tensor, "record_stream", lambda *_: None)
        wrap(torch.autocast, "__init__", _autocast)
        wrap(torch, "is_autocast_enabled", lambda original, *_: original("cpu"))
        wrap(functional, "dropout", _dropout)
        wrap(functional, "scaled_dot_product_attention", _attention)
        for name in _IN_FLOAT32:
            wrap(functional, name, _in_float32)
        torch.backends.mha.set_fastpath_enabled(False)

    def _answer_questions(self) -> None:
        gpu, storages = self._gpu, self._storages
        major = 8 if gpu.bfloat16_flops else 7
        facts = SimpleNamespace(name=gpu.name, total_memory=int(gpu.memory), major=major, minor=0)
        answers = {
            **dict.fromkeys(_WITHOUT_EFFECT),
            "current_device": 0,
            "get_device_name": gpu.name,
            "get_device_properties": facts,
            "get_device_capability": (major, 0),
            "is_bf16_supported": major >= 8,
            "is_current_stream_capturing": False,
            "get_rng_state": torch.zeros(16, dtype=torch.uint8),
            **dict.fromkeys(("current_stream", "default_stream"), _Marker()),
            **dict.fromkeys(("stream", "device"), nullcontext()),
        }
        for name, answer in answers.items():
            setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        sizes = {
            **dict.fromkeys(("memory_allocated", "memory_reserved"), "card_bytes"),
            **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), "card_peak"),
        }
        for name, size in sizes.items():
            setattr(torch.cuda, name, lambda *_, x=size, **__: int(getattr(storages, x)))
        free = lambda *_: (int(gpu.room() - storages.card_bytes), int(gpu.memory))  # noqa: E731
        vars(torch.cuda).update(Event=_Marker, Stream=_Marker, mem_get_info=free)
        for module in (torch.cuda, torch.accelerator):
            wrap(module, "is_available", partial(_unless_for_torch, True))
            wrap(module, "device_count", partial(_unless_for_torch, 1))
        wrap(torch.accelerator, "current_accelerator", partial(_unless_for_torch, _CUDA))
        wrap(torch.accelerator, "synchronize", lambda *_: None)

    def _told(self, original: Any, on_card: Any, tensor: Any) -> Any:
        is_asked = not self._mode.is_at_work and self._storages.is_on_card(tensor)
        return on_card if is_asked else original.__get__(tensor)

    def _to(self, original: Any, tensor: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
        if self._mode.is_at_work:
            return original(tensor, *args, copy=copy, **kwargs)
        if args and isinstance(args[0], torch.Tensor):
            args = args[0].device, args[0].dtype
        elif args and type(args[0]) is int:
            args = _CUDA, *args[1:]
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        options = {"dtype": dtype, "memory_format": layout or torch.preserve_format}
        if device is None or device.type == tensor.device.type:
            return original(tensor, **options, copy=copy)
        if device.type not in ("cuda", "cpu"):
            return original(tensor, device, **options)
        self._mode.to_card = device.type == "cuda"
        try:
            return original(tensor, **options, copy=True)
        finally:
            self._mode.to_card = None


def _unless_for_torch(answer: Any, original: Any, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs) if _is_asked_by_torch() else answer


def _autocast(
    original: Any, context: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
) -> None:
    if device_type == "cuda":
        device_type, dtype = "cpu", dtype or torch.float16
    original(context, device_type, dtype, *args, **kwargs)


def _dropout(
    original: Any, input: Any, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    """On a GPU, dropout keeps its mask in one byte per element."""
    if input.is_cuda and training and 0 < p < 1 and not inplace:
        return torch.native_dropout(input, p, True)[0]
    return original(input, p, training, inplace)


def _attention(original: Any, *args: Any, **kwargs: Any) -> Any:
    """On a GPU, attention with dropout need not hold all the scores, as it must on a CPU."""
    names = "query", "key", "value", "attn_mask", "dropout_p", "is_causal"
    given = dict(zip(names, args, strict=False)) | kwargs
    return original(**given | {"dropout_p": 0.0} if given["query"].is_cuda else given)


def _in_float32(original: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
    is_narrow = input.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled()
    if is_narrow and input.is_cuda:
        input, *rest = (x.float() if isinstance(x, torch.Tensor) else x for x in (input, *args))
        return original(input, *rest, **kwargs)
    return original(input, *args, **kwargs)
