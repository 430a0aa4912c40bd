"""Passes on a Dask cluster. Dask is imported only on connecting."""
