"""Sparse fusion: which hops share one pass over a matrix's entries, and whether that pays."""
