"""Patches, the optimiser and the training loop."""
