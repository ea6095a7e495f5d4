"""Folders and series of numbered files as one array, for any format that has a frame or a stack in each file."""

from .stacking import read_series, stacked

__all__ = ["read_series", "stacked"]
