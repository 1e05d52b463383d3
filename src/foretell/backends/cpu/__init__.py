"""Fused kernels as vector LLVM IR, compiled in the process and run on a pool of threads.

`schedule` cuts a CPlan into stages, `codegen` and `stage_loops` write them as IR, `jit` compiles
that, and `launch` calls it on chunks of rows.
"""

from foretell.backends.cpu.backend import LlvmBackend, kernel_source

__all__ = ["LlvmBackend", "kernel_source"]
