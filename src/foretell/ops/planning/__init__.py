"""Operators that place, check or record a value, and leave it as it is."""
