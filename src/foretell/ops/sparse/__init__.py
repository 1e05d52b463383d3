"""Kernels for CSR operands, which several families share."""
