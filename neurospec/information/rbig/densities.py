"""The two densities of sources under which `unwarp` fits a mixture."""

import numpy as np
from numpy.typing import NDArray

from neurospec.information.rbig.gaussianise import energy


class SharedScale:
    """A spherical Student's t, with the tail and the width that fit best."""

    def __init__(self, sources: NDArray) -> None:
        from scipy.special import gammaln

        d, n = sources.shape
        squares = energy(sources)[:: n // 2000 + 1].astype(float)
        freedom = np.geomspace(0.7, 300, 24)[:, None]
        width = freedom * np.median(squares) / d
        for _ in range(8):
            width = width * (freedom + d) / d * (squares / (width + squares)).mean(axis=1, keepdims=True)
        power = (freedom + d) / 2
        tail = power * np.log1p(squares / width).mean(axis=1, keepdims=True)
        best = (gammaln(power) - gammaln(freedom / 2) - d / 2 * np.log(width) - tail).argmax()
        self.power, self.width = power.item(best), width.item(best)

    def cost(self, sources: NDArray) -> tuple[float, NDArray]:
        squares = energy(sources).astype(float)
        pull = (2 * self.power / (self.width + squares)).astype(np.float32)
        return self.power * np.log1p(squares / self.width).mean(), sources * pull


class Independent:
    """Each source has its own density: a smoothed histogram of asinh(source), which makes room for long tails."""

    BINS, EDGE = 1024, 6.0
    WIDTHS = np.geomspace(0.012, 0.3, 8)

    def __init__(self, sources: NDArray) -> None:
        d, n = sources.shape
        low, middle, high = np.quantile(sources[:, :: n // 1000 + 1], [0.2, 0.5, 0.8], axis=1).astype(np.float32)
        self.centre, self.gain = middle[:, None], 1.5 / np.maximum(high - low, 1e-6)[:, None]
        self.rows = self.BINS * np.arange(d)[:, None]
        position = self._position((sources - self.centre) * self.gain)
        counts = np.bincount(((position + 0.5).astype(np.intp) + self.rows).ravel(), minlength=d * self.BINS)
        counts = counts.reshape(d, self.BINS)

        grid, step = np.linspace(-self.EDGE, self.EDGE, self.BINS, endpoint=False, retstep=True)
        spectrum = np.fft.rfft(counts)
        best, table = np.full(d, -np.inf), np.empty((d, self.BINS))
        for width in self.WIDTHS:
            # Exponential tails keep a pull on the samples that fall outside a sharp edge.
            kernel = np.fft.ifftshift(1 / np.cosh(np.minimum(1.57 * np.abs(grid) / width, 50)))
            kernel /= kernel.sum()
            smooth = np.fft.irfft(spectrum * np.fft.rfft(kernel)).clip(0) + 1e-6 * step
            # Twice the usual penalty, because the slope of a density is noisier than its value.
            fit = (counts * (np.log(smooth) - 2 * kernel[0] / smooth)).sum(axis=1)
            table[fit > best] = (np.log(np.cosh(grid)) - np.log(smooth))[fit > best]
            best = np.maximum(best, fit)
        self.table = table.astype(np.float32)
        self.rise = np.diff(self.table, axis=1, append=self.table[:, -1:])

    def _position(self, scaled: NDArray) -> NDArray:
        position = np.arcsinh(scaled)
        position += self.EDGE
        position *= self.BINS / (2 * self.EDGE)
        return position.clip(0, self.BINS - 1, out=position)

    def cost(self, sources: NDArray) -> tuple[float, NDArray]:
        value, score = 0.0, np.empty_like(sources)
        rows = max(1, 2**16 // sources.shape[1])  # A few at a time, to stay in the cache.
        for start in range(0, len(sources), rows):
            part = slice(start, start + rows)
            scaled = (sources[part] - self.centre[part]) * self.gain[part]
            position = self._position(scaled)
            whole = np.floor(position)
            index = whole.astype(np.intp) + self.rows[part]
            rise = self.rise.take(index, mode="wrap")
            value += (self.table.take(index, mode="wrap") + rise * (position - whole)).mean(axis=1).sum(dtype=float)
            score[part] = rise * (self.gain[part] * (self.BINS / (2 * self.EDGE))) / np.sqrt(1 + scaled * scaled)
        return value, score
