"""Find and fit absorption edges in a spectrum."""

from .finding import Edge, find_edges
from .smoothing import smoothed

__all__ = ["Edge", "find_edges", "smoothed"]
