"""Compares a node's Python and Dask with the driver's, before any code is sent to it.

Another Python crashes on our bytecode, and another Dask may never answer. Dask's own `versions`
request carries only plain data, so any node can answer it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from distributed.versions import get_versions

from foretell.errors import ResourceError


async def check_scheduler_versions(scheduler: Any) -> None:
    """`scheduler` is Dask's handle for remote calls to the scheduler."""
    _compare(f"the scheduler at {scheduler.address}", await scheduler.versions())


async def check_worker_versions(scheduler: Any, addresses: Iterable[str]) -> list[str]:
    """Returns the addresses of the workers that answered."""
    answers = await scheduler.broadcast(
        msg={"op": "versions"}, workers=list(addresses), on_error="ignore"
    )
    for address in sorted(answers):
        _compare(f"the worker at {address}", answers[address])
    return list(answers)


def _compare(node: str, answer: Mapping[str, Any]) -> None:
    theirs = _versions_that_matter(answer)
    for name, ours in _versions_that_matter(get_versions()).items():
        if theirs[name] != ours:
            raise ResourceError(
                f"{node} has {name} {theirs[name]}, and this process has {name} {ours}; "
                "use the same version on both"
            )


def _versions_that_matter(answer: Mapping[str, Any]) -> dict[str, str]:
    packages = answer["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    return {"Python": python, "Dask": packages["dask"], "distributed": packages["distributed"]}
