"""Captures a traced function's loops and branches as blocks of its plan. Start at `hooks`."""
