"""What Dagster knows of the pipeline's runs and schedules."""
