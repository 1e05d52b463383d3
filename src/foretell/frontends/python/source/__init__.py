"""Reads a function's code, and rewrites its syntax tree."""
