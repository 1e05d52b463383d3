"""The forecast and the measurement of one source line."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from foretell.forecast.external import Place
from foretell.ir.info import Info
from foretell.ir.spans import Source, Span
from foretell.ops.planning.placing import CHECKPOINT, DOWNLOAD, REBLOCK, UPLOAD
from foretell.ops.roles import VIEWING
from foretell.reports.labels import only_converts, physical_label, role_of
from foretell.reports.summary.kernel_wording import scanned, with_lines
from foretell.reports.units import counted
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home, Reason
from foretell.runtime.profiler import OperationProfile

_MISS_FACTOR = 3
_LEAST_MISS_SECONDS = 0.05
_HEAD = re.compile(r"(?:for|while|if|elif|else)\b")
_MOVES = (REBLOCK.name, CHECKPOINT.name, UPLOAD.name, DOWNLOAD.name)


class Operation:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.runs = self.moved_bytes = self.tasks = 0.0
        self.runs_outside = 0.0
        """How many of `runs` are outside all loops of unknown length."""
        self.seconds: float | None = 0.0
        self.at_most = self.per_iteration = self.memory_bound = self.native = False
        self.actual: OperationProfile | None = None

    @property
    def result(self) -> Info:
        return max((x.info for x in self.instruction.results), key=_by_size)

    @property
    def weight(self) -> float:
        return self.actual.seconds if self.actual else self.seconds or 0

    @property
    def spans(self) -> set[Span]:
        """The spans of all the code that the operation covers. A recompiled kernel may cover
        more."""
        fusion = self.instruction.fusion
        origins = [self.instruction.origin, *(fusion.operator_origins if fusion else ())]
        return {x.span for x in origins} | (self.actual.fused_spans if self.actual else set())

    @property
    def runs_at(self) -> Home:
        placement = self.instruction.placement
        return placement.runs_at if placement else Home.LOCAL

    @property
    def home(self) -> Home:
        """Where `result` is kept."""
        placement, results = self.instruction.placement, self.instruction.results
        position = [x.info for x in results].index(self.result)
        return placement.homes[position] if placement else Home.LOCAL


class Actual(NamedTuple):
    calls: int
    seconds: float
    largest: OperationProfile | None


class Verdict(NamedTuple):
    """How a line of a jitted function runs."""

    runs_as: str
    how: str
    why: str | None = None
    runs: float | None = None
    """The line's runs, where they do not follow from its own operations."""
    iterations: float | None = None
    """For a loop, the iterations of each run."""
    is_loop: bool = False


