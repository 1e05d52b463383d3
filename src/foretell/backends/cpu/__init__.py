"""Fused kernels as vector LLVM IR, compiled in the process and run on a pool of threads.

`nests/` writes the dense kernels, `sparse/` the sparse ones, and `loops/` whole loops of a program.
`jit` compiles the IR.
"""

from foretell.backends.cpu.backend import LlvmBackend, kernel_source

__all__ = ["LlvmBackend", "kernel_source"]
