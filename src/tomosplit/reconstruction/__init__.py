"""Projection and filtered backprojection for parallel, fan and cone beams."""

from .fbp import fbp, fbp_cuts, fbp_of_splits
from .operator import Operator

__all__ = ["Operator", "fbp", "fbp_cuts", "fbp_of_splits"]
