"""How the steps that `defs/` declares become ops, and tell Dagster the truth about each day."""
