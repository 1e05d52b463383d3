"""Times a call on small sample inputs, and extrapolates to the full size."""
