"""`explain` of a jitted function. `explaining` is the way in."""
