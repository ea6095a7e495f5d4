"""Check and time every GPU path against the CPU, and say which ran. It needs no Qt, and skips ASTRA if it is absent."""

import sys
import time
from dataclasses import replace

import numpy as np
import torch

import tomosplit
from tomosplit.pipeline import prepare
from tomosplit.reconstruction import Operator, fbp
from tomosplit.reconstruction.engines import choice as engines
from tomosplit.simulation import meat, rods, specimen

failures = []


def timed(function, *arguments, **settings):
    start = time.perf_counter()
    return function(*arguments, **settings), time.perf_counter() - start


def report(name, passed, text):
    print(f"{'ok    ' if passed else 'FAILED'} {name}: {text}", flush=True)
    failures.extend([] if passed else [name])


def check_engines(device):
    grating = meat()
    cone = replace(grating.geometry, pixel_mm=0.6, source_axis_mm=300.0, axis_detector_mm=180.0)
    scans = {
        "fan": rods(),
        "cone": specimen(),
        "parallel grating": grating,
        "cone grating": replace(grating, geometry=cone),
    }
    engines.forget_trials()
    for verdict in engines.trials(device):
        if not verdict.device:
            print(f"not run {verdict.engine}: {verdict.reason}")
            continue
        report(f"{verdict.engine} trial", verdict.passed, verdict.reason)
        for name, phantom in scans.items() if verdict.passed else ():
            prepared = prepare(phantom.scan())
            sinogram = prepared.sinograms.get("delta") or prepared.sinograms["attenuation"]
            if verdict.engine == "astra" and name == "cone grating":
                continue
            cpu = Operator(sinogram.geometry, prepared.grid, sinogram.differential)
            gpu = replace(cpu, engine=engines.make_engine(verdict.engine, verdict.device))
            fbp(gpu.within(slice(0, 1)), sinogram.values)
            (found, seconds), (true, cpu_seconds) = (timed(fbp, A, sinogram.values) for A in (gpu, cpu))
            error = np.linalg.norm(found - true) / np.linalg.norm(true)
            report(
                f"{verdict.engine}, {name}",
                error < 0.01,
                f"{error:.3%} off, {seconds:.2f} s against {cpu_seconds:.2f} s",
            )


def check_methods(device):
    runs = [("auto", specimen(channels=96, size=80, views=180), {}), ("auto", meat(), {})]
    runs += [
        (method, rods(channels=16), {"preset": "quick"})
        for method in ("n2i", "block-unet", "low2high", "msd", "tv", "sir")
    ]
    for method, phantom, settings in runs:
        scan, true, figures = phantom.scan(), phantom.truth(), []
        true = np.asarray(true["attenuation"] if isinstance(true, dict) else true)
        for where in (device, "cpu"):
            grid = {"size": phantom.grid.size, "voxel_size_mm": phantom.grid.voxel_mm}
            result, seconds = timed(tomosplit.denoise, scan, method=method, device=where, **grid, **settings)
            figures.append(
                (10 * np.log10(np.ptp(true) ** 2 / np.mean((result["attenuation"][:] - true) ** 2)), seconds)
            )
        text = "{:.1f} dB in {:.1f} s, against {:.1f} dB in {:.1f} s on the CPU".format(*figures[0], *figures[1])
        report(f"{method} on {scan.name}", figures[0][0] > figures[1][0] - 0.5, text)


if __name__ == "__main__":
    gpu = torch.accelerator.current_accelerator(check_available=True)
    print(f"torch {torch.__version__}, device {gpu}")
    if gpu is None:
        sys.exit("torch finds no GPU, so nothing was checked.")
    check_engines("auto")
    check_methods(gpu.type)
    sys.exit(f"Failed: {', '.join(failures)}" if failures else 0)
