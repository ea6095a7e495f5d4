"""The channels' energies, names and order."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data import Channels, Scan
from ...description import ENERGY_SETTINGS
from ...errors import InputError
from ..text.lists import in_kev
from .axes import LIMITS
from .contents import picked
from .facts import Facts

# The first number of a label or name such as 80 kV, Th0_20keV or 20-27 keV.
LEVEL = re.compile(r"(\d+(?:\.\d+)?)(?:-[\d.]+)?[_ ]?(kev|kvp?)(?![a-z])", re.I)
# Bins meet if their edges agree to this many keV.
MEETING_KEV = 1e-3
REORDERED = "The channels were put in order of energy."


class Arrangement(NamedTuple):
    """`order` says which of the channels before stands at each place now."""

    channels: Channels
    order: np.ndarray
    notes: tuple[str, ...] = ()


def labelled_channels(labels: Sequence[str], count: int) -> Channels:
    return Channels(tuple(labels)) if len(labels) == count else Channels.uncalibrated(count)


def arrange(channels: Channels, facts: Facts) -> Arrangement:
    """Reorder the channels, then give them energies and names. Energies in no order are put in rising order."""
    order = parse_order(facts["channel_order"], len(channels)) if "channel_order" in facts else np.arange(len(channels))
    names = _parse_names(facts["channel_names"], len(order)) if "channel_names" in facts else None
    notes: tuple[str, ...] = ()
    if ENERGY_SETTINGS & set(facts):
        energies, edges = _energies_and_edges(facts, len(order))
        steps = np.diff(energies)
        if np.any(steps > 0) and np.any(steps < 0):
            rising = np.argsort(energies)
            order, energies, names = order[rising], energies[rising], names and tuple(names[k] for k in rising)
            edges, notes = None if edges is None else np.sort(edges), (REORDERED,)
        channels = Channels.from_energies(energies, edges)
    elif channels.energies_kev is None:
        channels = Channels(tuple(channels.labels[index] for index in order))
    elif "channel_order" in facts:
        steps = np.diff(channels.energies_kev[order])
        if np.any(steps > 0) and np.any(steps < 0):
            raise InputError("Channels that have energies must stay in order of energy. Give other energies too.")
        channels, notes = _calibrated(channels.energies_kev[order], _bounds([channels]), order)
    return Arrangement(replace(channels, labels=names) if names else channels, order, notes)


def rearranged(scan: Scan, arrangement: Arrangement) -> Scan:
    channels, order, notes = arrangement
    # A dark field may be one for all channels.
    own_darks = scan.dark is not None and len(scan.dark) == len(scan.data)
    return replace(
        scan,
        data=picked(scan.data, order),
        flat=None if scan.flat is None else picked(scan.flat, order),
        dark=picked(scan.dark, order) if own_darks else scan.dark,
        channels=channels,
        equipment=scan.equipment.of_channels(order.tolist()),
        notes=scan.notes + notes,
    )


def parse_order(text: str, count: int = LIMITS["channels"]) -> np.ndarray:
    words = text.replace(",", " ").replace(";", " ").split()
    order = [int(word) for word in words if word.isdecimal() and len(word) < 9 and int(word) < count]
    if not order or len(set(order)) < len(words):
        raise InputError(
            f"The channel order {text!r} is not understood. List each at most once, from 0 to {count - 1}."
        )
    return np.array(order)


def _parse_names(names: str | Sequence[str], count: int) -> tuple[str, ...]:
    listed = tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names))
    if len(listed) != count or len(set(listed) - {""}) != count:
        raise InputError(f"The data have {count} channels. Give a different name for each, separated by commas.")
    return listed


def _energies_and_edges(facts: Facts, count: int) -> tuple[np.ndarray, np.ndarray | None]:
    edges = in_kev(facts["bin_edges"]) if "bin_edges" in facts else None
    if edges is not None and len(edges) != count + 1:
        remedy = "End the list with the tube's kV" if len(edges) == count else "Check the list"
        raise InputError(f"{count} channels need {count + 1} bin edges, but {len(edges)} are listed. {remedy}.")
    if "energies" in facts:
        if len(facts["energies"].values) != count:
            raise InputError(f"The data have {count} channels but {len(facts['energies'].values)} energies are listed.")
        return in_kev(facts["energies"]), edges
    if edges is not None:
        return Channels.from_edges(edges).positions, edges
    if "energy_start_kev" not in facts or "energy_step_kev" not in facts:
        raise InputError("Equal bins need both the first energy and the energy step. Give the other too.")
    return facts["energy_start_kev"] + facts["energy_step_kev"] * np.arange(count), None


def _bounds(parts: Sequence[Channels]) -> np.ndarray | None:
    """(channel, 2) lower and upper edges, if all were given."""
    known = all(part.edges_kev is not None for part in parts)
    return np.concatenate([part.bounds_kev() for part in parts]) if known else None


def _calibrated(energies: np.ndarray, bounds: np.ndarray | None, order: np.ndarray) -> tuple[Channels, tuple[str, ...]]:
    """Channels at these energies, with the edges of `bounds[order]` if each bin ends where the next begins."""
    if bounds is None:
        return Channels.from_energies(energies), ()
    starts, ends = bounds[order].T if energies[0] <= energies[-1] else bounds[order].T[::-1]
    if np.allclose(starts[1:], ends[:-1], atol=MEETING_KEV):
        return Channels.from_energies(energies, np.append(starts, ends[-1])), ()
    note = "The bins overlap or have gaps between them, so their edges were put halfway between their centres."
    return Channels.from_energies(energies), (note,)


def of_several_files(parts: Sequence[Channels], names: Sequence[str]) -> tuple[Arrangement, bool]:
    """The files' channels in one row, and whether they could be ordered by energy or by the tube's kV."""
    if all(part.energies_kev is not None for part in parts):
        energies = np.concatenate([part.positions for part in parts])
        order = np.argsort(energies, kind="stable")
        if len(np.unique(energies)) < len(energies):
            raise InputError(
                "Two of the files have a channel at the same energy. Give each energy once, or use --each."
            )
        channels, notes = _calibrated(energies[order], _bounds(parts), order)
        return Arrangement(channels, order, notes), True

    own = [(name, label, len(part)) for part, name in zip(parts, names) for label in part.labels]
    labels = [f"{name} {label}" if count > 1 else name if label == "channel 0" else label for name, label, count in own]
    if len(set(labels)) < len(labels):
        labels = [f"{name} {label}" for name, label, _ in own]
    by_label = _rising([label for _, label, _ in own])
    by_level = by_label if by_label is not None else _rising([name for name, _, _ in own])
    if by_level is None:
        return Arrangement(Channels(tuple(labels)), np.arange(len(labels))), False
    return Arrangement(Channels(tuple(labels[index] for index in by_level)), by_level), True


def _rising(texts: Sequence[str]) -> np.ndarray | None:
    """The order by the keV, or by the kV, that every text names."""
    matches = [match for text in texts if (match := LEVEL.search(text))]
    levels, units = [float(match[1]) for match in matches], {match[2].casefold()[:2] for match in matches}
    comparable = len(matches) == len(texts) and len(units) == 1 and len(set(levels)) > 1
    return np.argsort(levels, kind="stable") if comparable else None


def in_rising_order(facts: Facts) -> Facts:
    """Energies for files that were put in rising order, in whatever order the files were named."""
    if "channel_order" in facts:
        return facts
    lists = {name: facts[name] for name in ("energies", "bin_edges") if name in facts}
    return facts | {name: listed._replace(values=np.sort(listed.values)) for name, listed in lists.items()}
