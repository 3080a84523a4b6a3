"""Incidents and the channels that hear of them. Their state lives in Dagster's storage."""
