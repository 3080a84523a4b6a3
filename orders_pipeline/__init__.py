"""A shop's orders, from its API to the warehouse, on Dagster and dbt."""
