"""Runs a script or a call for real, and measures each line of the user's own code.

Each statement is rewritten to write its number to shared memory, the *board*, and to count its runs
there. The parent samples that number and the resident size without help from the child, so time
inside an operator or a library is charged to the right line.
"""

from foretell.frontends.scripts.measuring.running import measure_call, measure_command

__all__ = ["measure_call", "measure_command"]
