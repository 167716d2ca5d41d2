"""EM for a ``Quadratic`` family, whose items are points and whose components are bells.

It runs in kernels, so importing it loads numba.
"""

import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cache, partial
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from fmodel._engine import quadratic
from fmodel.core import Bools, Estimator, Family, Floats, Progress, S, Theta, X
from fmodel.core._batches import Items, each, is_row, real_rows, reals
from fmodel.mixture._em import Parameters, Run, Stopping, Update, run_em
from fmodel.mixture._kernels import (
    CHUNK,
    Bells,
    Groups,
    Nodes,
    Totals,
    absorb,
    bound_variations,
    split,
    summarise,
)
from fmodel.mixture._observations import NEGLIGIBLE
from fmodel.mixture._partial_rows import statistic_of_moments

_MOST_DIMENSIONS = 32
"""Past this, matrix products beat the kernels' loops."""
_SAFE = 1e120  # squares of lengths up to this, and down to its inverse, can be weighted and summed
_SLICE = 1 << 25  # the multiplications in one call of a kernel, between which Ctrl-C is heard
_LINE = 8  # the floats in a cache line


def chunks(*shape: int) -> Floats:
    """Room for a kernel to work in. Kernels allocate nothing, which halves their compile time.

    Each chunk starts a cache line, and has one to spare, so that chunks do not evict each other.
    """
    size = math.prod(shape) * (CHUNK + _LINE)
    room = np.empty(size + _LINE)
    first = -room.ctypes.data // 8 % _LINE
    return room[first : first + size].reshape(*shape, -1)


@dataclass(frozen=True, eq=False)
class Points(Generic[X, Theta, S]):
    """The items less an origin, with one row for each dimension."""

    family: Family[X, Theta, S]
    are_rows: bool
    origin: Floats
    coordinates: Floats
    counts: Floats
    estimator: Estimator[Theta, S] | None

    def bells(self, at: Parameters[Theta]) -> Bells:
        peaks, centres, axes = zip(*map(quadratic(self.family).bell, at.components), strict=True)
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
        room = chunks(k), chunks(dim + 3)
        log_likelihood = sum(
            absorb(part, (start, min(start + stride, part.means.shape[1])), bells, totals, room)
            for part in parts
            for start in range(0, part.means.shape[1], stride)
        )
        sizes, means = totals.sizes.tolist(), self.origin + totals.means
        covariances = totals.products / np.maximum(totals.sizes, 1e-300)[:, None, None]

        @cache
        def statistics() -> Sequence[S]:
            moments = zip(sizes, means, covariances, strict=True)
            return [statistic_of_moments(self.family, *m, as_rows=self.are_rows) for m in moments]

        def estimate(j: int) -> Theta:
            if self.estimator is not None:
                return self.estimator(statistics()[j])
            return quadratic(self.family).mle_of_moments(means[j], covariances[j])

        thetas = [estimate(j) if sizes[j] > NEGLIGIBLE else at.components[j] for j in range(k)]
        better = Parameters(totals.sizes / sum(sizes), thetas)
        return Update(log_likelihood, sum(sizes), better, statistics)


def points_of(
    family: Family[X, Theta, S],
    items: Items[X],
    weights: Floats | None = None,
    estimator: Estimator[Theta, S] | None = None,
) -> Points[X, Theta, S] | None:
    """The items as points; or None, unless the kernels suit them."""
    first = next(each(items))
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
    counts = np.empty(0) if weights is None or (weights == 1).all() else weights
    return Points(family, are_rows, origin, points, counts, estimator)


# Moore's EM over a kd-tree whose nodes cache their count, mean and covariance.
#
# Where the responsibilities hardly vary within a node's box, the node stands in for its points. The
# tree is grown only as deep as that needs, and a node that was once split stays split. So the
# iterations climb one lower bound on the log-likelihood, which no split can lower.

_LEAF = 8
"""A node of no more points than this is not split: its points are taken one by one."""

Arrays = TypeVar("Arrays", Nodes, Groups)


def _where(table: Arrays, kept: Bools) -> Arrays:
    return type(table)(*map(partial(np.compress, kept, axis=-1), table))


def _stacked(tables: list[Arrays]) -> Arrays:
    return type(tables[0])(*(np.concatenate(own, axis=-1) for own in zip(*tables, strict=True)))


@dataclass(frozen=True)
class Frontier:
    """A cut through the tree: the nodes that are taken whole, and the points that are in none."""

    nodes: Nodes
    statistics: Groups
    loose: Floats


def unevenness(nodes: Nodes, bells: Bells) -> Floats:
    """For each box the most that any responsibility can vary in it, or more if it is wide."""
    (k, dim), worst = bells.centres.shape, np.zeros(len(nodes.starts))
    boxes = np.array([nodes.lows + nodes.highs, nodes.highs - nodes.lows]) / 2
    bound_variations(
        boxes, bells, worst, np.empty(CHUNK, np.int64), (chunks(3, k), chunks(dim + 3))
    )
    return worst


def _summaries(points: Floats, nodes: Nodes) -> Groups:
    counts, (dim, size) = (nodes.stops - nodes.starts).astype(np.float64), nodes.lows.shape
    groups = Groups(np.empty((dim, size)), counts, np.empty((dim, dim, size)))
    summarise(points, nodes, groups)
    return groups


def _children(points: Floats, nodes: Nodes, scales: Floats) -> Nodes:
    """Each node, cut across the middle of its longest side. Both halves have points."""
    sides, each = nodes.highs - nodes.lows, np.arange(len(nodes.starts))
    axes = np.where(sides > 0, sides * scales[:, None], -1.0).argmax(axis=0)
    low, high = nodes.lows[axes, each], nodes.highs[axes, each]
    cuts = np.where((low + high) / 2 > low, (low + high) / 2, high)
    children = _stacked([nodes, nodes])  # only for its shapes
    split(points, nodes, axes, cuts, children)
    return children


def _members(points: Floats, nodes: Nodes) -> Floats:
    sizes = nodes.stops - nodes.starts
    positions = np.arange(sizes.sum()) + np.repeat(nodes.stops - sizes.cumsum(), sizes)
    members: Floats = points.take(positions, axis=1)
    return members


def root(points: Floats) -> Frontier:
    ends = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    nodes = Nodes(np.array([0]), np.array([points.shape[1]]), *ends)
    return Frontier(nodes, _summaries(points, nodes), np.empty((len(points), 0)))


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
