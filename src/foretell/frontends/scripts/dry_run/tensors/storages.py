"""Tracks the storages of the script's tensors: their devices, their purposes, and the peaks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from foretell.forecast.external import LiveArray, Peak, Place, Result
from foretell.frontends.scripts.dry_run.accounts.memory import (
    FEWEST_BYTES_LISTED,
    LEAST_GROWTH_LISTED,
    Buffer,
    without_position,
)
from foretell.frontends.scripts.dry_run.accounts.memory import Label as BufferLabel
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values.variables import variables
from foretell.frontends.torch.allocators import CONTEXT_BYTES, Heap, bytes_on_card
from foretell.frontends.torch.tasks import dtype_name, tensors_in

PARAMETERS, GRADIENTS, STATE = "parameters", "gradients", "optimizer state"
ACTIVATIONS, _REST = "activations", "the rest"
_RECORD = "_foretell_storage"
_MOST_LISTED = 20
_MARGIN_ON_A_CARD = 1.15
"""The margin for fragmentation in CUDA's allocator, and for the workspaces of convolutions."""


def is_dense(tensor: Any) -> bool:
    """Whether the tensor has its own storage, unlike a sparse tensor or one inside `vmap`."""
    return bool(torch._C._has_storage(tensor)) and tensor.layout is torch.strided


class Label:
    """Describes a storage and outlives it, since the purpose may become known only after the
    peak."""

    __slots__ = ("name", "numpy_view", "place", "purpose", "result")

    def __init__(self, result: Result, place: Place | None) -> None:
        self.result, self.place = result, place
        self.name: str | None = None
        self.purpose: str | None = None
        self.numpy_view: BufferLabel | None = None
        """The label of the array from `.numpy()`, whose name serves if the tensor has none."""


class Storage:
    """The dry run's record of one of PyTorch's storages, which lives as long as that storage."""

    def __init__(self, storages: Storages, label: Label, *, lacks_values: bool) -> None:
        self._storages, self.label = storages, label
        self.lacks_values = lacks_values
        """Whether the values are missing or made up."""
        self.is_on_card = self.is_placed = self.is_shared = False
        self.borrowed: Buffer | None = None
        """The buffer of the NumPy array whose memory the storage shares."""
        self.buffer: Buffer | None = None
        """The buffer that accounts for the bytes, if the process does not really hold them."""
        self.workspace: Storage | None = None
        self.entry: int | None = None
        """The ledger's entry for the operation that last wrote the storage."""

    def __del__(self) -> None:
        self._storages.release(self)