class Line:
    def __init__(self, span: Span, workers: int = 0) -> None:
        self.span, self.source, self.number = span, span.source, span.line
        self.verdict: Verdict | None = None
        self._workers = workers
        self.may_miss = True
        """False if its work is measured at other lines, and their forecast holds in total."""
        self.has_failed = False
        self.operations: dict[tuple[Span, str], Operation] = {}
        self.inside: dict[tuple[Source, int], Line] = {}
        """For the call of a library function, the library's own lines."""
        self.sharing: set[Span] = set()
        """The calls that are charged to this line, as their arguments have the same sizes."""
        self.native_iterations = 0
        self.native_seconds = 0.0
        """The measured time of the native loop that this line heads."""

    @property
    def place(self) -> Place:
        return Place(self.source.name, self.number)

    @property
    def code(self) -> str:
        return self.source.lines[self.number - 1].strip()

    @property
    def heads(self) -> list[int]:
        """In Python code, the line numbers of the enclosing loops and branches."""
        lines, found = self.source.lines, []
        indent = _indent(lines[self.number - 1])
        for number in range(self.number - 1, 0, -1):
            if (text := lines[number - 1].strip()) and _indent(lines[number - 1]) < indent:
                if text.startswith(("def ", "async def ", "class ")):
                    break
                if _HEAD.match(text):
                    found.append(number)
                    indent = _indent(lines[number - 1])
        return found

    @property
    def _own(self) -> list[Operation]:
        return [x for (span, _), x in self.operations.items() if self._holds(span)]

    def _holds(self, span: Span) -> bool:
        return (span.source, span.line) == (self.source, self.number)

    @property
    def runs(self) -> float | None:
        """None for a line that only stands for others."""
        if self.verdict and self.verdict.runs:
            return self.verdict.runs
        return self._count(lambda operation: operation.runs) or None

    @property
    def runs_outside(self) -> float:
        """A function may be called both in a loop of unknown length and outside it."""
        return self._count(lambda operation: operation.runs_outside)

    def _count(self, count_of: Callable[[Operation], float]) -> float:
        """Counts the line's runs. A rewrite may use an operator twice for one expression, so each
        expression takes its least count."""
        by_expression: dict[Span, float] = {}
        own = [x for x in self._own if x.instruction.opcode not in _MOVES]
        own = [x for x in own if not only_converts(x.instruction)] or own
        for operation in filter(count_of, own):
            span = operation.instruction.origin.span
            by_expression[span] = min(by_expression.get(span, math.inf), count_of(operation))
        by_copy: dict[object, float] = {}
        for span, count in by_expression.items():
            by_copy[span.calls] = max(by_copy.get(span.calls, 0), count)
        return sum(by_copy.values())

    @property
    def seconds(self) -> float | None:
        parts = [operation.seconds for operation in self.operations.values()]
        return None if None in parts else sum(filter(None, parts))

    def has(self, quality: str) -> bool:
        return any(getattr(operation, quality) for operation in self.operations.values())

    @property
    def largest(self) -> Info | None:
        run = [x for x in self.operations.values() if x.runs]
        made = [x for x in run if not only_converts(x.instruction)]
        if self.verdict:
            made = [x for x in made if role_of(x.instruction) not in VIEWING]
        made = made if made or self.verdict else run
        return max([x.result for x in made], key=_by_size, default=None)

    @property
    def home(self) -> Home:
        """Where `largest` is kept."""
        largest = self.largest
        homes = [x.home for x in self.operations.values() if x.runs and x.result == largest]
        return homes[0] if homes else Home.LOCAL

    @property
    def moved_bytes(self) -> float:
        return sum(x.moved_bytes for x in self.operations.values())

    @property
    def tasks(self) -> float:
        return sum(x.tasks for x in self.operations.values())

    @property
    def decisive(self) -> Operation | None:
        """The operation whose placement best explains the line's."""

        def weight(operation: Operation) -> tuple[bool, bool, float]:
            placement = operation.instruction.placement
            assert placement is not None
            is_remote = placement.runs_at is not Home.LOCAL
            return is_remote, placement.reason is not Reason.INPUT, placement.needed_bytes

        placed = [x for x in self.operations.values() if x.instruction.placement]
        placed = [x for x in placed if x.instruction.opcode not in (UPLOAD.name, DOWNLOAD.name)]
        return max(placed, key=weight, default=None)

    def home_name(self, home: Home) -> str:
        names = {
            Home.LOCAL: "local",
            Home.DISK: "streamed",
            Home.GPU: "on the GPU",
            Home.SITES: "at the sites",
        }
        return names.get(home) or f"on {counted(self._workers, 'worker')}"

    @property
    def where(self) -> str:
        """Where the line runs, and by which strategies. Empty if it all runs in this process."""
        remote = [x for x in self.operations.values() if x.runs_at is not Home.LOCAL]
        names = dict.fromkeys(filter(None, (strategy_label(x.instruction) for x in remote)))
        if not remote:
            return ""
        if all(x.instruction.opcode == DOWNLOAD.name for x in remote):
            return "from the GPU"
        return self.home_name(remote[0].runs_at) + f" ({', '.join(names)})" * bool(names)

    @property
    def actual(self) -> Actual:
        profiles = [x.actual for x in self.operations.values() if x.actual]
        calls = int(self._count(lambda x: x.actual.calls if x.actual else 0))
        seconds = self.native_seconds + sum(profile.seconds for profile in profiles)
        largest = max((x for x in profiles if x.shape), key=lambda x: x.bytes, default=None)
        return Actual(self.native_iterations or calls, seconds, largest)

    @property
    def is_missed(self) -> bool:
        """Whether the forecast was far off."""
        if self.seconds is None or self.has("per_iteration") or not self.may_miss:
            return False
        return is_far_off(self.seconds, self.actual.seconds)

    @property
    def how(self) -> str:
        if self.verdict:
            return self.verdict.how
        return ", ".join(filter(None, [self.where, self._method]))

    @property
    def _method(self) -> str:
        if self.inside:
            kernels = sum(x.instruction.fusion is not None for x in self.operations.values())
            text = "library function" + with_lines(self.sharing, self.place)
            return text + f", {counted(kernels, 'kernel')}" * bool(kernels)
        first, *more = dict.fromkeys(self.kernels()) or [self._shape()]
        fused = sorted((x for x in self._own if x.instruction.fusion), key=lambda x: -x.weight)
        further = with_lines((span for x in fused[1:] for span in x.spans), self.place)
        dearest = max(self.operations.values(), key=lambda x: x.seconds or 0, default=None)
        parts = [
            first,
            (counted(len(more), "more kernel") + further.removeprefix(",")) * bool(more),
            "memory-bound" * bool(dearest and dearest.memory_bound and dearest.instruction.fusion),
            "native loop" * (self.has("native") or bool(self.native_iterations)),
        ]
        return ", ".join(filter(None, parts))

    def _shape(self) -> str:
        info = self.largest
        return f"{info.outline}{', sparse' * info.sparse}" if info and info.axes else ""

    def kernels(self) -> Iterator[str]:
        """Describes the line's fused kernels, the costliest first."""
        for operation in sorted(self._own, key=lambda x: -x.weight):
            if (fusion := operation.instruction.fusion) is not None:
                text = f"fused over {scanned(fusion.cplan, operation.instruction.operands)}"
                yield text + with_lines(operation.spans, self.place)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def strategy_label(instruction: Instruction) -> str:
    """Empty for an operator that simply runs on each block."""
    placement = instruction.placement
    is_named = instruction.opcode in (*_MOVES, "<gram>") or (placement and placement.strategy)
    return physical_label(instruction) if is_named else ""


def is_far_off(forecast: float, measured: float) -> bool:
    low, high = sorted((forecast, measured))
    return high > _MISS_FACTOR * low and high - low > _LEAST_MISS_SECONDS


def _by_size(info: Info) -> tuple[bool, float]:
    return not info.is_bounded, info.bytes
