"""The two papers' comparisons on simulated data, and auto-denoise beside our default.

It needs: pip install spekpy bm3d auto-denoise
"""

import numpy as np
from common import grid_of, main, row, table, target, timed

import tomosplit
from tomosplit import Roi
from tomosplit.analysis import noise_power_spectrum
from tomosplit.analysis.quality import image_quality, per_channel
from tomosplit.denoising.splits import split_views
from tomosplit.pipeline import prepare
from tomosplit.reconstruction import Operator, fbp_of_splits
from tomosplit.simulation import meat, paper_phantom, specimen

METHODS = ("FBP", "tv", "block-unet", "low2high", "auto")
# Kumrular and Blumensath 2024, Tables 1 to 4: SSIM and PSNR by phantom, then ROI SD and spectrum MSE by material.
PUBLISHED = {
    "tv": ((0.79, 0.81), (34.4, 39.0), (0.068, 0.048, 0.032, 0.508), (0.00016, 0.00003, 0.00013, 0.00893)),
    "block-unet": ((0.92, 0.94), (33.7, 36.9), (0.058, 0.044, 0.03, 0.4), (0.0008, 0.00012, 0.00034, 0.0128)),
    "low2high": ((0.74, 0.79), (30.8, 33.8), (0.058, 0.04, 0.027, 0.398), (0.00253, 0.00082, 0.00098, 0.00701)),
}


def run(scan, method, full, epochs=100, **settings):
    if method == "FBP":
        return timed(tomosplit.reconstruct, scan, **settings)
    if method != "auto":
        settings |= {"preset": "thorough", "epochs": epochs, "iterations": 100} if full else {"preset": "quick"}
    return timed(tomosplit.denoise, scan, method=method, **settings)


def published(method, figure, index):
    return f" ({PUBLISHED[method][figure][index]:g})" if method in PUBLISHED else ""


def phantoms(full):
    regions = {method: [] for method in METHODS}
    for index in range(2):
        phantom = paper_phantom(index + 1)
        table(
            f"Table {index + 1}: phantom {index + 1}, mean ± SD over channels (published)",
            "Method",
            "SSIM",
            "PSNR (dB)",
            "Seconds",
        )
        for method in METHODS:
            result, seconds = run(phantom.scan(), method, full, **grid_of(phantom))
            found, true = result["attenuation"][:], phantom.truth()[:]
            scores = per_channel(image_quality(found, true))
            texts = [f"{scores[key].mean():.{n}f} ± {scores[key].std():.{n}f}" for key, n in (("SSIM", 2), ("PSNR", 1))]
            row(
                method,
                *(text + published(method, figure, index) for figure, text in enumerate(texts)),
                f"{seconds:.0f}",
            )
            for core in (phantom.core(0, 0.5), phantom.core(2, 0.5)):
                regions[method].append(
                    (found[:, core].std(axis=1).mean(), np.mean((found - true)[:, core].mean(axis=1) ** 2))
                )
    for figure, title in enumerate(
        ("Table 3: SD within an ROI, in 1/cm", "Table 4: squared error of an ROI's spectrum")
    ):
        table(f"{title} (published)", "Method", "Water", "Nitromethane", "Methanol", "Aluminium")
        for method, found in regions.items():
            row(
                method,
                *(f"{pair[figure]:.2g}{published(method, 2 + figure, index)}" for index, pair in enumerate(found)),
            )


def contrast_to_noise(full):
    phantom = specimen(channels=96, size=80, views=180) if full else specimen(channels=32, size=48, rows=10, views=90)
    (slices, size, _), voxel = phantom.grid.shape, phantom.grid.voxel_mm
    lens = Roi.circle("lens", (size - 1) / 2 + 0.6 / voxel, (size - 1) / 2 + 2.9 / voxel, 0.6 / voxel, slices // 2)
    rois = [lens, Roi.circle("air", 0.1 * size, 0.2 * size, 0.08 * size, slices // 2, background=True)]
    table("Table 5: the stained lens against air, mean over channels", "Method", "CNR")
    for method in METHODS:
        row(method, tomosplit.measure(run(phantom.scan(), method, full, epochs=50)[0], rois)[0].values.cnr.mean())


def grating(full):
    phantom = meat(128, 48, 402) if full else meat(96, 8, 302)
    scan, truths = phantom.scan(), phantom.truth()
    runs = {name: (name, {}) for name in ("FBP", "gaussian", "ppr", "bm3d", "sir", "auto")}
    runs |= {f"msd, {k} splits": ("msd", {"splits": k} | ({} if full else {"steps": 500})) for k in (2, 4)}
    results = {label: run(scan, method, full, **settings)[0] for label, (method, settings) in runs.items()}
    clean = tomosplit.reconstruct(phantom.scan(1e4))
    for contrast in ("attenuation", "delta"):
        table(
            f"Grating scan: {contrast}",
            "Method",
            "PSNR (dB)",
            "SSIM",
            "EPRa",
            "EPRr",
            "Noise at low frequencies (dB)",
            "At high ones (dB)",
        )
        for label, result in results.items():
            scores = per_channel(image_quality(result[contrast], truths[contrast]))
            # A corner holds only the bath.
            powers = [
                noise_power_spectrum((r[contrast][0] - clean[contrast][0])[:, :20, :20])[1]
                for r in (result, results["FBP"])
            ]
            bands = [
                f"{10 * np.log10(powers[0][band].sum() / powers[1][band].sum()):.0f}"
                for band in (slice(0, 3), slice(6, None))
            ]
            row(label, *(scores[key][0] for key in ("PSNR", "SSIM", "EPRa", "EPRr")), *bands)


def auto_denoise(full):
    """Its Noise2Inverse tutorial's settings, with the energies as the network's channels."""
    import autoden

    def theirs(scan, grid):
        prepared = prepare(scan, tomosplit.Recipe(**grid))
        splits = fbp_of_splits(
            Operator(scan.geometry, prepared.grid),
            prepared.sinograms["attenuation"].values,
            split_views(scan.geometry, 2),
        ).numpy()[:, :, 0]
        network = autoden.NetworkParamsUNet(n_channels_in=len(scan.data), n_channels_out=len(scan.data), n_features=24)
        denoiser = autoden.N2N(model=network, reg_val=3e-6, device="cpu", verbose=False)
        data = denoiser.prepare_data(splits, channel_axis=1)
        denoiser.train(*data, epochs=1024)
        return denoiser.infer(data[0]).reshape(len(scan.data), *prepared.grid.shape)

    table("auto-denoise and the default, on the CPU", "Phantom, PSNR and seconds of each", "Times faster", "Target")
    for number in (1, 2):
        phantom = paper_phantom(number)
        scan, grid = phantom.scan(), grid_of(phantom)
        (peer, slow), (ours, quick) = timed(theirs, scan, grid), timed(tomosplit.denoise, scan, device="cpu", **grid)
        psnr = [
            per_channel(image_quality(found, phantom.truth()))["PSNR"].mean() for found in (peer, ours["attenuation"])
        ]
        target(
            f"{number}: {psnr[0]:.1f} dB in {slow:.0f} s, against {psnr[1]:.1f} dB in {quick:.0f} s", slow / quick, 10
        )


if __name__ == "__main__":
    main(
        phantoms,
        contrast_to_noise,
        grating,
        auto_denoise,
        full="train as long as the papers do, which takes days on a CPU",
    )
