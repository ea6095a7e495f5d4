"""One module for each correction."""
