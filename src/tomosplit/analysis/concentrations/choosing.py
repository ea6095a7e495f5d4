"""Which materials a result holds, and which coefficients are right for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...data import Channels, Equipment, Result
from ...errors import InputError
from ...execution.progress import silent
from ...physics.calibration import Calibration
from ...physics.counters import Counter
from ...physics.elements import edge_lines
from ...physics.fitting.search import SMOOTH_EXTRAS
from ...physics.materials import Material, mass_attenuation, same_material
from ...physics.tables import LIGHT_MATERIALS
from ..composition.identify import identify_elements
from ..composition.unmixing import has_spectra
from ..decomposition import MOST_MATERIALS, Decomposition
from .noise import spectral_volume, weighted_for
from .stacks import LEAST_ERROR, fit_stack, hardening
from .vials import VialCalibration

# Among a result's fitted values: a detector that was fitted to the volume and not undone, or None if none fits.
STACK = "stack_detector"
# What a result's fitted values say of its detector. The first means that the values were corrected.
KNOWN_DETECTOR = ("detector", "ideal_detector", STACK)
FITTED_TO_VOLUME = "a fitted model of the detector"


def with_detector(result: Result, materials: Sequence[str] = (), pause: Callable[[], None] = lambda: None) -> Result:
    """The result with a detector fitted to its volume, unless one is known. It is said to hold the `materials`."""
    channels = spectral_volume(result).channels
    if channels.energies_kev is None or any(key in result.fitted for key in KNOWN_DETECTOR):
        return result
    result.require_fbp("Coefficients for an unknown detector")
    volume = result.plain["attenuation"]
    verdict = fit_stack(volume, Equipment.of(result.fitted), _edge_elements(materials, channels), pause)
    calibration = verdict.calibration and verdict.calibration.model_dump(mode="json")
    found = {"ideal_detector": True} if verdict.is_ideal else {STACK: calibration}
    return replace(result, fitted={**result.fitted, **found})


def detector_of(result: Result) -> Calibration | None:
    """The one that was undone, or else the one that was fitted to the volume."""
    stored = result.fitted.get("detector") or result.fitted.get(STACK)
    return Calibration.model_validate(stored) if stored else None


def default_materials(result: Result) -> tuple[str, ...]:
    """The vials' materials, or else water, hydroxyapatite and the elements whose edges the data show."""
    if vials := VialCalibration.of(result.fitted):
        return vials.materials
    result.require_fbp("Materials that are not named")
    result = with_detector(result)
    detector, count = detector_of(result), min(len(result["attenuation"].channels), MOST_MATERIALS)
    elements = [name for name in (detector.elements if detector else ()) if name not in SMOOTH_EXTRAS]
    if has_spectra(result) and not result.fitted.get(STACK):
        elements += [name for name in identify_elements(result, silent).elements if name not in elements]
    return (*LIGHT_MATERIALS[: max(count - len(elements), 1)], *elements)[:count]


def decomposition_for(result: Result, materials: Sequence[str] = ()) -> Decomposition:
    """By the result's vials for the materials that those hold, and by its detector for the rest."""
    vials = VialCalibration.of(result.fitted)
    if not (vials or materials):
        result = with_detector(result)
    names = tuple(materials or default_materials(result))
    if not vials:
        return _by_detector(with_detector(result, names), names)
    vials.check_fits(result)
    measured = vials.decomposition()
    places = [next((k for k, own in enumerate(vials.materials) if same_material(own, name)), -1) for name in names]
    in_vials = np.array(places) >= 0
    assert measured.errors is not None
    coefficients, errors = measured.coefficients[:, places], measured.errors[..., places] * in_vials
    source, misfit = measured.source, measured.misfit
    if not in_vials.all():
        model = _by_detector(with_detector(result, names), names)
        assert model.errors is not None
        coefficients = np.where(in_vials, coefficients, model.coefficients)
        errors = np.concatenate([errors, model.errors * ~in_vials])
        source, misfit = f"{source} and {model.source}", max(misfit, model.misfit)
    scatter = np.asarray(measured.scatter)[places] * in_vials
    return weighted_for(
        Decomposition(names, coefficients, errors=errors, misfit=misfit, scatter=scatter, source=source), result
    )


