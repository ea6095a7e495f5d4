"""Reconstruction with an edge-preserving penalty."""
