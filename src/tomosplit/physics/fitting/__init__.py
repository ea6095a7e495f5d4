"""Fit an instrument to what it measured."""
