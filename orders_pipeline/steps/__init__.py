"""The chain's logic, as plain functions of a `Context` and the days in hand."""
