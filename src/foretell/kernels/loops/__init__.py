"""Typed loop nests: their IR, and the lowering of operators on arrays to it.

`lowering` expresses an ArrayPlan element by element, `arranging` orders and merges its loops for
the real strides, `scheduling` nests them and picks the vector loops, and `tasks` cuts up the work.
"""
