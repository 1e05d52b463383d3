"""Fusion of operators on arrays into loop nests, by their roles and never by their names."""
