"""Compare a GPU engine with the CPU on tiny scans. It runs as a program, so that a broken driver ends only that."""

import json
import sys

import numpy as np
from scipy.ndimage import gaussian_filter

from ...data import Geometry
from ..operator import Operator
from .choice import Trial, make_engine
from .engine import Engine

# Engines interpolate differently, by some tenths of a percent on smooth data. A wrong convention is off by far more.
TOLERANCE = 0.01


def disagreement(engine: Engine, differential: bool) -> float:
    """The largest relative error of a reconstruction or a projection, over parallel, fan and tilted cone beams."""
    rng, errors = np.random.default_rng(0), []
    for rows, distances, tilt in ((4, (None, None), 0), (1, (120.0, 60.0), 0), (12, (120.0, 60.0), 1)):
        geometry = Geometry(np.arange(0, 360, 7.5) + 3, rows, 40, 1.0, distances[0], distances[1], 1.3, tilt_deg=tilt)
        grid = geometry.grid(30)
        values = gaussian_filter(rng.normal(size=(2, 48, rows, 40)), (0, 2, 2, 2)).astype(np.float32)
        volume = gaussian_filter(np.pad(rng.random((2, rows, 14, 14)), [(0, 0), (0, 0), (6, 10), (9, 7)]), (0, 2, 2, 2))
        for kind in (False, True)[: 1 + differential]:
            on_cpu, tried = Operator(geometry, grid, kind), Operator(geometry, grid, kind, engine=engine)
            pairs = [(A.fbp(A.read(values)).cpu(), A(A.tensor(volume)).cpu()) for A in (on_cpu, tried)]
            errors += [float((found - true).norm() / true.norm()) for true, found in zip(*pairs)]
    return float(np.max(errors))


def judge(engine: str, device: str) -> Trial:
    if engine == "astra":
        import astra

        found = ("cuda" if device == "auto" else device) if astra.use_cuda() else ""
    else:
        import torch

        gpu = torch.accelerator.current_accelerator(check_available=True)
        found = device if device != "auto" else gpu.type if gpu else ""
    if not found:
        return Trial(engine, False, "", "it finds no GPU.")
    error = disagreement(make_engine(engine, found), differential=engine != "astra")
    return Trial(engine, error < TOLERANCE, found, f"it differs from the CPU by {error:.2%}.")


if __name__ == "__main__":
    print(json.dumps(judge(*sys.argv[1:])))
