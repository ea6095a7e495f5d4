"""Convolve detector lines onto finer samples, which go on beyond the detector's edges as the grid's corners need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
import torch
from torch import Tensor

# Up to this many columns, a matrix product is faster than Fourier transforms.
NARROW = 320
# With fewer lines to a view, one product for all views is faster than one for each.
FEW_LINES = 16


@dataclass(frozen=True, eq=False)
class Convolution:
    """out[s] = sum over columns c of taps[s - oversampling c] line[c], where negative indices count from the end.

    `samples` spans whole columns. `tails`, if given, is what the first and the last column add to each sample besides.
    """

    taps: np.ndarray
    oversampling: int
    samples: range
    columns: int
    device: torch.device
    tails: np.ndarray | None = None

    def __call__(self, lines: Tensor, out: Tensor) -> None:
        """From (view, line, column) values into (view, sample, line) ones."""
        if self.columns > NARROW:
            self._by_fourier(lines, out)
        elif lines.shape[1] < FEW_LINES:
            out.copy_((lines @ self._matrix.T).mT)
        else:
            torch.bmm(self._matrix.expand(len(lines), -1, -1), lines.mT, out=out)

    def adjoint(self, values: Tensor) -> Tensor:
        """(view, line, column), from (view, sample, line) values."""
        if self.columns <= NARROW:
            return values.mT @ self._matrix
        phases = values.unflatten(1, (-1, self.oversampling)).permute(0, 3, 2, 1)
        spectra = torch.fft.rfft(phases, self._period).mul_(self._responses.conj()).sum(dim=2)
        lines = torch.fft.irfft(spectra, self._period)[..., : self.columns]
        if self.tails is not None:
            lines[..., [0, -1]] += values.mT @ values.new_tensor(self.tails)
        return lines

    def _by_fourier(self, lines: Tensor, out: Tensor) -> None:
        """Each phase of the samples between two columns is a convolution of its own."""
        spectra = torch.fft.rfft(lines, self._period)[:, :, None] * self._responses
        phases = torch.fft.irfft(spectra, self._period)[..., : len(self.samples) // self.oversampling]
        out.unflatten(1, (-1, self.oversampling)).copy_(phases.permute(0, 3, 2, 1))
        if self.tails is not None:
            out += lines.new_tensor(self.tails) @ lines[..., [0, -1]].mT

    @cached_property
    def _period(self) -> int:
        """Long enough that no column reaches a sample the other way round."""
        return scipy.fft.next_fast_len(self.columns + len(self.samples) // self.oversampling, real=True)

    @cached_property
    def _responses(self) -> Tensor:
        """(phase, frequency)."""
        distances = (np.arange(self._period) + self.columns) % self._period - self.columns
        first = self.samples.start + np.arange(self.oversampling)[:, None]
        responses = np.fft.rfft(self.taps[first + self.oversampling * distances])
        return torch.from_numpy(responses.astype(np.complex64)).to(self.device)

    @cached_property
    def _matrix(self) -> Tensor:
        """(sample, column)."""
        matrix = self.taps[np.array(self.samples)[:, None] - self.oversampling * np.arange(self.columns)]
        if self.tails is not None:
            matrix[:, 0] += self.tails[:, 0]
            matrix[:, -1] += self.tails[:, 1]
        return torch.from_numpy(matrix.astype(np.float32)).to(self.device)
