"""Turning frames into matrices and back, as a specification says."""
