"""Spectra and concentrations of simulated vials on real detectors, and how often the stated errors cover the truth."""

from dataclasses import replace

import numpy as np

import tomosplit
from tomosplit.data import Equipment, Exposure
from tomosplit.simulation.vials import COUNTER, EQUIPMENT, NAMES, ROIS, TRUTH, vials

SEEDS, DOSE = 5, 0.3
CASES = {
    "Scanner as stated": ({}, EQUIPMENT),
    "Nothing stated": ({}, Equipment()),
    "Filter stated 30% too thick": ({}, replace(EQUIPMENT, exposures=(Exposure(80, "Al:2.6"),))),
    "5% pile-up, thresholds 1 keV high": ({"pile_up": 0.05, "offset_kev": 1.0}, EQUIPMENT),
}


def spectrum_error(result, phantom):
    """The worst ROI's mean relative error."""
    volumes = result["attenuation"], phantom.truth()
    means = [[volume.statistics(*roi.mask_in(volume))[0] for volume in volumes] for roi in ROIS]
    return max(np.abs(found / true - 1).mean() for found, true in means)


def figures(response, stated, seed):
    rng = np.random.default_rng(seed)
    drawn = {"resolution_kev": rng.uniform(3, 6), "tail": rng.uniform(0.2, 0.4), "escape": rng.uniform(0.1, 0.3)}
    phantom = vials(replace(COUNTER, response=drawn | {"tail_log_power": rng.uniform(-0.7, 1.1)} | response))
    scan = replace(phantom.scan(DOSE, seed), equipment=stated)
    before, after = (tomosplit.reconstruct(scan, response=switch) for switch in (False, None))
    found = tomosplit.concentrations(after, ROIS, NAMES)
    wrong, errors = np.abs([each.mg_per_ml for each in found] - TRUTH), np.array([each.error for each in found])
    agents = (TRUTH > 0) & np.isin(NAMES, ["I", "Gd"])
    covered = (wrong < 2 * errors)[TRUTH > 0].mean()
    return spectrum_error(before, phantom), spectrum_error(after, phantom), max(wrong[agents] / TRUTH[agents]), covered


if __name__ == "__main__":
    print(
        "| Detector | Spectra, uncorrected | Corrected | Worst agent | Within two standard errors |\n"
        + "|---" * 5
        + "|"
    )
    for index, (title, case) in enumerate(CASES.items()):
        means = np.mean([figures(*case, SEEDS * index + seed) for seed in range(SEEDS)], axis=0)
        print("| {} | {:.0%} | {:.1%} | {:.1%} | {:.0%} |".format(title, *means), flush=True)
