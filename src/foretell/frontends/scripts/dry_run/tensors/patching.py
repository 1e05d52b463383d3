"""Patches PyTorch's functions in the process of a dry run, which never needs to restore them."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any


def wrap(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """The replacement takes the original as its first argument."""
    original = getattr(owner, name)

    @wraps(original, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, wrapper)
