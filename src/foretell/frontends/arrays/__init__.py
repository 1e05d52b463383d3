"""The NumPy-style front end: lazy arrays, `jit` and control flow, built straight into the IR."""
