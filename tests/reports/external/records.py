"""Forecasts such as a dry run gives."""

from foretell.cost.machine import Machine
from foretell.forecast.external import (
    Advice,
    Basis,
    ExternalForecast,
    LineCount,
    LiveArray,
    Measured,
    MeasuredLine,
    Note,
    Operation,
    Peak,
    Place,
    Result,
)
from foretell.reports.external.plan import ExternalPlan

MAIN = "/home/ada/study/simulate.py"
MADE, SUMMED, SOLVED, PRINTED = (Place(MAIN, line) for line in (20, 31, 33, 40))
HELPED = Place("/home/ada/study/helpers.py", 7)
GRID = Result((2000, 2000, 2000), "float64", 64e9)
SMALL = Result((9,), "float32", 36)

SCRIPT = ExternalForecast(
    "python simulate.py --grid 2000",
    MAIN,
    2460,
    2100,
    3000,
    Peak(
        192e9,
        200e9,
        SOLVED,
        [
            LiveArray("u", *GRID, MADE),
            LiveArray("around", *GRID, SUMMED),
            LiveArray(None, *GRID, SOLVED),
        ],
    ),
    0.2,
    30e6,
    [
        Operation("np.ones", MADE, (), 1, 9.8, Basis.MODELLED, (GRID,)),
        Operation("view", SUMMED, ("advance",), 400, 0, Basis.MODELLED, inputs=(0,)),
        Operation(
            "np.add", SUMMED, ("advance",), 400, 1140, Basis.MODELLED, (GRID,), 0, (1,), 3e12
        ),
        Operation("solve", SOLVED, ("advance",), 400, 1000, Basis.EXTRAPOLATED, (GRID,), 0, (2,)),
        Operation("smooth", HELPED, ("tidy",), 1, 310, Basis.COMPILED, (SMALL,), inputs=(0,)),
        Operation("python", PRINTED, (), 1, 1e-5, Basis.TIMED),
    ],
    {
        MADE: LineCount("u = np.ones((n, n, n))", 1),
        SUMMED: LineCount("around = u[2:] + u[:-2]", 400),
        SOLVED: LineCount("u = solve(around)", 400),
        HELPED: LineCount("return smooth(u)", 1),
        PRINTED: LineCount("print('<b>done</b>')", 1),
    },
    line_peaks={MADE: 64e9, SUMMED: 128e9, SOLVED: 192e9},
    memory_curve=[(0, 30e6), (10, 64e9), (20, 192e9), (2460, 64e9)],
    assumptions=[Note(SOLVED, "the branch is taken")],
    advice=[
        Advice(None, "float32", "float32 would halve the memory", 0, 96e9),
        Advice(SUMMED, "jit", "@ft.jit on advance() would take 10 min", 1860),
    ],
)
MEASURED = Measured(
    5000,
    190e9,
    {
        MADE: MeasuredLine("u = np.ones((n, n, n))", 1, 11, 65e9),
        SUMMED: MeasuredLine("around = u[2:] + u[:-2]", 400, 3600, 129e9),
        SOLVED: MeasuredLine("u = solve(around)", 400, 1200, 190e9),
        Place(MAIN, 36): MeasuredLine("rescue(u)", 2, 188, 70e9),
    },
    iterations={Place(MAIN, 30): 400},
)


def network(layers):
    place, operations = Place("/models/net.onnx", 0), []
    result = Result((8, 512), "float32", 16384)
    for layer in range(layers):
        for part, name, seconds in (("attention", "MatMul", 3e-3), ("norm", "Add", 1e-3)):
            inputs = (len(operations) - 1,) * bool(operations)
            scope = (f"layers.{layer}", part)
            operations.append(
                Operation(name, place, scope, 1, seconds, Basis.MODELLED, (result,), 0, inputs)
            )
    weights = [LiveArray("embedding", (9000, 512), "float32", 18e6, place)]
    peak = Peak(90e6, 99e6, place, weights, [("parameters", 60e6), ("activations", 30e6)])
    seconds = 4e-3 * layers + 0.1
    times = seconds, seconds * 0.8, seconds * 1.3
    return ExternalForecast("net.onnx", place.file, *times, peak, 0.1, 30e6, operations, {})


def plan_of(forecast=SCRIPT, **changes):
    return ExternalPlan(forecast._replace(**changes), Machine(threads=2, memory=25e9))
