"""The GPU as a platform, and the moves between it and this process.

A move leaves a copy behind, so it is paid once for each value that is made, however often that is
read. That is what keeps data on the device across loop iterations.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.backends.cuda.forms import form_for
from foretell.cost.gpu import Gpu
from foretell.cost.gpu_estimates import gpu_estimate
from foretell.errors import ScriptError
from foretell.ir.info import Info
from foretell.planner.placement.flow import Flow, FlowNode, Join, operation_for
from foretell.planner.placement.platform import Option, OptionLister, StepToPlace, has_open_sizes
from foretell.planner.placement.pricing import Price
from foretell.planner.placement.state import State
from foretell.runtime.placement import Home

_SIDES = {Home.LOCAL, Home.GPU}
_SHARE_OF_COMPILING = 0.1
"""The share of the compile time that counts. Kernels are cached on disk, and most programs run more
than once."""


class GpuPlatform:
    home = Home.GPU
    start_seconds = 0.0
    """Zero, because a run that asks for the GPU starts it whether or not it is used."""

    def __init__(self, gpu: Gpu, strict_math: bool) -> None:
        self._gpu = gpu
        self._strict_math = strict_math
        self.room = gpu.room()

    def lister_for(self, request: StepToPlace) -> OptionLister | None:
        operation = request.operation
        try:
            if form_for(operation, strict_math=self._strict_math) is None:
                return None
            estimate = gpu_estimate(self._gpu, operation)
        except ScriptError:  # in a branch that fails if it is ever taken
            return None
        option = Option(
            Home.GPU,
            tuple(Home.GPU if x.has_elements else Home.LOCAL for x in operation.results),
            Price(estimate.seconds),
            (None,) * len(operation.results),
            added_on_gpu=estimate.added,
            once_seconds=estimate.kernels * self._gpu.compile_seconds * _SHARE_OF_COMPILING,
        )
        return lambda homes: [option] * ({*homes} == {Home.LOCAL} or not homes)

    def collecting(self, info: Info) -> Price:
        return self._moving(info, self._gpu.download_bandwidth)

    def scattering(self, info: Info) -> Price:
        return self._moving(info, self._gpu.upload_bandwidth)

    def buffer_bytes(self, info: Info) -> float:
        return 0.0

    def _moving(self, info: Info, bandwidth: float) -> Price:
        return Price(transfer=self._gpu.wait_seconds + info.bytes / bandwidth, moved=info.bytes)


class Move(NamedTuple):
    value: int
    to: Home
    price: Price
    runs: float
    """How often the move happens."""


class Transfers:
    def __init__(self, flow: Flow, platform: GpuPlatform) -> None:
        self._flow = flow
        self._platform = platform
        self._viewed = {
            step.results[0]: step.operands[0]
            for step in flow.events
            if isinstance(step, FlowNode) and _gives_a_view(step)
        }

    def moves(self, state: State, step: FlowNode, home: Home) -> list[Move]:
        """The matrices that must move to or from the GPU before the step can run."""
        side = _side_of(home)
        return [
            Move(value, side, self._price(value, side), min(step.runs, self._flow.made[value]))
            for value in dict.fromkeys(step.operands)
            if value is not None and state.sides_of(value) == _SIDES - {side}
            if side is Home.LOCAL or self._flow.infos[value].dims != ()  # which goes by value
        ]

    def after(self, state: State, step: FlowNode, home: Home, moves: Sequence[Move]) -> State:
        wanted = [(x, _side_of(home)) for x in step.operands if x in step.carried and x is not None]
        if not (moves or wanted):
            return state
        return state._replace(
            away=state.away.difference((x.value, Home.GPU) for x in moves),
            mirrored=state.mirrored.union(x.value for x in moves),
            wanted=state.wanted.union(wanted),
        )

    def held(self, state: State, live: set[int]) -> float:
        """The bytes that live values take on the device."""
        made_there = {x for x, home in state.away if home is Home.GPU}
        owners = {*map(self._owner, made_there & live), *(state.mirrored & live)}
        return sum(self._flow.infos[x].bytes for x in owners if x not in self._flow.viewed)

    def _owner(self, value: int) -> int:
        while (source := self._viewed.get(value)) is not None:
            value = source
        return value

    def joining(self, join: Join, state: State) -> float:
        """The seconds to move a variable's new matrix to where its old one was needed."""
        first, second = join.values
        needed: Iterable[Home] = (x for value, x in state.wanted if value == first)
        if not join.ends_an_iteration:
            needed = state.sides_of(first) if first not in state.mirrored else ()
        missing = _SIDES.intersection(needed) - state.sides_of(second)
        return sum(self._price(second, side).seconds for side in missing)

    def _price(self, value: int, to: Home) -> Price:
        move = self._platform.scattering if to is Home.GPU else self._platform.collecting
        return move(self._flow.infos[value])


def _gives_a_view(step: FlowNode) -> bool:
    """Whether the step gives a view of an array, or converts between an array and a matrix. Its
    operand's memory then stays in use."""
    operation = operation_for(step.instruction)
    if operation.role is None or has_open_sizes(operation) or not operation.results[0].is_bounded:
        return False
    if (
        len(operation.results) > 1
        or not step.operands
        or None in (step.operands[0], step.results[0])
    ):
        return False
    cost = catalog.operator(operation.opcode).cost
    return not cost(*operation.results, *operation.operands).allocates


def _side_of(home: Home) -> Home:
    """Any other platform gets its operands through this process."""
    return home if home is Home.GPU else Home.LOCAL
