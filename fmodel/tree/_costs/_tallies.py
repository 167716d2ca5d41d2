"""A block of classes, over one level.

    cost = term(n) - sum(term(count) for each class)

One row changes the term of one class, so a sweep takes no longer for many classes than for two.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmodel._engine import EVIDENCE, MESSAGE, costs_of, lgamma
from fmodel.core import Bools, Floats, Ints
from fmodel.tree._costs._level import TINY, LevelBlock, Runs, on_grid, slices

_FEW_CLASSES = 6  # among more, most counts are 0, and it pays to skip them


@dataclass(frozen=True, eq=False)
class Tallies(LevelBlock):
    @cached_property
    def _classes(self) -> Ints:
        return np.asarray(self._read[0][0], dtype=np.int64)

    @cached_property
    def states(self) -> Floats:
        return self._counts(self._classes, self._read[1], self.level.nodes)

    def _counts(self, classes: Ints, weights: Floats | None, runs: Runs) -> Floats:
        cells = (classes + 1) * len(runs) + runs.owners
        counts = np.bincount(cells, weights, self.block.width * len(runs)).reshape(-1, len(runs))
        counts[0] = counts.sum(axis=0)
        return np.asarray(counts, dtype=np.float64)

    def _message(self, n: Floats) -> Floats:
        """What a message adds to the cost. It is the whole message if all are of one class."""
        states = np.zeros((self.block.width, *n.shape))
        states[:2] = n
        return costs_of(self.form, states, MESSAGE)

    def costs(self, states: Floats, what: int, priors: Floats | None) -> Floats:
        terms = _terms(states, priors if what == EVIDENCE else None)
        costs: Floats = terms[0] - terms[1:].sum(axis=0)
        return costs + self._message(states[0]) if what == MESSAGE else costs

    def sums(self, members: Ints, groups: Runs) -> Floats:
        weights = None if self._read[1] is None else self._read[1].take(members)
        return self._counts(self._classes.take(members), weights, groups)

    def passing(self, tests: Bools) -> Floats:
        weights = tests if self._read[1] is None else tests * self._read[1]
        return np.hstack([self._counts(self._classes, own, self.level.nodes) for own in weights])

    @property
    def compiled_terms(self) -> tuple[Floats, Floats]:
        (classes,), weights = self._read
        weights = np.ones(len(classes)) if weights is None else weights
        return np.stack([weights, classes]), np.empty((0, 1))

    def parted(self, yes: Floats, nodes: Ints, priors: Floats) -> Floats:
        sides = np.empty((len(yes), 2, len(nodes)))
        sides[:, 0], sides[:, 1] = yes, self.states.take(nodes, axis=1) - yes
        costs = self.costs(sides, self.what, priors.take(nodes, axis=1)[:, None])
        return np.asarray(costs[0] + costs[1])

    def add_cuts(self, orders: Ints, stops: Bools, priors: Floats, out: Floats) -> None:
        """A stable sort by class lines up the rows of each class in each node, in their order."""
        nodes, weights = self.level.nodes, self._read[1]
        keys = self._classes.astype(np.min_scalar_type(self.block.width))
        sizes = np.bincount((self._classes + 1) * len(nodes) + nodes.owners)
        cells = sizes.nonzero()[0]  # where each class of each node stands in the states
        classes, bound = Runs(sizes.take(cells)), self.states[0].sum() + 32 * self.block.width

        def change(yes: Floats, runs: Runs, where: Ints) -> Floats:
            """How much the terms of the two sides exceed the term of both together."""
            n, prior = self.states.take(where), priors.take(where)
            if self.what != EVIDENCE:
                sides = _terms(yes, None) + _terms(runs.spread(n) - yes, None)
                return on_grid(sides - runs.spread(_terms(n, None)), bound)
            sides = lgamma(runs.spread(prior) + yes) + lgamma(runs.spread(prior + n) - yes)
            return on_grid(sides - runs.spread(lgamma(prior + n) + lgamma(prior)), bound)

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

    def terms(self, rows: slice) -> Floats:
        classes, weights = self._classes[rows], self._read[1]
        terms = np.zeros((self.block.width, len(classes)))
        terms[0] = 1.0 if weights is None else weights[rows]
        terms[classes + 1, np.arange(len(classes))] = terms[0]
        return terms

    def states_of(self, sums: Floats, nodes: Ints) -> Floats:
        return sums


def _terms(counts: Floats, priors: Floats | None) -> Floats:
    """For the evidence under a Dirichlet prior, or else for the likelihood at the mle."""

    def term(counts: Floats, priors: Floats | None) -> Floats:
        if priors is None:
            return counts * np.log(np.maximum(counts, TINY))
        return lgamma(priors + counts) - lgamma(priors)

    if len(counts) <= _FEW_CLASSES or counts.all():
        return term(counts, priors)
    terms, seen = np.zeros(counts.shape), (counts != 0).ravel().nonzero()[0]
    own = None if priors is None else np.broadcast_to(priors, counts.shape).take(seen)
    terms.ravel()[seen] = term(counts.take(seen), own)
    return terms
