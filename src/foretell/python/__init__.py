"""`jit`: runs the array work of a Python function as plans, and leaves the rest to Python."""
