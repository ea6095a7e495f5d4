"""A queue of scans that share one recipe, and their one table."""
