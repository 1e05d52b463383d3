"""Runs instructions on an NVIDIA GPU, through CuPy.

`plans` expresses an operation as an array plan, `stages` cuts that at its reductions, `schedule`
assigns the stages to kernels and threads, `codegen` writes those as CUDA C, and `launch` runs them.
"""
