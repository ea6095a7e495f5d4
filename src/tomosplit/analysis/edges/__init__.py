"""Find and fit absorption edges in a spectrum."""

from .finding import Edge, find_edges

__all__ = ["Edge", "find_edges"]
