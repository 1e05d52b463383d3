"""Results that are kept by their lineage, and used again in place of the same work."""
