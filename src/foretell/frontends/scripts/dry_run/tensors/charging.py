"""Charges each operator's time to the user's line, and records the memory of its results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor

from foretell.forecast.external import Basis, OnGpu
from foretell.frontends.scripts.dry_run.accounts.ledger import Entry
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.fakes import Outcome
from foretell.frontends.scripts.dry_run.tensors.scopes import OPTIMIZER, Scopes
from foretell.frontends.scripts.dry_run.tensors.storages import (
    ACTIVATIONS,
    GRADIENTS,
    PARAMETERS,
    Storage,
    Storages,
)
from foretell.frontends.torch.kernels import UNTOUCHED
from foretell.frontends.torch.rates import Rates, family_of, in_dtype, seconds_on_card
from foretell.frontends.torch.tasks import Task, bytes_of

ON_GPU = " (GPU)"
"""The suffix of the name of an operation that runs on the GPU."""
_COPIES = ("to_copy", "copy")
_LEAST_BYTES_OBSERVED, _LEAST_BYTES_NAMED = 2**16, 2**20
_BYTES_LOADED = {
    "product": 8e6,
    "convolution": 12e6,
    "attention": 4e6,
    "recurrence": 12e6,
    None: 6e6,
}
"""The code and the buffers of each family of kernels, which the dry run never loads."""

Used = Sequence[tuple[Any, Storage]]


class Charging:
    def __init__(self, run: Run, rates: Rates) -> None:
        self._run, self._rates, self._card = run, rates, run.machine.gpu
        self.storages, self.scopes = Storages(run), Scopes()
        self.threads, self.backward_steps = run.machine.threads, 0
        self.owed_bytes = 0.0
        """The memory of PyTorch itself, if it was loaded before the dry run. It counts from first
        use."""
        self._loaded: set[str | None] = set()
        self._counts: defaultdict[int, int] = defaultdict(int)
        self._on_card: defaultdict[int, Any] = defaultdict(lambda: np.zeros(4))
        """For each entry: the seconds as written, in float32 and in 16 bits, and the bytes
        moved."""
        self._unnamed_in: int | None = None

    def charge(
        self, outcome: Outcome, used: Used, made: Used, *, on_card: bool, is_counted: bool
    ) -> None:
        run, storages, task = self._run, self.storages, outcome.task
        node, written = torch._C._current_autograd_node(), [used[at] for at in outcome.written]
        is_moved = outcome.name in _COPIES and self._is_moved(used, on_card=on_card)
        if on_card and outcome.name not in _COPIES and not outcome.name.startswith("index"):
            self._adopt(used)
        on_card = written[0][1].is_on_card if written and is_moved else on_card
        self._tell_purposes(used, made, node)
        self.backward_steps += node is not None
        new_bytes = 0.0
        for tensor, record in (*made, *written):
            stays = outcome.name == "pack_padded_sequence" and not tensor.is_floating_point()
            record.is_on_card |= on_card and not (record.is_placed or stays)
            is_touched = task.kernel != UNTOUCHED and record.borrowed is None
            if not record.is_placed and (record.is_on_card or is_touched):
                is_real = type(tensor) is not FakeTensor
                new_bytes += storages.place(record, on_card=record.is_on_card, is_real=is_real)
        if task.workspace and not on_card:
            new_bytes += storages.keep_beside(made[-1][1], task.workspace)
        if not is_counted or task.kernel == UNTOUCHED:
            return
        if not task.is_known:
            run.assume(
                outcome.name, f"aten.{outcome.name} has no cost model, so only its bytes count"
            )
        name = f"aten.{outcome.name}" + ON_GPU * (on_card or is_moved)
        entry = run.ledger.charge(name, Basis.MODELLED, 0.0, self.scopes.current(node))
        if on_card or is_moved:
            self._price_on_card(entry, task, bytes_of(used[-1][0]) if is_moved else 0.0, on_card)
            storages.observe_card()
        else:
            new_bytes += storages.allocate_temporaries(task.temporaries, task.scratch)
            run.ledger.seconds[entry.index] += self._rates.seconds(task, new_bytes, self.threads)
        self._describe(entry, task, used, made or written, new_bytes, is_new=bool(made))
        if not on_card and task.traffic > _LEAST_BYTES_OBSERVED:
            self._observe(task, name)
        self._name_earlier_results(made, entry)

    def _is_moved(self, used: Used, *, on_card: bool) -> bool:
        return len({x.is_on_card for _, x in used} | {on_card}) > 1

    def _adopt(self, used: Used) -> None:
        """Moves host operands to the GPU. PyTorch's own code makes some there, as it sees no
        GPU."""
        for tensor, record in used:
            if not record.is_on_card and tensor.dim() and tensor.is_floating_point():
                self.storages.release(record)
                self.storages.place(record, on_card=True)

    def _tell_purposes(self, used: Used, made: Used, node: Any) -> None:
        running = self.scopes.running
        is_forward = bool(running) and running[-1] != OPTIMIZER
        for tensor, record in used:
            if tensor.requires_grad:
                is_forward |= torch.is_grad_enabled()
                if isinstance(tensor, torch.nn.Parameter):
                    record.label.purpose = PARAMETERS
            elif type(tensor) is torch.nn.Parameter or "_is_param" in tensor.__dict__:
                record.label.purpose = PARAMETERS
        is_gradient = type(node).__name__ == "AccumulateGrad"
        for _, record in made:
            record.label.purpose = GRADIENTS if is_gradient else ACTIVATIONS if is_forward else None

    def _price_on_card(self, entry: Entry, task: Task, moved: float, is_upload: bool) -> None:
        card = self._card
        assert card is not None
        if moved:
            times = [moved / (card.upload_bandwidth if is_upload else card.download_bandwidth)] * 3
        else:
            uses_cudnn = family_of(task) in ("convolution", "recurrence")
            backend = torch.backends.cudnn if uses_cudnn else torch.backends.cuda.matmul
            tasks = task, in_dtype(task, "float32"), in_dtype(task, "float16")
            times = [seconds_on_card(x, card, may_use_tf32=_allows_tf32(backend)) for x in tasks]
        self._run.ledger.seconds[entry.index] += times[0]
        self._on_card[entry.index] += [*times, moved]

    def _describe(
        self, entry: Entry, task: Task, used: Used, results: Used, new_bytes: float, *, is_new: bool
    ) -> None:
        self._counts[entry.index] += 1
        count = self._counts[entry.index]
        entry.flops += (task.flops - entry.flops) / count
        entry.traffic += (task.traffic - entry.traffic) / count
        entry.inputs.update(x.entry for _, x in used if x.entry is not None)
        for _, record in results:
            record.entry = entry.index
        made = [x.label.result for _, x in results] * is_new
        if sum(x.bytes for x in made) > entry.result_bytes or count == 1:
            entry.results = (*made,)
            if entry.index not in self._on_card and task.steps:
                entry.scratch_bytes = task.scratch
                entry.price = lambda machine: self._rates.seconds(task, new_bytes, machine.threads)

    def _observe(self, task: Task, name: str) -> None:
        memory = self._run.memory
        with self._run.bookkeeping():
            if (family := family_of(task)) not in self._loaded:
                self._loaded.add(family)
                memory.fake_bytes += _BYTES_LOADED[family] + self.owed_bytes
                self.owed_bytes = 0.0
            memory.observe(self.storages.beyond_the_heap(task.temporaries, task.scratch), name)

    def _name_earlier_results(self, made: Used, entry: Entry) -> None:
        """Names the previous statement's results, which have variables only once that statement is
        over."""
        statement = self._run.ledger.current
        if self._unnamed_in not in (None, statement):
            self._unnamed_in = None
            self.storages.name_tensors()
        labels = (x.label for _, x in made if x.label.purpose is None)
        is_plain = self._counts[entry.index] == 1 and not self.scopes.running
        if is_plain and any(x.result.bytes >= _LEAST_BYTES_NAMED for x in labels):
            self._unnamed_in = statement

    def on_gpu(self) -> OnGpu | None:
        if self._card is None or not self.storages.is_card_used:
            return None
        runs, counts = self._run.ledger.runs, self._counts
        each = (x * runs[at] / counts[at] for at, x in self._on_card.items())
        seconds, in_float32, in_16_bits, moved = sum(each, np.zeros(4)).tolist()
        return OnGpu(self.storages.peak_on_card(), seconds, in_float32, in_16_bits, moved)


def _allows_tf32(backend: Any) -> bool:
    try:
        return bool(backend.allow_tf32)
    except RuntimeError:  # the script has used the newer setting
        return bool(getattr(backend, "conv", backend).fp32_precision == "tf32")
