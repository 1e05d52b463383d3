"""Simulates the operations that do not really run."""
