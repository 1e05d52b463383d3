"""Operators with NumPy's meaning, on arrays of any rank and dtype."""
