"""Tracks the script's time and memory, separately from those of the dry run itself."""
