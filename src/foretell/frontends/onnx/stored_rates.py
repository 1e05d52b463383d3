"""Keeps the rates of ONNX Runtime in the cache folder."""

from __future__ import annotations

import math
import sys
from importlib import metadata
from typing import Any

from foretell.cost.engine_rates import RatesFile
from foretell.frontends.onnx.calibration import calibrate, kernels_probed
from foretell.frontends.onnx.rates import Rate, Rates

_VERSION = 1
"""Increase this whenever a probe or a cost rule changes, as rates count the rule's steps."""


def rates_here() -> Rates:
    """This machine's rates. They are measured if the file is missing, damaged or out of date."""
    names = ("onnxruntime", "onnxruntime-gpu")
    versions = [x.version for name in names for x in metadata.distributions(name=name)]
    file = RatesFile("onnxruntime.json", {"foretell_onnx_rates": _VERSION, "onnxruntime": versions})
    if (rates := file.read(_from_json)) is None:
        sys.stderr.write("foretell: timing ONNX Runtime, once; this takes a few seconds\n")
        rates = calibrate(file.threads)
        kernels = {name: rate._asdict() for name, rate in rates.kernels.items()}
        file.write(rates._asdict() | {"kernels": kernels})
    return rates


def _from_json(fields: dict[str, Any]) -> Rates:
    kernels = {name: Rate(**fields["kernels"][name]) for name in kernels_probed(fields["block"])}
    rates = Rates._make(fields[name] for name in Rates._fields)._replace(kernels=kernels)
    figures = [*rates[:-1], *(x.steps for x in kernels.values())]
    is_sound = all(0 < x < math.inf for x in figures) and isinstance(rates.block, int)
    if not is_sound or not all(0 <= x.scaling <= 1 for x in kernels.values()):
        raise ValueError("a figure is out of range")
    return rates
