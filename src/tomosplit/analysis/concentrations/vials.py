"""Calibration on vials of known contents, as in Bateman et al. 2018, arXiv:1802.05366.

    vial's spectrum = sum over materials of known concentration x coefficients

Least squares over the vials gives each material's coefficients as this scanner sees them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from ...data import Result, Roi, Volume
from ...errors import InputError
from ...physics.materials import Material, same_material
from ..decomposition import Decomposition
from ..measuring import describe_marks, marked_channels
from .noise import filtered_errors, spectral_volume, weighted_for

VialContents = Mapping[str, float]
Table = tuple[tuple[float, ...], ...]
SOLVENT, SOLVENT_MG_PER_ML = "water", 1000.0
AMOUNT = r"(\d+(?:[.,]\d+)?)\s*(?:mg\s*/\s*(?:ml|cm3))?"
# Vials that stray further from the fitted line, as a share of the highest concentration, were mixed up or mistyped.
MOST_NONLINEARITY = 0.2


class VialCalibration(BaseModel):
    """`coefficients` is (channel, material) in cm2/g. The tables are (vial, material) in mg/ml: what the vials are
    `known` to hold, what they `read` with these coefficients, and the `noise` of that.

    `misfit` is the share of the vials' spectra that is left unexplained. The rest says which data they hold for.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    materials: tuple[str, ...]
    vials: tuple[str, ...]
    coefficients: Table
    known: Table
    read: Table
    noise: Table
    misfit: float
    energies_kev: tuple[float, ...] | None
    corrected_with: dict[str, float] | None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        shapes = {np.shape(table) for table in (self.known, self.read, self.noise)}
        if shapes != {(len(self.vials), len(self.materials))} or np.shape(self.coefficients)[1:] != (
            len(self.materials),
        ):
            raise ValueError("its tables differ in size")
        return self

    @classmethod
    def of(cls, fitted: Mapping[str, Any]) -> Self | None:
        """The one among a result's fitted values."""
        return cls.model_validate(fitted["vials"]) if "vials" in fitted else None

    @property
    def nonlinearity(self) -> np.ndarray:
        """Each material's largest deviation in the vials that hold it, as a share of its highest concentration."""
        known = np.array(self.known)
        return np.max(np.abs(self.read - known) * (known > 0), axis=0) / known.max(axis=0)

    @property
    def cross_talk(self) -> np.ndarray:
        """The most mg/ml that each material reads in a vial that holds none."""
        return np.max(np.abs(self.read) * np.equal(self.known, 0), axis=0)

    @property
    def spare_vials(self) -> int:
        """Without any, the vials fit exactly and test nothing."""
        return len(self.vials) - len(self.materials)

    def decomposition(self) -> Decomposition:
        """A vial's error passes into the coefficients. Its part beyond noise also holds for any other ROI."""
        coefficients, known, noise = np.array(self.coefficients), np.array(self.known), np.array(self.noise)
        scatter = np.sum((self.read - known) ** 2, axis=0) / max(self.spare_vials, 1)
        beyond_noise = np.sqrt(np.maximum(scatter - np.mean(noise**2, axis=0), 0))
        modes = np.einsum("vj,cj,mv->vjcm", np.hypot(noise, beyond_noise), coefficients, np.linalg.pinv(known))
        return Decomposition(
            self.materials,
            coefficients,
            errors=modes.reshape(-1, *coefficients.shape),
            misfit=self.misfit,
            scatter=beyond_noise,
            source=f"{len(self.vials)} vials",
        )

    def check_fits(self, result: Result) -> None:
        """Refuse data whose channels, or whose correction, are not those of the vials."""
        channels = spectral_volume(result).channels
        is_alike = len(channels) == len(self.coefficients) and (
            self.energies_kev is None
            or channels.energies_kev is None
            or np.allclose(self.energies_kev, channels.energies_kev, atol=0.05)
        )
        if not is_alike:
            raise InputError("The vials were measured in other channels. Use a calibration with the same bins.")
        if self.corrected_with != _correction(result):
            how = "with this file as its calibration" if self.corrected_with else "with the detector response off"
            raise InputError(f"The vials' scan was corrected differently from this one. Run this one again {how}.")

    def contents(self) -> dict[str, str]:
        """What each vial holds, as it could be typed."""
        rows = (
            [f"{name} {amount:g}" for name, amount in zip(self.materials, row) if amount or name == SOLVENT]
            for row in self.known
        )
        return {vial: ", ".join(row) for vial, row in zip(self.vials, rows)}

    def readings(self) -> list[str]:
        """What each vial reads, in words."""
        rows = ([f"{name} {amount:.1f}" for name, amount in zip(self.materials, row)] for row in self.read)
        return [f"{', '.join(row)} mg/ml".replace("-0.0", "0.0") for row in rows]

    def describe(self) -> list[str]:
        """Linearity and cross-talk in words."""
        if not self.spare_vials:
            return ["With as many vials as materials they fit exactly. Add one to test linearity and cross-talk."]
        lines = []
        for name, column, off, false in zip(
            self.materials, np.transpose(self.known), self.nonlinearity, self.cross_talk
        ):
            parts = [f"within {off:.1%} up to {column.max():g} mg/ml" if np.count_nonzero(column) > 1 else "one vial"]
            parts += [f"at most {false:.2g} mg/ml where there is none"] * (not column.all())
            lines.append(f"{name}: {', '.join(parts)}.")
        return lines


