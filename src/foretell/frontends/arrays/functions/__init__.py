"""Implementations of NumPy's functions for lazy arrays, in families."""
