"""Batch analysis of video files on local processes or a Dask cluster."""
