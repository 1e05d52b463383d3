"""Which libraries an instruction makes a process load."""

from __future__ import annotations

from foretell.cost.estimates import Estimate
from foretell.ir.info import Kind
from foretell.ops.work import Library
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home
from foretell.support.lazy import arrow_loads_pandas

MODULES = {
    Library.DENSE: "numpy",
    Library.RANDOM: "numpy.random",
    Library.SPARSE: "scipy.sparse",
    Library.SPECIAL_FUNCTIONS: "scipy.special",
    Library.FILES: "pyarrow",
    Library.KERNEL_COMPILER: "llvmlite.binding",
}
"""For a library, a module whose presence shows that the process has loaded it."""


def libraries_for(instruction: Instruction, estimate: Estimate | None) -> set[Library]:
    needed = set(estimate.loads if estimate and not is_on_gpu(instruction) else ())
    for value in (*instruction.operands, *instruction.results):
        if value.info.kind not in (Kind.SCALAR, Kind.NOTHING):
            needed.add(Library.DENSE)
        if value.info.sparse:
            needed.update((Library.SPARSE, Library.RANDOM))  # SciPy loads all of NumPy
        if value.info.kind is Kind.FRAME:
            needed.update((Library.FILES, *[Library.TEXT_WRITER] * arrow_loads_pandas()))
    if instruction.fusion is not None and not is_on_gpu(instruction):
        needed.add(Library.KERNEL_COMPILER)
    return needed


def is_on_workers(instruction: Instruction) -> bool:
    return instruction.placement is not None and instruction.placement.runs_at in (
        Home.CLUSTER,
        Home.SITES,
    )


def is_on_gpu(instruction: Instruction) -> bool:
    return instruction.placement is not None and instruction.placement.runs_at is Home.GPU


def libraries_here(instruction: Instruction, estimate: Estimate | None) -> set[Library]:
    """The libraries that this process loads. Workers compile their own kernels."""
    libraries = set(libraries_for(instruction, estimate))
    return libraries - {Library.KERNEL_COMPILER} if is_on_workers(instruction) else libraries
