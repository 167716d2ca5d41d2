"""The E-step for bells, in one pass over the data. Importing this loads numba.

Points are taken a chunk at a time, so that all the work on them is done in cache. Every inner loop
runs along the chunk, and so vectorises.
"""

import math

import numpy as np

from fmodel._engine.kernels import helper_with, inline, kernel
from fmodel.core import Floats
from fmodel.mixture._quadratic._arrays import Bells, Groups, Totals

CHUNK = 512

_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH
_LEAST_EXPONENT = -300.0  # smaller shares count as 0, which keeps slow subnormals out of the sums


# In these helpers a product and a sum may be rounded as one; in the second, sums go in any order.
fused = helper_with(_nrt=False, forceinline=True, fastmath={"contract"})
summing = helper_with(_nrt=False, forceinline=True, fastmath={"contract", "reassoc"})


@fused
def exp(x: float) -> float:
    """``math.exp`` for x up to 700, as arithmetic that vectorises."""
    clipped = max(x, _LEAST_EXPONENT)
    twos = np.floor(clipped * (1 / math.log(2)) + 0.5)
    rest = clipped - twos * _LN2_HIGH - twos * _LN2_LOW
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    power = np.int64(np.float64(twos + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)
    return series * power if x > _LEAST_EXPONENT else 0.0


@summing
def _total(rows: Floats, a: int, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += rows[a, i]
    return total


@summing
def dot(left: Floats, a: int, right: Floats, b: int, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[a, i] * right[b, i]
    return total


@fused
def add_multiple(out: Floats, a: int, factor: float, rows: Floats, b: int, size: int) -> None:
    for i in range(size):
        out[a, i] += factor * rows[b, i]


@inline
def load(rows: Floats, start: int, size: int, out: Floats) -> None:
    for a in range(len(rows)):
        row = rows[a, start : start + size]
        for i in range(size):
            out[a, i] = row[i]


@inline
def deviate(x: Floats, size: int, centres: Floats, j: int, out: Floats) -> None:
    for a in range(len(x)):
        centre = centres[j, a]
        for i in range(size):
            out[a, i] = x[a, i] - centre


@kernel
def heights(x: Floats, size: int, bells: Bells, out: Floats) -> None:
    """``out[j, i]`` = the height of bell j at point i."""
    deviations, z = np.empty_like(x), np.empty((1, size))
    for j in range(len(out)):
        deviate(x, size, bells.centres, j, deviations)
        out[j, :size] = bells.peaks[j]
        for a in range(bells.axes.shape[1]):
            z[0, :] = 0.0
            for b in range(a, len(x)):
                if bells.axes[j, a, b] != 0:
                    add_multiple(z, 0, bells.axes[j, a, b], deviations, b, size)
            for i in range(size):
                out[j, i] -= min(0.5 * z[0, i] * z[0, i], 1e290)


@inline
def _share_out(shares: Floats, counts: Floats, size: int) -> float:
    """Turn heights into shares of the counts, and return the log-likelihood."""
    top, totals = np.full(size, -math.inf), np.zeros(size)
    for j in range(len(shares)):
        for i in range(size):
            top[i] = max(top[i], shares[j, i])
    for j in range(len(shares)):
        for i in range(size):
            shares[j, i] = exp(shares[j, i] - top[i])
            totals[i] += shares[j, i]
    log_likelihood = 0.0
    for i in range(size):
        log_likelihood += counts[i] * (top[i] + math.log(totals[i]))
    for i in range(size):
        totals[i] = counts[i] / totals[i]
    for j in range(len(shares)):
        for i in range(size):
            shares[j, i] *= totals[i]
    return log_likelihood


@kernel
def gather(x: Floats, size: int, shares: Floats, totals: Totals) -> None:
    """Merge the chunk's weighted moments, taken about its own mean, into the totals (Chan)."""
    dim = len(x)
    mean, deviations, weighted = np.empty((1, dim)), np.empty_like(x), np.empty((1, size))
    for j in range(len(shares)):
        gained, had = _total(shares, j, size), totals.sizes[j]
        if gained == 0:
            continue
        for a in range(dim):
            mean[0, a] = dot(shares, j, x, a, size) / gained
        deviate(x, size, mean, 0, deviations)
        part = gained / (had + gained)
        for a in range(dim):
            for i in range(size):
                weighted[0, i] = shares[j, i] * deviations[a, i]
            for b in range(a, dim):
                gap = (mean[0, a] - totals.means[j, a]) * (mean[0, b] - totals.means[j, b])
                totals.products[j, a, b] += dot(weighted, 0, deviations, b, size) + had * part * gap
                totals.products[j, b, a] = totals.products[j, a, b]
        for a in range(dim):
            totals.means[j, a] += part * (mean[0, a] - totals.means[j, a])
        totals.sizes[j] = had + gained


@kernel
def absorb(groups: Groups, first: int, stop: int, bells: Bells, totals: Totals) -> float:
    """Add these groups to the totals, and return their log-likelihood.

    A group is shared out by each bell's mean height over its points. For groups of several points
    the result is therefore a lower bound.
    """
    dim, spread = len(groups.means), len(groups.covariances)  # `spread` is 0 for single points
    x, shares = np.empty((dim, CHUNK)), np.empty((len(bells.peaks), CHUNK))
    counts, covariances = np.ones((1, CHUNK)), np.empty((spread, spread, CHUNK))
    log_likelihood = 0.0
    for start in range(first, stop, CHUNK):
        size = min(CHUNK, stop - start)
        load(groups.means, start, size, x)
        heights(x, size, bells, shares)
        if len(groups.counts):
            load(groups.counts.reshape(1, -1), start, size, counts)
        for a in range(spread):
            load(groups.covariances[a], start, size, covariances[a])
            for j in range(len(shares)):
                for b in range(spread):
                    add_multiple(shares, j, -bells.precisions[j, a, b] / 2, covariances[a], b, size)
        log_likelihood += _share_out(shares, counts[0], size)
        for a in range(spread):
            for j in range(len(shares)):
                for b in range(spread):
                    totals.products[j, a, b] += dot(shares, j, covariances[a], b, size)
        gather(x, size, shares, totals)
    return log_likelihood
