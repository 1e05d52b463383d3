"""Turns a model's file into its `Plan`."""

from __future__ import annotations

import os
from collections.abc import Mapping

from foretell.cost.machine import Machine
from foretell.cost.profiles import machine_for
from foretell.errors import ScriptError, UsageError
from foretell.forecast.external import Measured
from foretell.frontends.onnx.forecasting import Forecaster
from foretell.frontends.onnx.graph import Graph
from foretell.frontends.onnx.inputs import Shape, shape_text
from foretell.frontends.onnx.measuring import measure
from foretell.frontends.onnx.rates import Rates
from foretell.frontends.onnx.reading import read_model
from foretell.frontends.onnx.session import prepare
from foretell.frontends.onnx.shapes import inferred_graph
from foretell.frontends.onnx.stored_rates import rates_here
from foretell.ops.work import Pace
from foretell.reports.external.plan import ExternalPlan
from foretell.reports.plan import Plan
from foretell.settings import Settings


def explain_model(
    path: str, shapes: Mapping[str, Shape], settings: Settings, analyze: bool
) -> Plan:
    if settings.gpu:
        raise UsageError("a model's forecast is for ONNX Runtime on the CPU, and takes no --gpu")
    machine = machine_for(settings, may_calibrate=False)
    graph = inferred_graph(read_model(path), shapes, path)  # errors come before calibration
    if analyze and graph.is_resized:
        raise UsageError(
            f"{path} has fixed shapes that differ from those given, so it cannot be measured"
        )
    rates = rates_here() if settings.machine is None else _rates_on(machine, graph)
    written_nodes = len(graph.nodes)
    try:
        prepare(graph, rates.block)
        forecaster = Forecaster(graph, rates, path, written_nodes)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        # Shape inference does not check every operand and attribute that the cost rules read.
        raise ScriptError(f"{path} has a node that is not valid ONNX: {error!r}") from error
    forecast = forecaster.forecast(_title(path, graph), machine.threads)
    if analyze:
        run, times = measure(os.path.abspath(path), graph, machine.threads)
        measured = Measured(run.seconds, run.peak_bytes, {}, operation_seconds=times)
        forecast = forecast._replace(measured=measured)
    return ExternalPlan(forecast, machine, seconds_at=forecaster.seconds)


def _rates_on(machine: Machine, graph: Graph) -> Rates:
    here = machine_for(Settings(), may_calibrate=True)
    graph.assumptions.append(
        f"ONNX Runtime was timed on this machine, and its rates are scaled by those of "
        f"{machine.origin}"
    )
    return rates_here().scaled(
        compute=machine.rates[Pace.BLAS] / here.rates[Pace.BLAS],
        memory=machine.memory_bandwidth / here.memory_bandwidth,
    )


def _title(path: str, graph: Graph) -> str:
    shape = next((graph.tensors[name].shape for name in graph.inputs), None)
    return f"{path}, one inference" + (f" on {shape_text(shape)}" if shape else "")
