"""How much of a budget is left for values, and how large their blocks may be."""

from __future__ import annotations

from foretell.blocked.store import BLOCKS_IN_A_TASK, COPIES_OF_AN_ARRIVING_BLOCK, Capacity
from foretell.cost.cluster import BYTES_FOR_DASK, Cluster
from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.program import Program
from foretell.settings import Settings

BYTES_FOR_A_THREAD = 4e6
_USABLE_SHARE = 0.9
"""The share of what the libraries leave that values can use. The allocator wastes the rest."""
_LEAST_ROOM = 8e6
_LEAST_ROOM_BESIDE_THE_COMPILER = 48e6
_LARGEST_STREAMED_BLOCK = 24e6
"""Up to this size the allocator reuses memory, and no page needs to be faulted in."""
_LARGEST_REMOTE_BLOCK = 128e6
_SHARE_OF_A_WORKER = 0.7
"""Dask pauses a worker at 0.8 of its limit."""
_SHARE_FOR_TASKS = 0.5
_ROUNDS_IN_A_BATCH = 8
_PLACE_OF_THE_PATH = {"read": 0, "write": 1}
"""The position of the path among the operands. The format follows it."""


def library_bytes(machine: Machine, threads: int) -> float:
    """The memory of the interpreter and the libraries, without the kernel compiler."""
    parts = (machine.interpreter, machine.dense_library, machine.sparse_library)
    fixed = sum(x.bytes for x in (*parts, machine.random_library))
    return fixed + machine.file_library_bytes + threads * BYTES_FOR_A_THREAD


def with_file_libraries(machine: Machine, program: Program) -> Machine:
    """Any file but a `.npy` may bring in Arrow, which a tight budget must leave room for."""
    hops = (hop for x in program.blocks() if isinstance(x, BasicBlock) for hop in x.hops)
    used = {x.op for x in hops if x.op in _PLACE_OF_THE_PATH and not _is_npy(x)}
    size = machine.file_library.bytes * bool(used) + machine.text_writer.bytes * ("write" in used)
    return machine._replace(file_library_bytes=size)


def _is_npy(hop: Hop) -> bool:
    path, format_name = (x.info.value for x in hop.inputs[_PLACE_OF_THE_PATH[hop.op] :][:2])
    return format_name == "npy" or (format_name is None and str(path).endswith(".npy"))


def affords_compiler(machine: Machine) -> bool:
    loaded = library_bytes(machine, machine.threads) + machine.kernel_compiler.bytes
    return machine.budget() - loaded >= _LEAST_ROOM_BESIDE_THE_COMPILER


def room(machine: Machine) -> float:
    """The bytes of the budget that are left for this process's values and scratch."""
    loaded = library_bytes(machine, machine.threads)
    loaded += machine.kernel_compiler.bytes * affords_compiler(machine)
    loaded += BYTES_FOR_DASK * (machine.cluster is not None)
    loaded += machine.gpu.host_bytes if machine.gpu else 0.0
    return max(_LEAST_ROOM, (machine.budget() - loaded) * _USABLE_SHARE)


def disk_capacity(machine: Machine, settings: Settings) -> Capacity:
    task = room(machine) * _SHARE_FOR_TASKS
    block = min(task / BLOCKS_IN_A_TASK, _LARGEST_STREAMED_BLOCK)
    return Capacity(task, block, settings.block_rows)


def cluster_capacity(machine: Machine, cluster: Cluster, settings: Settings) -> Capacity:
    loaded = library_bytes(machine, cluster.threads) + machine.kernel_compiler.bytes
    free = max(_LEAST_ROOM, cluster.memory * _SHARE_OF_A_WORKER - loaded - BYTES_FOR_DASK)
    task = free * _SHARE_FOR_TASKS / cluster.threads
    slots = cluster.workers * cluster.threads
    block = min(task / BLOCKS_IN_A_TASK, _LARGEST_REMOTE_BLOCK)
    for_blocks = room(machine) * _SHARE_FOR_TASKS / COPIES_OF_AN_ARRIVING_BLOCK
    block = min(block, for_blocks)
    batch = max(1, min(int(for_blocks / block), slots * _ROUNDS_IN_A_BATCH))
    cache = (free - cluster.threads * BLOCKS_IN_A_TASK * block) * cluster.workers
    return Capacity(
        task, block, settings.block_rows, slots, cache, cluster.workers, cluster.memory, batch
    )
