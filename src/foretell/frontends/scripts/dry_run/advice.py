"""Advice on making the script faster or smaller."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType

from foretell.forecast.external import Advice, ExternalForecast, Operation, Place
from foretell.frontends.scripts.dry_run.hooks.compiling import Compiling
from foretell.frontends.scripts.dry_run.run import Run
from foretell.reports.units import duration, memory

_LEAST_SHARE = 0.2
_LEAST_SECONDS_WORTH_COMPILING = 1.0
_LEAST_SECONDS_TO_SPARE = 3.0
_LEAST_BYTES_WORTH_HALVING = 2e8
_WIDE = {"float64": "float32", "complex128": "complex64"}


def on_dtypes(forecast: ExternalForecast) -> Iterator[Advice]:
    wide = [x for x in forecast.peak.arrays if x.dtype in _WIDE]
    saved = sum(x.bytes for x in wide) / 2
    if saved > max(_LEAST_SHARE * forecast.peak.bytes, _LEAST_BYTES_WORTH_HALVING / 2):
        narrow = " and ".join(dict.fromkeys(_WIDE[x.dtype] for x in wide))
        after = memory(forecast.peak.bytes - saved)
        text = f"if about 7 digits are enough, {narrow} would lower the peak to {after}"
        yield Advice(wide[0].place, "dtype", text, bytes_saved=saved)


def on_jit(run: Run, compiling: Compiling, forecast: ExternalForecast) -> Iterator[Advice]:
    """Advises `jit` for the function of arrays that takes longest, counting its callees."""
    total = forecast.seconds or 0.0
    inside = _operations_by_function(compiling, forecast)
    calls = {x: y for x, y in compiling.first_calls.items() if any(map(_is_array, y[0].leaves()))}
    times = {x: sum(y.seconds or 0.0 for y in inside[x]) for x in calls}
    code = max(times, key=times.__getitem__, default=None)
    least = max(_LEAST_SHARE * total, _LEAST_SECONDS_WORTH_COMPILING)
    is_short_of_time = run.job.time_limit - run.seconds_used() < _LEAST_SECONDS_TO_SPARE
    if code is None or not total or times[code] < least or is_short_of_time:
        return
    from foretell.frontends.python.jit import jit

    function = next((x for x in gc.get_referrers(code) if type(x) is FunctionType), None)
    call, held = calls[code]
    compiled = compiling.forecast(jit(function), call) if function else None
    if compiled is None or not compiled.seconds_without:
        return
    saved = times[code] * (1 - compiled.seconds / compiled.seconds_without)
    saved -= compiled.first_seconds - compiled.seconds
    if saved > _LEAST_SHARE * total:
        places = {x.place for x in inside[code]}
        others = [x for at, x in forecast.line_peaks.items() if at not in places]
        peak = max([held + compiled.bytes, *others]) + run.machine.kernel_compiler.bytes
        cost = f"about {duration(total - saved)} and {memory(peak)}"
        text = f"with @ft.jit on {code.co_name}(), the script would take {cost}"
        place = Place(code.co_filename, code.co_firstlineno)
        yield Advice(place, "jit", text, saved, max(0.0, forecast.peak.bytes - peak))


def _is_array(value: object) -> bool:
    """Whether the value is an array, or an object that holds arrays."""
    return any(getattr(x, "shape", None) for x in (value, *getattr(value, "__dict__", {}).values()))


def _operations_by_function(
    compiling: Compiling, forecast: ExternalForecast
) -> defaultdict[CodeType, list[Operation]]:
    """Groups operations by function. A function's operations also count for its first caller."""
    names = {(x.co_filename, x.co_qualname.replace(".<locals>", "")): x for x in compiling.callers}
    found: defaultdict[CodeType, list[Operation]] = defaultdict(list)
    for operation in forecast.operations:
        code, seen = names.get((operation.place.file, ".".join(operation.scope))), set()
        while code is not None and code not in seen:
            seen.add(code)
            found[code].append(operation)
            code = compiling.callers.get(code)
    return found
