"""Servers that the tests run on loopback in place of the real services."""
