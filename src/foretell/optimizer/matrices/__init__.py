"""Converts operators on arrays to operators on matrices."""
