"""What Dagster is shown. Each step has a page, and `factory.py` puts them together."""
