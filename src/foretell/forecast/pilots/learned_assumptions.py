"""Turns what small runs did into assumptions, where the full program leaves a question open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from foretell.forecast.assumptions import Assumption
from foretell.forecast.external import Place
from foretell.forecast.pilots.expected import place_of
from foretell.forecast.pilots.growth import extrapolated_amount, extrapolated_count
from foretell.forecast.pilots.profile import Count, Profile, Shape
from foretell.forecast.program import Forecast
from foretell.ir.blocks import If

_BY_DISTINCT_VALUES = ("table", "aggregate", "unique", "transform")
_FROM_A_SAMPLE = ("read", "transformencode", "transformapply")
_MOSTLY_DISTINCT = 0.5


class OpenQuestions:
    """What a forecast without learned assumptions leaves unknown, including all code that it does
    not reach."""

    def __init__(self, plain: Forecast | None = None) -> None:
        self.settled: set[tuple[Place, str]] = set()
        self.limits: dict[Place, int] = {}
        if plain is None:
            return
        unsettled: set[tuple[Place, str]] = set()
        for loop, *_ in plain.loops:
            iterations, place = loop.iterations, place_of(loop.span)
            is_open = iterations.times is None or iterations.is_limit or iterations.most is not None
            (unsettled if is_open else self.settled).add((place, "trips"))
            if is_open and (limit := iterations.most or iterations.times):
                self.limits[place] = max(limit, self.limits.get(place, 0))
        for branch in (x for x in plain.plan.blocks() if isinstance(x, If)):
            is_open = branch.known is None and branch.taken is None
            (unsettled if is_open else self.settled).add((place_of(branch.span), "taken"))
        unknown = {place_of(span) for span, _ in plain.unknowns}
        reading = (x for x in plain.instructions if x.opcode in _FROM_A_SAMPLE)
        self.settled |= {(x, "size") for x in {place_of(x.origin.span) for x in reading} - unknown}
        self.settled -= unsettled


def learned_assumptions(profiles: Sequence[Profile], questions: OpenQuestions) -> list[Assumption]:
    """The assumptions for the full size. The profiles are in the order of their sizes."""
    return [
        Assumption(place.file, place.line, None, key, value, learned=True)
        for place, key, value in _learned(profiles, questions)
        if (place, key if key in ("trips", "taken") else "size") not in questions.settled
    ]


def _learned(
    profiles: Sequence[Profile], questions: OpenQuestions
) -> Iterator[tuple[Place, str, float]]:
    last = profiles[-1]
    for place in last.iterations:
        iterations = extrapolated_count(
            [(x.size, x.iterations[place].mean) for x in profiles if place in x.iterations]
        )
        most = max(questions.limits.get(place, iterations), last.iterations[place].mean)
        yield place, "trips", max(round(min(iterations, most)), iterations > 0)
    for place in last.taken:
        yield place, "taken", _pooled([x.taken for x in profiles], place)
    for place, shape in last.shapes.items():
        shapes = [(x.size, x.shapes[place]) for x in profiles if place in x.shapes]
        for key in ("rows", "cols"):
            points = [(size, getattr(x, key)) for size, x in shapes]
            yield place, key, round(extrapolated_amount(points, _usual_power(shape, key)))
        if shape.sparsity is not None and shape.operator not in ("table", "aggregate"):
            yield place, "sparsity", shape.sparsity


def _pooled(counts: Sequence[Mapping[Place, Count]], place: Place) -> float:
    seen = [x[place] for x in counts if place in x]
    return sum(x.total for x in seen) / sum(x.runs for x in seen)


def _usual_power(shape: Shape, key: str) -> float:
    """Selected rows grow with the data. Distinct values do only if few of them repeat."""
    if shape.operator and not any(x in shape.operator for x in _BY_DISTINCT_VALUES):
        return key == "rows"
    return getattr(shape, key) > _MOSTLY_DISTINCT * shape.operand_rows > 0
