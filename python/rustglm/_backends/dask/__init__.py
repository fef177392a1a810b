"""Fits on Dask collections. Only a Dask input makes anything import this package."""
