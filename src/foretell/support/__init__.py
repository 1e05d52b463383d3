"""What any layer may need: lazy imports, records, limits, forks and safe writes."""
