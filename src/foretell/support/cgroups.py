"""The limits that a container or a batch scheduler sets, by cgroups of version 1 or 2."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache


@cache
def memory_limit(root: str = "/") -> int | None:
    """The limit in bytes. Above `memory.high` a process is not killed, but almost stops."""
    files = [
        *_files(root, "", "memory.high"),
        *_files(root, "", "memory.max"),
        *_files(root, "memory", "memory.limit_in_bytes"),
    ]
    return min((x[0] for x in map(_numbers, files) if x), default=None)


@cache
def cpu_limit(root: str = "/") -> int | None:
    """The quota of processor time, in whole CPUs and rounded up."""
    quotas = [*map(_numbers, _files(root, "", "cpu.max"))]
    for prefix in _files(root, "cpu", "cpu.cfs_"):
        quotas.append(_numbers(f"{prefix}quota_us") + _numbers(f"{prefix}period_us"))
    return min((-(-x[0] // x[1]) for x in quotas if len(x) == 2 and min(x) > 0), default=None)


def _files(root: str, controller: str, name: str) -> Iterator[str]:
    """The file's path in this process's group and in each parent, as any may set a limit."""
    groups: dict[str, str] = {}
    with suppress(OSError, ValueError), open(os.path.join(root, "proc/self/cgroup"), "rb") as lines:
        for line in lines:
            _, controllers, path = os.fsdecode(line).rstrip("\n").split(":", 2)
            groups.update(dict.fromkeys(controllers.split(","), path))
    levels = [level for level in groups.get(controller, "").split("/") if level]
    for depth in range(len(levels) + 1):
        yield os.path.join(root, "sys/fs/cgroup", controller, *levels[:depth], name)


def _numbers(path: str) -> list[int]:
    """The numbers in a file, or an empty list if it is missing or says "max"."""
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return [int(word) for word in file.read().split()]
    return []
