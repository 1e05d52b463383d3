"""NumPy's functions, by their names there."""
