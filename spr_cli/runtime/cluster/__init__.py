"""Passes on a Dask cluster. Only `connection` imports Dask, and only when it is asked to connect."""
