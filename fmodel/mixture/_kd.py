"""Moore's EM over a kd-tree whose nodes cache their count, mean and covariance.

Where the responsibilities hardly vary within a node's box, the node stands in for its points. The
tree is grown only as deep as that needs, and a node that was once split stays split. So the
iterations climb one lower bound on the log-likelihood, which no split can lower.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fmodel.core import Bools, Floats, Theta
from fmodel.mixture._arrays import Bells, Clumps, Nodes
from fmodel.mixture._bells import Cloud
from fmodel.mixture._em import Parameters, Step, Update

LEAF = 8
"""A node of no more points than this is not split: its points are taken one by one."""


Table = TypeVar("Table", Nodes, Clumps)


def _where(table: Table, kept: Bools) -> Table:
    columns: list[Any] = [np.compress(kept, column, axis=-1) for column in table]
    return type(table)(*columns)


def _stacked(tables: list[Table]) -> Table:
    return type(tables[0])(*(np.concatenate(parts, axis=-1) for parts in zip(*tables, strict=True)))


@dataclass(frozen=True)
class Frontier:
    """A cut through the tree: the nodes that are taken whole, and the points that are in none."""

    nodes: Nodes
    statistics: Clumps
    loose: Floats


def root(points: Floats) -> Frontier:
    from fmodel.mixture._kernels import summarise

    ends = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    nodes = Nodes(np.array([0]), np.array([points.shape[1]]), *ends)
    return Frontier(nodes, summarise(points, nodes), np.empty((len(points), 0)))


def refined(frontier: Frontier, points: Floats, bells: Bells, box_tol: float) -> Frontier:
    """Split nodes until all are even enough to take whole. It reorders the points in each."""
    from fmodel.mixture._kernels import members, split, summarise, unevenness

    even = unevenness(frontier.nodes, bells) < box_tol
    if even.all():
        return frontier
    nodes, statistics = [_where(frontier.nodes, even)], [_where(frontier.statistics, even)]
    loose, rough = [frontier.loose], _where(frontier.nodes, ~even)
    scales = np.sqrt(np.median(np.diagonal(bells.precisions, axis1=1, axis2=2), axis=0))
    while len(rough.starts):
        leaves = (rough.stops - rough.starts <= LEAF) | (rough.lows == rough.highs).all(axis=0)
        loose.append(members(points, _where(rough, leaves)))
        children = split(points, _where(rough, ~leaves), scales)
        even = unevenness(children, bells) < box_tol
        nodes.append(_where(children, even))
        statistics.append(summarise(points, nodes[-1]))
        rough = _where(children, ~even)
    return Frontier(_stacked(nodes), _stacked(statistics), np.concatenate(loose, axis=1))


def kd_step(cloud: Cloud[Theta], box_tol: float) -> Step[Theta]:
    """The step for one run of EM, with a tree of its own."""
    points = cloud.points.copy()
    frontier = root(points)

    def step(at: Parameters[Theta]) -> Update[Theta]:
        nonlocal frontier
        bells = cloud.bells(at)
        frontier = refined(frontier, points, bells, box_tol)
        return cloud.update(at, bells, frontier.statistics, Clumps(frontier.loose))

    return step
