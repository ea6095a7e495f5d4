"""The methods by name. This table imports none of them, so that help and forms need no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Method:
    """`module` lies in `denoising/methods`, and has `denoise(job)` and `seconds(size, recipe)`.

    It may have `check(scan, recipe)` too, to refuse a scan before any work. `text` completes "denoised by", and
    `settings` are those of the recipe that only some methods read. A `factored` method gives a spectral basis
    times a few components, which a compact result can hold.
    """

    module: str
    text: str
    settings: tuple[str, ...] = ()
    factored: bool = False


TRAINED = ("steps", "splits", "phase_splits", "strategy")
STAGES = ("components", "rescans", "shrinkage", "bias_correction", "inclusions")
ITERATIVE = ("weight", "iterations")

METHODS = {
    "auto": Method(
        "default", "Noise2Inverse on the scan's own spectral components", (*TRAINED, *STAGES, "model"), factored=True
    ),
    "n2i": Method("n2i", "Noise2Inverse with a U-Net, channel by channel", (*TRAINED, "model")),
    "block-unet": Method("block_unet", "Noise2Inverse with a U-Net on blocks of four channels", (*TRAINED, "epochs")),
    "low2high": Method("low2high", "Low2High, which predicts a sharp FBP from a smooth one", ("steps", "epochs")),
    "msd": Method("msd", "Noise2Inverse with a mixed-scale dense network", (*TRAINED, "epochs")),
    "tv": Method("tv", "total-variation reconstruction with FISTA", ITERATIVE),
    "joint-tv": Method(
        "joint_tv", "joint total variation on spectral components", (*ITERATIVE, "components"), factored=True
    ),
    "sir": Method("sir", "statistical iterative reconstruction with a Huber penalty", ITERATIVE),
    "bm3d": Method("bm3d", "BM3D on each slice", ("background",)),
    "ppr": Method("ppr", "patchwise phase retrieval", ("patch",)),
    "gaussian": Method("gaussian", "a Gaussian blur of each slice", ("blur",)),
}
# What a comparison runs unless told otherwise.
COMPARED = ("auto", "gaussian", "tv")
