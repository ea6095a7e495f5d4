"""How time grows with a scan's height, and the memory for one of 8 GB. It needs Linux and 30 GB of disk."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import main, table, target, timed

import tomosplit
from tomosplit.data import LazyArray
from tomosplit.pipeline import prepare
from tomosplit.runs.estimates import estimate
from tomosplit.simulation import specimen


def stacked(phantom, times):
    """The phantom's rows over and over, each time shifted along the turn, so that no two slices share their noise."""
    scan = phantom.scan()
    channels, views, rows, columns = scan.data.shape

    def read(box):
        return np.concatenate(
            [scan.data[box[0], (np.arange(views)[box[1]] + 7 * k) % views] for k in range(times)], axis=2
        )[:, :, box[2], box[3]]

    # The source moves away as the detector grows, which keeps the cone's angle.
    distances = {name: times * getattr(scan.geometry, name) for name in ("source_axis_mm", "axis_detector_mm")}
    geometry = replace(scan.geometry, rows=times * rows, **distances)
    return replace(
        scan,
        data=LazyArray((channels, views, times * rows, columns), read, scan.data.dtype),
        flat=np.tile(scan.flat, (1, 1, times, 1)),
        geometry=geometry,
    )


def run(*arguments):
    """Seconds and peak resident GB of the command."""
    line = [sys.executable, "-m", "tomosplit", *map(str, arguments)]
    (_, status, usage), seconds = timed(lambda: os.wait4(os.posix_spawn(line[0], line, os.environ), 0))
    assert status == 0
    return seconds, usage.ru_maxrss * 1024 / 1e9


def height():
    table("96 channels, 180 views and 80 columns, with 80 and 800 rows", "Figure", "Measured", "Target")
    phantom, found = specimen(channels=96, size=80, views=180), {}
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            tomosplit.save_scan(scan := Path(folder, "scan.h5"), stacked(phantom, times))
            for command in ("reconstruct", "denoise"):
                found[command, times] = run(command, scan, "-o", Path(folder, "out.h5"), "--overwrite")
    for command in ("reconstruct", "denoise"):
        (short, _), (tall, _) = found[command, 1], found[command, 10]
        target(f"Time to {command}, tall over short ({tall:.0f} s and {short:.0f} s)", tall / short, high=11)
    target("Peak GB to denoise the short one", found["denoise", 1][1], high=3)


def memory():
    table("A scan of 8 GB", "Figure", "Measured", "Target")
    with tempfile.TemporaryDirectory() as folder:
        scan = stacked(specimen(channels=64, size=96, rows=96, views=480), 8)
        scan = replace(scan, data=LazyArray(scan.data.shape, scan.data.__getitem__, np.float32))
        tomosplit.save_scan(path := Path(folder, "scan.h5"), scan)
        seconds, peak = run("denoise", path, "-o", Path(folder, "out.h5"), "--preset", "quick")
        target(f"Peak GB to denoise {path.stat().st_size / 1e9:.1f} GB, quick, in {seconds:.0f} s", peak, high=4)


def estimates():
    table("The dock's estimate of memory over the command's peak", "Scan", "Measured", "Target")
    for channels, views, rows, columns in (
        (24, 300, 96, 192),
        (2, 400, 48, 384),
        (400, 120, 12, 96),
        (5, 200, 24, 640),
    ):
        scan = specimen(channels=channels, size=columns, rows=rows, views=views).scan()
        with tempfile.TemporaryDirectory() as folder:
            tomosplit.save_scan(path := Path(folder, "scan.h5"), scan)
            _, peak = run("denoise", path, "-o", Path(folder, "out.h5"), "--preset", "quick")
        _, expected = estimate(prepare(scan), tomosplit.Recipe())
        name = f"{channels} channels of {views} x {rows} x {columns}, {peak:.1f} GB"
        target(name, expected / 1e9 / peak, 0.7, 1.3)


if __name__ == "__main__":
    main(height, memory, estimates)
