"""What the pipeline needs of Dagster's non-public API. tests/dagster/test_internals.py guards it.

Only `local/storage.py` and `dbt/cli.py` reach further.
"""
