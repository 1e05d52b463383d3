"""A whole loop nest over scalars and small dense arrays as one native function.

The function is specialised on the types and shapes that the variables have when the loop is
reached. Whatever it cannot do (an error, an overflow, a `print`) is a side exit: it leaves before
the block in question has had any effect, and the executor runs that block in the ordinary way.

`control` writes loops and branches, and `straight_line` one block. `scalars`, `core` and `matrices`
write one operator, and `sweeps` its nests. `border` and `launch` move variables in and out.
"""
