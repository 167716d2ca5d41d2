"""Random trees, grown and read many at a time, so that they share each call to NumPy."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fmodel._engine import tolerance
from fmodel.core import Batch, Bools, Floats, Ints, Progress, run
from fmodel.core._support import ArrayValue
from fmodel.stream import parallel_ss
from fmodel.tree._costs import Costs
from fmodel.tree._level import Level, Runs, keep_freed_memory, on_grid, slices

Ranks: TypeAlias = NDArray[np.uint16]
Nodes: TypeAlias = NDArray[np.int32]
Groves: TypeAlias = tuple["Grove", ...]

SHARE = 0.63  # of the rows, that each tree gets; a bootstrap has about as many distinct ones
_CUTS = 32, 1, 32
"""The trees take turns to try so many cuts on each scale, evenly spaced from a random start. Many
cuts suit sharp targets. One, as in extremely randomised trees, suits smooth ones."""
_SAMPLE = 4  # a node chooses its test on so many rows for each cut, unless its model needs more
_PILOT = 5
"""So many trees are grown first, in full. They show how large a node must be to be split."""
_PILOT_EXCESS = 4  # few trees average little noise away, and so overstate the best size
_CELLS = 2**20  # the rows of all the trees that grow together, times the scales that a node tries


@dataclass(frozen=True, eq=False)
class Grove(ArrayValue):
    """A batch of trees. Their roots are the first nodes, and a node stands before its children."""

    tests: Nodes
    """Rows of scales, factors and cuts, as ``_fails`` takes them."""
    children: Nodes
    """A row for passing and one for failing. A leaf has zeros."""
    sizes: Floats
    gains: Floats
    """The nats that the splits on each scale gained."""
    bags: Floats
    """The weight of each row of the table in each tree."""
    leaves: Nodes
    """The node at which each of those rows ends, if it is in the bag or is scored."""

    def reached(self, ranks: Ranks) -> Nodes:
        """The ``leaves`` of any rows."""
        found = np.empty((len(self.bags), ranks.shape[1]), np.int32)
        (nodes, rows), going = np.indices(found.shape).reshape(2, -1), np.arange(found.size)
        while len(going):
            found.ravel()[going], on = nodes, self.children[0].take(nodes).nonzero()[0]
            going, nodes, rows = going.take(on), nodes.take(on), rows.take(on)
            fails = _fails(ranks, rows, self.tests.take(nodes, axis=1))
            nodes = self.children.take(nodes + fails * len(self.sizes))
        return found

    def paths(self, leaves: Nodes, weights: Floats) -> Any:
        """A sparse matrix of rows by nodes, with a weight at each row's leaf in each tree."""
        from scipy.sparse import csr_array

        cells = weights.T.ravel(), leaves.T.ravel(), np.arange(0, leaves.size + 1, len(leaves))
        return csr_array(cells, (leaves.shape[1], len(self.sizes)))

    @property
    def shares(self) -> Any:
        """The ``paths`` of the table's rows, with each one's share of its leaf's weight."""
        return self.paths(self.leaves, self.bags / self.sizes.take(self.leaves))

    def pruned(self, least: float) -> "Grove":
        """The grove in which no node of less weight is split."""
        small = ((self.sizes < least) & (self.children[0] > 0)).nonzero()[0]
        heads = np.arange(len(self.sizes), dtype=np.int32)  # each node's highest small ancestor
        heads[self.children[:, small]] = small
        while (heads != (higher := heads.take(heads))).any():
            heads = higher
        children = self.children * (self.sizes >= least)
        return replace(self, children=children, leaves=heads.take(self.leaves))

    def fits(self, n_scales: int, n_rows: int) -> bool:
        """Whether it is well formed, for a table of this size."""
        children, size = self.children, len(self.sizes)
        met: Any = np.append(children, np.arange(len(self.bags)))
        return bool(
            (self.tests.shape, children.shape) == ((3, size), (2, size))
            and self.leaves.shape == self.bags.shape == (len(self.bags), n_rows)
            and ((children > np.arange(size)).all(axis=0) | ~children.any(axis=0)).all()
            and max(met.max(), self.leaves.max()) < size
            and min(self.tests.min(), self.leaves.min(), self.bags.min()) >= 0 < self.sizes.min()
            and self.tests[0].max() < n_scales
            and np.isin(met[children[0].take(met) == 0], self.leaves[self.bags > 0]).all()
        )


