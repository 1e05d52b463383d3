"""The cheapest options for a whole flow, by dynamic programming.

After each event, the memo holds the best path to each state, which says where the live matrices
lie. That is exact as long as the states are few enough to keep them all.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from foretell.planner.placement.flow import Flow, FlowNode, Join
from foretell.planner.placement.options import Options, Platforms
from foretell.planner.placement.platform import Homes, Option
from foretell.planner.placement.state import State
from foretell.runtime.placement import Home

if TYPE_CHECKING:
    from foretell.planner.placement.on_gpu import Move, Transfers

MOST_STATES = 64
TOO_LARGE_FOR_THE_GPU = "over the GPU's budget"


class OptionWithMoves(NamedTuple):
    """An option, with the moves that its operands need first."""

    option: Option
    moves: Sequence[Move] = ()
    gpu_bytes: float = 0.0

    def seconds(self, runs: float) -> float:
        return self.option.weight * runs + self.option.once_seconds + self.moving_seconds

    @property
    def moving_seconds(self) -> float:
        return sum(x.price.seconds * x.runs for x in self.moves)

    def moved_to(self, side: Home) -> float:
        return sum(x.price.moved for x in self.moves if x.to is side)


class Choice(NamedTuple):
    options: Options
    way: OptionWithMoves
    offered: Sequence[OptionWithMoves]
    homes: Homes
    """Where the operands are."""
    held: float
    """Bytes of matrices in this process before it runs."""
    earlier: Choice | None


class Path(NamedTuple):
    shortfall: float
    """The bytes by which steps exceed the available memory. The search minimizes this before the
    time."""
    seconds: float
    last: Choice | None


class Search:
    def __init__(self, flow: Flow, platforms: Platforms) -> None:
        self._flow = flow
        self._platforms = platforms
        self._sizes = [info.bytes for info in flow.infos]
        self._live: set[int] = set()
        self._transfers: Transfers | None = None
        if platforms.gpu is not None:
            from foretell.planner.placement import on_gpu

            self._transfers = on_gpu.Transfers(flow, platforms.gpu)
        self.options = [
            Options(x, flow, platforms) if isinstance(x, FlowNode) and x.has_matrices else None
            for x in flow.events
        ]

    def best(self) -> Path:
        flow = self._flow
        born, gone = _by_position(flow.born), _by_position(flow.last_read)
        forgotten = _by_position(flow.last_named)
        paths, live = {self._start(): Path(0.0, 0.0, None)}, set[int]()
        for position, (event, options) in enumerate(zip(flow.events, self.options, strict=True)):
            made = set(event.results) if isinstance(event, FlowNode) else set()
            self._live = live = live | (born[position] - made)
            following: dict[State, Path] = {}
            total = sum(self._sizes[x] for x in live)
            for state, path in paths.items():
                held = total - sum(self._sizes[x] for x, _ in state.away if x in live)
                for after, longer in self._extended(event, options, state, path, held):
                    after = after.without(forgotten[position])
                    if after not in following or longer[:2] < following[after][:2]:
                        following[after] = longer
            live = (live | born[position]) - gone[position]
            paths = self._pruned(following)
        return min((self._ended(*x) for x in paths.items()), key=lambda path: path[:2])

    def _start(self) -> State:
        """A matrix that was spilled counts as lying in the run's store of blocks."""
        away = frozenset(
            (value, home if home in self._platforms.at else self._platforms.blocks.home)
            for value, home in self._flow.remote_inputs.items()
        )
        return State(away, frozenset(home for _, home in away))

    def _extended(
        self, event: FlowNode | Join, options: Options | None, state: State, path: Path, held: float
    ) -> Iterator[tuple[State, Path]]:
        if isinstance(event, Join):
            moving = self._joining(event, state) * event.runs
            yield state, path._replace(seconds=path.seconds + moving)
            return
        if options is None:
            yield state, path
            return
        away = dict(state.away)
        homes = tuple(Home.LOCAL if x is None else away.get(x, Home.LOCAL) for x in event.operands)
        offered = self._ways(options, state, homes)
        for way in self._allowed(offered):
            option, after = way.option, state
            seconds = path.seconds + way.seconds(event.runs)
            if self._transfers is not None and not options.is_open:
                after = self._transfers.after(state, event, option.runs_at, way.moves)
            after = after.with_results(event.results, option.homes)
            if starting := {option.runs_at, *option.homes} - state.started - {Home.LOCAL}:
                seconds += sum(self._platforms.at[x].start_seconds for x in starting)
                after = after._replace(started=state.started | starting)
            added = option.added + way.moved_to(Home.LOCAL)
            over = max(0.0, held + added - self._platforms.room) if added else 0.0
            choice = Choice(options, way, offered, homes, held, path.last)
            yield after, Path(path.shortfall + over, seconds, choice)

    def _ways(self, options: Options, state: State, homes: Homes) -> list[OptionWithMoves]:
        offered = options.given(tuple(Home.LOCAL if x is Home.GPU else x for x in homes))
        if self._transfers is None or self._platforms.gpu is None or options.is_open:
            return [OptionWithMoves(option) for option in offered]
        ways = [
            OptionWithMoves(x, self._transfers.moves(state, options.step, x.runs_at))
            for x in offered
        ]
        for at, way in enumerate(ways):
            if way.option.runs_at is Home.GPU:
                needed = way.option.added_on_gpu + way.moved_to(Home.GPU)
                needed += self._transfers.held(state, self._live)
                rejection = TOO_LARGE_FOR_THE_GPU if needed > self._platforms.gpu.room else None
                ways[at] = OptionWithMoves(
                    way.option._replace(rejection=rejection), way.moves, needed
                )
        return ways

    def _allowed(self, offered: list[OptionWithMoves]) -> list[OptionWithMoves]:
        allowed = [x for x in offered if x.option.rejection is None] or offered[:1]
        for home in self._platforms.forced:
            if there := [x for x in allowed if x.option.runs_at is home and not x.option.collects]:
                return there
        return allowed[:1] if self._platforms.forced else allowed

    def _joining(self, join: Join, state: State) -> float:
        first, second = map(state.sides_of, join.values)
        info = self._flow.infos[join.values[1]]
        homes = (first ^ second) - {Home.LOCAL, Home.GPU}
        seconds = sum(self._platforms.at[x].scattering(info).seconds for x in homes)
        return seconds + (self._transfers.joining(join, state) if self._transfers else 0.0)

    def _pruned(self, paths: dict[State, Path]) -> dict[State, Path]:
        """Keeps the cheapest states, and also those that hold least in this process, which may be
        the only ones that fit later."""
        if len(paths) <= MOST_STATES:
            return paths
        cheapest = sorted(paths, key=lambda x: paths[x][:2])
        lightest = sorted(
            cheapest, key=lambda x: (paths[x].shortfall, -sum(self._sizes[y] for y, _ in x.away))
        )
        return {x: paths[x] for x in (*cheapest[: MOST_STATES // 2], *lightest[: MOST_STATES // 2])}

    def _ended(self, state: State, path: Path) -> Path:
        """Adds the price of outputs that end in the wrong place. Only large ones should stay
        outside this process."""
        flow, seconds, away = self._flow, path.seconds, dict(state.away)
        for value in flow.outputs:
            is_large = self._sizes[value] > self._platforms.room / 4
            if away.get(value) is Home.GPU:
                fetching = self._platforms.at[Home.GPU].collecting(flow.infos[value])
                seconds += fetching.seconds * flow.repeats.runs * flow.repeats.delivers
            elif (value in away) != is_large:
                platform = self._platforms.at[away.get(value, self._platforms.blocks.home)]
                seconds += platform.collecting(flow.infos[value]).seconds
        return path._replace(seconds=seconds)


def _by_position(positions: Sequence[int]) -> defaultdict[int, set[int]]:
    values = defaultdict(set)
    for value, position in enumerate(positions):
        values[position].add(value)
    return values
