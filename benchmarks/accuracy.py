"""The default method and its peer, joint TV on the same components, against a known truth."""

import numpy as np
from common import grid_of, main, row, table

import tomosplit
from tomosplit.analysis.quality import image_quality, per_channel
from tomosplit.simulation import meat, paper_phantom, specimen


def psnr(volume, true):
    return f"{np.nanmean(per_channel(image_quality(volume, true))['PSNR']):.1f}"


def score(name, phantom, dose=1.0):
    scan, truths = phantom.scan(dose), phantom.truth()
    result, peer = (tomosplit.denoise(scan, method=method, **grid_of(phantom)) for method in ("auto", "joint-tv"))
    for contrast, true in (truths if isinstance(truths, dict) else {"attenuation": truths}).items():
        error = np.sqrt(np.mean((result[contrast][:] - true[:]) ** 2, axis=(1, 2, 3)))
        misjudged = np.median(20 * np.log10(result.diagnostics[contrast]["error"] / error))
        scores = (psnr(volumes[contrast], true) for volumes in (result.plain, peer, result))
        row(name + f", {contrast.replace('_', ' ')}" * (len(result) > 1), *scores, f"{misjudged:+.1f}")


def default():
    table("PSNR in dB", "Scan", "FBP", "joint-tv", "auto", "Stated less true error")
    score("phantom 1", paper_phantom(1))
    score("phantom 2", paper_phantom(2))
    score("specimen", specimen(rows=16))
    score("specimen, 24 views", specimen(rows=16, views=24), dose=5)
    score("meat", meat(rows=8))


if __name__ == "__main__":
    main(default)
