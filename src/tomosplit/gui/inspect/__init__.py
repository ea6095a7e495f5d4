"""The Inspect dock: one module for each panel."""
