"""Runs a program on small inputs, in a process of its own, and records what it does."""
