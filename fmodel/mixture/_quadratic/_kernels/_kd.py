"""Splitting nodes, and bounding the responsibilities in their boxes. Importing this loads numba."""

import math

import numpy as np

from fmodel._engine.kernels import inline, kernel
from fmodel.core import Floats, Ints
from fmodel.mixture._constants import NARROW
from fmodel.mixture._quadratic._arrays import Bells, Groups, Nodes
from fmodel.mixture._quadratic._kernels._e_step import (
    CHUNK,
    add_multiple,
    deviate,
    exp,
    heights,
    load,
)


@inline
def _partition(points: Floats, start: int, stop: int, axis: int, cut: float) -> int:
    """Bring the points below the cut to the front, without branches. Returns where they end."""
    below = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        goes = points[axis, i] < cut
        for a in range(len(points)):
            points[a, i], points[a, below] = points[a, below], points[a, i]
        below += np.uint64(goes)
    return int(np.int64(below))


@inline
def _enclose(points: Floats, start: int, stop: int, nodes: Nodes, node: int) -> None:
    nodes.starts[node], nodes.stops[node] = start, stop
    for a in range(len(points)):
        low, high = math.inf, -math.inf
        for x in points[a, start:stop]:
            low, high = min(low, x), max(high, x)
        nodes.lows[a, node], nodes.highs[a, node] = low, high


@kernel
def split(points: Floats, nodes: Nodes, scales: Floats) -> Nodes:
    """The children of the nodes, each cut across the middle of its longest side."""
    dim, m = len(points), 2 * len(nodes.starts)
    children = Nodes(
        np.empty(m, np.int64), np.empty(m, np.int64), np.empty((dim, m)), np.empty((dim, m))
    )
    for node in range(len(nodes.starts)):
        axis, longest = 0, -1.0
        for a in range(dim):
            side = nodes.highs[a, node] - nodes.lows[a, node]
            if side > 0 and side * scales[a] > longest:
                axis, longest = a, side * scales[a]
        low, high = nodes.lows[axis, node], nodes.highs[axis, node]
        cut = (low + high) / 2 if (low + high) / 2 > low else high
        middle = _partition(points, nodes.starts[node], nodes.stops[node], axis, cut)
        _enclose(points, nodes.starts[node], middle, children, 2 * node)
        _enclose(points, middle, nodes.stops[node], children, 2 * node + 1)
    return children


@kernel
def members(points: Floats, nodes: Nodes) -> Floats:
    """The points of the nodes."""
    found = np.empty((len(points), (nodes.stops - nodes.starts).sum()))
    at = 0
    for node in range(len(nodes.starts)):
        for i in range(nodes.starts[node], nodes.stops[node]):
            for a in range(len(points)):
                found[a, at] = points[a, i]
            at += 1
    return found


@kernel
def summarise(points: Floats, nodes: Nodes) -> Groups:
    dim, m = len(points), len(nodes.starts)
    means, counts, covariances = np.empty((dim, m)), np.empty(m), np.empty((dim, dim, m))
    for node in range(m):
        start, stop = np.uint64(nodes.starts[node]), np.uint64(nodes.stops[node])
        counts[node] = stop - start
        for a in range(dim):
            total = 0.0
            for i in range(start, stop):
                total += points[a, i] - nodes.lows[a, node]
            means[a, node] = nodes.lows[a, node] + total / counts[node]
            for b in range(a + 1):
                total = 0.0
                for i in range(start, stop):
                    total += (points[a, i] - means[a, node]) * (points[b, i] - means[b, node])
                covariances[a, b, node] = covariances[b, a, node] = total / counts[node]
    return Groups(means, counts, covariances)


@inline
def _leaders(levels: Floats, size: int) -> Ints:
    """The highest bell at each point."""
    leaders, top = np.zeros(size, np.int64), np.full(size, -math.inf)
    for j in range(len(levels)):
        for i in range(size):
            leaders[i] = j if levels[j, i] > top[i] else leaders[i]
            top[i] = max(top[i], levels[j, i])
    return leaders


