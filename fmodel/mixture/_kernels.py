"""The compiled E-step, over one chunk of points at a time, and the kd-tree. It loads numba."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from fmodel._engine.kernels import helper, helper_with, kernel_with
from fmodel.core import Floats, Ints

CHUNK = 512
"""The points or boxes that a kernel takes at a time, so that all its work is done in cache."""

_NARROW = 0.1
"""A box whose radius is more than this many of a component's sds is held to a tolerance that is
stricter in proportion, since an error of responsibility moves the component by that radius."""
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10  # ln 2 - _LN2_HIGH
_LEAST_EXPONENT = -300.0  # smaller shares count as 0, which keeps slow subnormals out of the sums
_LARGEST = 1e290  # it can still be multiplied and summed, so that nothing overflows

fused = helper_with(_nrt=False, fastmath={"contract"})
"""A helper in which a product and a sum may be rounded as one."""

Part: TypeAlias = tuple[int, int]
Room: TypeAlias = tuple[Floats, Floats]
"""To work in: chunks for each bell, and then a chunk for each dimension and three more."""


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


class Nodes(NamedTuple):
    """Nodes, along the last axis. Each holds the points from its start to its stop, in a box."""

    starts: Ints
    stops: Ints
    lows: Floats
    highs: Floats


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
def absorb(groups: Groups, part: Part, bells: Bells, totals: Totals, room: Room) -> float:
    """Add these groups to the totals, and return their log-likelihood.

    A group is shared out by each bell's mean height over its points. For groups of several points
    the result is therefore a lower bound.
    """
    dim, spread = len(groups.means), len(groups.covariances)  # `spread` is 0 for single points
    (first, stop), (shares, work) = part, room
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


# How much the responsibilities can vary within a box, given its middle and its reach.
#
# The log-odds of a component against the box's leader, the highest bell at its middle, is a
# quadratic: a constant, a term for each axis and a term for each pair of axes. Each term is bounded
# on its own. That bounds the odds, and so the responsibilities.

_SURE = 30.0  # past these log-odds, a responsibility is 1 to 13 digits


@fused
def _less_leader(values: Floats, leaders: Ints, size: int, lead: Floats) -> None:
    """From each bell's value in each box, subtract the leader's."""
    for i in range(size):
        lead[i] = values[leaders[i], i]
    for j in range(len(values)):
        add_multiple(values[j], -1.0, lead, size)


@fused
def _widen(bounds: Floats, terms: Floats, reach: Floats, size: int, signed: bool) -> None:
    """Allow for ``terms * t``, for any t from 0, or if ``signed`` from ``-reach``, to ``reach``."""
    least, most, mirror = bounds[0], bounds[1], -1.0 if signed else 0.0
    for j in range(len(terms)):
        for i in range(size):
            end = terms[j, i] * reach[i]
            other = mirror * end
            least[j, i] += other if other < end else end
            most[j, i] += end if other < end else other


@fused
def _ranges(least: Floats, most: Floats, size: int, all_least: Floats, all_most: Floats) -> None:
    """From bounds on the log-odds to the range of each responsibility, which replaces ``most``."""
    fill(all_least, 0.0, size)
    fill(all_most, 0.0, size)
    for j in range(len(least)):
        for i in range(size):
            most[j, i] = most[j, i] if most[j, i] < _SURE else _SURE
        exponentiate(least[j], size)
        exponentiate(most[j], size)
        add_multiple(all_least, 1.0, least[j], size)
        add_multiple(all_most, 1.0, most[j], size)
    for j in range(len(least)):
        for i in range(size):
            highest = most[j, i] / (most[j, i] + (all_least[i] - least[j, i]))
            lowest = least[j, i] / (least[j, i] + (all_most[i] - most[j, i]))
            most[j, i] = abs(highest - lowest)


@kernel_with(_nrt=False, fastmath={"contract"})
def bound_variations(boxes: Floats, bells: Bells, worst: Floats, leaders: Ints, room: Room) -> None:
    """Raise ``worst`` to the most that a responsibility can vary in each box; more if it is wide.

    ``boxes`` has their middles and their reach. It needs three chunks for each bell.
    """
    middles, reach, (bounds, work) = boxes[0], boxes[1], room
    dim, k = len(middles), len(bells.peaks)
    least, most, terms, one, other = bounds[0], bounds[1], bounds[2], work[dim], work[dim + 1]
    for start in range(0, len(worst), CHUNK):
        size = CHUNK if start + CHUNK < len(worst) else len(worst) - start
        heights(middles, start, size, bells, least, work)
        for i in range(size):
            leader = 0
            for j in range(k):
                leader = j if least[j, i] > least[leader, i] else leader
            leaders[i] = leader
        _less_leader(least, leaders, size, one)
        for j in range(k):
            shift(most[j], least[j], 0.0, size)
        for a in range(dim):
            for j in range(k):  # the slopes along this axis
                fill(terms[j], 0.0, size)
                for b in range(dim):
                    shift(one, middles[b, start:], -bells.centres[j, b], size)
                    add_multiple(terms[j], -bells.precisions[j, a, b], one, size)
            _less_leader(terms, leaders, size, one)
            _widen(bounds, terms, reach[a, start:], size, True)
            for b in range(a + 1):  # the curvatures
                for j in range(k):
                    fill(terms[j], -bells.precisions[j, a, b] / (2 if a == b else 1), size)
                _less_leader(terms, leaders, size, one)
                multiply(other, reach[a, start:], reach[b, start:], size)
                _widen(bounds, terms, other, size, a != b)
        _ranges(least, most, size, one, other)
        out = worst[start:]
        for j in range(k):
            fill(one, 0.0, size)  # the squared radius, in this component's sds
            for a in range(dim):
                multiply(other, reach[a, start:], reach[a, start:], size)
                add_multiple(one, bells.precisions[j, a, a] / _NARROW**2, other, size)
            for i in range(size):
                uneven = most[j, i] * math.sqrt(one[i] if one[i] > 1 else 1.0)
                out[i] = out[i] if uneven <= out[i] else uneven if uneven == uneven else math.inf


# Splitting the nodes of a kd-tree, and summarising their points.
#
# Positions are unsigned, which spares numba's test for an index that counts from the end.


@helper
def _partition(points: Floats, start: int, stop: int, axis: int, cut: float) -> int:
    """Bring the points below the cut to the front, without branches. Returns where they end."""
    below = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        goes = points[axis, i] < cut
        for a in range(len(points)):
            points[a, i], points[a, below] = points[a, below], points[a, i]
        below += np.uint64(goes)
    return int(np.int64(below))


@kernel_with(_nrt=False)
def split(points: Floats, nodes: Nodes, axes: Ints, cuts: Floats, children: Nodes) -> None:
    """Cut each node along its axis, by reordering its points, and write its two children."""
    for node in range(len(axes)):
        start, stop = nodes.starts[node], nodes.stops[node]
        middle = _partition(points, start, stop, axes[node], cuts[node])
        children.starts[2 * node], children.stops[2 * node] = start, middle
        children.starts[2 * node + 1], children.stops[2 * node + 1] = middle, stop
        for child in range(2 * node, 2 * node + 2):
            for a in range(len(points)):
                low, high = math.inf, -math.inf
                for i in range(np.uint64(children.starts[child]), np.uint64(children.stops[child])):
                    x = points[a, i]
                    low, high = x if x < low else low, x if x > high else high
                children.lows[a, child], children.highs[a, child] = low, high


@kernel_with(_nrt=False)
def summarise(points: Floats, nodes: Nodes, out: Groups) -> None:
    """Write the mean and the covariance of each node's points, whose count is given."""
    means, counts, covariances = out
    for node in range(len(counts)):
        start, stop = np.uint64(nodes.starts[node]), np.uint64(nodes.stops[node])
        for a in range(len(points)):
            total = 0.0
            for i in range(start, stop):
                total += points[a, i] - nodes.lows[a, node]
            means[a, node] = nodes.lows[a, node] + total / counts[node]
            for b in range(a + 1):
                total = 0.0
                for i in range(start, stop):
                    total += (points[a, i] - means[a, node]) * (points[b, i] - means[b, node])
                covariances[a, b, node] = covariances[b, a, node] = total / counts[node]
