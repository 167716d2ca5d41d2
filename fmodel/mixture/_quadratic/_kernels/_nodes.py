"""Splitting the nodes of a kd-tree, and summarising their points.

Positions are unsigned, which spares numba's test for an index that counts from the end.
"""

import math

import numpy as np

from fmodel._engine.kernels import helper, kernel_with
from fmodel.core import Floats, Ints
from fmodel.mixture._quadratic._arrays import Groups, Nodes


@helper
def _partition(points: Floats, start: int, stop: int, axis: int, cut: float) -> int:
    """Bring the points below the cut to the front, without branches. Returns where they end."""
    below = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        goes = points[axis, i] < cut
        for a in range(len(points)):
            points[a, i], points[a, below] = points[a, below], points[a, i]
        below += np.uint64(goes)
    return np.int64(below)  # type: ignore[return-value]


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
