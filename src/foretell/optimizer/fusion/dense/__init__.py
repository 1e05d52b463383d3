"""Dense fusion: which hops share one pass over their rows, and whether that pays."""
