"""The states of one block of a float form, summed over the nodes of a level and along cuts."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fmodel._engine import (
    COST,
    EVIDENCE,
    MESSAGE,
    MOMENTS,
    Block,
    BuiltinFormulas,
    PackedForm,
    block_costs,
    lgamma,
)
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._level import Level, Runs, on_grid, slices

TINY = 1e-280
"""Stands for a count of 0, where that would divide or go under a logarithm."""
_SWEPT_CELLS = 1 << 16  # of the states that NumPy sweeps at a time
_FEW_CLASSES = 6  # among more, most counts are 0, and it pays to skip them
_UNINTERRUPTED = 1 << 22  # fields of states in one compiled call, which Ctrl-C cannot stop


@dataclass(frozen=True, eq=False)
class Sums:
    """A block whose state follows from the sum of some terms of each item.

    Moments are taken about the first item of a run, and each side of a cut is summed from its own
    end. So a side loses no precision to the other, however far apart their values are.
    """

    block: Block
    what: int
    level: Level
    packed: PackedForm | None
    number: int
    """The block's place in ``packed``."""

    @cached_property
    def _read(self) -> tuple[Floats, Floats | None]:
        """A row for each column of the items, with 0 where they are skipped; and their weights."""
        columns, weights = self.block.items.take(self.level.rows, axis=0).T, self.level.weights
        if (skipped := np.isnan(columns[0])).any():
            weights = ~skipped * (1.0 if weights is None else weights)
            columns = np.where(skipped, 0.0, columns)
        return np.ascontiguousarray(columns), weights

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        """The columns whose products a state holds."""
        k = self.block.items.shape[1] if self.block.shape == MOMENTS else 0
        return list(combinations_with_replacement(range(k), 2))

    def alike(self) -> Bools:
        """Whether all the items of each node are the same."""
        nodes, items = self.level.nodes, self.block.items.take(self.level.rows, axis=0).T
        first = nodes.spread(items.take(nodes.starts, axis=1))
        same = (items == first).all(axis=0) | np.isnan(items[0]) & np.isnan(first[0])
        return nodes.least(np.asarray(same))

    def costs(self, states: Floats, what: int, priors: Floats | None) -> Floats:
        return np.where(states[0] > 0, block_costs(self.block, states, what, priors), 0.0)

    @cached_property
    def states(self) -> Floats:
        """The state of each node."""
        return self.grouped(np.arange(len(self.level.rows)), self.level.nodes)

    def grouped(self, members: Ints, groups: Runs) -> Floats:
        """The state of each group of these positions."""
        terms = self._terms(members, groups.spread(origins := self._origins(members, groups)))
        return np.asarray(self._finished(groups.total(terms), origins))

    def terms(self, members: Ints, node: int) -> Floats:
        """A column for each of these rows of a node. ``states_of`` takes any sum of them."""
        return self._terms(members, self._means[:, node, None])

    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        return np.asarray(self._finished(sums, self._means.take(nodes, axis=1)))

    @property
    def _means(self) -> Floats:
        return self.states[1 : 1 + len(self._read[0])]

    def _origins(self, members: Ints, runs: Runs) -> Floats:
        """The first item of each run that has any weight."""
        (columns, weights), firsts = self._read, members.take(runs.starts, axis=-1)
        if weights is not None:
            places = np.arange(members.shape[-1])
            counted = runs.least(np.where(weights.take(members) > 0, places, places[-1]))
            firsts = np.take_along_axis(members, counted, axis=-1)
        return columns.take(firsts, axis=1)

    def _terms(self, members: Ints, origins: Floats) -> Floats:
        (columns, weights), terms = self._read, np.empty((self.block.width, *members.shape))
        values = columns.take(members, axis=1, out=terms[1 : 1 + len(columns)], mode="clip")
        terms[0] = 1.0
        if self._pairs:
            values -= origins
        for field, (i, j) in enumerate(self._pairs, 1 + len(columns)):
            np.multiply(values[i], values[j], out=terms[field])
        if weights is not None:
            terms *= weights.take(members)
        return terms

    def _finished(self, sums: Any, origins: Floats) -> Any:
        """Sums of terms about these origins, turned into states in place."""
        if self._pairs:
            share, k = 1 / np.maximum(sums[0], TINY), len(origins)
            means = [sums[1 + i] * share for i in range(k)]
            for field, (i, j) in enumerate(self._pairs, 1 + k):
                sums[field] -= sums[1 + i] * means[j]
                if i == j:
                    np.maximum(sums[field], 0.0, out=sums[field])
            for i in range(k):
                np.add(means[i], origins[i], out=sums[1 + i])
        return sums

    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """Add the block's share of ``Costs.cuts`` to ``out``, which is infinite but at stops."""
        if self.packed is None:
            self._sweep(orders, stops, priors, out)
            return
        from fmodel.tree._kernel import add_cuts

        columns, weights = self._read
        rows = columns if weights is None else np.vstack([columns, weights])
        given = self.packed, self.number, self.what, rows, priors.copy(), self.level.nodes.stops
        for some in slices(len(orders), self.block.width * orders.shape[1], _UNINTERRUPTED):
            add_cuts(*given, orders[some], stops[some], out[some].ravel())

    def _sweep(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """The far side of a cut is a head of the line that has each node's rows in reverse."""
        nodes, size = self.level.nodes, orders.shape[1]
        mirror = nodes.spread(nodes.stops - 1) - nodes.offsets
        crowded = self._broadcasts and 4 * np.count_nonzero(stops) > stops.size
        for some in slices(len(orders), self.block.width * size, _SWEPT_CELLS):
            states = self._heads(np.concatenate([orders[some], orders[some].take(mirror, axis=1)]))
            if crowded:  # then what depends on the counts and the prior alone is worked out once
                costs = block_costs(self.block, states, self.what, nodes.spread(priors))
                yes, no = costs.reshape(2, -1, size)
                out[some] += np.where(stops[some], yes + no.take(mirror - 1, axis=1), 0.0)
                continue
            places = (at := stops[some].ravel().nonzero()[0]) % size
            both = np.concatenate([at, stops[some].size + at - places + mirror.take(places) - 1])
            states = np.array([own.take(both if own.ndim == 2 else both % size) for own in states])
            costs = self.costs(states, self.what, priors.take(np.tile(nodes.owners[places], 2), 1))
            out[some].ravel()[at] += costs[: len(at)] + costs[len(at) :]

    def _heads(self, orders: Ints) -> Any:
        """At each position, the state of its node's rows up to it.

        Without weights, the count is one vector for all the lines.
        """
        nodes, weighted = self.level.nodes, self._read[1] is not None
        terms = self._terms(orders, origins := nodes.spread(self._origins(orders, nodes)))
        nodes.accumulate(terms if weighted else terms[1:])
        return self._finished([terms[0] if weighted else nodes.counts, *terms[1:]], origins)

    @property
    def _broadcasts(self) -> bool:
        """Whether all lines have the same counts, and the formula is arithmetic on few fields."""
        formulas = self.block.formulas
        if not isinstance(formulas, BuiltinFormulas) or self._read[1] is not None:
            return False
        special = self.what == EVIDENCE and formulas.numpy_evidence is not None
        return not special and self.what != MESSAGE and self.block.width <= 3


class Tallies(Sums):
    """A block of classes, whose cost is ``term(n) - sum(term(count) for each class)``.

    One row changes the term of one class, so a sweep takes no longer for many classes than for two.
    """

    @cached_property
    def _classes(self) -> Ints:
        return np.asarray(self._read[0][0], dtype=np.int64)

    def grouped(self, members: Ints, groups: Runs) -> Floats:
        weights, size = None if self._read[1] is None else self._read[1].take(members), len(groups)
        cells = (self._classes.take(members) + 1) * size + groups.owners
        counts = np.bincount(cells, weights, self.block.width * size).reshape(-1, size)
        counts[0] = counts.sum(axis=0)
        return np.asarray(counts, dtype=np.float64)

    def _terms(self, members: Ints, origins: Floats) -> Floats:
        return self.grouped(members, Runs(np.ones_like(members)))

    def _message(self, n: Floats) -> Floats:
        """What a message adds to the cost. It is the whole message if all are of one class."""
        states = np.zeros((self.block.width, *n.shape))
        states[:2] = n
        return super().costs(states, MESSAGE, None)

    def costs(self, states: Floats, what: int, priors: Floats | None) -> Floats:
        """With no loop over the classes, of which there may be thousands."""
        seen = states != 0 if len(states) > _FEW_CLASSES else slice(None)
        own = None if priors is None or what != EVIDENCE else priors[seen]
        terms = np.zeros(states.shape)
        terms[seen] = _class_term(states[seen], own) - _class_term(np.zeros(1), own)
        costs: Floats = terms[0] - terms[1:].sum(axis=0)
        return costs + self._message(states[0]) if what == MESSAGE else costs

    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        if self.packed is None or self.what != COST:
            self._sweep(orders, stops, priors, out)
            return
        from fmodel.tree._kernel import add_class_cuts

        nodes, weights = self.level.nodes, self._read[1]
        rows = self._classes, np.ones(len(self._classes)) if weights is None else weights
        known = _class_term(np.arange(2.0 * nodes.sizes.max()), None)
        for some in slices(len(orders), orders.shape[1], _UNINTERRUPTED):
            add_class_cuts(*rows, self.states, known, nodes.stops, orders[some], out[some])

    def _sweep(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """A stable sort by class lines up the rows of each class in each node, in their order."""
        nodes, weights = self.level.nodes, self._read[1]
        keys = self._classes.astype(np.min_scalar_type(self.block.width))
        sizes = np.bincount((self._classes + 1) * len(nodes) + nodes.owners)
        cells = sizes.nonzero()[0]  # where each class of each node stands in the states
        classes, bound = Runs(sizes.take(cells)), self.states[0].sum() + 32 * self.block.width

        def change(yes: Floats, runs: Runs, where: Ints) -> Floats:
            """How much the terms of the two sides exceed the term of both together."""
            n, prior = self.states.take(where), priors.take(where) if len(priors) else None
            own, both = None if prior is None else runs.spread(prior), _class_term(n, prior)
            sides = _class_term(yes, own) + _class_term(runs.spread(n) - yes, own)
            return on_grid(sides - runs.spread(both + _class_term(0 * n, prior)), bound)

        def changes(by_node: Floats, by_class: Floats) -> tuple[Floats, Floats]:
            """The cost but for the classes' terms, and the step in those that each row makes."""
            rest = change(by_node, nodes, np.arange(len(nodes))) + unparted
            if self.what == MESSAGE:
                n = nodes.spread(self.states[0])
                rest += self._message(by_node) + self._message(n - by_node) - self._message(n)
            steps = change(by_class, classes, cells)
            steps[..., 1:] -= steps[..., :-1].copy()
            return rest, steps

        unparted = nodes.spread(self.costs(self.states, self.what, priors))
        if weights is None:  # then every line has the same steps, in another order
            rest, steps = changes(nodes.counts, classes.counts)
        for some in slices(len(orders), orders.shape[1]):
            lines = orders[some]
            places = keys.take(lines).argsort(axis=1, kind="stable")
            places += np.arange(0, lines.size, lines.shape[1])[:, None]
            if weights is not None:
                own = weights.take(lines)
                rest, steps = changes(nodes.running(own), classes.running(own.take(places)))
            found = np.empty(lines.shape)
            found.ravel()[places] = steps
            out[some] += rest - found.cumsum(axis=1)


def _class_term(counts: Floats, priors: Floats | None) -> Floats:
    """For the evidence under a Dirichlet prior, or else for the likelihood at the mle."""
    return counts * np.log(np.maximum(counts, TINY)) if priors is None else lgamma(priors + counts)
