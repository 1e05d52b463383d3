"""What any layer may need: lazy imports, records, limits, recursion, forks and safe writes."""
