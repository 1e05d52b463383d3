"""`torch.save` and `torch.load`, which neither write nor read the values of large tensors."""

from __future__ import annotations

import os
import pickle
import zipfile
from contextlib import nullcontext
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from foretell.forecast.external import Basis
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.patching import wrap
from foretell.frontends.scripts.dry_run.tensors.storages import Storages
from foretell.ops.work import Pace

_MARK = b"tensors of a dry run\n"


def _opened(file: Any, mode: str) -> Any:
    return open(file, mode) if isinstance(file, str | os.PathLike) else nullcontext(file)


class Saving:
    def __init__(self, run: Run, storages: Storages) -> None:
        self._run, self._storages = run, storages

    def install(self) -> None:
        wrap(torch, "save", self._save)
        wrap(torch, "load", self._load)

    def _save(self, _: Any, obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        """Pickles the objects, with a description in place of each tensor."""
        run, sizes = self._run, dict[int, float]()
        descriptions: dict[int, tuple[Any, Any]] = {}

        def description(value: Any) -> Any:
            if not issubclass(type(value), torch.Tensor):
                return None
            if id(value) not in descriptions:
                record = self._storages.of(value)
                sizes[id(record)] = record.label.result.bytes
                is_kept = not record.lacks_values and value.nbytes <= run.largest_real
                is_kept |= value.numel() == 1 and type(value) is not FakeTensor
                values = value.tolist() if is_kept else None
                kind = isinstance(value, torch.nn.Parameter), value.requires_grad, value.is_cuda
                described = id(value), tuple(value.shape), value.dtype, values, record.lacks_values
                descriptions[id(value)] = value, (*described, *kind)
            return descriptions[id(value)][1]

        with _opened(f, "wb") as file, run.bookkeeping():
            file.write(_MARK)
            type("Pickler", (pickle.Pickler,), {"persistent_id": staticmethod(description)})(
                file
            ).dump(obj)
        seconds = sum(sizes.values()) / run.machine.rate(Pace.WRITE)
        run.ledger.charge("torch.save", Basis.MODELLED, seconds)

    def _load(
        self, original: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        to_card = None
        if isinstance(map_location, str | torch.device):
            to_card = torch.device(map_location).type == "cuda"
        with _opened(f, "rb") as file:
            start = file.tell()
            if file.read(len(_MARK)) == _MARK:
                return self._from_descriptions(file, to_card)
            file.seek(start)
        return self._from_a_real_file(original, f, to_card, *args, **kwargs)

    def _from_descriptions(self, file: Any, to_card: bool | None) -> Any:
        made: dict[int, Any] = {}

        def tensor_for(description: Any) -> Any:
            key, shape, dtype, values, lacks_values, is_parameter, requires_grad, on_card = (
                description
            )
            if key not in made:
                device = "cuda" if (on_card if to_card is None else to_card) else "cpu"
                if values is None:
                    tensor = torch.zeros(shape, dtype=dtype, device=device)
                else:
                    tensor = torch.tensor(values, dtype=dtype, device=device).view(shape)
                self._storages.of(tensor).lacks_values |= lacks_values or values is None
                wrapper = torch.nn.Parameter if is_parameter else torch.Tensor.requires_grad_
                made[key] = wrapper(tensor, requires_grad)
            return made[key]

        reader = type(
            "Unpickler", (pickle.Unpickler,), {"persistent_load": staticmethod(tensor_for)}
        )
        loaded = reader(file).load()
        self._charge_reading(sum(x.nbytes for x in made.values()))
        made.clear()
        return loaded

    def _from_a_real_file(
        self, original: Any, file: Any, to_card: bool | None, *args: Any, **kwargs: Any
    ) -> Any:
        """Memory-maps the file, so that only the values that are used are read."""
        run, storages, found = self._run, self._storages, list[tuple[Any, str]]()
        is_mapped = isinstance(file, str | os.PathLike) and zipfile.is_zipfile(file)
        if is_mapped:
            file, kwargs = run.writes.for_reading(file), kwargs | {"mmap": True}

        def on_the_host(storage: Any, location: str) -> Any:
            found.append((storage, location))
            return storage

        with torch._C._DisableTorchDispatch():
            loaded = original(file, on_the_host, *args, **kwargs)
        for storage, location in found:
            on_card = location.startswith("cuda") if to_card is None else to_card
            if on_card:
                torch.cuda.init()
            record = storages.for_bytes(storage)
            storages.place(record, on_card=on_card, is_real=not is_mapped)
        self._charge_reading(sum(x.nbytes() for x, _ in found) * is_mapped)
        found.clear()
        return loaded

    def _charge_reading(self, size: float) -> None:
        run, machine = self._run, self._run.machine
        rate = machine.rate(Pace.READ) if size <= machine.file_cache() else machine.disk_bandwidth
        run.ledger.charge("torch.load", Basis.MODELLED, size / rate)
        with run.bookkeeping():
            run.memory.observe()
            self._storages.observe_card()
