"""Operator fusion: which hops share one pass, and whether that pays."""
