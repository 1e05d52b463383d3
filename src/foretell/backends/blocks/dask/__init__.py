"""The store of a Dask cluster."""
