"""Reconstruction against ASTRA's CPU FBP."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from common import command, fastest, main, table, target

import tomosplit
from tomosplit import Channels, Geometry, Scan
from tomosplit.execution.compiled import CORES


def disc_scan(channels, views, rows, columns, cone=False):
    geometry = Geometry(
        np.arange(views) * 360 / views, rows, columns, 0.1, *(600.0, 200.0) if cone else (None, None), 0.0
    )
    u = np.linspace(-1, 1, columns) - 0.2 * np.cos(np.deg2rad(geometry.angles_deg))[:, None, None]
    expected = 1e4 * np.exp(-np.sqrt(np.maximum(0.4 - u**2, 0)))
    counts = np.random.default_rng(0).poisson(expected, (channels, views, rows, columns)).astype(np.uint16)
    return Scan(
        counts, geometry, Channels.uncalibrated(channels), flat=np.full((channels, 1, rows, columns), 1e4, np.float32)
    )


def astra_fbp(scan):
    import astra

    angles, columns = np.deg2rad(scan.geometry.angles_deg), scan.geometry.columns
    detector, volume = astra.create_proj_geom("parallel", 1, columns, angles), astra.create_vol_geom(columns, columns)
    projector = astra.create_projector("linear", detector, volume)

    def one(sinogram):
        given, made = astra.data2d.create("-sino", detector, sinogram), astra.data2d.create("-vol", volume)
        ids = {"ProjectorId": projector, "ProjectionDataId": given, "ReconstructionDataId": made}
        algorithm = astra.algorithm.create(astra.astra_dict("FBP") | ids)
        astra.algorithm.run(algorithm)
        image = astra.data2d.get(made)
        astra.algorithm.delete(algorithm)
        astra.data2d.delete([given, made])
        return image

    lines = -np.log(scan.data / scan.flat, dtype=np.float32).swapaxes(1, 2).reshape(-1, len(angles), columns)
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(one, lines))


def ours(scan, corrections=False):
    return fastest(
        partial(tomosplit.reconstruct, scan, corrections=corrections, reverse_rotation=False, device="cpu"), 5
    )


def reconstruction():
    table("Reconstruction on the CPU, whole call", "Ratio", "Measured", "Target")
    shapes = {"64 channels of 360 x 256": ((64, 360, 1, 256), 15), "64 slices of 360 x 256": ((1, 360, 64, 256), 10)}
    for name, (shape, least) in (shapes | {"one slice of 720 x 512": ((1, 720, 1, 512), 4)}).items():
        scan = disc_scan(*shape)
        seconds = ours(scan)
        target(
            f"ASTRA's time over ours ({seconds:.2f} s), {name}", fastest(partial(astra_fbp, scan), 2) / seconds, least
        )
        target(f"With corrections over without, {name}", ours(scan, True) / seconds, high=2)
    for shape in ((1, 360, 128, 192), (96, 180, 40, 80)):
        rate = ours(disc_scan(*shape)) / ours(disc_scan(*shape, cone=True))
        target(f"Cone-beam over parallel-beam rate, {shape[0]} channels", rate, 0.5)
    target("Seconds for `tomosplit --help`", fastest(partial(command, "--help")), high=0.5)


if __name__ == "__main__":
    main(reconstruction)
