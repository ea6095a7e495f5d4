"""Compare a GPU engine with the CPU on tiny scans. It runs as a program, so that a broken driver ends only that."""

import json
import sys

import numpy as np
from scipy.ndimage import gaussian_filter

from ...data import Channels, Geometry, Sinogram
from ..fbp import Reconstructor
from ..projector import Projector
from .choice import Verdict, make_engine
from .engine import Engine

TOLERANCE = 0.01


def disagreement(engine: Engine, differential: bool) -> float:
    """The largest relative error of a reconstruction or a projection, over parallel, fan and cone beams."""
    rng, errors = np.random.default_rng(0), []
    for rows, distances in ((4, (None, None)), (1, (120.0, 60.0)), (12, (120.0, 60.0))):
        geometry = Geometry(np.arange(0, 360, 7.5) + 3, rows, 40, 1.0, distances[0], distances[1], 1.3)
        grid = geometry.grid(30)
        values = gaussian_filter(rng.normal(size=(2, 48, rows, 40)), (0, 2, 2, 2)).astype(np.float32)
        volume = gaussian_filter(np.pad(rng.random((2, rows, 14, 14)), [(0, 0), (0, 0), (6, 10), (9, 7)]), (0, 2, 2, 2))
        for contrast in ("attenuation", "delta")[: 1 + differential]:
            sinogram = Sinogram(contrast, values, geometry, Channels.uncalibrated(2))
            pairs = [
                (run(sinogram), Projector(sinogram, run, range(rows)).forward(volume.astype(np.float32)))
                for run in (Reconstructor(grid), Reconstructor(grid, engine=engine))
            ]
            errors += [np.linalg.norm(found - true) / np.linalg.norm(true) for true, found in zip(*pairs)]
    return float(np.max(errors))


def judge(engine: str, device: str) -> Verdict:
    if engine == "astra":
        import astra

        found = ("cuda" if device == "auto" else device) if astra.use_cuda() else ""
    else:
        import torch

        gpu = torch.accelerator.current_accelerator(check_available=True)
        found = device if device != "auto" else gpu.type if gpu else ""
    if not found:
        return Verdict(engine, False, "", "it finds no GPU.")
    error = disagreement(make_engine(engine, found), differential=engine != "astra")
    return Verdict(engine, error < TOLERANCE, found, f"it differs from the CPU by {error:.2%}.")


if __name__ == "__main__":
    print(json.dumps(judge(*sys.argv[1:])))
