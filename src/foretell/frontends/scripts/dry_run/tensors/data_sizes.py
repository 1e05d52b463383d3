"""Handles the operators whose results depend on values, which fake tensors cannot infer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from foretell.frontends.scripts.dry_run.operations.guesses import Guesses
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.fakes import Fakes, Outcome, replaced
from foretell.frontends.scripts.dry_run.tensors.storages import Storages
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.frontends.torch.tasks import bytes_of, tensors_in

_TYPICAL_CLASSES = 10
_MOST_BYTES_MADE_UP = 2**26
_MASKS = (torch.bool, torch.uint8)


def fake_array(run: Run, shape: Any, typical: Any, *, is_weak: bool = False) -> FakeArray:
    """Returns a fake array or number that takes no memory."""
    typical = np.resize(typical, elements.COUNT)
    spec = ArraySpec(tuple(shape), typical.dtype, elements=typical, is_weak=is_weak)
    buffer = run.memory.new_buffer(spec.result._replace(bytes=0))
    buffer.elements = typical
    return FakeArray(spec, buffer)


def has_mask(operator: Any, args: Any) -> bool:
    is_index = operator is torch.ops.aten.index.Tensor
    return is_index and any(x is not None and x.dtype in _MASKS for x in args[1])


class DataSizes:
    def __init__(self, run: Run, guesses: Guesses, fakes: Fakes, storages: Storages) -> None:
        self._run, self._guesses, self._fakes, self._storages = run, guesses, fakes, storages
        self._rules: dict[str, Callable[..., Any]] = {
            "index": self._indexed,
            "nonzero": lambda x: self._numbers(self._kept(x), x.dim()),
            "masked_select": self._selected,
            "_unique2": self._distinct,
            "unique_consecutive": self._distinct,
            "bincount": self._counted,
            "repeat_interleave": self._repeated,
            "_pack_padded_sequence": self._packed,
            "equal": self._alike,
            "allclose": self._alike,
        }

    def outcome(self, operator: Any, args: Any, kwargs: Any) -> Outcome:
        rule = self._rules.get(operator.overloadpacket.__name__) or partial(self._tried, operator)
        return self._fakes.outcome(operator, args, kwargs, lambda *_, **__: rule(*args, **kwargs))

    def _numbers(self, *shape: int) -> Any:
        return self._fakes.shaped(*shape, dtype=torch.int64)

    def _has_values(self, tensor: Any) -> bool:
        return not self._storages.of(tensor).lacks_values

    def _kept(self, mask: Any) -> int:
        if self._has_values(mask):
            return int(mask.count_nonzero())
        return self._guesses.kept_by(fake_array(self._run, mask.shape, [True, False]))

    def _count(self, guess: int) -> int:
        return self._guesses.count(fake_array(self._run, (), guess))

    def _indexed(self, tensor: Any, indices: Any) -> Any:
        positions = []
        for index in indices:
            is_mask = index is not None and index.dtype in _MASKS
            positions += [self._numbers(self._kept(index))] * index.dim() if is_mask else [index]
        twins = replaced(self._fakes.twin, (tensor, positions))
        with self._fakes.mode:
            return torch.ops.aten.index.Tensor(*twins)

    def _selected(self, tensor: Any, mask: Any) -> Any:
        repeats = max(tensor.numel() // max(mask.numel(), 1), 1)
        return self._fakes.shaped(self._kept(mask) * repeats, dtype=tensor.dtype)

    def _distinct(self, tensor: Any, *_: Any, **__: Any) -> Any:
        size = tensor.numel()
        if self._has_values(tensor):
            count = len(tensor.unique())
        else:
            count = self._count(size if tensor.is_floating_point() else min(size, _TYPICAL_CLASSES))
        values = self._fakes.shaped(count, dtype=tensor.dtype)
        return values, self._numbers(*tensor.shape), self._numbers(count)

    def _counted(self, tensor: Any, weights: Any = None, minlength: int = 0) -> Any:
        if self._has_values(tensor) and tensor.numel():
            minlength = max(minlength, int(tensor.max()) + 1)
        dtype = torch.int64 if weights is None else weights.dtype
        return self._fakes.shaped(minlength or self._count(_TYPICAL_CLASSES), dtype=dtype)

    def _repeated(self, repeats: Any, **_: Any) -> Any:
        has_values = self._has_values(repeats)
        return self._numbers(int(repeats.sum()) if has_values else self._count(repeats.numel()))

    def _packed(self, padded_containers: Any, lengths: Any, batch_first: bool) -> Any:
        if not self._has_values(lengths):
            self._run.assume("lengths", "all sequences are as long as the longest")
            lengths = torch.full(lengths.shape, padded_containers.shape[batch_first])
        thin = torch.ones(*padded_containers.shape[:2], dtype=torch.bool)
        rows, batches = torch.ops.aten._pack_padded_sequence(thin, lengths, batch_first)
        return self._fakes.shaped(
            len(rows), *padded_containers.shape[2:], dtype=padded_containers.dtype
        ), batches

    def _alike(self, first: Any, second: Any, *_: Any, **__: Any) -> bool:
        return self._guesses.truth(fake_array(self._run, (), first.shape == second.shape))

    def _tried(self, operator: Any, *args: Any, **kwargs: Any) -> Any:
        """Really runs the operator, with ones in place of missing values."""
        run, operands = self._run, tensors_in((args, [*kwargs.values()]))
        if sum(map(bytes_of, operands)) > _MOST_BYTES_MADE_UP:
            run.stop(f"PyTorch cannot tell what {operator} gives without the values")
        run.assume("sizes", f"{operator} gives results as large as it does for made-up values")

        def made_up(tensor: Any) -> Any:
            has_values = self._has_values(tensor)
            return tensor.clone() if has_values else torch.ones(tensor.shape, dtype=tensor.dtype)

        return operator(*replaced(made_up, args), **replaced(made_up, kwargs))
