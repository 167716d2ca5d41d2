"""The E-step for bells over one chunk of points at a time, which stays in cache."""

import math

import numpy as np

from fmodel._engine.kernels import helper_with, kernel_with
from fmodel.core import Floats
from fmodel.mixture._quadratic._arrays import CHUNK, Bells, Groups, Totals

_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH
_LEAST_EXPONENT = -300.0  # smaller shares count as 0, which keeps slow subnormals out of the sums

fused = helper_with(_nrt=False, fastmath={"contract"})
"""A helper in which a product and a sum may be rounded as one."""


@fused
def exponentiate(x: Floats, size: int) -> None:
    """``x = exp(x)``, for x up to 700. A call to ``math.exp`` would not vectorise."""
    for i in range(size):
        clipped = x[i] if x[i] > _LEAST_EXPONENT else _LEAST_EXPONENT
        twos = np.floor(clipped * (1 / math.log(2)) + 0.5)
        rest = clipped - twos * _LN2_HIGH - twos * _LN2_LOW
        series = 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        exponent = np.float64(twos + (2.0**52 + 1023)).view(np.int64)
        power = np.int64(exponent << 52).view(np.float64)
        x[i] = series * power if x[i] > _LEAST_EXPONENT else 0.0


@helper_with(_nrt=False, fastmath={"contract", "reassoc"})
def dot(x: Floats, y: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[i] * y[i]
    return total


@fused
def fill(out: Floats, value: float, size: int) -> None:
    for i in range(size):
        out[i] = value


@fused
def shift(out: Floats, x: Floats, by: float, size: int) -> None:
    for i in range(size):
        out[i] = x[i] + by


@fused
def add_multiple(out: Floats, factor: float, x: Floats, size: int) -> None:
    for i in range(size):
        out[i] += factor * x[i]


@fused
def multiply(out: Floats, x: Floats, y: Floats, size: int) -> None:
    for i in range(size):
        out[i] = x[i] * y[i]


_LARGEST = 1e290  # it can still be multiplied and summed, so that nothing overflows


@fused
def heights(points: Floats, start: int, size: int, bells: Bells, out: Floats, work: Floats) -> None:
    """``out[j, i]`` = the height of bell j at point ``start + i``."""
    dim, z = len(points), work[len(points)]
    for j in range(len(out)):
        for a in range(dim):
            shift(work[a], points[a, start:], -bells.centres[j, a], size)
        fill(out[j], bells.peaks[j], size)
        for a in range(bells.axes.shape[1]):
            fill(z, 0.0, size)
            for b in range(a, dim):
                if bells.axes[j, a, b] != 0:
                    add_multiple(z, bells.axes[j, a, b], work[b], size)
            for i in range(size):
                fall = 0.5 * z[i] * z[i]
                out[j, i] -= fall if fall < _LARGEST else _LARGEST


@fused
def _normalise(shares: Floats, counts: Floats, size: int, top: Floats, totals: Floats) -> float:
    """Turn heights into shares of the counts, and return the log-likelihood."""
    fill(top, -math.inf, size)
    fill(totals, 0.0, size)
    for j in range(len(shares)):
        for i in range(size):
            top[i] = shares[j, i] if shares[j, i] > top[i] else top[i]
    for j in range(len(shares)):
        add_multiple(shares[j], -1.0, top, size)
        exponentiate(shares[j], size)
        add_multiple(totals, 1.0, shares[j], size)
    log_likelihood, product = dot(counts, top, size), 1.0
    for i in range(size):  # one logarithm serves many single points, whose totals are 1 or more
        if counts[i] == 1 and product < _LARGEST:
            product *= totals[i]
        else:
            log_likelihood += counts[i] * math.log(totals[i])
    for i in range(size):
        top[i] = counts[i] / totals[i]
    for j in range(len(shares)):
        for i in range(size):
            shares[j, i] *= top[i]
    return log_likelihood + math.log(product)


@fused
def _gather(
    points: Floats, start: int, size: int, shares: Floats, totals: Totals, j: int, work: Floats
) -> None:
    """Merge the chunk's weighted moments, taken about its own mean, into component j's (Chan)."""
    dim, had = len(points), totals.sizes[j]
    weighted, apart, ones = work[dim], work[dim + 1], work[dim + 2]
    gained = dot(shares, ones, size)
    if gained == 0:
        return
    part = gained / (had + gained)
    for a in range(dim):
        mean = dot(shares, points[a, start:], size) / gained
        shift(work[a], points[a, start:], -mean, size)
        apart[a] = mean - totals.means[j, a]
        totals.means[j, a] += part * apart[a]
        multiply(weighted, shares, work[a], size)
        for b in range(a + 1):
            between = had * part * apart[a] * apart[b]
            totals.products[j, a, b] += dot(weighted, work[b], size) + between
            totals.products[j, b, a] = totals.products[j, a, b]
    totals.sizes[j] = had + gained


@kernel_with(_nrt=False)
def absorb(
    groups: Groups,
    first: int,
    stop: int,
    bells: Bells,
    totals: Totals,
    shares: Floats,
    work: Floats,
) -> float:
    """Add these groups to the totals, and return their log-likelihood.

    A group is shared out by each bell's mean height over its points. For groups of several points
    the result is therefore a lower bound. ``work`` has a chunk for each dimension, and three more.
    """
    dim, spread = len(groups.means), len(groups.covariances)  # `spread` is 0 for single points
    ones, log_likelihood = work[dim + 2], 0.0
    fill(ones, 1.0, CHUNK)
    for start in range(first, stop, CHUNK):
        size = CHUNK if start + CHUNK < stop else stop - start
        heights(groups.means, start, size, bells, shares, work)
        for j in range(len(shares)):
            for a in range(spread):
                for b in range(spread):
                    factor = -bells.precisions[j, a, b] / 2
                    add_multiple(shares[j], factor, groups.covariances[a, b, start:], size)
        counts = groups.counts[start:] if len(groups.counts) else ones
        log_likelihood += _normalise(shares, counts, size, work[dim], work[dim + 1])
        for j in range(len(shares)):
            for a in range(spread):
                for b in range(spread):
                    totals.products[j, a, b] += dot(
                        shares[j], groups.covariances[a, b, start:], size
                    )
            _gather(groups.means, start, size, shares[j], totals, j, work)
    return log_likelihood