class Storages:
    def __init__(self, run: Run) -> None:
        self._run, self._memory, self._heap = run, run.memory, Heap()
        self._idle = Buffer(run.memory, Result(None, "", math.inf), 0.0, None)
        self._on_host: set[Label] = set()
        self._on_card: set[Label] = set()
        self._host_peak = self.card_bytes = self.card_peak = self._skipped_at_peak = 0.0
        self._host_bytes, self._listed = 0.0, (0.0, 0.0)
        self._card_peak_place: Place | None = None
        self._at_host_peak: Sequence[Label] = ()
        self._at_card_peak: Sequence[Label] = ()
        self._earlier: dict[int, Any] = {}
        self._repeats: dict[tuple[int, int], int] = {}
        self.is_card_used = False

    def note_earlier(self, tensors: Iterable[Any]) -> None:
        """Notes the tensors that existed before `explain_call`, which count once the call uses
        them."""
        dense = (x for x in tensors if is_dense(x) and x.is_cpu)
        self._earlier = {id(x): x for x in map(torch.Tensor.untyped_storage, dense)}

    def of(self, tensor: Any) -> Storage:
        storage = tensor.untyped_storage()
        if (record := storage.__dict__.get(_RECORD)) is None:
            record = self.new(tensor, lacks_values=type(tensor) is FakeTensor)
            if is_earlier := id(storage) in self._earlier:
                record.label.place, record.is_shared = None, storage.is_shared()
            self.place(record, on_card=False, is_real=not is_earlier)
        found: Storage = record
        return found

    def knows(self, tensor: Any) -> bool:
        return _RECORD in tensor.untyped_storage().__dict__

    def share(self, tensor: Any, record: Storage) -> None:
        """Gives a record to a tensor that replaces another, as a real one does a fake one."""
        setattr(tensor.untyped_storage(), _RECORD, record)
        record.lacks_values = True

    def is_on_card(self, tensor: Any) -> bool:
        with torch._C.DisableTorchFunctionSubclass():
            if not is_dense(tensor):
                return False
            record = tensor.untyped_storage().__dict__.get(_RECORD)
        return record is not None and bool(record.is_on_card)

    def for_bytes(self, storage: Any) -> Storage:
        """Creates the record of a storage that has no tensor yet."""
        label = Label(Result(None, "", storage.nbytes()), self._run.place)
        setattr(storage, _RECORD, record := Storage(self, label, lacks_values=False))
        return record

    def __len__(self) -> int:
        return len(self._on_host) + len(self._on_card)

    def new(self, tensor: Any, *, lacks_values: bool) -> Storage:
        """Creates a tensor's record, which takes no memory until it is placed."""
        storage = tensor.untyped_storage()
        result = Result(tuple(tensor.shape), dtype_name(tensor), storage.nbytes())
        record = Storage(self, Label(result, self._run.place), lacks_values=lacks_values)
        setattr(storage, _RECORD, record)
        return record

    def place(self, record: Storage, *, on_card: bool, is_real: bool = False) -> float:
        """Allocates a storage on a device, and returns the bytes of new pages on the host."""
        self._look_at_the_peak()
        label, size = record.label, record.label.result.bytes
        record.is_on_card, record.is_placed = on_card, True
        if on_card:
            self._on_card.add(label)
            self.card_bytes, self.is_card_used = self.card_bytes + bytes_on_card(size), True
            return 0.0
        self._on_host.add(label)
        self._host_bytes += size
        if is_real:
            return 0.0
        record.buffer = Buffer(self._memory, label.result, size, label.place)
        new = self._heap.take(size)
        self._count_idle_bytes()
        return new

    def release(self, record: Storage) -> None:
        if not record.is_placed:
            return
        self._look_at_the_peak()
        label, record.is_placed = record.label, False
        if record.is_on_card:
            self._on_card.remove(label)
            self.card_bytes -= bytes_on_card(label.result.bytes)
            return
        self._on_host.remove(label)
        self._host_bytes -= label.result.bytes
        if record.buffer is not None:
            record.buffer = None
            self._heap.give_back(label.result.bytes)
            self._count_idle_bytes()

    def keep_beside(self, record: Storage, size: float) -> float:
        """Allocates a workspace that lives as long as the storage, and returns the bytes of new
        pages."""
        label = Label(Result(None, "uint8", size), record.label.place)
        label.purpose = ACTIVATIONS
        record.workspace = Storage(self, label, lacks_values=True)
        return self.place(record.workspace, on_card=False)

    def allocate_temporaries(self, sizes: Sequence[float], scratch: float) -> float:
        """Accounts for a kernel's temporaries, of which at most `scratch` bytes are alive at once.
        Returns the bytes of new pages."""
        if not sizes:
            return 0.0
        self._heap.make_room(scratch - self.beyond_the_heap(sizes, scratch))
        self._count_idle_bytes()
        return sum(map(self._heap.new_bytes, sizes))

    def beyond_the_heap(self, sizes: Sequence[float], scratch: float) -> float:
        return scratch - min(scratch, sum(filter(self._heap.holds, sizes)))

    def _count_idle_bytes(self) -> None:
        self._idle.touch(self._heap.idle_bytes - self._idle.touched)

    def _look_at_the_peak(self) -> None:
        """Lists the storages if the peak has risen since they last changed. Call this before a
        change."""
        if (peak := self._memory.peak) > self._host_peak:
            self._host_peak, (before, held) = peak, self._listed
            if peak > before * LEAST_GROWTH_LISTED or self._host_bytes > held:
                self._listed, self._at_host_peak = (peak, self._host_bytes), [*self._on_host]

    def _bytes_of_skipped_iterations(self, items: Any) -> float:
        """Returns the GPU memory of a list's items from skipped iterations, for which it holds
        repeats."""
        last = tensors_in(items[-1:]) if type(items) is list else []
        if not (size := sum(bytes_on_card(x.nbytes) for x in last if self.is_on_card(x))):
            return 0.0
        if (key := (id(items), len(items))) not in self._repeats:
            self._repeats[key] = len(items) - len({*map(id, items)})
        return size * self._repeats[key]

    def observe_card(self) -> None:
        self._memory._drop_unused_padding()
        skipped = sum(
            self._bytes_of_skipped_iterations(x) for x, _ in self._memory.padded_containers.values()
        )
        if (total := self.card_bytes + skipped) > self.card_peak:
            self.card_peak, self._at_card_peak = total, [*self._on_card]
            self._card_peak_place, self._skipped_at_peak = self._run.place, skipped

    def name_tensors(self) -> None:
        for path, _, _, value in variables(self._run.is_own):
            if issubclass(type(value), torch.Tensor) and is_dense(value):
                label = self.of(value).label
                label.name = label.name or path

    def host_peak(self, peak: Peak) -> Peak:
        """Adds the tensors to a `peak` that lists only NumPy's arrays."""
        self._look_at_the_peak()
        return _described(peak, self._at_host_peak)

    def peak_on_card(self) -> Peak:
        skipped = LiveArray("more items of lists", None, "", self._skipped_at_peak, None)
        high = CONTEXT_BYTES + self.card_peak * _MARGIN_ON_A_CARD
        peak = Peak(CONTEXT_BYTES + self.card_peak, high, self._card_peak_place, [skipped])
        return _described(peak, self._at_card_peak)


def _described(peak: Peak, labels: Sequence[Label]) -> Peak:
    shares = dict.fromkeys((PARAMETERS, GRADIENTS, STATE, ACTIVATIONS), 0.0)
    groups: defaultdict[tuple[str | None, Place | None], list[Label]] = defaultdict(list)
    for label in labels:
        if label.purpose is not None:
            shares[label.purpose] += label.result.bytes
        is_by_line = label.purpose in (None, ACTIVATIONS)
        name = label.name or without_position(label.numpy_view.name if label.numpy_view else None)
        groups[label.purpose or name, label.place if is_by_line else None].append(label)
    arrays = [*peak.arrays, *(_joined(*key, x) for key, x in groups.items())]
    arrays = sorted((x for x in arrays if x.bytes >= FEWEST_BYTES_LISTED), key=lambda x: -x.bytes)
    if others := arrays[_MOST_LISTED:]:
        size, copies = sum(x.bytes for x in others), sum(x.copies for x in others)
        arrays = [*arrays[:_MOST_LISTED], LiveArray("others", None, "", size, None, copies)]
    if not any(shares.values()):
        return peak._replace(arrays=arrays)
    rest = max(peak.bytes - sum(shares.values()), 0.0)
    return peak._replace(arrays=arrays, shares=[*shares.items(), (_REST, rest)])


def _joined(name: str | None, place: Place | None, group: Sequence[Label]) -> LiveArray:
    largest = max((x.result for x in group), key=lambda x: x.bytes)
    shape = largest.shape if all(x.result == largest for x in group) else None
    size = sum(x.result.bytes for x in group)
    return LiveArray(name, shape, largest.dtype, size, place, len(group))
