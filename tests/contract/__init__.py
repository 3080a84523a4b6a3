"""The names that users' programs rely on, frozen in `snapshots/`.

A line may be added there freely. One that changes or goes needs an upgrade step in the changelog.
"""
