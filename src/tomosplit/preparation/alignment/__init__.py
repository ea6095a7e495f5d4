"""The scan's geometry, as the data show it."""
