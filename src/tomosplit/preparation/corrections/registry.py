"""The corrections, in the order in which they act."""

from ...data import Scan, Sinogram
from ..correction import Correction
from ..response.correcting import detector_response
from .beam_level import beam_level
from .blank_views import blank_views
from .dead_channels import dead_channels
from .flat_drift import flat_drift
from .flat_noise import flat_noise
from .lag import lag
from .pixels.bad_pixels import bad_pixels
from .pixels.erratic_pixels import erratic_pixels
from .pixels.wide_pixels import wide_pixels
from .rings import rings
from .starvation import starvation
from .truncation import truncation
from .zingers import zingers

# On the frames as they were recorded, before any binning.
ON_FRAMES: list[Correction[Scan]] = [
    Correction("blank_views", blank_views, "Views without beam or without the sample were discarded."),
    Correction("wide_pixels", wide_pixels, "Enlarged pixels at chip boundaries were resampled to the regular pitch."),
    Correction("flat_noise", flat_noise, "Photon noise in the flat field was reduced by a low-rank spectral model."),
]
# On each contrast's sinogram. The search for the axis would be misled by what these remove.
BEFORE_AXIS: list[Correction[Sinogram]] = [
    Correction("checks", dead_channels, "Channels without signal were excluded."),
    Correction("flat_drift", flat_drift, "Flat fields were interpolated linearly in time."),
    Correction("bad_pixels", bad_pixels, "Defective pixels were interpolated from their neighbours."),
    Correction("zingers", zingers, "Zingers were replaced by the mean of the adjacent views."),
    Correction("bad_pixels", erratic_pixels, "Defective pixels were interpolated from their neighbours."),
    Correction("lag", lag, "Detector lag was removed by recursive deconvolution along the views."),
    Correction("beam_drift", beam_level, "Each view was normalised to the free beam beside the sample."),
]
# These need to know where the axis is.
AFTER_AXIS: list[Correction[Sinogram]] = [
    Correction("checks", starvation),
    Correction("response", detector_response),
    Correction("rings", rings, "Rings were suppressed by subtracting a fitted offset from each pixel."),
    Correction("wide_sample", truncation, "Truncated projections were extrapolated as the chords of a cylinder."),
]
