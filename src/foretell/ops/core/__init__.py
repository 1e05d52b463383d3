"""The core: operators with NumPy's semantics, on arrays of any rank and dtype."""