def describe_source(result: Result, decomposition: Decomposition) -> str:
    """Where the coefficients came from, with the values of a detector that no note of the result gives."""
    is_fitted = result.fitted.get(STACK) and FITTED_TO_VOLUME in decomposition.source
    values = f" ({Calibration.model_validate(result.fitted[STACK]).describe()})" if is_fitted else ""
    return f"Coefficients are from {decomposition.source}{values}."


def _by_detector(result: Result, names: tuple[str, ...]) -> Decomposition:
    channels, detector = spectral_volume(result).channels, detector_of(result)
    if detector is None:
        tabulated = weighted_for(Decomposition.tabulated(names, channels), result)
        if result.fitted.get("ideal_detector"):
            return replace(tabulated, errors=np.zeros((0, *tabulated.coefficients.shape)))
        errors = (_seen_by_usual_detector(result, names) - tabulated.coefficients)[None]
        return replace(tabulated, errors=errors, source="tables, for an unknown detector")
    coefficients = _as_corrected if "detector" in result.fitted else _as_seen
    return weighted_for(coefficients(detector, names, channels), result)


def _as_corrected(detector: Calibration, names: tuple[str, ...], channels: Channels) -> Decomposition:
    """The correction adds (true - seen) x the amounts that it infers of the detector's own materials.

    That gives those their tabulated coefficients. Any other element keeps part of its distortion.
    """
    seen, errors = detector.effective_coefficients(names, channels)
    own_seen = detector.effective_coefficients(detector.materials, channels)[0]
    own_true = mass_attenuation(detector.materials, detector.bounds_kev(channels))
    open_beam = np.ones(len(channels)) if channels.open_beam is None else channels.open_beam
    roots = np.sqrt(open_beam * np.exp(-own_seen @ detector.typical_amounts))
    correction = np.eye(len(channels)) + (own_true - own_seen) @ (np.linalg.pinv(own_seen * roots[:, None]) * roots)
    return Decomposition(
        names, correction @ seen, errors=correction @ errors, misfit=detector.misfit, source="tables, after correction"
    )


def _as_seen(detector: Calibration, names: tuple[str, ...], channels: Channels) -> Decomposition:
    """For values that were not corrected, in which the beam's hardening varies from place to place."""
    seen, errors = detector.effective_coefficients(names, channels)
    instrument = detector.instrument(detector.bounds_kev(channels))
    spectra, cells, typical = instrument.spectra(detector.values), instrument.cells_kev, detector.typical_amounts
    level = np.mean(spectra.weights @ mass_attenuation(detector.materials, cells) @ typical)
    shifts = np.abs(hardening(spectra, cells, detector.materials) @ typical) / level
    return Decomposition(
        names,
        seen,
        hardening=shifts / LEAST_ERROR,
        errors=np.concatenate([errors, [hardening(spectra, cells, names)]]),
        misfit=detector.misfit,
        source=FITTED_TO_VOLUME,
    )


def _seen_by_usual_detector(result: Result, names: Sequence[str]) -> np.ndarray:
    """Where the data cannot show the detector, a usual one's difference from the tables is the standard error."""
    counter = Counter(result["attenuation"].channels.bounds_kev(), Equipment.of(result.fitted))
    return counter.usual_spectra().weights @ mass_attenuation(names, counter.cells_kev)


def _edge_elements(materials: Sequence[str], channels: Channels) -> list[str]:
    """Those of the materials' elements that have a K edge among the channels."""
    low, high = channels.positions.min(), channels.positions.max()
    edged = {line.element for line in edge_lines() if line.level == "K" and low < line.energy_kev < high}
    atoms = (element for name in materials for element in Material.parse(name, density_needed=False).atoms())
    return [element for element in dict.fromkeys(atoms) if element in edged]


def material_names(text: str) -> tuple[str, ...]:
    """From a list as users type it. It is empty for auto."""
    names = tuple(name.strip() for name in text.replace(";", ",").split(",") if name.strip())
    if not names:
        raise InputError("No material is named. Give a list such as water,I,Ba, or auto.")
    return () if [name.casefold() for name in names] == ["auto"] else names
