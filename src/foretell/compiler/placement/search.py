"""The cheapest options for a whole flow, by dynamic programming.

After each event, the memo holds the best way to each state: the set of live matrices that are in
blocks. That is exact as long as the states are few enough to keep them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foretell.compiler.placement.flow import Flow, Join, Step
from foretell.compiler.placement.options import Option, Options
from foretell.compiler.placement.pricing import Pricing

MOST_STATES = 64
_STARTED = -1
"""In a state: the cluster has been reached."""

State = frozenset[int]


class Choice(NamedTuple):
    options: Options
    option: Option
    in_blocks: tuple[bool, ...]
    """Of the operands."""
    held: float
    """Bytes of matrices in this process before it runs."""
    earlier: Choice | None


class Path(NamedTuple):
    shortfall: float
    """Bytes by which steps exceed the room. It outweighs any time."""
    seconds: float
    last: Choice | None


class Search:
    def __init__(
        self,
        flow: Flow,
        options: Sequence[Options | None],
        pricing: Pricing,
        room: float,
        forced: bool,
    ) -> None:
        """`options` has an entry for each event. If `forced`, whatever can run on blocks does."""
        self._flow = flow
        self._options = options
        self._pricing = pricing
        self._room = room
        self._forced = forced
        self._sizes = [info.bytes for info in flow.infos]

    def best(self) -> Path:
        flow = self._flow
        born, gone = _by_position(flow.born), _by_position(flow.last_read)
        forgotten = _by_position(flow.last_named)
        start = flow.remote_inputs | ({_STARTED} if flow.remote_inputs else set())
        paths, live = {frozenset(start): Path(0.0, 0.0, None)}, set[int]()
        for position, (event, options) in enumerate(zip(flow.events, self._options, strict=True)):
            made = set(event.results) if isinstance(event, Step) else set()
            live |= born[position] - made
            following: dict[State, Path] = {}
            total = sum(self._sizes[x] for x in live)
            for state, path in paths.items():
                held = total - sum(self._sizes[x] for x in state if x in live)
                for after, longer in self._extended(event, options, state, path, held):
                    after -= forgotten[position]
                    if after not in following or longer[:2] < following[after][:2]:
                        following[after] = longer
            live = (live | born[position]) - gone[position]
            paths = self._pruned(following)
        return min((self._ended(*x) for x in paths.items()), key=lambda path: path[:2])

    def _extended(
        self, event: Step | Join, options: Options | None, state: State, path: Path, held: float
    ) -> Iterator[tuple[State, Path]]:
        if isinstance(event, Join):
            first, second = event.values
            differ = (first in state) != (second in state)
            moving = self._pricing.scattering(self._flow.infos[second]).seconds if differ else 0.0
            yield state, path._replace(seconds=path.seconds + moving * event.runs)
            return
        if options is None:
            yield state, path
            return
        in_blocks = tuple(x in state for x in event.operands)
        offered = options.given(in_blocks)
        if self._forced:
            offered = [
                x for x in offered if x.strategy and x.remote == x.strategy.stacked
            ] or offered[:1]
        for option in offered:
            remote = {
                x for x, y in zip(event.results, option.remote, strict=True) if y and x is not None
            }
            seconds = path.seconds + option.weight * event.runs
            if option.strategy or remote:
                seconds += self._pricing.start_seconds * (_STARTED not in state)
                remote.add(_STARTED)
            over = max(0.0, held + option.added - self._room) if option.added else 0.0
            choice = Choice(options, option, in_blocks, held, path.last)
            yield state | remote, Path(path.shortfall + over, seconds, choice)

    def _pruned(self, paths: dict[State, Path]) -> dict[State, Path]:
        """Those that hold least in this process may be the only ones to get through later."""
        if len(paths) <= MOST_STATES:
            return paths
        cheapest = sorted(paths, key=lambda x: paths[x][:2])
        lightest = sorted(
            cheapest, key=lambda x: (paths[x].shortfall, -sum(self._sizes[y] for y in x if y >= 0))
        )
        return {x: paths[x] for x in (*cheapest[: MOST_STATES // 2], *lightest[: MOST_STATES // 2])}

    def _ended(self, state: State, path: Path) -> Path:
        """Of what is left for later, only a large matrix is better off in blocks."""
        flow, seconds = self._flow, path.seconds
        for value in flow.outputs:
            is_large = self._sizes[value] > self._room / 4
            if (value in state) != is_large:
                seconds += self._pricing.collecting(flow.infos[value]).seconds
        return path._replace(seconds=seconds)


def _by_position(positions: Sequence[int]) -> defaultdict[int, set[int]]:
    values = defaultdict(set)
    for value, position in enumerate(positions):
        values[position].add(value)
    return values
