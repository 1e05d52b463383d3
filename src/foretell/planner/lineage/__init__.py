"""Instruments a program to record its own lineage, before the optimizer sees it.

Each variable gets a companion that holds its item, and each block gets one step that applies the
block's patch. So a trace is of the program as written, whatever plan, threads or back end run it.
"""
