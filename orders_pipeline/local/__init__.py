"""What only a laptop needs: Dagster's state in SQLite, and runs inside a command's process."""
