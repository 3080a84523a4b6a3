"""Each engine's SQL. What `test_contract.py` holds must hold on all three."""
