"""Learns from a pilot or from an earlier run, and says what was learned."""
