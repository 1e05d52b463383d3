"""The NumPy-style front end: lazy arrays and their control flow, built directly into the IR."""
