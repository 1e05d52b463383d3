"""Picks operators on matrices for steps on arrays."""
