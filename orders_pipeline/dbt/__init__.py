"""Running dbt and reading its results."""
