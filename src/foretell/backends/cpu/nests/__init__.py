"""Compiles typed loop nests (`kernels.loops`) to machine code, and launches them."""
