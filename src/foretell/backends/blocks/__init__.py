"""Runs instructions on blocks of rows, which lie on disk or on a Dask cluster."""
