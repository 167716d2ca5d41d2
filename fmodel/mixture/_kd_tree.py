"""Moore's EM over a kd-tree whose nodes cache their count, mean and covariance. It loads numba.

Where the responsibilities hardly vary within a node's box, the node stands in for its points. The
tree is grown only as deep as that needs, and a node that was once split stays split. So the
iterations climb one lower bound on the log-likelihood, which no split can lower.
"""

import math
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from fmodel._engine.kernels import helper, kernel_with, span
from fmodel.core import Bools, Floats, Ints, Progress, S, Theta, X
from fmodel.mixture._em import Parameters, Run, Stopping, Update, run_em
from fmodel.mixture._points import (
    CHUNK,
    Bells,
    Groups,
    Points,
    add_multiple,
    chunks,
    exponentiate,
    fill,
    fused,
    heights,
    multiply,
    shift,
)

_LEAF = 8
"""A node of no more points than this is not split: its points are taken one by one."""
_NARROW = 0.1
"""A box whose radius is more than this many of a component's sds is held to a tolerance that is
stricter in proportion, since an error of responsibility moves the component by that radius."""
_SURE = 30.0  # past these log-odds, a responsibility is 1 to 13 digits


class Nodes(NamedTuple):
    """Nodes, along the last axis. Each holds the points from its start to its stop, in a box."""

    starts: Ints
    stops: Ints
    lows: Floats
    highs: Floats


Arrays = TypeVar("Arrays", Nodes, Groups)


def _where(table: Arrays, kept: Bools) -> Arrays:
    return type(table)(*map(partial(np.compress, kept, axis=-1), table))


def _stacked(tables: list[Arrays]) -> Arrays:
    return type(tables[0])(*(np.concatenate(own, axis=-1) for own in zip(*tables, strict=True)))


class Frontier(NamedTuple):
    """A cut through the tree: the nodes that are taken whole, and the points that are in none."""

    nodes: Nodes
    statistics: Groups
    loose: Floats


def unevenness(nodes: Nodes, bells: Bells) -> Floats:
    """For each box the most that any responsibility can vary in it, or more if it is wide."""
    (k, dim), worst = bells.centres.shape, np.zeros(len(nodes.starts))
    boxes = np.array([nodes.lows + nodes.highs, nodes.highs - nodes.lows]) / 2
    _bound(boxes, bells, worst, np.empty(CHUNK, np.int64), chunks(3, k), chunks(dim + 3))
    return worst


def refined(frontier: Frontier, points: Floats, bells: Bells, box_tol: float) -> Frontier:
    """Split nodes until all are even enough to take whole.

    It reorders the points within each node that it splits, so earlier frontiers stay true.
    """
    even = unevenness(frontier.nodes, bells) < box_tol
    if even.all():
        return frontier
    nodes, statistics = [_where(frontier.nodes, even)], [_where(frontier.statistics, even)]
    loose, rough = [frontier.loose], _where(frontier.nodes, ~even)
    scales = np.sqrt(np.median(np.diagonal(bells.precisions, axis1=1, axis2=2), axis=0))
    while len(rough.starts):
        leaves = (rough.stops - rough.starts <= _LEAF) | (rough.lows == rough.highs).all(axis=0)
        loose.append(_members(points, _where(rough, leaves)))
        children = _children(points, _where(rough, ~leaves), scales)
        even = unevenness(children, bells) < box_tol
        nodes.append(_where(children, even))
        statistics.append(_summaries(points, nodes[-1]))
        rough = _where(children, ~even)
    return Frontier(_stacked(nodes), _stacked(statistics), np.concatenate(loose, axis=1))


State: TypeAlias = tuple[Parameters[Theta], Frontier]


def run_over_tree(
    points: Points[X, Theta, S],
    box_tol: float,
    start: Parameters[Theta],
    stopping: Stopping,
    progress: Progress | None,
) -> Run[Parameters[Theta], S]:
    """A run of EM, whose state is the parameters and the tree. One exact step ends it."""
    coordinates = points.coordinates.copy()

    def step(state: State[Theta]) -> Update[State[Theta], S]:
        bells = points.bells(state[0])
        frontier = refined(state[1], coordinates, bells, box_tol)
        found = points.update(state[0], bells, frontier.statistics, Groups(frontier.loose))
        return Update(found.log_likelihood, found.n, (found.better, frontier), found.statistics)

    run = run_em(step, (start, root(coordinates)), stopping, progress)
    return Run(run.end[0], points.step(run.end[0]), run.history, run.converged)


