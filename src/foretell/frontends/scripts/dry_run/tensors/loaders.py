"""Runs data loaders in this process, and extrapolates large batches and long epochs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle, islice
from time import perf_counter
from typing import Any

from torch.utils import data
from torch.utils.data import dataloader
from torch.utils.data._utils import fetch

from foretell.forecast.external import Basis, Result
from foretell.frontends.scripts.dry_run.loops.iterators import NEVER_SKIPPED
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.tensors.patching import wrap

_SECONDS_FOR_A_BATCH = 0.01
_FEWEST_ITEMS, _MOST_ITEMS_SHUFFLED = 4, 10**5
_BYTES_FOR_AN_INDEX, _SECONDS_FOR_AN_INDEX = 48, 5e-8
"""A sampler makes a list of all the indices, in shuffled order."""
_Iterator: Any = dataloader._SingleProcessDataLoaderIter


class Loaders:
    def __init__(self, run: Run) -> None:
        self._run = run

    def install(self) -> None:
        wrap(data.DataLoader, "_get_iterator", self._iterator)
        wrap(data.RandomSampler, "__iter__", self._shuffled)
        wrap(_Iterator, "_next_data", self._next)
        wrap(fetch._MapDatasetFetcher, "fetch", self._fetched)
        NEVER_SKIPPED.add(_Iterator)

    def _iterator(self, _: Any, loader: Any) -> Any:
        if workers := loader.num_workers:
            text = "the loader's workers share its work evenly, and their memory is not counted"
            self._run.assume("workers", text)
        settings = {"num_workers": 0, "timeout": 0, "pin_memory": False}
        given = {name: getattr(loader, name) for name in settings}
        vars(loader).update(settings)
        try:
            iterator = _Iterator(loader)
        finally:
            vars(loader).update(given)
        iterator.workers = max(1, min(workers, self._run.machine.threads))
        return iterator

    def _next(self, original: Any, iterator: Any) -> Any:
        if iterator.workers == 1:
            return original(iterator)
        ledger = self._run.ledger
        with self._run.bookkeeping():
            before = ledger.totals()
        batch = original(iterator)
        with self._run.bookkeeping():
            ledger.add(ledger.added_since(before) * [[1 / iterator.workers - 1], [0]])
        return batch

    def _shuffled(self, original: Any, sampler: Any) -> Iterator[int]:
        """Skips shuffling a large data set, as the order makes no difference to the cost."""
        run, count = self._run, len(sampler.data_source)
        if count <= _MOST_ITEMS_SHUFFLED:
            yield from original(sampler)
            return
        indices = run.memory.new_buffer(Result((count,), "list", 0))
        if not sampler.replacement:
            indices = run.memory.new_buffer(Result((count,), "list", _BYTES_FOR_AN_INDEX * count))
            run.ledger.charge("shuffle", Basis.MODELLED, count * _SECONDS_FOR_AN_INDEX)
        indices.label.name = "the sampler's indices"
        yield from (x % count for x in range(len(sampler)))

    def _fetched(self, original: Any, fetcher: Any, indices: Any) -> Any:
        """Fetches a batch. If that would take too long, the first items are repeated for the
        others."""
        run, ledger, dataset = self._run, self._run.ledger, fetcher.dataset
        own_way = getattr(type(dataset), "__getitems__", None)
        if not fetcher.auto_collation or own_way not in (None, data.Subset.__getitems__):
            return original(fetcher, indices)
        items, pending = [dataset[x] for x in indices[:1]], iter(indices[1:])
        with run.bookkeeping():
            before, held, deadline = ledger.totals(), run.memory.fake_bytes, perf_counter()
        for index in pending:
            items.append(dataset[index])
            if len(items) >= _FEWEST_ITEMS and perf_counter() > deadline + _SECONDS_FOR_A_BATCH:
                break
        if len(items) == len(indices):
            return fetcher.collate_fn(items)
        with run.bookkeeping():
            share, run.has_made_up_values = (len(indices) - len(items)) / (len(items) - 1), True
            ledger.add(ledger.added_since(before) * share)
            size = max(run.memory.fake_bytes - held, 0.0) * share
            others = run.memory.new_buffer(Result(None, "list", size))
            others.label.name = "the items of a batch"
            items = [*islice(cycle(items), len(indices))]
        return fetcher.collate_fn(items)
