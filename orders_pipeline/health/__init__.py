"""Is the data right and the pipeline well: the volume detector, sweep, doctor and metrics."""
