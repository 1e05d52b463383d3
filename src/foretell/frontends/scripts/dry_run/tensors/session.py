"""Sets PyTorch up for a dry run, and is the hooks' interface to tensors."""

from __future__ import annotations

import gc
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from foretell.forecast.external import ExternalForecast
from foretell.frontends.scripts.dry_run.loops.iterators import generators_in
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.card import Card, refuse_cards
from foretell.frontends.scripts.dry_run.tensors.charging import ON_GPU, Charging
from foretell.frontends.scripts.dry_run.tensors.conversions import Conversions
from foretell.frontends.scripts.dry_run.tensors.loaders import Loaders
from foretell.frontends.scripts.dry_run.tensors.mode import Mode
from foretell.frontends.scripts.dry_run.tensors.networks import Networks
from foretell.frontends.scripts.dry_run.tensors.saving import Saving
from foretell.frontends.scripts.dry_run.values.calls import Call
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray
from foretell.frontends.torch.rates import Rates

_BUILT_ON_TORCH = (
    "accelerate", "diffusers", "einops", "lightning", "peft", "pytorch_lightning", "safetensors",
    "sentence_transformers", "timm", "transformers",
)  # fmt: skip
_ON_ARRAYS = ("matplotlib", "numpy", "pandas", "scipy", "sklearn")
_DIRECT = ("tensor", "as_tensor", "asarray", "from_numpy", "is_available")
"""These functions accept fake values as they are, or inspect their caller."""
_MOST_LAYERS, _MOST_UNROLLED = 256, 4096
_BYTES_OF_THE_LIBRARY = 2e8
_LEAST_SHARE_ON_THE_HOST = 0.01
"""Below this share, the network is on the GPU, and the host's peak is not split by purpose."""
_MARGIN = 1.2
"""The margin on the peak, since the heap's fragmentation differs from run to run."""


class Session:
    """Create the session during bookkeeping."""

    def __init__(self, run: Run, simulator: Simulator, rates: Rates, *, was_loaded: bool) -> None:
        self._run, self._charging = run, Charging(run, rates.scaled(1 / run.job.pace))
        storages = self._charging.storages
        torch.set_num_threads(1)  # a pool of threads does not survive a fork
        if was_loaded:
            storages.note_earlier(x for x in gc.get_objects() if issubclass(type(x), torch.Tensor))
            self._charging.owed_bytes = _BYTES_OF_THE_LIBRARY
        mode = Mode(run, simulator.outcomes.guesses, self._charging)
        mode.clock.calibrate(mode)
        self._conversions = Conversions(run, simulator, mode, storages)
        self.number = self._conversions.number
        self._networks = Networks(run, self._charging)
        for part in (self._conversions, self._networks, Loaders(run), Saving(run, storages)):
            part.install()
        if run.machine.gpu is None:
            refuse_cards(run)
        else:
            Card(run.machine.gpu, mode, storages).install()
        mode.__enter__()

    def is_tensor(self, kind: type) -> bool:
        return issubclass(kind, torch.Tensor)

    def callee(self, function: Any, package: str) -> Any:
        """Returns the replacement for a function of PyTorch or of a library built on it, or else
        None."""
        owner = getattr(function, "__self__", function)
        if issubclass(type(owner), torch.Tensor) and getattr(function, "__name__", "") == "item":
            return partial(self._conversions.item, owner)
        is_module = issubclass(owner if isinstance(owner, type) else type(owner), torch.nn.Module)
        if not (is_module or package.startswith("torch") or package in _BUILT_ON_TORCH):
            return None
        return (
            function
            if getattr(function, "__name__", "") in _DIRECT
            else partial(self.call, function)
        )

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, type) and function.__name__.endswith("Tensor") and args:
            is_array = type(args[0]) is FakeArray and args[0].shape
            if is_array:  # the constructors of old, such as FloatTensor
                return torch.as_tensor(args[0], dtype=function().dtype)
        usable = self._conversions.for_torch
        return function(*map(usable, args), **{k: usable(x) for k, x in kwargs.items()})

    def for_numpy(self, call: Call, package: str = "numpy") -> Call:
        return call.mapped(self._conversions.for_numpy) if package in _ON_ARRAYS else call

    def indexed(self, tensor: Any) -> Any:
        return _Indexed(tensor, self._conversions)

    def watch(self, source: Any) -> Callable[[int, int], bool]:
        """Watches a loop that begins. The returned function takes the iterations so far and in
        total, and tells whether all must run, because the loop builds a network or goes through its
        layers."""
        charging, networks = self._charging, self._networks
        frames = (x.gi_frame for x in generators_in(source))
        names = (x.f_globals.get("__name__", "") for x in frames if x is not None)
        is_over_parts = any(x.startswith("torch.nn.") for x in names)
        is_in_a_module = bool(charging.scopes.running)

        def counts() -> Any:
            nodes = torch._C._autograd._get_sequence_nr()
            return networks.parameters_made, nodes, charging.backward_steps, len(charging.storages)

        before = counts()

        def needs_each_iteration(done: int, iterations: int) -> bool:
            parameters, nodes, backward, held = map(operator.sub, counts(), before)
            is_layered = is_in_a_module and iterations <= _MOST_LAYERS
            is_growing = not backward and (parameters >= done or min(nodes, held) >= done > 1)
            return is_over_parts or is_layered or (is_growing and iterations <= _MOST_UNROLLED)

        return needs_each_iteration

    def completed(self, forecast: ExternalForecast) -> ExternalForecast:
        peak = self._charging.storages.host_peak(forecast.peak)
        peak = peak._replace(high=max(peak.high, peak.bytes * _MARGIN))
        forecast = forecast._replace(peak=peak, gpu=self._charging.on_gpu())
        if forecast.gpu is None:
            return forecast
        if sum(size for _, size in peak.shares[:-1]) < _LEAST_SHARE_ON_THE_HOST * peak.bytes:
            forecast = forecast._replace(peak=peak._replace(shares=()))
        operations = [x._replace(is_on_gpu=x.name.endswith(ON_GPU)) for x in forecast.operations]
        return forecast._replace(operations=operations)


class _Indexed:
    __slots__ = ("_conversions", "_tensor")

    def __init__(self, tensor: Any, conversions: Conversions) -> None:
        self._tensor, self._conversions = tensor, conversions

    def __getitem__(self, key: Any) -> Any:
        return self._tensor[self._conversions.for_torch(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._tensor[self._conversions.for_torch(key)] = self._conversions.for_torch(value)
