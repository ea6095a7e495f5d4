"""The paragraph that a paper's methods can take over."""

from collections.abc import Sequence
from importlib.metadata import version

from ..analysis.measuring import Measurement
from ..data import Result
from ..methods import METHODS


def methods_paragraph(result: Result, measurements: Sequence[Measurement] = ()) -> str:
    """The steps that ran, in their order, and then how the ROIs were measured."""
    if result.is_imported:
        opening = [f"The reconstructed volume was measured with tomosplit {version('tomosplit')}."]
    elif result.steps:
        opening = [f"The scan was processed with tomosplit {version('tomosplit')}.", *result.steps]
    else:
        opening = _from_recipe(result)
    return " ".join([*opening, _grid(result), *_analysis(result, measurements)])


def _from_recipe(result: Result) -> list[str]:
    """Results of tomosplit 0.1.0 hold no steps, but their recipe has every choice filled in."""
    recipe = result.recipe
    applied = [item.title.lower() for item in recipe.settings("corrections")[1:] if getattr(recipe, item.name)]
    sentences = ["The scan was processed with tomosplit 0.1.0."]
    sentences += [f"The projections were corrected for {_listed(applied)}."] * bool(applied)
    sentences += [f"It was reconstructed by filtered backprojection with a {recipe.filter.title()} filter."]
    return sentences + [f"It was denoised by {METHODS[recipe.method].text}."] * bool(result.denoised)


def _grid(result: Result) -> str:
    volume = next(iter(result.values()))
    size = " \N{MULTIPLICATION SIGN} ".join(map(str, volume.shape[:0:-1]))
    voxels = f"voxels of {volume.voxel_mm:.3g} mm" if volume.voxel_mm else "voxels of uncalibrated size"
    energies, count = volume.channels.energies_kev, len(volume.channels)
    span = "" if energies is None else f" from {energies.min():.4g} to {energies.max():.4g} keV"
    return f"The volume has {size} {voxels}{f' in {count} channels{span}' * (count > 1)}."


def _analysis(result: Result, measurements: Sequence[Measurement]) -> list[str]:
    causes = list(dict.fromkeys(mark.cause for mark in result.marks))
    sentences = {
        "Regions of interest were measured by the mean and standard deviation (SD) of their voxels.": measurements,
        "The standard error of a region's mean was estimated from the difference between reconstructions of two "
        "halves of the views.": any(found.error is not None for found in measurements),
        "The contrast-to-noise ratio is the absolute difference between the means of a region and the background, "
        "divided by the sum of their SDs.": any(found.values.cnr is not None for found in measurements),
        "Absorption edges were located in the regions' mean spectra, and assigned to elements by their tabulated "
        "energies.": any(found.edges for found in measurements),
        f"Values affected by {_listed(causes)} were flagged, and left out of spectral fits.": causes,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
