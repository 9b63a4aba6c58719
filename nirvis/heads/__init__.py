"""The `Head` and its sources."""
