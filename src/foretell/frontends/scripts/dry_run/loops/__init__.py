"""Runs some iterations of a long loop, and extrapolates the others."""
