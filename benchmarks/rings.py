"""Ring and stripe removal beside algotom's (Vo et al. 2018 and 2021), on textured samples and faulty pixels.

It needs: pip install algotom
"""

from dataclasses import replace
from functools import partial

import numpy as np
from algotom.prep import removal
from common import main, row, table

import tomosplit
from tomosplit import Channels, Geometry, Scan
from tomosplit.simulation import Ellipsoid
from tomosplit.simulation.ellipsoids import ROD_MM, path_lengths

COLUMNS, VIEWS, PHOTONS = 384, 360, 2e4
WINDOWS = (3, 5, 11, 31)


def on_logarithm(method, transmission):
    return np.exp(-method(-np.log(transmission)))


def all_stripes(window, transmission):
    return removal.remove_all_stripe(transmission, snr=3.0, la_size=3 * window, sm_size=window)


# Each takes and gives one row's (view, column) transmission.
PEERS = {
    **{f"all, {size}": partial(all_stripes, size) for size in WINDOWS},
    **{f"sorting, {size}": partial(removal.remove_stripe_based_sorting, size=size) for size in WINDOWS},
    **{
        f"normalization, {size}": partial(on_logarithm, partial(removal.remove_stripe_based_normalization, sigma=size))
        for size in (1, *WINDOWS[:3])
    },
}


def grains(rng):
    """An oval of 35 mm with 400 inclusions of all sizes."""
    body = Ellipsoid(0, 0.25, (*rng.uniform(-2, 2, 2), 0.0), (19.0, 16.0, ROD_MM), rng.uniform(0, 3))
    centres = rng.uniform(-1, 1, (400, 3)) * (11, 11, 1)
    radii = np.exp(rng.uniform(np.log(0.1), np.log(2), (400, 3)))
    return [body, *(Ellipsoid(0, rng.uniform(-0.1, 0.4), tuple(c), tuple(r)) for c, r in zip(centres, radii))]


def grains_in_a_tube(rng):
    """The wall is centred on the axis, so it is a stripe that must stay."""
    wall = [Ellipsoid(0, sign * 0.8, (0.0, 0.0, 0.0), (r, r, ROD_MM)) for r, sign in ((22.5, 1), (21.5, -1))]
    return grains(rng) + wall


def faults(counts, rng):
    """(view, row, column) counts as each faulty detector records them, after a flat field that misses the fault."""
    pixels = counts.shape[1:]

    def spread(sigma, share=1.0):
        return rng.normal(0, sigma, pixels) * (rng.random(pixels) < share)

    def some(share):
        return rng.random(pixels) < share

    depth = -np.log(counts / PHOTONS)
    start = rng.integers(VIEWS, size=pixels)
    failing = (np.arange(VIEWS)[:, None, None] - start) % VIEWS < VIEWS / 5
    factors = {
        "None": np.ones(pixels),
        "Gain, 1% in all pixels": 1 + spread(0.01),
        "Gain, 5% in 4% of pixels": 1 + spread(0.05, 0.04),
        "By level, 2% in all pixels": 1 + spread(0.02) * depth,
        "By level, 10% in 4% of pixels": 1 + spread(0.1, 0.04) * depth,
        "Drifting, 1% in all pixels": 1 + spread(0.01) * np.linspace(0, 2, VIEWS)[:, None, None],
        "Dead, 1% of pixels": 1 - some(0.01),
        "Erratic, 1% of pixels": 1 - 0.3 * some(0.01) * failing,
    }
    factors["All of these"] = np.prod(np.broadcast_arrays(*factors.values()), axis=0)
    return {name: counts * factor for name, factor in factors.items()}


def fbp(scan, **settings):
    return np.asarray(tomosplit.reconstruct(scan, **settings)["attenuation"])


def compare(sample, rows, seed=0):
    """The error is the FBP's distance from that of the same photons on a faultless detector."""
    rng, geometry = np.random.default_rng(seed), Geometry(np.arange(VIEWS) * 180 / VIEWS, rows, COLUMNS, 48 / COLUMNS)
    geometry = replace(geometry, axis_offset=0.0)
    counts = rng.poisson(PHOTONS * np.exp(-path_lengths(sample(rng), 1, geometry)[0] / 10))

    def scan_of(recorded):
        flat = np.full((1, 1, rows, COLUMNS), PHOTONS, np.float32)
        return Scan(recorded[None].astype(np.float32), geometry, Channels.uncalibrated(1), flat=flat)

    reference = fbp(scan_of(counts), corrections=False)

    def error(recorded, **settings):
        return 100 * np.linalg.norm(fbp(scan_of(recorded), **settings) - reference) / np.linalg.norm(reference)

    title = f"{sample.__name__.replace('_', ' ').capitalize()}, {rows} by {COLUMNS} pixels: error in % of the sample"
    table(title, "Fault", "Uncorrected", "Ours", "algotom's best", "Its method and window")
    for name, recorded in faults(counts, rng).items():
        lines = np.maximum(recorded, 0.5).swapaxes(0, 1).astype(np.float32) / PHOTONS
        theirs = {
            label: error(PHOTONS * np.stack([method(line.copy()) for line in lines], axis=1), corrections=False)
            for label, method in PEERS.items()
        }
        best = min(theirs, key=theirs.get)
        row(name, error(recorded, corrections=False), error(recorded), theirs[best], best)


def one_row():
    compare(grains, 1)
    compare(grains_in_a_tube, 1)


def eight_rows():
    compare(grains, 8)


if __name__ == "__main__":
    main(one_row, eight_rows)
