"""Fusion of operators on arrays into loop nests. It asks for their roles, and never their names."""
