"""A whole loop nest over scalars and small dense matrices as one native function.

The function is specialised on the types and shapes that the variables have when the loop is
reached. Whatever it cannot do (an error, an overflow, a `print`) is a side exit: it leaves before
the block in question has had any effect, and the executor runs that block in the ordinary way.

`control` writes loops and branches, `straight_line` one block, `scalars` and `matrices` one
operator; `border` and `launch` move variables in and out.
"""
