"""Runs a script in a child process, in which large arrays have no elements."""
