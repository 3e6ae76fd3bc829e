"""Errors, progress bars, threads and Dask: what every other folder may use."""
