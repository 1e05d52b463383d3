"""Kernels that make one pass over the entries of a CSR matrix.

`steps` breaks a CPlan into simple loops, which `map_loops` and `row_loops` write as IR for
`codegen`. `launch` runs the result on chunks of rows, once `operands` has checked them.
`kernels.sparse_shapes` says which nodes a plan may have.
"""
