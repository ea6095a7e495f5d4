"""Turn a sinogram of many channels into one of a few components."""

from dataclasses import replace

import numpy as np
import torch

from ...data import LazyArray, PhotonCounts, Sinogram, blocks
from ...data.arrays import Box, uncut
from ...execution.compiled import PIECE_VALUES
from ...execution.devices import CPU, each, fill, tensor_of, to_device
from ...execution.progress import Progress, Update
from ...execution.workspace import SLAB_VALUES, Workspace
from ...preparation.noise import effective_photons, sample_rows
from ...reconstruction.engines.choice import torch_device
from .poisson import GROUP_VALUES, fit_rays

STAGE = "Fitting the rays"
# Expected counts from which the logarithm is less biased than its first-order expansion.
ENOUGH_FOR_LOG = 6.0


def as_counts(sinogram: Sinogram) -> tuple[Sinogram, float]:
    """A sinogram with counts, and the factor by which its line integrals were scaled to get them.

    Line integrals whose noise is not that of counts are scaled until the exponential is straight. The Poisson fit is
    then plain weighted least squares.
    """
    if sinogram.counts:
        return sinogram, 1.0
    geometry = sinogram.geometry
    factor = 0.05 / max(
        float(np.abs(sinogram.values[:, :, row]).max()) + 1e-30 for row in sample_rows(geometry.rows, 4)
    )
    values = LazyArray(sinogram.values.shape, lambda box: sinogram.values[box] * np.float32(factor))
    transmission = LazyArray(values.shape, lambda box: np.exp(-values[box]))
    photons = np.ones((1, geometry.rows, geometry.columns)) * effective_photons(transmission, geometry)[:, None, None]
    return replace(sinogram, values=values, noise=PhotonCounts(transmission, photons.astype(np.float32))), factor


def fit_components(
    sinogram: Sinogram, basis: np.ndarray, device_name: str, workspace: Workspace, progress: Progress
) -> Sinogram:
    """The line integrals of each component."""
    channels, views, rows, columns = sinogram.values.shape

    def fit(tile: Box, report: Progress) -> torch.Tensor:
        assert sinogram.counts is not None
        device, band, transmission = torch_device(device_name), tile[2], sinogram.counts.transmission
        spectra, photons = to_device(basis, device), to_device(sinogram.counts.open_beam[:, None, band], device)
        read, group = (PIECE_VALUES, GROUP_VALUES) if device == CPU else (SLAB_VALUES, SLAB_VALUES)

        def amounts(part: slice) -> torch.Tensor:
            counts = tensor_of(transmission, (slice(None), part, band), device).clamp(min=0).mul_(photons)
            pieces = counts.split(max(1, group // photons.numel()), dim=1)
            fits = (fit_rays(own.flatten(1), photons.expand_as(own).flatten(1), spectra) for own in pieces)
            return torch.cat([own.amounts for own in fits], dim=1)

        report(Update(STAGE, 0))
        fitted = each(amounts, blocks(views, read / photons.numel()), device)
        return torch.cat(fitted, dim=1).view(-1, views, *photons.shape[2:])

    bands = blocks(rows, SLAB_VALUES / (channels * views * columns))
    cuts = uncut((basis.shape[1], views, rows, columns), {2: bands})
    return sinogram.with_values(fill(workspace, "components", cuts, fit, STAGE, progress, torch_device(device_name)))


def leftover(sinogram: Sinogram, basis: np.ndarray, components: Sinogram) -> Sinogram:
    """The line integrals that the components leave unexplained, without the bias of a logarithm of few counts."""

    def read(box: Box) -> np.ndarray:
        assert sinogram.counts is not None
        amounts = torch.from_numpy(components.values[(slice(None), *box[1:])])
        photons = torch.from_numpy(np.array(sinogram.counts.open_beam[box[0], None, box[2], box[3]], np.float32))
        transmission, spectra = (
            torch.from_numpy(sinogram.counts.transmission[box]),
            torch.from_numpy(basis[box[0]]).float(),
        )
        values = torch.empty_like(transmission)
        for views in blocks(values.shape[1], GROUP_VALUES / photons.numel()):
            counts = transmission[:, views].clamp(min=0).mul_(photons)
            expected = torch.tensordot(-spectra, amounts[:, views], 1).clamp_(-30, 20).exp_().mul_(photons)
            # A ray that expects far less than one photon says next to nothing, and must not dominate the noise.
            linear = (expected - counts).div_(expected.clamp(min=0.3))
            values[:, views] = torch.where(expected < ENOUGH_FOR_LOG, linear, (expected / counts.add_(0.5)).log_())
        return values.numpy()

    return sinogram.with_values(LazyArray(sinogram.values.shape, read))
