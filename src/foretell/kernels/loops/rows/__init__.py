"""The schedule that takes a cache-sized block of rows through several nests, in one pass.

`staging` cuts an array plan into stages, `memory` says where their arrays lie, `bodies`, `nests`
and `products` give each stage its loops, and `planning` makes a `Schedule` of it all.
"""
