"""EM for a ``Quadratic`` family, whose items are points and whose components are bells.

One compiled pass makes both halves of an iteration, a chunk of points at a time. It loads numba.
"""

import math
from collections.abc import Sized
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from fmodel._engine import quadratic
from fmodel._engine.kernels import exp, helper_with, kernel_with
from fmodel.core import Floats, S, Theta, X
from fmodel.core._batches import each, is_row, real_rows, reals
from fmodel.mixture._em import NEGLIGIBLE, Em, Parameters, Update
from fmodel.mixture._readers import statistic_of_moments

CHUNK = 512
"""The points or boxes that a kernel takes at a time, so that all its work is done in cache."""

_LEAST_EXPONENT = -300.0  # smaller shares count as 0, which keeps slow subnormals out of the sums
_LARGEST = 1e290  # it can still be multiplied and summed, so that nothing overflows

fused = helper_with(_nrt=False, fastmath={"contract"})
"""A helper in which a product and a sum may be rounded as one."""
_MOST_DIMENSIONS = 32
"""Past this, matrix products beat the kernels' loops."""
_SAFE = 1e120  # squares of lengths up to this, and down to its inverse, can be weighted and summed
_SLICE = 1 << 25  # the multiplications in one call of a kernel, between which Ctrl-C is heard
_LINE = 8  # the floats in a cache line


class Bells(NamedTuple):
    """A mixture as kernels take it, with a row for each component. Peaks include the weights."""

    peaks: Floats
    centres: Floats
    axes: Floats
    """Upper triangular."""
    precisions: Floats


class Groups(NamedTuple):
    """Groups of points, along the last axis. Single points have no ``covariances``."""

    means: Floats
    counts: Floats = np.empty(0)
    """Empty if each is 1."""
    covariances: Floats = np.empty((0, 0, 0))


class Totals(NamedTuple):
    """Each component's weight of items, their mean, and their centred products."""

    sizes: Floats
    means: Floats
    products: Floats


@fused
def exponentiate(x: Floats, size: int) -> None:
    """``x = exp(x)``, for x up to 700. A call to ``math.exp`` would not vectorise."""
    for i in range(size):
        power = exp(x[i] if x[i] > _LEAST_EXPONENT else _LEAST_EXPONENT)
        x[i] = power if x[i] > _LEAST_EXPONENT else 0.0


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
    groups: Groups, first: int, stop: int, bells: Bells, totals: Totals, room: Floats
) -> float:
    """Add these groups to the totals, and return their log-likelihood.

    A group is shared out by each bell's mean height over its points. For groups of several points
    the result is therefore a lower bound.
    ``room`` has a chunk for each dimension and bell, and 3 more.
    """
    dim, spread = len(groups.means), len(groups.covariances)  # `spread` is 0 for single points
    work, shares = room[: dim + 3], room[dim + 3 :]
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
                    within = groups.covariances[a, b, start:]
                    totals.products[j, a, b] += dot(shares[j], within, size)
            _gather(groups.means, start, size, shares[j], totals, j, work)
    return log_likelihood


@dataclass(frozen=True, eq=False)
class Points(Generic[X, Theta, S]):
    """The items less an origin, with one row for each dimension."""

    em: Em[X, Theta, S]
    are_rows: bool
    origin: Floats
    coordinates: Floats
    counts: Floats

    def bells(self, at: Parameters[Theta]) -> Bells:
        peaks, centres, axes = zip(*map(quadratic(self.em.model).bell, at.components), strict=True)
        triangles = np.ascontiguousarray(np.linalg.qr(np.array(axes, dtype=np.float64), mode="r"))
        precisions = np.einsum("jca,jcb->jab", triangles, triangles)
        return Bells(peaks + at.log_weights, np.array(centres) - self.origin, triangles, precisions)

    def step(self, at: Parameters[Theta]) -> Update[Parameters[Theta], S]:
        return self.update(at, self.bells(at), Groups(self.coordinates, self.counts))

    def update(
        self, at: Parameters[Theta], bells: Bells, *parts: Groups
    ) -> Update[Parameters[Theta], S]:
        """One iteration, in which all the points of a group are shared out alike."""
        k, dim = bells.centres.shape
        totals = Totals(np.zeros(k), np.zeros((k, dim)), np.zeros((k, dim, dim)))
        stride = max(_SLICE // (k * dim * dim), 1024)
        room = chunks(k + dim + 3)
        log_likelihood = sum(
            absorb(part, start, min(start + stride, part.means.shape[1]), bells, totals, room)
            for part in parts
            for start in range(0, part.means.shape[1], stride)
        )
        sizes, means = totals.sizes.tolist(), self.origin + totals.means
        covariances = totals.products / np.maximum(totals.sizes, 1e-300)[:, None, None]

        model, estimator = self.em.model, self.em.estimator

        def statistic(j: int) -> S:
            return statistic_of_moments(model, sizes[j], means[j], covariances[j], self.are_rows)

        def estimate(j: int) -> Theta:
            if estimator is not None:
                return estimator(statistic(j))
            return quadratic(model).mle_of_moments(means[j], covariances[j])

        olds = enumerate(at.components)
        thetas = [estimate(j) if sizes[j] > NEGLIGIBLE else old for j, old in olds]
        better = Parameters(totals.sizes / sum(sizes), thetas)
        return Update(log_likelihood, sum(sizes), better, lambda: list(map(statistic, range(k))))


def points_of(em: Em[X, Theta, S]) -> Points[X, Theta, S] | None:
    """The items as points; or None, unless the kernels suit them."""
    first = next(each(items := em.items))
    are_rows = is_row(first)
    if (dim := len(first) if are_rows and isinstance(first, Sized) else 1) > _MOST_DIMENSIONS:
        return None
    points = np.array(real_rows(items, dim).T if are_rows else reals(items)[None], order="C")
    least, most = points.min(axis=1), points.max(axis=1)
    reach = np.maximum(-least, most)
    if ((reach > _SAFE) | ((reach > 0) & (reach < 1 / _SAFE))).any():
        return None
    origin = np.clip(0.0, least, most)  # subtracting it enlarges no value
    points -= origin[:, None]
    counts = np.empty(0) if em.is_unweighted else em.weights
    return Points(em, are_rows, origin, points, counts)


def chunks(*shape: int) -> Floats:
    """Room for a kernel to work in. Kernels allocate nothing, which halves their compile time.

    Each chunk starts a cache line, and has one to spare, so that chunks do not evict each other.
    """
    size = math.prod(shape) * (CHUNK + _LINE)
    room = np.empty(size + _LINE)
    first = -room.ctypes.data // 8 % _LINE
    return room[first : first + size].reshape(*shape, -1)
