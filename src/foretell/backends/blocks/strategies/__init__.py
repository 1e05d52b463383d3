"""Operators and kernels on blocks of rows, written once for every store."""
