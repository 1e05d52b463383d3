"""Typed loop nests: the IR, and the way to it from operators on arrays.

`lowering` spells an ArrayPlan element by element, `arranging` orders and joins its loops for the
real strides, `scheduling` nests them and picks the vector loops, and `tasks` cuts up the work.
"""
