"""Pilots: small real runs of a Python script or call, which inform its forecast."""
