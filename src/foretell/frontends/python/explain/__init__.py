"""`explain` of a jitted function. Start at `explaining`."""