def _fails(ranks: Ranks, rows: Ints, tests: Nodes) -> Bools:
    """A factor other than 1 shuffles the ranks, and so makes a random order of categories."""
    scales, factors, cuts = tests
    own = ranks.take(scales * np.int64(ranks.shape[1]) + rows)
    return np.asarray(own * factors & 0xFFFF > cuts)


def leaf_means(groves: Groves, values: Any) -> list[Any]:
    """The mean in each leaf, given a row of a sparse matrix for each row of the table."""
    columns = values.T.tocsr()
    return [(columns @ grove.shares).T.tocsr() for grove in groves]


def averages(paths: Sequence[Any], means: Sequence[Any]) -> Floats:
    """For each row, the average of its leaves' means. That is far quicker than a merge."""
    return np.asarray(sum((own @ m).toarray() for own, m in zip(paths, means, strict=True)))


@dataclass(frozen=True, eq=False)
class Bagging:
    """It grows trees on random samples of the rows, and scores them on the other rows.

    It is a ``Mergeable`` whose items are the numbers of trees, so that ``parallel_ss`` can run it.
    """

    costs: Callable[[Level, int], Costs]
    """Those of a level of roots, given the least weight of a leaf."""
    ranks: Ranks
    """A row for each scale."""
    ordered: Bools
    weights: Floats
    scored: Ints
    """The rows whose out-of-bag predictions are made."""
    tries: int
    """The scales that a node compares."""
    min_size: int
    max_depth: float
    seed: int
    least_split: float = 0.0

    def grown(
        self, n_trees: int, values: Any, executor: Executor | None, progress: Progress
    ) -> Groves:
        """Trees of the size that predicts the values best. No executor changes their batches."""
        groves, rest = self.ss(range(n_trees)[:_PILOT]), range(_PILOT, n_trees)
        progress(n_trees - len(rest), n_trees)
        size = self._best_size(groves, values) / _PILOT_EXCESS
        tuned = replace(self, min_size=max(self.min_size, int(size / 4)), least_split=size)
        batches = [rest[some] for some in slices(len(rest), len(self.weights) * self.tries, _CELLS)]

        def report(done: int, _: int) -> None:
            progress(batches[done - 1].stop, n_trees)

        if executor is None:
            for batch in batches:
                groves += tuned.ss(batch)
                progress(batch.stop, n_trees)
        else:
            groves += run(parallel_ss(batches, tuned, executor=executor, progress=report))
        size = tuned._best_size(groves, values) if size > 2 else size
        return tuple(grove.pruned(size) for grove in groves)

    def out_of_bag(self, groves: Groves) -> tuple[Ints, list[Any]]:
        """The scored rows that some tree left out, and their ``paths``, weighted by how much."""
        bags, whole = (grove.bags[:, self.scored] for grove in groves), self.weights[self.scored]
        votes = [abs(1 - own / whole) for own in bags]
        totals = np.concatenate(votes).sum(axis=0)
        rows, pairs = self.scored[out := totals > 1e-9], zip(groves, votes, strict=True)
        return rows, [g.paths(g.leaves[:, rows], v[:, out] / totals[out]) for g, v in pairs]

    def guesses(self, groves: Groves, values: Any) -> tuple[Ints, Floats, Floats]:
        """The same rows, their ``averages``, and the variance that those owe to their few trees."""
        (rows, paths), means = self.out_of_bag(groves), leaf_means(groves, values)
        found, squares = averages(paths, means), averages(paths, [own * own for own in means])
        variances = np.maximum(squares - found**2, 0) / sum(len(grove.bags) for grove in groves)
        return rows, found, variances * SHARE / (1 - SHARE)

    def _best_size(self, groves: Groves, values: Any) -> float:
        """The least weight of a node that is split, for the least squared error out of bag."""
        size, errors = max(self.least_split, 2.0 * self.min_size), {1.0: np.inf}
        while values is not None and size < self.weights.sum():
            groves = tuple(grove.pruned(size) for grove in groves)
            rows, found, _ = self.guesses(groves, values)
            squares = (found - values[rows].toarray()) ** 2
            errors[size] = float(squares.sum(axis=1) @ self.weights[rows])
            if errors[size] > 1.01 * min(errors.values()):
                break
            size *= 2
        return min(errors, key=errors.__getitem__)

    def merge_ss(self, a: Groves, b: Groves, /) -> Groves:
        return a + b

    def add_ss(self, s: Groves, trees: Batch[int], /) -> Groves:
        return s + self.ss(trees)

    def remove_ss(self, s: Groves, trees: Batch[int], /) -> Groves:
        return s[: len(s) - bool(len(trees))]

    def ss(self, trees: Batch[int], /) -> Groves:
        """A tree may get any of a row's copies if weights are whole, and else all or nothing."""
        if not len(trees):
            return ()
        rng = np.random.default_rng([self.seed, min(trees)])
        copies = np.ones(len(self.weights)) if (self.weights % 1).any() else self.weights
        bags, many = np.where(rng.random((len(trees), len(copies))) < SHARE, 1.0, 0.0), copies > 1
        bags[:, many] = rng.binomial(copies[many].astype(np.int64), SHARE, bags[:, many].shape)
        bags[~bags.any(axis=1)] = copies
        bags *= self.weights / copies
        weights, rows = bags[bags > 0], bags.nonzero()[1]
        if (weights % 1).any() or weights.mean() > 2:
            sizes, own = np.count_nonzero(bags, axis=1), on_grid(weights, float(weights.sum()))
        else:  # a few repeats are quicker than weights
            sizes, own, rows = bags.sum(axis=1).astype(int), None, rows.repeat(weights.astype(int))
        costs = self.costs(Level(rows, Runs(sizes), own, rows[None][:0]), self.min_size)
        return (self._grove(costs, bags, np.take(_CUTS, np.array(trees), mode="wrap"), rng),)

    @np.errstate(all="ignore")
    def _grove(self, costs: Costs, bags: Floats, cuts: Ints, rng: Generator) -> Grove:
        """A tree for each bag, grown a level at a time from the costs of their roots."""
        keep_freed_memory()
        trees, leaves = np.arange(len(bags)), np.zeros(bags.shape, np.int32)
        levels, first, gains = list[tuple[Nodes, Nodes, Floats]](), 0, np.zeros(len(self.ranks))
        while True:
            level, deep = costs.level, len(levels) == self.max_depth
            tests, gain, priors = self._splits(costs, cuts[trees] * (not deep), rng)
            split, children = gain > -np.inf, np.zeros_like(tests[:2])
            gains += np.bincount(tests[0, split], gain[split], len(gains))
            ends = level.nodes.spread(~split).nonzero()[0]
            owners = level.nodes.owners.take(ends)
            leaves[trees.take(owners), level.rows.take(ends)] = first + owners
            first, trees = first + len(trees), np.tile(trees[split], 2)
            children[:, split] = first + np.arange(len(trees)).reshape(2, -1)
            levels.append((tests, children, level.n))
            if not len(trees):
                tests, children, sizes = map(np.hstack, zip(*levels, strict=True))
                grove = Grove(tests, children, sizes, gains, bags, leaves)
                leaves[:, self.scored] = grove.reached(self.ranks.take(self.scored, axis=1))
                return grove
            holds = ~_fails(self.ranks, level.rows, level.nodes.spread(tests))
            costs = costs.at(level.children(split, holds), np.tile(priors[..., split], 2))

    def _splits(self, costs: Costs, cuts: Ints, rng: Generator) -> tuple[Nodes, Floats, Any]:
        """Each node's test, its gain (``-inf`` for a leaf), and the prior for its children.

        A node whose sample offers no test on a few scales goes on to try all that it has.
        """
        level, priors = costs.level, costs.given.copy()
        tests, gains = np.zeros((3, len(cuts)), np.int32), np.full(len(cuts), -np.inf)
        wanted = (level.n >= max(self.least_split, 2 * self.min_size)) & ~costs.alike & (cuts > 0)
        sample = np.maximum(
            _SAMPLE * cuts, max(8 * self.min_size, 3 * costs.objective.model.dof, 32)
        )
        for tries, most in (self.tries, sample), (len(self.ranks), len(level.rows)):
            if (some := wanted & (gains == -np.inf)).any():
                own = costs.at(level.sampled(some, most, rng), costs.given[..., some])
                tests[:, some], cost = self._tests(own, tries, cuts[some], rng)
                gains[some] = (own.nodes.whole - cost) * level.n[some] / own.level.n
                priors[..., some] = own.priors
        return tests, gains, priors

    def _tests(self, costs: Costs, tries: int, count: Ints, rng: Generator) -> tuple[Any, Floats]:
        """Each node's best test and its cost. The cut falls at random between its two sides."""
        nodes, size, width = costs.level.nodes, len(costs.level.rows), len(self.ranks)
        turns = rng.integers(width, size=len(nodes)) + np.arange(tries)[:, None]
        scales = np.tile(rng.permutation(width), 2).take(turns)
        shuffles = rng.integers(2**16, size=turns.shape, dtype=np.uint16)
        factors = np.where(self.ordered[scales], 1, shuffles | 1)
        ranks = self.ranks.take(nodes.spread(scales * self.ranks.shape[1]) + costs.level.rows)
        orders, ranks = _sorted(nodes, ranks * nodes.spread(factors))
        found = costs.cuts(orders, _bin_ends(nodes, ranks, count, rng.random(turns.shape)))
        least = nodes.least(found)
        slack = tolerance(cost := least.min(axis=0))
        best = (least <= cost + slack).argmax(axis=0), np.arange(len(nodes))
        stop = nodes.first_least(found.take(nodes.spread(best[0] * size) + np.arange(size)), slack)
        below, above = ranks.take(best[0] * size + [stop, stop + 1], mode="clip")
        return (scales[best], factors[best], below + (above - below) * rng.random(len(nodes))), cost


def _sorted(nodes: Runs, ranks: Ranks) -> tuple[Ints, Ranks]:
    """On each line, the positions that sort each node, and their ranks.

    To sort numbers that pack a node, a rank and an offset is several times quicker than an argsort.
    """
    bits = int(nodes.sizes.max()).bit_length()
    keys = np.left_shift(ranks, bits, dtype=np.int64)
    keys |= nodes.owners << (16 + bits) | nodes.offsets
    keys.sort()
    ranks = (keys >> bits).astype(np.uint16)
    keys &= 2**bits - 1
    keys += nodes.spread(nodes.starts)
    return keys, ranks


def _bin_ends(nodes: Runs, ranks: Ranks, count: Ints, starts: Floats) -> Bools:
    """Where sorted ranks cross one of so many evenly spaced cuts, which have random starts."""
    low, high = ranks.take(nodes.starts, axis=1), ranks.take(nodes.stops - 1, axis=1)
    bins = (ranks - nodes.spread(low)) * nodes.spread(count / np.maximum(high - low, 1))
    bins += nodes.spread(starts)
    return np.asarray(np.diff(bins.astype(np.uint8), append=np.uint8(0)) != 0)
