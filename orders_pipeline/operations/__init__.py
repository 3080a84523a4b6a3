"""What people do to the pipeline, beside running it. Commands and UI jobs both call these."""
