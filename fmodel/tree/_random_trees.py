"""Random trees, grown and read many at a time, so that they share each call to NumPy.

Each tree has a random part of the rows. A node tries a few features, each at one random cut, and
takes the cheapest (Geurts, Ernst and Wehenkel 2006). So no node ever sorts its rows.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmodel._engine import tolerance
from fmodel._table import Column
from fmodel.core import Bools, Floats, Ints
from fmodel.core._support import ArrayValue
from fmodel.tree._costs import Costs, Level, Priors, slices

Ranks: TypeAlias = NDArray[np.uint16]

_MOST_EDGES = 2**14
_CELLS = 2**21  # of the tests that are costed at a time


@dataclass(frozen=True, eq=False)
class Scale(ArrayValue):
    """How a column becomes ranks. Only their order counts, so no unit changes a forest."""

    column: str
    edges: Floats
    gap: int
    """The rank of a missing value."""
    ordered: bool

    def ranks(self, column: Column, known: int) -> Ranks:
        """A category that is not among the first ``known`` goes as a missing value does."""
        absent = column.missing | (column.coded and column.values >= known)
        found = self.edges.searchsorted(_numbers(column), "right") + 1
        return np.where(absent, self.gap, found).astype(np.uint16)


def _numbers(column: Column) -> Floats:
    return column.values.astype(np.float64) / (1000 if column.unit == "ns" else 1)


def scales_of(column: Column) -> list[Scale]:
    """Missing numbers have two scales, as the least and as the greatest. Unmet ones are median."""
    values, gappy = np.unique(_numbers(column)[~column.missing]), bool(column.missing.any())
    if len(values) + gappy < 2:
        return []
    with np.errstate(invalid="ignore"):
        middles = values[:-1] / 2 + values[1:] / 2
    edges = np.where(middles > values[:-1], middles, values[1:])[:: len(values) // _MOST_EDGES + 1]
    gaps = [0] if not column.ordered else [0, len(edges) + 2] if gappy else [len(edges) // 2 + 1]
    return [Scale(column.name, edges, gap, column.ordered) for gap in gaps]


@dataclass(frozen=True, eq=False)
class Grove(ArrayValue):
    """A batch of trees. Their roots are the first nodes, and a node stands before its children.

    A row passes a node's test if its rank on the scale, times the factor and modulo 2**16, is at
    most the cut. The factor is 1 for numbers. For categories it is random, and so shuffles them.
    """

    n_trees: int
    scales: NDArray[np.int32]
    factors: Ranks
    cuts: Ranks
    children: NDArray[np.int32]
    """A row for failing and one for passing. A leaf has the complement of its number, ``~i``."""
    sizes: NDArray[np.float32]
    """The total weight of each node."""
    rows: NDArray[np.int32]
    """The rows of all the trees. The next two give the leaf of each, and its weight there."""
    owners: NDArray[np.int32]
    weights: Floats

    def pruned(self, least: float) -> "Grove":
        """The grove in which no node of less weight is split."""
        split = (self.children[0] >= 0) & (self.sizes >= least)
        cut = ((self.children[0] >= 0) & ~split).nonzero()[0]
        if not len(cut):
            return self
        heads = np.arange(len(split))  # the highest node above each that is no longer split
        heads[self.children[:, cut]] = cut
        kept = heads == np.arange(len(split))
        while not kept.take(heads).all():
            heads = heads.take(heads)
        places, leaves = kept.cumsum(dtype=np.int32) - 1, (kept & ~split).cumsum(dtype=np.int32) - 1
        children = np.where(
            split[kept], places.take(self.children[:, kept], mode="clip"), ~leaves[kept]
        )
        owners = leaves.take(heads[self.children[0] < 0]).take(self.owners)
        nodes = self.scales[kept], self.factors[kept], self.cuts[kept], children, self.sizes[kept]
        return Grove(self.n_trees, *nodes, self.rows, owners, self.weights)

    def fits(self, n_scales: int, n_rows: int) -> bool:
        """Whether it is well formed, for a table of this size."""
        size, leaves = len(self.sizes), ~self.children[self.children < 0]
        nodes: list[Any] = [self.scales, self.factors, self.cuts, *self.children]
        return bool(
            {len(own) for own in nodes} == {size}
            and 0 < self.n_trees <= size
            and len(self.rows) == len(self.owners) == len(self.weights)
            and ((self.children < 0) | (self.children > np.arange(size))).all()
            and self.children.max() < size
            and 0 <= self.scales.min() <= self.scales.max() < n_scales
            and 0 <= self.rows.min() <= self.rows.max() < n_rows
            and np.array_equal(np.unique(leaves), np.unique(self.owners))
            and leaves.max() + 1 == len(leaves) / 2
            and (self.weights > 0).all()
        )

    @property
    def shares(self) -> Floats:
        """Each row's share of its leaf's weight."""
        return np.asarray(self.weights / np.bincount(self.owners, self.weights)[self.owners])

    def visited(self, ranks: Ranks, votes: Floats) -> tuple[Ints, Ints, Floats]:
        """For each pair of a tree and a row that has a vote: the row, its leaf, and the vote."""
        asked = votes > 0
        asked[0] = True  # so that every row is named, be it with no vote
        nodes: NDArray[Any]
        nodes, rows = asked.nonzero()
        found = rows, np.empty(len(rows), np.int64), votes[asked]
        open_ = np.arange(len(rows))
        while len(nodes):
            own = ranks.take(self.scales.take(nodes) * np.int64(ranks.shape[1]) + rows)
            passes = own * self.factors.take(nodes) <= self.cuts.take(nodes)
            nodes = self.children.take(nodes + passes * len(self.cuts))
            if (nodes < 0).any():
                found[1][open_], going = ~nodes, (nodes >= 0).nonzero()[0]
                open_, nodes, rows = open_.take(going), nodes.take(going), rows.take(going)
        return found


@dataclass(frozen=True, eq=False)
class Splitter:
    """It grows trees by random tests, within these limits."""

    ranks: Ranks
    """A row for each scale."""
    ordered: Bools
    tries: int
    """The tests that a node compares."""
    min_size: int
    least_split: float
    """The least weight of a node that is split."""
    max_depth: float
    compiled: bool = False

    @np.errstate(all="ignore")
    def grow(self, costs: Costs, rng: np.random.Generator) -> tuple[Grove, Floats]:
        """A tree for each node of this level, and the nats that each scale's splits gained."""
        n_trees = n_nodes = len(costs.level.nodes)
        levels, n_leaves, totals = list[tuple[Any, ...]](), 0, np.zeros(len(self.ranks))
        while True:
            level = costs.level
            wanted = (level.n >= self.least_split) & ~costs.alike & (len(levels) < self.max_depth)
            tests, gains, holds, priors = self._splits(costs, wanted, rng)
            split, k = gains > -np.inf, int(np.count_nonzero(gains > -np.inf))
            leaves = n_leaves + np.arange(len(split) - k, dtype=np.int32)
            children = np.empty((2, len(split)), np.int32)
            children[::-1, split] = n_nodes + np.arange(2 * k).reshape(2, k)
            children[:, ~split] = ~leaves
            n_nodes, n_leaves = n_nodes + 2 * k, n_leaves + len(leaves)
            ends = level.nodes.spread(~split).nonzero()[0]
            rows = level.rows[ends].astype(np.int32)
            owners = leaves.repeat(level.nodes.sizes[~split])
            weights = np.ones(len(ends)) if level.weights is None else level.weights[ends]
            scales, (factors, cuts) = tests[0].astype(np.int32), tests[1:].astype(np.uint16)
            nodes = scales, factors, cuts, children, level.n.astype(np.float32)
            levels.append((*nodes, rows, owners, weights))
            if not k:
                arrays = (np.concatenate(own, axis=-1) for own in zip(*levels, strict=True))
                return Grove(n_trees, *arrays), totals
            totals += np.bincount(scales[split], gains[split], len(totals))
            below = level.children(split, holds, ordered=False)
            costs = costs.at(below, np.tile(priors[..., split], 2))

    def _splits(
        self, costs: Costs, wanted: Bools, rng: np.random.Generator
    ) -> tuple[Ints, Floats, Bools, Priors]:
        """Each node's test and its gain (-inf for a leaf), the rows that pass, and the new priors.

        A test is a scale, a factor and a cut.
        A node that met only constant features among a few goes on to try them all.
        """
        level, priors, gains = costs.level, costs.given.copy(), np.full(len(wanted), -np.inf)
        tests, holds = np.zeros((3, len(wanted)), int), np.zeros(len(level.rows), np.bool_)
        for tries in sorted({self.tries, max(self.tries, len(self.ranks))}):
            if (wanted := wanted & (gains == -np.inf)).any():
                own = costs.at(level.only(wanted), costs.given[..., wanted])
                found, cost, holds[level.nodes.spread(wanted)] = self._best(own, tries, rng)
                tests[:, wanted] = found
                gains[wanted], priors[..., wanted] = own.nodes.whole - cost, own.priors
        return tests, gains, holds, priors

    def _best(
        self, costs: Costs, tries: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats, Bools]:
        """Each node tries the scales in turn, from a random place in one random order."""
        width, nodes = len(self.ranks), costs.level.nodes
        best = np.zeros((3, len(nodes)), int)
        least, holds = np.full(len(nodes), np.inf), np.zeros(len(costs.level.rows), np.bool_)
        order = np.resize(rng.permutation(width), width + tries)
        firsts = rng.integers(width, size=len(nodes))
        for some in slices(tries, len(holds), _CELLS):
            scales = order.take(firsts + np.arange(some.start, some.stop)[:, None])
            factors = np.ones(scales.shape, np.uint16)
            if not self.ordered.all():
                shuffles = rng.integers(2**16, size=scales.shape, dtype=np.uint16)
                factors |= shuffles * ~self.ordered.take(scales)
            cuts, tests = self._tests(costs.level, scales, factors, rng.random(scales.shape))
            found = costs.tested(tests)
            lowest = found.min(axis=0)
            slack = tolerance(lowest)
            ks, better = (found <= lowest + slack).argmax(axis=0), lowest + slack < least
            chosen = (ks * len(nodes) + np.arange(len(nodes)))[better]
            best[:, better] = scales.take(chosen), factors.take(chosen), cuts.take(chosen)
            least[better] = found.take(chosen)
            passes = tests.take(nodes.spread(ks * len(holds)) + np.arange(len(holds)))
            holds = holds ^ (holds ^ passes) & nodes.spread(better) if some.start else passes
        return best, least, holds

    def _tests(
        self, level: Level, scales: Ints, factors: Ranks, places: Floats
    ) -> tuple[Ranks, Bools]:
        """Cuts at these places between each node's least and greatest, and the rows that pass."""
        nodes, shape = level.nodes, (len(scales), len(level.rows))
        if self.compiled:
            from fmodel.tree._costs._kernels import draw_tests

            found = np.empty(scales.shape, np.uint16), np.empty(shape, np.bool_)
            room = np.empty(len(level.rows), np.uint16)
            draw_tests(self.ranks, level.rows, nodes.stops, scales, factors, places, *found, room)
            return found
        values = self.ranks.take(nodes.spread(scales * self.ranks.shape[1]) + level.rows)
        values *= nodes.spread(factors)
        low, high = nodes.least(values), np.maximum.reduceat(values, nodes.starts, axis=1)
        cuts = (low + (high - low) * places).astype(np.uint16)
        return cuts, values <= nodes.spread(cuts)
