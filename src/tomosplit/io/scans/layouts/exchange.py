"""Data Exchange HDF5, with a leading axis for energies, phase steps or contrasts."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ....data import Channels, Scan, blocks
from ....errors import check_version
from ....execution.workspace import SLAB_VALUES
from ...hdf5 import check_link, dataset_at, first_of, measured, new_file, text, texts, units
from ...outputs import writing
from ...text.lists import Listed, in_degrees
from ...units import Dimension, factor
from ..axes import parse_axes
from ..containers.hdf5 import frames_of, pixel_mask, read_layout, saturation_value, with_exposure, written
from ..contents import AFTER, BEFORE, Contents, Frames, Request, between_views

SUFFIXES = (".h5",)
SCAN_VERSION = 1
# Each setting's dataset, its dimension, and the unit in which the setting is held.
VALUES: dict[str, tuple[str, Dimension, str]] = {
    "pixel_mm": ("geometry/pixel_size", "length", "mm"),
    "source_axis_mm": ("geometry/source_object_distance", "length", "mm"),
    "axis_detector_mm": ("geometry/object_detector_distance", "length", "mm"),
    "energy_kev": ("interferometer/energy", "energy", "keV"),
    "g2_period_um": ("interferometer/g2_period", "length", "um"),
    "g0_g1_mm": ("interferometer/g0_g1_distance", "length", "mm"),
    "g1_g2_mm": ("interferometer/g1_g2_distance", "length", "mm"),
    "g1_sample_mm": ("interferometer/g1_sample_distance", "length", "mm"),
    "sensor_mm": ("detector/sensor_thickness", "length", "mm"),
}
LISTS = {"angles": "theta", "energies": "energy", "bin_edges": "energy_edges", "step_positions": "step_positions"}
MASK, SATURATION, LABELS = "detector/pixel_mask", "detector/saturation_value", "exchange/channel_names"
VOLTAGE, FILTERS, SENSOR = "source/voltage", "source/filters", "detector/sensor"
# Where the Advanced Photon Source's tomoscan keeps these, now and formerly.
DETECTOR, FLAT_FIELDS = "measurement/instrument/detector", "process/acquisition/flat_fields"
FLAT_EXPOSURE = (
    f"{FLAT_FIELDS}/flat_exposure_time",
    f"{DETECTOR}/exposure_time_flat",
    f"{DETECTOR}/brightfield_exposure_time",
)
EXPOSURES_DIFFER = (f"{FLAT_FIELDS}/different_flat_exposure", f"{DETECTOR}/different_flat_exposure")
FRAME_LOCATIONS = "defaults/HDF5FrameLocation"


def read(request: Request) -> Contents | None:
    return read_layout(request, _describe)


def _describe(file: h5py.File, contents: Contents, dataset: str | None) -> bool:
    if dataset not in (None, "exchange/data") or not isinstance(file.get("exchange"), h5py.Group):
        return False
    for name in ("data", "data_white", "data_dark"):
        check_link(file["exchange"], name)
    if (data := dataset_at(file, "exchange/data")) is None:
        return False
    check_version(contents.path.name, file.attrs.get("tomosplit_scan_version", SCAN_VERSION), SCAN_VERSION)
    contents.format = "Data Exchange"
    _settings(file, contents)
    views = with_exposure(_frames(data, contents, "theta:y:x" * (data.ndim == 3)), file, f"{DETECTOR}/exposure_time")
    if quantity := text(data.attrs.get("quantity", "")).casefold():
        contents.stated["contrasts" if "contrast" in (views.axes or ()) else "quantity"] = quantity
    if "cumulative" in data.attrs:
        contents.stated["cumulative"] = bool(data.attrs["cumulative"])
    contents.masked, contents.saturation = pixel_mask(file, MASK, views), saturation_value(file, SATURATION)

    is_view = written(views, contents)
    contents.data = views.picked(np.flatnonzero(is_view))
    # Acquisition programs make the flat and the dark whether or not any is taken.
    if (dark := first_of(file, "exchange/data_dark")) is not None:
        frames = _frames(dark, contents)
        contents.darks = [frames.picked(np.flatnonzero(written(frames, contents)))]
    if (flat := first_of(file, "exchange/data_white")) is not None:
        contents.flats = [_flats(file, _frames(flat, contents), contents, is_view)]
    if (angles := contents.stated.get("angles")) and len(angles.values) == len(is_view) and not is_view.all():
        contents.stated["angles"] = Listed(angles.values[is_view], angles.unit)
    return True


def _settings(file: h5py.File, contents: Contents) -> None:
    for name, stored in LISTS.items():
        if listed := _listed(file, contents, f"exchange/{stored}"):
            contents.stated[name] = listed
    for name, (stored, dimension, unit) in VALUES.items():
        if (value := measured(file, stored, dimension, contents.notes)) is not None:
            contents.stated[name] = round(value / (factor(unit, dimension) or 1), 12)
    contents.energy_kev = contents.stated.pop("energy_kev", None)
    contents.assumed["quantity"] = "counts"
    if VALUES["source_axis_mm"][0] not in file:
        contents.assumed["beam"] = "parallel"
    if listed := _listed(file, contents, "geometry/axis_offset"):
        contents.axis_offset = float(listed.values[0])
    if (labels := first_of(file, LABELS)) is not None:
        contents.labels = tuple(texts(labels))
    if (voltage := first_of(file, VOLTAGE)) is not None:
        in_volts = units(voltage) == "V"
        contents.stated["voltage_kv"] = tuple(np.ravel(voltage) / 1e3) if in_volts else " ".join(texts(voltage))
    for name, stored in {"tube_filters": FILTERS, "sensor": SENSOR}.items():
        if (dataset := first_of(file, stored)) is not None:
            contents.stated[name] = text(dataset)


def _listed(file: h5py.File, contents: Contents, name: str) -> Listed | None:
    return None if first_of(file, name) is None else contents.listed(name)


def _frames(dataset: h5py.Dataset, contents: Contents, usual_axes: str = "") -> Frames:
    named = ":".join(texts(dataset.attrs.get("axes", usual_axes)))
    axes = parse_axes(named, dataset.shape) if named else None
    frames_first = axes[0] == "theta" if axes else dataset.ndim == 3
    return replace(frames_of(dataset, contents, may_lack_frames=frames_first), axes=axes)


def _flats(file: h5py.File, flats: Frames, contents: Contents, is_view: np.ndarray) -> Frames:
    is_flat, taken_at = written(flats, contents), _taken_at(file, contents)
    if taken_at is not None and len(taken_at) == len(is_flat):
        taken_at = taken_at[is_flat]
    if taken_at is not None and not is_view.all():
        taken_at = taken_at - np.searchsorted(np.flatnonzero(~is_view), taken_at)
    # The flats' own time is stored even when it was not used.
    differ = first_of(file, *EXPOSURES_DIFFER)
    if differ is None or text(differ).casefold() != "same":
        flats = with_exposure(flats, file, *FLAT_EXPOSURE)
    return replace(flats.picked(np.flatnonzero(is_flat)), taken_at=taken_at)


def _taken_at(file: h5py.File, contents: Contents) -> np.ndarray | None:
    """From our own list, from the order in which the camera's frames were filed, or from the flats' angles."""
    if listed := _listed(file, contents, "exchange/data_white_views"):
        return listed.values
    if (locations := first_of(file, FRAME_LOCATIONS)) is not None:
        filed = np.array(texts(locations))
        is_flat = filed == "/exchange/data_white"
        if is_flat.sum() == len(file["exchange/data_white"]):
            return between_views(filed == "/exchange/data", is_flat)
    flats, views = _listed(file, contents, "exchange/theta_white"), contents.stated.get("angles")
    if flats and views and np.ptp(flats.values) > 0:
        angles = in_degrees(views, [])
        at = in_degrees(flats, []) if flats.unit else flats.values * np.ptp(angles) / np.ptp(views.values)
        direction = np.sign(angles[-1] - angles[0])
        if np.all(direction * np.diff(angles) > 0):
            return np.interp(direction * at, direction * angles, np.arange(len(angles)), BEFORE, AFTER)
    return None


def save_scan(path: str | PathLike, scan: Scan, overwrite: bool = False) -> None:
    """Write a scan as one file that says everything about it."""
    first = "step" if scan.stepping else "contrast" if isinstance(scan.quantity, tuple) else "energy"
    with writing(Path(path), overwrite, scan.sources) as draft, new_file(draft) as file:
        file.attrs["tomosplit_scan_version"] = SCAN_VERSION

        def put(name: str, value: Any, unit: str) -> None:
            if value is not None:
                file.create_dataset(name, data=value).attrs["units"] = unit

        for name, frames in {"data": scan.data, "data_white": scan.flat, "data_dark": scan.dark}.items():
            if frames is not None:
                stored = file.create_dataset(f"exchange/{name}", frames.shape, frames.dtype)
                stored.attrs["axes"] = f"{first}:theta:y:x"
                for views in blocks(frames.shape[1], SLAB_VALUES * frames.shape[1] / frames.size):
                    stored[:, views] = frames[:, views]
        file["exchange/data"].attrs["quantity"] = ":".join(np.atleast_1d(scan.quantity))
        # The question has been answered, and thresholds are subtracted by now.
        if "cumulative" in scan.description:
            file["exchange/data"].attrs["cumulative"] = False
        put("exchange/theta", scan.geometry.angles_deg, "deg")
        put("exchange/energy", scan.channels.energies_kev, "keV")
        put("exchange/energy_edges", scan.channels.edges_kev, "keV")
        put("exchange/step_positions", scan.stepping.positions if scan.stepping else None, "periods")
        put("exchange/data_white_views", scan.flat_views, "views")
        put("geometry/axis_offset", scan.geometry.axis_offset, "pixel")
        put(MASK, None if scan.masked is None else scan.masked.astype(np.uint8), "")
        put(SATURATION, scan.saturation, "counts")
        if _are_named(scan.channels):
            file[LABELS] = np.array(scan.channels.labels, h5py.string_dtype())
        voltages, filters = zip(*scan.equipment.exposures)
        put(VOLTAGE, np.squeeze(voltages) if all(voltages) else None, "kV")
        put(FILTERS, None if None in filters else ";".join(filters), "mm")
        put(SENSOR, scan.equipment.sensor, "")
        known = vars(scan.geometry) | vars(scan.equipment) | (vars(scan.interferometer) if scan.interferometer else {})
        for name, (stored, _, unit) in VALUES.items():
            put(stored, known.get(name), unit)


def _are_named(channels: Channels) -> bool:
    """Whether their labels say more than their energies or numbers do."""
    energies = channels.energies_kev
    bare = Channels.uncalibrated(len(channels)) if energies is None else Channels.from_energies(energies)
    return channels.labels != bare.labels
