"""A whole loop nest over scalars and dense arrays as one native function.

The function is specialised on the types and shapes that the variables have when the loop is
reached. Whatever it cannot do (an error, an overflow, a `print`) is a side exit: it leaves before
the block in question has had any effect, and the executor runs that block in the ordinary way.

`control` writes branches, `looping` loops and `straight_line` one block. `scalars`, `core`,
`updates` and `matrices` write one operator, and `sweeps` its nests. `arithmetic` knows the ranges
of indexes, and `sharing` brings in threads. `border` and `launch` move variables in and out.
"""