def parse_contents(text: str) -> dict[str, float]:
    """mg/ml by material, from such as "I 10, Gd 5". Those are in water unless it is listed. A lone name is pure."""
    parts = [part.strip() for part in re.split(r"(?<!\d),|,(?!\d)|[;+]", text) if part.strip()]
    if len(parts) == 1 and not re.search(rf"^\d|[\s:=]{AMOUNT}$", parts[0], re.I):
        material = Material.parse(parts[0])
        return {parts[0]: 1e3 * material.density}
    contents = {}
    for part in parts:
        after, before = (
            re.fullmatch(rf"(.+?)[\s:=]+{AMOUNT}", part, re.I),
            re.fullmatch(rf"{AMOUNT}\s+(.+)", part, re.I),
        )
        if not (found := (after and after.groups()) or (before and before.groups()[::-1])):
            raise InputError(f"{part!r} is not understood. Give each material and its mg/ml, as in I 10, Gd 5.")
        contents[found[0]] = float(found[1].replace(",", "."))
    has_solvent = any(same_material(name, SOLVENT) for name in contents)
    return contents if has_solvent else {SOLVENT: SOLVENT_MG_PER_ML} | contents


def with_vials(result: Result, contents: Mapping[str, VialContents | str], rois: Sequence[Roi] = ()) -> Result:
    """The result, calibrated on some of its ROIs or of these `rois`. `contents` goes by the ROI's name."""
    result.require_fbp("Calibrations on vials")
    by_name = {roi.name: roi for roi in rois or result.rois}
    if strays := [name for name in contents if name not in by_name]:
        raise InputError(f"No ROI is called {strays[0]!r}. Choose from {', '.join(by_name) or 'ROIs that you draw'}.")
    materials, known = _as_table([parse_contents(own) if isinstance(own, str) else own for own in contents.values()])
    volume, vials = spectral_volume(result), [by_name[name] for name in contents]
    spectra = np.array([_spectrum(volume, roi) for roi in vials])

    coefficients = 1e3 * (np.linalg.pinv(known) @ spectra).T
    model = weighted_for(Decomposition(materials, coefficients), result)
    read = spectra @ model.filters().T
    residual = spectra - read @ coefficients.T / 1e3
    energies = volume.channels.energies_kev
    calibration = VialCalibration(
        materials=materials,
        vials=tuple(contents),
        coefficients=coefficients.tolist(),
        known=known.tolist(),
        read=read.tolist(),
        noise=np.nan_to_num([filtered_errors(result, roi, model.filters()) for roi in vials]).tolist(),
        misfit=float(np.sqrt(np.sum(residual**2 @ model.precision) / np.sum(spectra**2 @ model.precision))),
        energies_kev=None if energies is None else energies.tolist(),
        corrected_with=_correction(result),
    )
    _check_consistent(calibration, model)
    return replace(result, fitted={**result.fitted, "vials": calibration.model_dump(mode="json")})


def _as_table(contents: Sequence[VialContents]) -> tuple[tuple[str, ...], np.ndarray]:
    """The materials, each under the first name that it was given, and the (vial, material) mg/ml."""
    materials: list[str] = []
    for name in (name for own in contents for name, amount in own.items() if amount):
        materials += [name] * (not any(same_material(name, other) for other in materials))
    if not materials:
        raise InputError("Say what the vials hold, such as I 10 for 10 mg/ml of iodine in water.")
    known = np.array([[sum(own[k] for k in own if same_material(k, name)) for name in materials] for own in contents])
    if not (np.isfinite(known).all() and (known >= 0).all()):
        raise InputError("A vial's concentrations must be numbers of mg/ml, and not negative. Correct them.")
    if np.linalg.matrix_rank(known / known.max(axis=0), 1e-3) < len(materials):
        raise InputError(f"These vials do not tell {', '.join(materials)} apart. Add an ROI of water, or another vial.")
    return tuple(materials), known.astype(float)


def _spectrum(volume: Volume, roi: Roi) -> np.ndarray:
    box, mask = roi.mask_in(volume)
    if not mask.any():
        raise InputError(f"The vial {roi.name} holds no voxels. Move its ROI into the image.")
    marked = np.where(volume.channels.weights > 0.5, marked_channels(volume, box, mask), "")
    if causes := describe_marks(volume.channels, marked.tolist()):
        raise InputError(f"The vial {roi.name} is unreliable in {causes}. Leave out that vial or those channels.")
    return np.nan_to_num(volume.statistics(box, mask)[0])


def _check_consistent(calibration: VialCalibration, model: Decomposition) -> None:
    known = np.array(calibration.known)
    deviations = (np.abs(calibration.read - known) - 3 * np.array(calibration.noise)) / known.max(axis=0)
    vial, material = np.unravel_index(np.argmax(deviations), known.shape)
    remedy = "Check which ROI holds what, and the units."
    if deviations.max() > MOST_NONLINEARITY:
        name, read = calibration.materials[material], calibration.read[vial][material]
        raise InputError(
            f"The vials contradict each other: {calibration.vials[vial]} reads {read:.3g} mg/ml of {name}, "
            f"not {known[vial, material]:g}. {remedy}"
        )
    if negative := [name for name, mean in zip(model.names, model.precision @ model.coefficients) if mean <= 0]:
        raise InputError(f"By these vials, {negative[0]} would lower the attenuation. {remedy}")


def _correction(result: Result) -> dict[str, float] | None:
    return result.fitted["detector"]["values"] if "detector" in result.fitted else None
