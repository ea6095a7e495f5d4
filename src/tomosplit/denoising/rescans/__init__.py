"""Simulated scans of stand-ins for the sample, whose truth is known."""
