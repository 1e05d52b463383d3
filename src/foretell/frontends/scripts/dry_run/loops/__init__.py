"""Follows a long loop for some of its iterations, and extrapolates the others."""
