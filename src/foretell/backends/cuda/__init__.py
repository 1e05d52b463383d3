"""Runs instructions on an NVIDIA GPU, through CuPy.

`plans` spells an operation as an array plan, `stages` cuts that at its folds, `schedule` gives the
stages to kernels and threads, `codegen` writes those as CUDA C, and `launch` runs them.
"""