def root(points: Floats) -> Frontier:
    ends = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    nodes = Nodes(np.array([0]), np.array([points.shape[1]]), *ends)
    return Frontier(nodes, _summaries(points, nodes), np.empty((len(points), 0)))


def _members(points: Floats, nodes: Nodes) -> Floats:
    sizes = nodes.stops - nodes.starts
    positions = np.arange(sizes.sum()) + np.repeat(nodes.stops - sizes.cumsum(), sizes)
    members: Floats = points.take(positions, axis=1)
    return members


def _summaries(points: Floats, nodes: Nodes) -> Groups:
    counts, (dim, size) = (nodes.stops - nodes.starts).astype(np.float64), nodes.lows.shape
    groups = Groups(np.empty((dim, size)), counts, np.empty((dim, dim, size)))
    _summarise(points, nodes, groups)
    return groups


def _children(points: Floats, nodes: Nodes, scales: Floats) -> Nodes:
    """Each node, cut across the middle of its longest side. Both halves have points."""
    sides, each = nodes.highs - nodes.lows, np.arange(len(nodes.starts))
    axes = np.where(sides > 0, sides * scales[:, None], -1.0).argmax(axis=0)
    low, high = nodes.lows[axes, each], nodes.highs[axes, each]
    cuts = np.where((low + high) / 2 > low, (low + high) / 2, high)
    children = _stacked([nodes, nodes])  # only for its shapes
    _split(points, nodes, axes, cuts, children)
    return children


@helper
def _partition(points: Floats, start: int, stop: int, axis: int, cut: float) -> int:
    """Bring the points below the cut to the front, without branches. Returns where they end."""
    below = np.uint64(start)  # unsigned, which spares the test for an index from the end
    for i in span(start, stop):
        goes = points[axis, i] < cut
        for a in range(len(points)):
            points[a, i], points[a, below] = points[a, below], points[a, i]
        below += np.uint64(goes)
    return int(np.int64(below))


@kernel_with(_nrt=False)
def _split(points: Floats, nodes: Nodes, axes: Ints, cuts: Floats, children: Nodes) -> None:
    """Cut each node along its axis, by reordering its points, and write its two children."""
    for node in range(len(axes)):
        start, stop = nodes.starts[node], nodes.stops[node]
        middle = _partition(points, start, stop, axes[node], cuts[node])
        children.starts[2 * node], children.stops[2 * node] = start, middle
        children.starts[2 * node + 1], children.stops[2 * node + 1] = middle, stop
        for child in range(2 * node, 2 * node + 2):
            for a in range(len(points)):
                low, high = math.inf, -math.inf
                for i in span(children.starts[child], children.stops[child]):
                    x = points[a, i]
                    low, high = x if x < low else low, x if x > high else high
                children.lows[a, child], children.highs[a, child] = low, high


@kernel_with(_nrt=False)
def _summarise(points: Floats, nodes: Nodes, out: Groups) -> None:
    """Write the mean and the covariance of each node's points, whose count is given."""
    means, counts, covariances = out
    for node in range(len(counts)):
        start, stop = nodes.starts[node], nodes.stops[node]
        for a in range(len(points)):
            total = 0.0
            for i in span(start, stop):
                total += points[a, i] - nodes.lows[a, node]
            means[a, node] = nodes.lows[a, node] + total / counts[node]
            for b in range(a + 1):
                total = 0.0
                for i in span(start, stop):
                    total += (points[a, i] - means[a, node]) * (points[b, i] - means[b, node])
                covariances[a, b, node] = covariances[b, a, node] = total / counts[node]


# How much the responsibilities can vary within a box, given its middle and its reach.
#
# The log-odds of a component against the box's leader, the highest bell at its middle, is a
# quadratic: a constant, a term for each axis and a term for each pair of axes. Each term is bounded
# on its own. That bounds the odds, and so the responsibilities.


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
def _bound(
    boxes: Floats, bells: Bells, worst: Floats, leaders: Ints, bounds: Floats, work: Floats
) -> None:
    """Raise ``worst`` to the most that a responsibility can vary in each box; more if it is wide.

    ``boxes`` has their middles and their reach. ``bounds`` has three chunks for each bell.
    """
    middles, reach, dim, k = boxes[0], boxes[1], boxes.shape[1], len(bells.peaks)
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
