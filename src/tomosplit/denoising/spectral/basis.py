"""Find the few spectra that the whole sample is made of.

Rays are grouped into small cells of the sinogram, and each cell into its even and odd views. Whatever the two halves
of the cells have in common is signal, because their noise is independent. Spectra are added one at a time until
what the fit leaves is no more alike between the halves than by chance.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data import Sinogram, blocks
from ...execution.compiled import CORES, in_parallel
from ...execution.progress import Progress, Update, track
from .poisson import GROUP_VALUES, fit_rays

STAGE = "Finding the spectral basis"
# The counts that the basis is fitted to. More find fainter spectra, and take longer in proportion.
SAMPLE_VALUES = 2**24
# No sample has more spectra than this that are not rare ones, which are restored as inclusions.
MOST_COMPONENTS = 16
# Alternating fits settle in a few rounds. This ends those that a wrong model keeps from settling.
MOST_ROUNDS = 20
# A spectrum is added when it stands this many times above the strongest that chance gives.
SIGNIFICANCE = 1.5


@dataclass
class _Cells:
    """(channel, cell, half, ray) counts and open beam, and the (component, cell, half, ray) amounts fitted so far."""

    counts: Tensor
    photons: Tensor
    amounts: Tensor | None = None

    def root_counts(self) -> Tensor:
        """(channel, 1): one over the noise of a typical line integral."""
        return (self.counts.mean(dim=(1, 2, 3)) + 1e-6).sqrt()[:, None]


def find_basis(sinogram: Sinogram, components: int | None, seed: int, progress: Progress) -> np.ndarray:
    """(channel, component) spectra, with `components` of them or as many as the data show."""
    rng = np.random.default_rng(seed)
    cells = _sample_cells(sinogram, rng, progress)
    root = cells.root_counts()
    mean_transmission = (cells.counts.sum(dim=(1, 2, 3)) + 0.5) / cells.photons.sum(dim=(1, 2, 3))
    basis = _orthonormal(-mean_transmission.log()[:, None] + 1e-9, root)
    most = min(components or MOST_COMPONENTS, len(root))
    while True:
        for _ in range(MOST_ROUNDS):
            progress(Update(STAGE, basis.shape[1] / (basis.shape[1] + 2)))
            basis, excess, settled = _refine(cells, basis, root)
            if settled:
                break
        if basis.shape[1] == most:
            return basis.numpy()
        direction, strength = _strongest_common(excess / root[:, :, None], basis * root, rng)
        if strength < SIGNIFICANCE and not components:
            return basis.numpy()
        basis = _change_basis(cells, basis, torch.cat([basis, direction[:, None] / root], dim=1), root)


def explains(sinogram: Sinogram, basis: np.ndarray, seed: int, progress: Progress) -> bool:
    """Whether a basis from another scan leaves no widespread spectrum of this one out."""
    rng = np.random.default_rng(seed)
    cells = _sample_cells(sinogram, rng, progress)
    root = cells.root_counts()
    known = _orthonormal(torch.from_numpy(basis), root)
    _, excess, _ = _refine(cells, known, root)
    return _strongest_common(excess / root[:, :, None], known * root, rng)[1] < 2 * SIGNIFICANCE


def _sample_cells(sinogram: Sinogram, rng: np.random.Generator, progress: Progress) -> _Cells:
    """A random sample of cells, from bands of rows all over the detector."""
    assert sinogram.counts is not None
    channels, views, rows, columns = sinogram.values.shape
    pairs, height = min(views // 2, 4 if rows < 4 else 2), min(rows, 4)
    width = min(columns, 8 if rows < 4 else 4)
    counts_of = views // (2 * pairs), rows // height, columns // width
    wanted = max(SAMPLE_VALUES // (channels * 2 * pairs * height * width), 256)
    bands = np.unique(np.linspace(0, counts_of[1] - 1, min(counts_of[1], 24)).round().astype(int))
    per_band = min(counts_of[0] * counts_of[2], -(-wanted // len(bands)))
    order = sinogram.geometry.angle_order
    half, pair, row, column = np.indices((2, pairs, height, width)).reshape(4, 2, -1)
    counts, photons = np.empty((2, channels, len(bands), per_band, *half.shape), np.float32)
    chosen = [rng.permutation(counts_of[0] * counts_of[2])[:per_band, None, None] for _ in bands]

    def sample(index: int) -> None:
        assert sinogram.counts is not None
        first_view, first_column = np.divmod(chosen[index], counts_of[2])
        within = slice(bands[index] * height, (bands[index] + 1) * height)
        pixel = row * columns + first_column * width + column
        ray = order[first_view * 2 * pairs + 2 * pair + half] * height * columns + pixel
        photons[:, index] = sinogram.counts.open_beam[:, within].reshape(channels, -1).take(pixel, axis=1)
        transmission = sinogram.counts.transmission[:, :, within].reshape(channels, -1).take(ray, axis=1)
        counts[:, index] = transmission.clip(min=0) * photons[:, index]

    for some in track(blocks(len(bands), CORES), STAGE, lambda update: progress(Update(STAGE, 0))):
        in_parallel(sample, range(some.start, some.stop))
    return _Cells(*(torch.from_numpy(values).flatten(1, 2) for values in (counts, photons)))


def _refine(cells: _Cells, basis: Tensor, root: Tensor) -> tuple[Tensor, Tensor, bool]:
    """Fit the rays to the basis, then the basis to the rays: the basis, the (channel, cell, half) misfit, and whether
    the change was within the noise.

    Each half's misfit is regressed on the other half's amounts, so that noise in the amounts does not bend the basis.
    """
    channels, count, _, rays = cells.counts.shape
    rank = basis.shape[1]
    amounts = torch.empty(rank, count, 2, rays)
    excess, expected = torch.empty(channels, count, 2), torch.empty(channels, count, 2)

    def fit_cells(part: slice) -> Tensor:
        start = None if cells.amounts is None else cells.amounts[:, part].flatten(1)
        fit = fit_rays(cells.counts[:, part].flatten(1), cells.photons[:, part].flatten(1), basis, start)
        amounts[:, part] = fit.amounts.view(rank, -1, 2, rays)
        excess[:, part] = fit.excess.view(channels, -1, 2, rays).sum(dim=3)
        expected[:, part] = fit.expected.view(channels, -1, 2, rays).sum(dim=3)
        other = amounts[:, part].mean(dim=3, keepdim=True).flip(2)
        return fit.expected @ (other[:, None] * amounts[None, :, part]).view(rank * rank, -1).T

    slopes = in_parallel(fit_cells, blocks(count, GROUP_VALUES / (channels * 2 * rays)))
    slope = torch.stack(slopes).sum(dim=0, dtype=torch.float64)
    cells.amounts = amounts
    score = excess.flatten(1).double() @ amounts.mean(dim=3).flip(2).flatten(1).T.double()
    slope = slope.view(channels, rank, rank)
    scale = slope.diagonal(dim1=1, dim2=2).abs().add(1e-30).rsqrt()
    step = torch.linalg.pinv(slope * scale[:, :, None] * scale[:, None, :], rtol=1e-6) @ (score * scale)[:, :, None]
    step = (step[:, :, 0] * scale).float()
    change, expected = (step @ amounts.mean(dim=3).flatten(1)), expected.flatten(1)
    chi_square = (expected * change**2).sum(dim=1)
    # Newton's step overshoots where it raises the expected counts many times over.
    step /= (-change - (1 + 1 / (expected + 1e-30)).log()).amax(dim=1, keepdim=True).clamp(min=1)
    noise = (excess.diff(dim=2) ** 2).sum(dim=(1, 2)) / expected.sum(dim=1)
    settled = bool((chi_square <= 4 * rank * noise).all())
    return _change_basis(cells, basis + step, basis + step, root), excess, settled


def _change_basis(cells: _Cells, old: Tensor, new: Tensor, root: Tensor) -> Tensor:
    """Make `new` orthonormal, and carry the amounts over from `old`."""
    assert cells.amounts is not None
    new = _orthonormal(new, root)
    cells.amounts = torch.tensordot((new * root).T @ (old * root), cells.amounts, 1)
    return new


def _orthonormal(basis: Tensor, root: Tensor) -> Tensor:
    """Columns that are orthonormal when channels are weighted by their counts, so that amounts have similar noise."""
    return (torch.linalg.qr((basis * root).double()).Q / root).float()


def _strongest_common(misfit: Tensor, known: Tensor, rng: np.random.Generator) -> tuple[Tensor, float]:
    """The direction in which the halves' (channel, cell, half) misfits agree most, and its strength over chance's."""
    unknown = (misfit.flatten(1) - known @ (known.T @ misfit.flatten(1))).double()
    # The misfits span no more directions than there are halves. Thousands of channels would cost their cube.
    span, coordinates = torch.linalg.qr(unknown)
    first, second = coordinates.unflatten(1, misfit.shape[1:]).unbind(2)

    def common(signs: Tensor | float) -> Tensor:
        product = (first * signs) @ second.T
        return product + product.T

    values, vectors = torch.linalg.eigh(common(1.0))
    flips = torch.from_numpy(rng.choice([-1.0, 1.0], (8, first.shape[1])))
    chance = max(float(torch.linalg.eigvalsh(common(signs)).abs().max()) for signs in flips)
    return (span @ vectors[:, -1]).float(), float(values[-1]) / (chance + 1e-30)
