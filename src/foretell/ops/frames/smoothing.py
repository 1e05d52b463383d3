"""Single, double and triple exponential smoothing of series with gaps. `ema` calls this."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from foretell.errors import ScriptError
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.frame_columns import BYTES_FOR_AN_OBJECT, Frame, as_doubles, with_columns
from foretell.ops.values import Dense
from foretell.support.lazy import np, pa

_USAGE = (
    "exponentialMovingAverageImputation takes (iterations;mode;frequency;alpha;beta;gamma), with "
    "a mode of single, double or triple, and weights from 0 to 1 or NaN"
)


def _blend(weight: float, new: float, old: float) -> float:
    return weight * new + (1 - weight) * old


def _or_else(observed: float, forecast: float) -> float:
    return forecast if math.isnan(observed) else observed


def _single(series: Dense, alpha: float, *_: float) -> list[float]:
    smoothed = [series[0]]
    for observed in series[1:]:
        smoothed.append(_blend(alpha, _or_else(observed, smoothed[-1]), smoothed[-1]))
    return smoothed


def _double(series: Dense, alpha: float, beta: float, *_: float) -> list[float]:
    """Holt's forecasts, for the next value."""
    forecasts, level, trend = [series[0], series[1]], series[1], series[1] - series[0]
    for observed in series[2:]:
        forecasts.append(level + trend)
        before, level = level, _blend(alpha, _or_else(observed, forecasts[-1]), level + trend)
        trend = _blend(beta, level - before, trend)
    return forecasts


def _seasonal_start(series: Dense, period: int) -> tuple[float, float, list[float]]:
    """Level, trend and seasons, from a centred moving average over two periods."""
    window = np.ones(period // 2 * 2 + 1) / period
    if period % 2 == 0:
        window[[0, -1]] /= 2
    averages = np.convolve(series[: 2 * period], window, "valid")
    times = np.arange(len(averages)) + period // 2
    totals = np.bincount(times % period, series[times] - averages)
    seasons = totals / np.bincount(times % period)
    ranks = np.arange(1, len(averages) + 1)
    centred = ranks - ranks.mean()
    trend = float(centred @ averages / (centred @ centred))
    return float(averages.mean() - trend * ranks.mean()), trend, list(seasons - seasons.mean())


def _triple(period: int, series: Dense, alpha: float, beta: float, gamma: float) -> list[float]:
    """Holt and Winters' additive forecasts, for the next value."""
    level, trend, seasons = _seasonal_start(series, period)
    forecasts = list(series[:period])
    for observed in series[period:]:
        season = seasons[-period]
        forecasts.append(level + trend + season)
        value = _or_else(observed, forecasts[-1])
        before, level = level, _blend(alpha, value - season, level + trend)
        trend = _blend(beta, level - before, trend)
        seasons.append(_blend(gamma, value - level, season))
    return forecasts


def _best_fit(series: Dense, model: Callable[..., list[float]], trials: Dense) -> Dense:
    fits = (np.array(model(series, *weights)) for weights in trials)
    return min(fits, key=lambda fit: float(np.nansum((fit - series) ** 2)))


def smooth(frame: Frame, arguments: str) -> Frame:
    """Weights given as NaN are drawn at random, and each column takes the draw that fits best."""
    try:
        iterations, mode, frequency, *texts = arguments.split(";")
        draws, period, weights = int(iterations), int(frequency), np.array(texts, float)
    except ValueError:
        raise ScriptError(_USAGE) from None
    models: dict[str, tuple[Callable[..., list[float]], int]] = {
        "single": (_single, 1),
        "double": (_double, 2),
        "triple": (partial(_triple, period), 2 * period),
    }
    if mode not in models or len(weights) != 3 or (abs(weights - 0.5) > 0.5).any():
        raise ScriptError(_USAGE)
    model, needed = models[mode]
    if needed < 1 or draws < 1:
        raise ScriptError("exponential smoothing needs iterations and a frequency of 1 or more")
    claim(frame.num_rows * (2 * BYTES_FOR_AN_OBJECT + 2 * ELEMENT_BYTES * frame.num_columns))
    claim(draws * 6 * ELEMENT_BYTES * np.isnan(weights).any())
    columns = list(map(as_doubles, frame.columns, frame.column_names))
    if frame.num_rows < needed or any(np.isnan(series[:needed]).any() for series in columns):
        raise ScriptError(f"{mode} smoothing needs values in the first {needed} rows")
    is_open = np.isnan(weights)
    drawn = np.random.default_rng(0).random((draws if is_open.any() else 1, 3))
    trials = np.where(is_open, drawn, weights)
    return with_columns(frame, [pa.array(_best_fit(x, model, trials)) for x in columns])
