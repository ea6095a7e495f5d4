"""The types that pass between stages."""

from .arrays import Array, LazyArray, blocks
from .channels import Channels
from .equipment import Equipment, Exposure
from .factored import FactoredArray, Inclusion
from .geometry import Geometry, Grid
from .grating import Interferometer, Stepping
from .marks import Mark
from .noise import PhotonCounts, RayPrecision
from .result import Result
from .roi import Roi
from .scan import Quantity, Scan
from .sinogram import Sinogram
from .volume import Placement, Volume

__all__ = [
    "Array",
    "Channels",
    "Equipment",
    "Exposure",
    "FactoredArray",
    "Geometry",
    "Grid",
    "Inclusion",
    "Interferometer",
    "LazyArray",
    "Mark",
    "PhotonCounts",
    "Placement",
    "Quantity",
    "RayPrecision",
    "Result",
    "Roi",
    "Scan",
    "Sinogram",
    "Stepping",
    "Volume",
    "blocks",
]
