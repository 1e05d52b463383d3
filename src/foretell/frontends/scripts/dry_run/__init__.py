"""The dry run: runs a script in a child process, with its large arrays replaced by fake ones.

A *fake* array has a shape, a dtype and a few *sample values*, but no data. An operation on fake
arrays is *simulated*: its time and memory come from the cost model, or from runs on small *sample
inputs*. *Bookkeeping* is foretell's own work, which does not count as the script's.
"""
