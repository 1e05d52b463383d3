"""The Python entry point. It imports ONNX only when called, and says what to install."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from foretell.errors import UsageError
from foretell.reports.plan import Plan
from foretell.settings import Settings


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxruntime") if find_spec(name) is None]:
        raise UsageError(
            f"to forecast an ONNX model, install {' and '.join(missing)}, as the extra does: "
            'pip install ".[onnx]" in foretell\'s folder'
        )


def explain_onnx(
    path: str | os.PathLike[str],
    shapes: Mapping[str, int | Sequence[int]] | None = None,
    *,
    analyze: bool = False,
    **settings: Any,
) -> Plan:
    """Forecast one inference of a model in ONNX Runtime. With `analyze`, measure it too.

    `shapes` gives inputs their shapes, or named dimensions their lengths. Of the settings,
    `threads`, `memory` and `machine` count.
    """
    require_onnx()
    from foretell.frontends.onnx.explaining import explain_model

    given = {name: _lengths(name, shape) for name, shape in (shapes or {}).items()}
    return explain_model(os.fspath(path), given, Settings(**settings), analyze)


def _lengths(name: str, shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    except TypeError:
        raise UsageError(f"the shape of {name} must be of whole numbers, not {shape!r}") from None
