"""The work of the operators that multiply matrices: products, convolutions, attention, LSTMs."""

from __future__ import annotations

from math import prod
from typing import Any

import torch

from foretell.frontends.torch.tasks import Applied, Task, bytes_of, dtype_name
from foretell.ir.info import array_info
from foretell.ops.core.products import MATMUL

_CHANNELS_IN_A_BLOCK = 16
"""oneDNN pads the channels to whole blocks, in copies of its operands."""
_STEPS_TO_REORDER = 40
"""The steps for reordering one element of a convolution's images."""
_STEPS_FOR_A_SCORE = 40
_KEYS_IN_A_BLOCK = 512
"""Causal attention skips the blocks of keys that lie wholly in the future."""
_GATES = 4
_STEPS_FOR_A_GATE = 40
_STATES_KEPT, _STATES_FOR_BACKWARD = 5.5, 8.5
"""The touched part of oneDNN's workspaces for an LSTM layer, in multiples of the layer's output."""


def _steps(pairs: float, rows: int, inner: int, cols: int) -> float:
    assert MATMUL.cost is not None
    shapes = (rows, cols), (rows, inner), (inner, cols)
    return pairs * MATMUL.cost(*(array_info(x, "float64", packed=True) for x in shapes)).flops


def product(call: Applied) -> Task:
    left, right = call.operands[-2:]
    pairs, inner = prod(left.shape[:-2]), left.shape[-1]
    rows, cols = prod(left.shape[-2:-1]), right.shape[-1] if right.dim() > 1 else 1
    flops = 2.0 * pairs * rows * inner * cols
    if min(rows, cols) == 1 and pairs == 1:
        return Task("reduce", flops / 2, call.traffic, dtype_name(left), flops)
    kernel = "product" if pairs == 1 or left.dtype.itemsize != 4 else "stacked product"
    return Task(kernel, _steps(pairs, rows, inner, cols), call.traffic, dtype_name(left), flops)


def _blocked(images: Any) -> float:
    channels = max(images.shape[1], 1)
    return bytes_of(images) / channels * (channels + -channels % _CHANNELS_IN_A_BLOCK)


def convolution(call: Applied) -> Task:
    given, is_backward = call.given, "output_mask" in call.given
    images, weight = given["input"], given["weight"]
    result = given["grad_output"] if is_backward else call.results[0]
    wide, narrow = (result, images) if given["transposed"] else (images, result)
    places = narrow.shape[0] * prod(narrow.shape[2:])
    passes = sum(given["output_mask"][:2]) if is_backward else 1
    flops, dtype = 2.0 * places * weight.numel() * passes, dtype_name(images)
    if dtype == "float64":  # each image's windows are laid out as a matrix
        windows = prod(weight.shape[1:])
        steps = _steps(passes * len(narrow), len(weight), windows, prod(narrow.shape[2:]))
        matrices = 8.0 * places * windows
        return Task(
            "product", steps, call.traffic + 2 * matrices, dtype, flops, [matrices], matrices
        )
    is_depthwise = given["groups"] > 1 and weight.shape[1] == 1
    filters = len(weight) // given["groups"]
    padding = 1 if is_depthwise else max(_CHANNELS_IN_A_BLOCK / max(filters, 1), 1)
    is_first = wide.shape[1] <= 3 and not given["transposed"]
    copies = [0.0 if is_first else _blocked(wide), _blocked(narrow)]
    if images.dim() > 3 and not images.is_contiguous() and images.stride(1) == 1:
        copies = [0.0]  # oneDNN takes images whose channels come last as they are
    scratch = sum(copies) if is_backward or given["transposed"] else max(copies)
    temporaries = [*copies, bytes_of(weight)] * passes
    steps = flops * padding + _STEPS_TO_REORDER * sum(temporaries) / images.element_size()
    kernel = "depthwise " * is_depthwise + "convolution" + " backward" * is_backward
    return Task(kernel, steps, call.traffic, dtype, flops, temporaries, scratch + bytes_of(weight))


def attention(call: Applied) -> Task:
    """Returns the work of a fused attention kernel, which never holds all the scores."""
    query, key, value = (call.given[x] for x in ("query", "key", "value"))
    keys, is_backward = key.shape[-2], call.name.endswith("backward")
    scores = prod(query.shape[:-1]) * keys
    depth, width = query.shape[-1], value.shape[-1]
    flops = 2.0 * scores * (3 * depth + 2 * width if is_backward else depth + width)
    share = min(1.0, 0.5 + _KEYS_IN_A_BLOCK / 2 / max(keys, 1)) if call.given["is_causal"] else 1
    steps = share * (flops + _STEPS_FOR_A_SCORE * scores)
    kernel = "attention" + " backward" * is_backward
    return Task(kernel, steps, call.traffic, dtype_name(query), flops)


def recurrence(call: Applied) -> Task:
    """Returns the work of one direction of one layer of an LSTM."""
    inputs, is_backward = call.given["input"], call.name.endswith("backward")
    hidden, places = call.given["hidden_size"], prod(inputs.shape[:-1])
    gates = _GATES * hidden * places
    flops = 2.0 * gates * (inputs.shape[-1] + hidden) * (1 + is_backward)
    weights = float(_GATES * hidden * (inputs.shape[-1] + hidden) * inputs.element_size())
    states = float(places * max(hidden, inputs.shape[-1]) * inputs.element_size())
    is_kept = not is_backward and torch.is_grad_enabled()
    temporaries = [weights, states * (_STATES_FOR_BACKWARD if is_backward else 1)]
    return Task(
        "recurrence" + " backward" * is_backward,
        flops + _STEPS_FOR_A_GATE * gates,
        call.traffic + _GATES * states,
        dtype_name(inputs),
        flops,
        temporaries,
        sum(temporaries),
        _STATES_KEPT * states * is_kept,
    )
