"""Simulates reading arrays from binary files, including those that the script has saved itself."""

from __future__ import annotations

import inspect
import os
import zipfile
from collections.abc import Iterator, Mapping
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import Call, NewArray, Outcome
from foretell.frontends.scripts.dry_run.values.fake_arrays import Fake
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.ops.work import Pace

READERS = (np.load, np.fromfile, np.memmap, np.lib.format.open_memmap)
_PIECES = 16
_BYTES_TIMED = 2**22
_SAVING = (np.save, np.savez, np.savez_compressed)
_MOST_BYTES_TO_SAVE = 2 * 2**24
"""NumPy writes pieces of 16 MiB, and holds two copies of each."""


class Files:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._saved: dict[str, ArraySpec | Mapping[str, ArraySpec]] = {}
        """The specs of saved arrays, by the path that the real run would have written."""
        self.partly_written: set[str] = set()
        """The files that hold only a small sample of what the real run would write."""

    def note_saved(self, call: Call) -> None:
        """Remembers what `np.save` or `np.savez` would write. The call's arrays are specs."""
        path, *arrays = [*call.args, None]
        if not isinstance(path, str | os.PathLike):
            return
        path = os.path.abspath(path)
        if call.function is np.save:
            array = call.kwargs.get("arr", arrays[0])
            self._saved[path.removesuffix(".npy") + ".npy"] = _spec(array)
        elif call.function in (np.savez, np.savez_compressed):
            named = {f"arr_{at}": x for at, x in enumerate(call.args[1:])} | dict(call.kwargs)
            self._saved[path.removesuffix(".npz") + ".npz"] = {
                k: _spec(x) for k, x in named.items()
            }

    def outcome(self, call: Call) -> Outcome | None:
        """Simulates a read. Returns None if the call reads no large array, and may really run."""
        if call.function is read_member:
            return self._read(*call.args)
        if not (call.args and isinstance(call.args[0], str | os.PathLike)):
            return None
        path, others = os.path.abspath(call.args[0]), call.args[1:]
        if call.function is np.load:
            return self._loaded(path, *others[:1], **call.kwargs)
        if call.function is np.fromfile:
            return self._from_file(path, *others, **call.kwargs)
        bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
        bound.apply_defaults()
        options = bound.arguments
        if options["mode"] not in ("w+", "write"):
            return self._mapped(_of_mapped(call.function(**options | {"mode": "r"})))
        shape, dtype = np.atleast_1d(options["shape"]).tolist(), np.dtype(options["dtype"])
        return self._mapped(ArraySpec((*shape,), dtype, elements=np.zeros(elements.COUNT, dtype)))

    def _loaded(self, path: str, mmap_mode: str | None = None, **options: Any) -> Outcome | None:
        found = self._saved.get(path)
        if found is None:
            if not os.path.exists(path):
                return None  # NumPy reports that, with the path as the script wrote it
            if zipfile.is_zipfile(path):
                return Outcome(Archive(np.load(path, **options), {}), 0.0)
            if os.path.getsize(path) <= self._run.largest_real:
                return None
            try:
                found = _of_mapped(np.load(path, "r"))
            except ValueError:  # it holds Python objects, or is damaged
                return None
        if not isinstance(found, ArraySpec):
            return Outcome(Archive(None, found), 0.0)
        return self._mapped(found) if mmap_mode else self._read(found)

    def _from_file(
        self, path: str, dtype: Any = float, count: int = -1, sep: str = "", offset: int = 0
    ) -> Outcome | None:
        if sep or os.path.getsize(path) <= self._run.largest_real:
            return None
        length = (os.path.getsize(path) - offset) // np.dtype(dtype).itemsize
        shape = length if count < 0 else min(count, length)
        return self._read(_of_mapped(np.memmap(path, dtype, "r", offset, shape)))

    def _mapped(self, spec: ArraySpec) -> Outcome:
        """Simulates a memory map, whose pages become resident as they are read."""
        self._run.assume("map", "a memory-mapped file counts as memory once it is read or written")
        return Outcome(NewArray(spec, 0.0, is_mapped=True), 0.0)

    def _read(self, spec: ArraySpec, seconds_for_a_byte: float = 0.0) -> Outcome:
        machine, size = self._run.machine, spec.bytes
        rate = machine.rate(Pace.READ) if size <= machine.file_cache() else machine.disk_bandwidth
        seconds = size * max(1 / rate, seconds_for_a_byte) + size / machine.fresh_page_bandwidth
        return Outcome(NewArray(spec), seconds, traffic=size)


def with_scratch_of_saving(call: Call, outcome: Outcome) -> Outcome:
    """Caps the scratch space of saving. A small array is saved in one piece, so on sample inputs
    that space seems to grow without limit."""
    is_converted = any(type(x) in (list, tuple) for x in (*call.args, *call.kwargs.values()))
    if call.function not in _SAVING or is_converted:
        return outcome
    return outcome._replace(scratch=min(outcome.scratch, _MOST_BYTES_TO_SAVE))


def _spec(value: Any) -> ArraySpec:
    return value if type(value) is ArraySpec else ArraySpec.of(np.asarray(value))


def _of_mapped(array: Any) -> ArraySpec:
    """Returns the spec of a mapped array, and reads only a few pages for its sample values."""
    flat, each = array.reshape(-1, order="A"), elements.COUNT // _PIECES
    starts = [at * max(len(flat) - each, 0) // (_PIECES - 1) for at in range(_PIECES)]
    sample = elements.sample_of(np.concatenate([np.asarray(flat[x : x + each]) for x in starts]))
    order = "C" if array.flags.c_contiguous else "F"
    return ArraySpec(array.shape, array.dtype, layouts.packed(array.shape, order), sample)


def read_member(spec: ArraySpec, seconds_for_a_byte: float) -> None:
    """A marker for reading one array from an archive or an HDF5 file. It is simulated, never
    called."""


def _of_member(file: Any) -> tuple[ArraySpec, float]:
    """Returns the spec of an archive's member, and the seconds that one byte takes to unpack."""
    npy = np.lib.format
    is_old = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
    shape, is_by_column, dtype = read_header(file)
    count, start = min(prod(shape), _BYTES_TIMED // dtype.itemsize), perf_counter()
    head = np.frombuffer(file.read(count * dtype.itemsize), dtype)
    pace = (perf_counter() - start) / head.nbytes
    strides = layouts.packed(shape, "F" if is_by_column else "C")
    return ArraySpec(shape, dtype, strides, elements.sample_of(head)), pace


class Archive(Mapping[str, Any]):
    """Replaces the object that `np.load` returns for a `.npz` file."""

    def __init__(self, real: Any, saved: Mapping[str, ArraySpec]) -> None:
        self._real, self._saved = real, saved
        self.files = [*saved] if real is None else real.files

    def __getitem__(self, name: str) -> Any:
        if self._real is None:
            return Fake.simulator.simulate(read_member, self._saved[name], 0.0)
        if name not in self.files or self._real.zip.getinfo(f"{name}.npy").file_size < _BYTES_TIMED:
            return self._real[name]
        with self._real.zip.open(f"{name}.npy") as file:
            return Fake.simulator.simulate(read_member, *_of_member(file))

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> Archive:
        return self

    def close(self, *_: object) -> None:
        if self._real is not None:
            self._real.close()

    __exit__ = close