@inline
def _slopes(x: Floats, size: int, bells: Bells) -> Floats:
    """``[a, j, i]`` is the slope of bell j along axis a at point i."""
    dim, k = len(x), len(bells.peaks)
    slopes, deviations = np.zeros((dim, k, size)), np.empty_like(x)
    for j in range(k):
        deviate(x, size, bells.centres, j, deviations)
        for a in range(dim):
            for b in range(dim):
                add_multiple(slopes[a], j, -bells.precisions[j, a, b], deviations, b, size)
    return slopes


@kernel
def odds_bounds(x: Floats, reach: Floats, size: int, bells: Bells) -> tuple[Floats, Floats]:
    """Bounds, over each box ``x ± reach``, on each bell's height less that of the box's leader.

    The difference of two bells is a quadratic. About the middle of the box it is a constant, a
    term for each axis and a term for each pair of axes, and each term is bounded on its own.
    """
    dim, k = len(x), len(bells.peaks)
    least, most, lead = np.empty((k, size)), np.empty((k, size)), np.empty(size)
    heights(x, size, bells, least)
    leaders, slopes = _leaders(least, size), _slopes(x, size, bells)
    for i in range(size):
        lead[i] = least[leaders[i], i]
    for j in range(k):
        for i in range(size):
            least[j, i] = most[j, i] = least[j, i] - lead[i]
    for a in range(dim):
        for i in range(size):
            lead[i] = slopes[a, leaders[i], i]
        for j in range(k):
            for i in range(size):
                term = abs(slopes[a, j, i] - lead[i]) * reach[a, i]
                least[j, i] -= term
                most[j, i] += term
        for b in range(a + 1):
            for i in range(size):
                lead[i] = bells.precisions[leaders[i], a, b]
            for j in range(k):
                precision = bells.precisions[j, a, b]
                for i in range(size):
                    term = (lead[i] - precision) * reach[a, i] * reach[b, i]
                    least[j, i] += min(term, 0.0) / 2 if a == b else -abs(term)
                    most[j, i] += max(term, 0.0) / 2 if a == b else abs(term)
    return least, most


@kernel
def variations(x: Floats, reach: Floats, size: int, bells: Bells) -> Floats:
    """``[j, i]`` bounds how much component j's responsibility varies over box i."""
    least, most = odds_bounds(x, reach, size, bells)
    all_least, all_most = np.zeros(size), np.zeros(size)
    for j in range(len(least)):
        for i in range(size):
            least[j, i] = exp(least[j, i])
            all_least[i] += least[j, i]
        for i in range(size):
            most[j, i] = exp(min(most[j, i], 30.0))  # past this, the bound is 1 to 13 digits
            all_most[i] += most[j, i]
    for j in range(len(least)):
        for i in range(size):
            highest = most[j, i] / (most[j, i] + (all_least[i] - least[j, i]))
            lowest = least[j, i] / (least[j, i] + (all_most[i] - most[j, i]))
            most[j, i] = abs(highest - lowest)
    return most


@kernel
def unevenness(nodes: Nodes, bells: Bells) -> Floats:
    """For each box the most that any responsibility can vary, or more if the box is wide."""
    dim, m = nodes.lows.shape
    x, reach, radii, worst = (
        np.empty((dim, CHUNK)),
        np.empty((dim, CHUNK)),
        np.empty(CHUNK),
        np.zeros(m),
    )
    for start in range(0, m, CHUNK):
        size, out = min(CHUNK, m - start), worst[start:]
        load(nodes.lows, start, size, x)
        load(nodes.highs, start, size, reach)
        for a in range(dim):
            for i in range(size):
                x[a, i], reach[a, i] = (x[a, i] + reach[a, i]) / 2, (reach[a, i] - x[a, i]) / 2
        varies = variations(x, reach, size, bells)
        for j in range(len(varies)):
            radii[:] = 0.0
            for a in range(dim):
                precision = bells.precisions[j, a, a] / NARROW**2
                for i in range(size):
                    radii[i] += precision * reach[a, i] * reach[a, i]
            for i in range(size):
                uneven = varies[j, i] * math.sqrt(max(radii[i], 1.0))
                out[i] = max(out[i], uneven if uneven == uneven else math.inf)
    return worst
