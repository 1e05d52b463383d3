"""Decomposes operators that call other kernels, so that each step has its own cost.

The functions create and free the same tensors as the real operators. Their values are never used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import layer_norm, linear

_aten = torch.ops.aten


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    packed_weight: Any,
    packed_bias: Any,
    weight: Any,
    bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    batch, length, _ = query.shape
    projected = linear(query, packed_weight).view(batch, length, 3, heads, width // heads)
    queries, keys, values = projected.permute(2, 0, 3, 1, 4).contiguous().flatten(1, 2)
    del projected
    scores = torch.bmm(queries, keys.mT)
    if mask is None:
        _aten._softmax.out(scores, -1, False, out=scores)
    else:
        scores = scores.softmax(-1)
    torch.bmm(scores, values, out=queries)
    scores = scores.unflatten(0, (batch, heads))
    shown = (scores.mean(1) if average_attn_weights else scores) if need_weights else None
    del scores
    mixed = queries.unflatten(0, (batch, heads)).transpose(1, 2).reshape(query.shape)
    return linear(mixed, weight, bias), shown


def _encoder_layer(source: Any, width: int, heads: int, *rest: Any, **options: Any) -> Any:
    projections, (uses_gelu, norms_first, _), norms = rest[:4], rest[4:7], rest[7:11]
    widening, narrowing, mask = rest[11:13], rest[13:15], [*rest[15:], options.get("mask")][0]
    x = layer_norm(source, [width], *norms[:2]) if norms_first else source
    x = _attention(x, x, x, width, heads, *projections, mask=mask, need_weights=False)[0]  # type: ignore[misc]
    x = x.add_(source) if norms_first else layer_norm(x.add_(source), [width], *norms[:2])
    wide = linear(layer_norm(x, [width], *norms[2:]) if norms_first else x, *widening)
    x = linear(_aten.gelu_(wide) if uses_gelu else wide.relu_(), *narrowing).add_(x)
    del wide
    return x if norms_first else layer_norm(x, [width], *norms[2:])


COMPOSITES: dict[Any, Callable[..., Any]] = {
    _aten._native_multi_head_attention.default: _attention,
    _aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
