"""Makes a program keep its own lineage, before the optimizer sees it.

Beside each variable it gets one for its item, and each block gets one step that applies the block's
patch. So a trace is of the program as written, whatever plan, threads or back end run it.
"""
