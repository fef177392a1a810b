"""Where a problem is solved and a model is applied: in memory or on Dask."""
